"""A convolution and its batch norm, as one operation."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from redjax.ops.conv import applied, fused_conv, mean_conv
from redjax.ops.conv_arguments import Settings
from redjax.ops.features import Features

EPSILON = 1e-5


class Statistics(NamedTuple):
    """Of each channel [C]. The variance is the biased one."""

    mean: Array
    variance: Array


class Norm(NamedTuple):
    """Batch norm's parameters [C], and the statistics to use, or None for the batch's own."""

    scale: Array
    offset: Array
    frozen: Statistics | None

    def gain_and_shift(self, statistics: Statistics) -> tuple[Array, Array]:
        gain = self.scale * lax.rsqrt(statistics.variance + EPSILON)
        return gain, self.offset - statistics.mean * gain


def conv_norm(
    x: Features,
    kernel: Array,
    norm: Norm,
    stride: int = 1,
    padded: bool = True,
    relu: bool = False,
    skip: Features | None = None,
) -> tuple[Features, Statistics]:
    """Convolve, normalise, add `skip`, and then apply the ReLU. Also gives the statistics used."""
    added = applied(skip).values if skip else None
    if norm.frozen:
        settings = Settings(stride, padded, slope=0.0 if relu else 1.0)
        y, _ = fused_conv(x, kernel, settings, *norm.gain_and_shift(norm.frozen), added)
        return y, norm.frozen
    y, sums = fused_conv(x, kernel, Settings(stride, padded, sums=True))
    assert sums is not None
    mean, square = sums / (y.values.size // y.values.shape[-1])
    statistics = Statistics(mean, jnp.maximum(square - mean * mean, 0))
    # The statistics are only known once all is written, so the next layer applies them.
    y = Features(y.values, *norm.gain_and_shift(statistics))
    y = applied(y, added) if skip else y
    return dataclasses.replace(y, relu=relu), statistics


def mean_conv_norm(x: Features, kernel: Array, norm: Norm) -> tuple[Features, Statistics]:
    """The float32 mean [N, 1, 1, C] of `conv_norm` over each image, and the statistics used."""
    if norm.frozen:
        means, statistics = mean_conv(x, kernel), norm.frozen
    else:
        y, statistics = conv_norm(x, kernel, norm)
        means = y.holding(y.values).mean()
    return Features(means[:, None, None], *norm.gain_and_shift(statistics)), statistics
