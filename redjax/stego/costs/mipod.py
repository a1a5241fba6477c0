"""MiPOD: Sedighi, Cogranne and Fridrich, "Content-Adaptive Steganography by Minimizing
Statistical Detectability", 2016."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops import dct
from redjax.ops.filters import box_mean, correlate
from redjax.stego.cover import Cover

# The authors' settings: the side of the fitted block, of the smoothing, and the variance's floor.
_BLOCK = 9
_SMOOTHING = 7
_LEAST_VARIANCE = 0.01
REACH = 1 + _BLOCK // 2 + _SMOOTHING // 2


def _local_statistics(cover: Cover) -> tuple[Array, Array]:
    """Each pixel less its 2x2 mean, and the 2x2 variance, zero-padded as MATLAB's wiener2 is."""
    x = jnp.pad(jnp.where(cover.inside(), cover.values, 0).astype(jnp.float32), (0, 1))
    a, b, c = (other - x[:-1, :-1] for other in (x[1:, :-1], x[:-1, 1:], x[1:, 1:]))
    mean = (a + b + c) / 4
    return -mean, (a * a + b * b + c * c) / 4 - mean * mean


def noise_power(cover: Cover) -> Array:
    """The Wiener filter's estimate of the noise: the mean local variance."""
    return _local_statistics(cover)[1].sum() / cover.elements()


def fisher_information(cover: Cover, noise: Array) -> Array:
    """The smoothed Fisher information [H, W], which takes the place of a cost."""
    deviation, variance = _local_statistics(cover)
    residual = deviation * noise / jnp.maximum(jnp.maximum(variance, noise), 1e-12)
    # The model fits the DCT modes with u + v < 9; the misfit is the energy of the other 36.
    padded = cover.mirror(residual, _BLOCK // 2)
    basis, height = dct.basis(_BLOCK).astype(np.float32), len(residual)
    rows = sum(basis[1:, t, None, None] * padded[None, t : t + height] for t in range(_BLOCK))
    misfit = [
        correlate(jnp.asarray(rows)[u - 1], basis[v], 1) ** 2
        for u in range(1, _BLOCK)
        for v in range(_BLOCK - u, _BLOCK)
    ]
    variance = jnp.maximum(jnp.asarray(sum(misfit)) / len(misfit), _LEAST_VARIANCE)
    return box_mean(cover.mirror(1 / variance**2, _SMOOTHING // 2), _SMOOTHING)


@jax.custom_jvp
def exponent(y: Array) -> Array:
    """The log odds t against a change, from y = lambda times the information: t (e^t + 2) = y."""
    x = jnp.log(1 + y / 3)
    # A least-squares fit, within 0.03 of the root. One step of Halley's method then gives
    # float32's precision. It is scaled by e^-t so that it cannot overflow.
    t = x - x * x * (0.023774 * x - 0.053522) / (((0.005609 * x + 0.135617) * x - 0.300512) * x + 1)
    decay = jnp.exp(-t)
    value, slope = t + (2 * t - y) * decay, 1 + t + 2 * decay
    return t - value * slope / (slope * slope - value * (1 + t / 2))


@exponent.defjvp
def _exponent_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    t = exponent(*primals)
    decay = jnp.exp(-t)
    return t, tangents[0] * decay / (1 + t + 2 * decay)
