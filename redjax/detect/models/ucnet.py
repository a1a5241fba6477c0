"""UCNet (Wei, Luo, Tan and Huang, 2022), for one plane."""

import itertools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.detect.models.base import Network
from redjax.detect.models.layers import ConvNorm, filter_bank
from redjax.ops.filters import srm_kernels


def _gabor_kernels() -> np.ndarray:
    """[32, 5, 5]: two scales, eight directions and two phases."""
    y, x = np.mgrid[2:-3:-1, 2:-3:-1]
    kernels = []
    for scale, turn, phase in itertools.product((0.5, 1), range(8), (0, np.pi / 2)):
        rotated = (x + 1j * y) * np.exp(-1j * turn * np.pi / 8)
        envelope = np.exp(-(rotated.real**2 + rotated.imag**2 / 4) / (2 * scale**2))
        kernels.append(envelope * np.cos(2 * np.pi * 0.56 * rotated.real / scale + phase))
    return np.array(kernels, np.float32)


class UCNet(Network):
    """Fixed rich-model and Gabor filters, then residual blocks and a grouped bottleneck."""

    @nn.compact
    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        image_stats: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        def layer(name: str, x: Array, features: int, *shape: int, **options: object) -> Array:
            return ConvNorm(self.scaled(features), *shape, **options, name=name)(x, train=train)  # type: ignore[arg-type]

        def pooling(name: str, x: Array, first: int, second: int) -> Array:
            main = layer(f"{name}_first", x, first, relu=True)
            main = layer(f"{name}_second", main, second, average="pool")
            return nn.relu(main + layer(f"{name}_shortcut", x, second, 1, 2))

        limit, kernels = 2 if table is None else 4, np.vstack([srm_kernels(), _gabor_kernels()])
        x = filter_bank(images, kernels).clip(-limit, limit).astype(self.dtype)
        x = layer("block1_second", layer("block1_first", x, 32, relu=True), 32, relu=True)
        x = pooling("block2", x, 32, 32)
        main, groups = layer("block3_first", x, 64, 1, relu=True), np.gcd(self.scaled(64), 32)
        main = layer("block3_second", main, 64, 3, 2, relu=True, groups=int(groups))
        x = nn.relu(layer("block3_third", main, 64, 1) + layer("block3_shortcut", x, 64, 3, 2))
        x = pooling("block4", x, 64, 128)
        x = layer("block5_second", layer("block5_first", x, 128, relu=True), 256, relu=True)
        return self.classifier()(x.mean((1, 2), jnp.float32))
