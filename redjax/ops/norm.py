"""Batch normalisation whose gradient takes two sums and one pass over the activations."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

EPSILON = 1e-5


def _mean(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1]).mean(0)


def affine(scale: Array, offset: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
    """Batch norm with given statistics, as a factor and a term [C]."""
    gain = scale * lax.rsqrt(variance + EPSILON)
    return gain, offset - mean * gain


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def batch_norm(x: Array, scale: Array, offset: Array, relu: bool) -> tuple[Array, Array, Array]:
    """Normalise x [N, H, W, C] by its own statistics.

    Returns the result, the mean and the biased variance. No gradient flows through the last two.
    """
    wide = x.astype(jnp.float32)
    mean = _mean(wide)
    variance = jnp.maximum(_mean(wide * wide) - mean * mean, 0)
    gain, shift = affine(scale, offset, mean, variance)
    y = wide * gain + shift
    return (jnp.maximum(y, 0) if relu else y).astype(x.dtype), mean, variance


def _forward(x: Array, scale: Array, offset: Array, relu: bool) -> tuple[tuple, tuple]:
    y, mean, variance = batch_norm(x, scale, offset, relu)
    return (y, mean, variance), (x, y, scale, mean, variance)


def _backward(relu: bool, saved: tuple, cotangents: tuple) -> tuple[Array, Array, Array]:
    x, y, scale, mean, variance = saved
    wide = x.astype(jnp.float32)
    grad = cotangents[0].astype(jnp.float32)
    if relu:
        grad = jnp.where(y > 0, grad, 0)
    inverse_std = lax.rsqrt(variance + EPSILON)
    mean_grad = _mean(grad)
    correlation = (_mean(grad * wide) - mean_grad * mean) * inverse_std
    slope = correlation * inverse_std
    x_grad = scale * inverse_std * (grad - wide * slope + (mean * slope - mean_grad))
    count = x.size // x.shape[-1]
    return x_grad.astype(x.dtype), correlation * count, mean_grad * count


batch_norm.defvjp(_forward, _backward)
