"""Layers that the detectors share."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from redjax.ops.conv import residuals
from redjax.ops.features import Features
from redjax.ops.filters import srm_kernels
from redjax.ops.norm import Norm, Statistics, conv_norm, mean_conv_norm
from redjax.ops.stem import stem

# The share of batch norm's running statistics that each step keeps, as in the RED-Net paper.
MOMENTUM = 0.9


def whole_blocks(images: Array) -> Array:
    """Images [N, H, W, C], without any rows and columns beyond the last 8 px block."""
    return images[:, : images.shape[1] // 8 * 8, : images.shape[2] // 8 * 8]


def filter_bank(images: Array, kernels: np.ndarray) -> Array:
    """Fixed kernels [C, 5, 5] on images [N, H, W, 1]. Zero padding would drown the signal."""
    padded = jnp.pad(images.astype(jnp.float32), ((0, 0), (2, 2), (2, 2), (0, 0)), "reflect")
    return residuals(padded, np.moveaxis(kernels, 0, -1)[:, :, None])


def siem(images: Array) -> Array:
    """The steganographic information enhancement module, on float32 images [N, H, W, C].

    Adds to each image its one-level Haar H, V and D bands, synthesised back to full size.
    """
    n, h, w, c = images.shape
    even = jnp.pad(images, ((0, 0), (0, h % 2), (0, w % 2), (0, 0)), "edge")
    # Those three bands are all of the image but the mean of each square of 2x2 pixels.
    squares = even.reshape(n, -(-h // 2), 2, -(-w // 2), 2, c)
    rows = squares[:, :, :1] + squares[:, :, 1:]
    details = squares - (rows[:, :, :, :, :1] + rows[:, :, :, :, 1:]) / 4
    return images + details.reshape(even.shape)[:, :h, :w]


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
        averaged: Give only each image's mean, as float32 [N, 1, 1, C]. It has no ReLU.
    """

    features: int
    size: int = 3
    stride: int = 1
    relu: bool = False
    averaged: bool = False
    use_bias: bool = True
    groups: int = 1
    padded: bool = True

    def kernel(self, inputs: int) -> Array:
        shape = (self.size, self.size, inputs // self.groups, self.features)
        return self.param("kernel", nn.initializers.he_normal(), shape)

    @nn.compact
    def parts(self, inputs: int, train: bool) -> tuple[Array, Norm, Callable[[Statistics], None]]:
        """The kernel, the norm, and a function that records the statistics that were used."""
        kernel, shape = self.kernel(inputs), (self.features,)
        bias = self.param("bias", nn.initializers.constant(0.2), shape) if self.use_bias else 0
        scale = self.param("scale", nn.initializers.ones, shape)
        offset = self.param("offset", nn.initializers.zeros, shape)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        variance = self.variable("batch_stats", "variance", jnp.ones, shape)
        # The bias only shifts the mean, so it never has to be added to the activations.
        norm = Norm(scale, offset, None if train else Statistics(mean.value - bias, variance.value))

        def record(used: Statistics) -> None:
            if train and not self.is_initializing():
                mean.value += (1 - MOMENTUM) * (used.mean + bias - mean.value)
                variance.value += (1 - MOMENTUM) * (used.variance - variance.value)

        return kernel, norm, record

    def __call__(
        self, x: Array | Features, *, train: bool, skip: Features | None = None
    ) -> Features:
        """`skip` is added after the norm, and before the ReLU."""
        x = Features.of(x)
        kernel, norm, record = self.parts(x.values.shape[-1], train)
        if self.averaged:
            y, used = mean_conv_norm(x, kernel, norm)
        else:
            y, used = conv_norm(x, kernel, norm, self.stride, self.padded, self.relu, skip)
        record(used)
        return y


def stem_layers(
    first: ConvNorm, second: ConvNorm, image: Features, dtype: DTypeLike, train: bool
) -> Features:
    """Two 3x3 layers with ReLUs: `first` on a float32 image, and `second` in `dtype`."""
    if not train:
        return second(first(image, train=False).astype(dtype), train=False)
    kernel1, norm1, record1 = first.parts(1, train)
    kernel2, norm2, record2 = second.parts(first.features, train)
    y, used = stem(image.array(), (kernel1, kernel2), (norm1, norm2), first.padded, dtype)
    record1(used[0])
    record2(used[1])
    return y


class HighpassConvNorm(ConvNorm):
    """A 3x3 `ConvNorm` on one channel, whose kernels are kept zero-sum.

    Three quarters of them start as rich-model residuals of either sign.
    """

    def kernel(self, inputs: int) -> Array:
        def start(key: Array, shape: tuple[int, ...]) -> Array:
            compact = srm_kernels()[16::-1, 1:4, 1:4]
            signed = np.stack([compact, -compact], 1).reshape(-1, 3, 3)
            chosen = np.resize(signed, (3 * self.features // 4, 3, 3)).transpose(1, 2, 0)
            random = nn.initializers.he_normal()(key, shape)
            return random.at[:, :, 0, : chosen.shape[-1]].set(chosen)

        kernel = self.param("kernel", start, (3, 3, 1, self.features))
        return kernel - kernel.mean((0, 1), keepdims=True)
