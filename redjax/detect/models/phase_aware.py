"""PNet and VNet (Chen, Sedighi, Boroumand and Fridrich, 2017), which split by JPEG phase."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.detect.models.base import Network
from redjax.detect.models.layers import MOMENTUM, ConvNorm, filter_bank, whole_blocks
from redjax.ops.conv import conv
from redjax.ops.filters import srm_kernels


def _kernels() -> np.ndarray:
    """[4, 5, 5]: KV, a point high-pass, and a Gabor filter along each axis."""
    point = np.pad([[0, 0, 5.2], [0, 23.4, 36.4], [5.2, 36.4, -261]], (0, 2), "reflect") / 261
    left = np.array([[0.0562, -0.1354], [0.0818, -0.1970], [0.0926, -0.2233]])
    left = np.pad(left, ((0, 2), (0, 0)), "reflect")
    gabor = np.hstack([left, np.zeros((5, 1)), -left[:, ::-1]])
    return np.array([srm_kernels()[25], point, gabor, -gabor.T], np.float32)


class PhaseAwareNet(Network):
    """PNet gives each of the 64 phases a `separate` branch. VNet mixes them."""

    separate: bool = True

    @nn.compact
    def logits(self, images: Array, *, train: bool) -> Array:
        x = filter_bank(whole_blocks(images), _kernels()).astype(self.dtype)
        kernel = self.param("kernel1", nn.initializers.he_normal(), (5, 5, 4, 8))
        norm = nn.BatchNorm(not train, momentum=MOMENTUM, dtype=self.dtype, name="norm1")
        x = jnp.tanh(norm(jnp.abs(conv(x, kernel))))
        x = jnp.tanh(
            ConvNorm(self.scaled(16), 5, use_bias=False, name="layer2")(x, train=train).array()
        )
        n, h, w, _ = x.shape
        x = x.reshape(n, h // 8, 8, w // 8, -1).swapaxes(2, 3).reshape(n, h // 8, w // 8, -1)
        groups, widths = (64, (32, 64, 128)) if self.separate else (1, (128, 256, 512))
        for number, width in enumerate(widths, 3):
            features, name = groups * self.scaled(width), f"layer{number}"
            layer = ConvNorm(features, 1, relu=True, use_bias=False, groups=groups, name=name)
            x = layer(x, train=train).array()
            if width != widths[-1]:
                x = nn.avg_pool(x, (5, 5), (2, 2), [(2, 2), (2, 2)])
        return self.classifier()(x.mean((1, 2), jnp.float32))
