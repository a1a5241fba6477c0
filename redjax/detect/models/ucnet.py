"""UCNet (Wei, Luo, Tan and Huang, 2022), for one plane."""

import functools
import itertools
from collections.abc import Callable

import flax.linen as nn
import numpy as np
from jax import Array

from redjax.detect.models.base import Network, as_planes
from redjax.detect.models.layers import ConvNorm, filter_bank
from redjax.ops.features import Features
from redjax.ops.filters import srm_kernels
from redjax.ops.pool import average_pool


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
        def layer(
            name: str,
            features: int,
            size: int = 3,
            stride: int = 1,
            relu: bool = True,
            groups: int = 1,
        ) -> Callable[..., Features]:
            module = ConvNorm(self.scaled(features), size, stride, relu, groups=groups, name=name)
            return functools.partial(module, train=train)

        def pooling(name: str, x: Features, first: int, second: int) -> Features:
            main = layer(f"{name}_first", first)(x)
            main = average_pool(layer(f"{name}_second", second, relu=False)(main))
            return layer(f"{name}_shortcut", second, 1, 2)(x, skip=main)

        limit, kernels = 2 if table is None else 4, np.vstack([srm_kernels(), _gabor_kernels()])
        noise = filter_bank(as_planes(images), kernels).clip(-limit, limit).astype(self.dtype)
        x = layer("block1_second", 32)(layer("block1_first", 32)(noise))
        x = pooling("block2", x, 32, 32)
        main, groups = layer("block3_first", 64, 1)(x), int(np.gcd(self.scaled(64), 32))
        main = layer("block3_second", 64, 3, 2, groups=groups)(main)
        x = layer("block3_third", 64, 1)(
            main, skip=layer("block3_shortcut", 64, 3, 2, relu=False)(x)
        )
        x = pooling("block4", x, 64, 128)
        x = layer("block5_second", 256)(layer("block5_first", 128)(x))
        return self.classifier()(x.mean())
