"""Ye-Net (Ye, Ni and Yi, 2017), without its selection channel."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.detect.models.base import Network
from redjax.ops.conv import conv
from redjax.ops.filters import srm_kernels

# Images respond so strongly to a change in the first kernels that their steps are made smaller.
_FIRST_PACE = 0.02


class YeNet(Network):
    """It has no padding and no batch norm. Its last map is 3x3 at 256 px, and is scaled to that."""

    smallest: ClassVar[int] = 160

    def _layer(self, number: int, x: Array, features: int, size: int, stride: int = 1) -> Array:
        shape = size, size, x.shape[-1], self.scaled(features)
        kernel = self.param(f"kernel{number}", nn.initializers.he_normal(), shape)
        bias = self.param(f"bias{number}", nn.initializers.zeros, shape[-1:])
        return conv(x, kernel, stride, padded=False, bias=bias, slope=0.0)

    @nn.compact
    def logits(self, images: Array, *, train: bool) -> Array:
        normalised = np.moveaxis(srm_kernels(), 0, -1)[:, :, None]
        start = normalised / np.where(normalised, np.abs(normalised), 1).min((0, 1), keepdims=True)
        change = self.param("kernel1", nn.initializers.zeros, start.shape)
        kernel = start + _FIRST_PACE * (change - change.mean((0, 1), keepdims=True))
        bias = self.param("bias1", nn.initializers.zeros, start.shape[-1:])
        x = conv(images, kernel, padded=False, bias=bias)
        x = x.clip(-3, 3).astype(self.dtype)
        for number in (2, 3, 4):
            x = self._layer(number, x, 30, 3)
        x = nn.avg_pool(x, (2, 2), (2, 2))
        for number in (5, 6, 7):
            x = nn.avg_pool(self._layer(number, x, 32, 5), (3, 3), (2, 2))
        x = self._layer(9, self._layer(8, x, 16, 3), 16, 3, stride=3).astype(jnp.float32)
        x = jax.image.resize(x, (len(x), 3, 3, x.shape[-1]), "linear")
        return self.classifier()(x.reshape(len(x), -1))
