"""Layers that the detectors share."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops import haar
from redjax.ops.conv import grouped_conv, residuals
from redjax.ops.filters import srm_kernels
from redjax.ops.norm import affine, batch_norm
from redjax.ops.pool import average_pool
from redjax.ops.reduced import masked, mean_conv, pooled_conv

MOMENTUM = 0.9
# How much each row [H] and each column [W] counts in a mean.
Weights = tuple[Array, Array]


def _evenly(count: int) -> Array:
    return jnp.full(count, 1 / count)


def whole_blocks(images: Array) -> Array:
    """Images [N, H, W, C], without any rows and columns beyond the last 8 px block."""
    return images[:, : images.shape[1] // 8 * 8, : images.shape[2] // 8 * 8]


def filter_bank(images: Array, kernels: np.ndarray) -> Array:
    """Fixed kernels [C, 5, 5] on images [N, H, W, 1]. Zero padding would drown the signal."""
    padded = jnp.pad(images.astype(jnp.float32), ((0, 0), (2, 2), (2, 2), (0, 0)), "reflect")
    return residuals(padded, jnp.asarray(np.moveaxis(kernels, 0, -1)[:, :, None]))


def siem(images: Array) -> Array:
    """The steganographic information enhancement module, on float32 images [N, H, W, C].

    Adds to each image its one-level Haar H, V and D bands, synthesised back to full size.
    """
    _, h, w, _ = images.shape
    even = jnp.pad(images, ((0, 0), (0, h % 2), (0, w % 2), (0, 0)), "edge")
    details = haar.analyse(even).at[..., 0].set(0)
    return images + haar.synthesise(details)[:, :h, :w]


class SIDM(nn.Module):
    """The steganographic information discriminative mechanism: a squeeze-excitation gate."""

    reduction: int = 16

    @nn.compact
    def __call__(self, means: Array) -> Array:
        """Return the gates [N, C] for features whose means over the image are `means` [N, C]."""
        channels = means.shape[-1]
        hidden = nn.relu(nn.Dense(max(channels // self.reduction, 1), name="squeeze")(means))
        return nn.sigmoid(nn.Dense(channels, name="excite")(hidden))


class ConvNorm(nn.Module):
    """Convolution with a bias, batch norm and an optional ReLU, in the input's dtype.

    Attributes:
        average: In place of the ReLU, a 3x3 `pool` at stride 2, or the float32 `mean` [N, C].
    """

    features: int
    size: int = 3
    stride: int = 1
    relu: bool = False
    average: Literal["pool", "mean"] | None = None
    use_bias: bool = True
    groups: int = 1

    def kernel(self, inputs: int) -> Array:
        shape = (self.size, self.size, inputs // self.groups, self.features)
        return self.param("kernel", nn.initializers.he_normal(), shape)

    def convolve(self, x: Array, kernel: Array, extent: Array | None) -> Array:
        return grouped_conv(x, kernel.astype(x.dtype), self.stride)

    def _frozen(
        self, x: Array, kernel: Array, bias: Array, extent: Array | None, weights: Weights | None
    ) -> Array:
        if self.average == "pool":
            return pooled_conv(x, kernel.astype(x.dtype), bias, extent).astype(x.dtype)
        if self.average == "mean":
            weights = weights or (_evenly(x.shape[1]), _evenly(x.shape[2]))
            return mean_conv(x, kernel, bias, *weights)
        y = self.convolve(x, kernel, extent) + bias
        y = (jnp.maximum(y, 0) if self.relu else y).astype(x.dtype)
        return masked(y, extent) if self.stride == 1 else y

    @nn.compact
    def __call__(
        self, x: Array, *, train: bool, extent: Array | None = None, weights: Weights | None = None
    ) -> Array:
        """`extent` and `weights` describe a tile, as in `ops.reduced`, when not training."""
        kernel, shape = self.kernel(x.shape[-1]), (self.features,)
        bias = self.param("bias", nn.initializers.constant(0.2), shape) if self.use_bias else 0
        scale = self.param("scale", nn.initializers.ones, shape)
        offset = self.param("offset", nn.initializers.zeros, shape)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        variance = self.variable("batch_stats", "variance", jnp.ones, shape)
        # The bias only shifts the mean, so it never has to be added to the activations.
        if not train:
            gain, shift = affine(scale, offset, mean.value - bias, variance.value)
            return self._frozen(x, kernel * gain, shift, extent, weights)
        x = self.convolve(x, kernel, None)
        x, batch_mean, batch_variance = batch_norm(x, scale, offset, self.relu)
        if not self.is_initializing():
            mean.value += (1 - MOMENTUM) * (batch_mean + bias - mean.value)
            variance.value += (1 - MOMENTUM) * (batch_variance - variance.value)
        if self.average == "mean":
            return x.mean((1, 2), jnp.float32)
        return average_pool(x) if self.average else x


class FirstConvNorm(ConvNorm):
    """A 3x3 `ConvNorm` on one channel, in true float32: the signal is one grey level.

    With `highpass`, three quarters of the kernels start as rich-model residuals of either sign,
    all are kept zero-sum, and the border is mirrored.
    """

    highpass: bool = False

    def kernel(self, inputs: int) -> Array:
        if not self.highpass:
            return super().kernel(inputs)

        def start(key: Array, shape: tuple[int, ...]) -> Array:
            residuals = srm_kernels()[16::-1, 1:4, 1:4]
            signed = np.stack([residuals, -residuals], 1).reshape(-1, 3, 3)
            chosen = np.resize(signed, (3 * self.features // 4, 3, 3)).transpose(1, 2, 0)
            random = nn.initializers.he_normal()(key, shape)
            return random.at[:, :, 0, : chosen.shape[-1]].set(chosen)

        kernel = self.param("kernel", start, (3, 3, 1, self.features))
        return kernel - kernel.mean((0, 1), keepdims=True)

    def convolve(self, x: Array, kernel: Array, extent: Array | None) -> Array:
        """Beyond its `extent`, a tile is already mirrored."""
        ring = (0, 0), (1, 1), (1, 1), (0, 0)
        padded = jnp.pad(x, ring, "reflect") if self.highpass else jnp.pad(masked(x, extent), ring)
        return residuals(padded, kernel)
