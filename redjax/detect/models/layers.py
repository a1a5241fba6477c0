"""Layers that the detectors share."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops import haar
from redjax.ops.conv import conv, residuals
from redjax.ops.filters import srm_kernels
from redjax.ops.norm import batch_norm, normalise

MOMENTUM = 0.9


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
    def __call__(self, x: Array) -> Array:
        """Return the gates [N, 1, 1, C] for features [N, H, W, C]."""
        channels = x.shape[-1]
        summary = x.mean((1, 2), jnp.float32)
        hidden = nn.relu(nn.Dense(max(channels // self.reduction, 1), name="squeeze")(summary))
        return nn.sigmoid(nn.Dense(channels, name="excite")(hidden))[:, None, None].astype(x.dtype)


class ConvNorm(nn.Module):
    """Convolution with a bias, batch norm and an optional ReLU, in the input's dtype."""

    features: int
    size: int = 3
    stride: int = 1
    relu: bool = False

    def convolve(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        return conv(x, kernel.astype(x.dtype), self.stride)

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        x = self.convolve(x)
        shape = (self.features,)
        bias = self.param("bias", nn.initializers.constant(0.2), shape)
        scale = self.param("scale", nn.initializers.ones, shape)
        offset = self.param("offset", nn.initializers.zeros, shape)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        variance = self.variable("batch_stats", "variance", jnp.ones, shape)
        # The bias only shifts the mean, so it never has to be added to the activations.
        if not train:
            return normalise(x, scale, offset, mean.value - bias, variance.value, self.relu)
        x, batch_mean, batch_variance = batch_norm(x, scale, offset, self.relu)
        if not self.is_initializing():
            mean.value += (1 - MOMENTUM) * (batch_mean + bias - mean.value)
            variance.value += (1 - MOMENTUM) * (batch_variance - variance.value)
        return x


class FirstConvNorm(ConvNorm):
    """A 3x3 `ConvNorm` on one channel, in true float32: the signal is one grey level.

    With `highpass`, three quarters of the kernels start as rich-model residuals of either sign,
    all are kept zero-sum, and the border is mirrored.
    """

    highpass: bool = False

    def convolve(self, x: Array) -> Array:
        random = nn.initializers.he_normal()

        def highpass(key: Array, shape: tuple[int, ...]) -> Array:
            residuals = srm_kernels()[16::-1, 1:4, 1:4]
            signed = np.stack([residuals, -residuals], 1).reshape(-1, 3, 3)
            chosen = np.resize(signed, (3 * self.features // 4, 3, 3)).transpose(1, 2, 0)
            return random(key, shape).at[:, :, 0, : chosen.shape[-1]].set(chosen)

        kernel = self.param(
            "kernel", highpass if self.highpass else random, (3, 3, 1, self.features)
        )
        if self.highpass:
            kernel = kernel - kernel.mean((0, 1), keepdims=True)
        padded = jnp.pad(
            x, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect" if self.highpass else "constant"
        )
        return residuals(padded, kernel)
