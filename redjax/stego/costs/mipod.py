"""MiPOD: Sedighi, Cogranne and Fridrich, "Content-Adaptive Steganography by Minimizing
Statistical Detectability", 2016."""

import jax
import jax.numpy as jnp
from jax import Array

from redjax.ops import dct
from redjax.ops.filters import box_mean, correlate
from redjax.stego.cover import Cover

_BLOCK = 9
_SMOOTHING = 7
REACH = 1 + _BLOCK // 2 + _SMOOTHING // 2


def _local_moments(cover: Cover) -> tuple[Array, Array]:
    """Each pixel less its 2x2 mean, and the 2x2 variance, zero-padded as MATLAB's wiener2 is."""
    x = jnp.pad(jnp.where(cover.inside(), cover.values, 0).astype(jnp.float32), (0, 1))
    a, b, c = (other - x[:-1, :-1] for other in (x[1:, :-1], x[:-1, 1:], x[1:, 1:]))
    mean = (a + b + c) / 4
    return -mean, (a * a + b * b + c * c) / 4 - mean * mean


def noise_power(cover: Cover) -> Array:
    """The Wiener filter's estimate of the noise: the mean local variance."""
    return _local_moments(cover)[1].sum() / cover.elements()


def fisher_information(cover: Cover, noise: Array) -> Array:
    """The smoothed Fisher information [H, W], which takes the place of a cost."""
    deviation, variance = _local_moments(cover)
    residual = deviation * noise / jnp.maximum(jnp.maximum(variance, noise), 1e-12)
    # The model fits the DCT modes with u + v < 9; the misfit is the energy of the other 36.
    padded = cover.mirror(residual, _BLOCK // 2)
    basis = dct.basis(_BLOCK)
    misfit = []
    for u in range(1, _BLOCK):
        rows = correlate(padded, basis[u], 0)
        misfit += [correlate(rows, basis[v], 1) ** 2 for v in range(_BLOCK - u, _BLOCK)]
    variance = jnp.maximum(jnp.asarray(sum(misfit)) / len(misfit), 0.01)
    return box_mean(cover.mirror(1 / variance**2, _SMOOTHING // 2), _SMOOTHING)


@jax.custom_jvp
def exponent(y: Array) -> Array:
    """The log odds t against a change, from y = lambda times the information: t (e^t + 2) = y."""
    start = jnp.log1p(y / 3)
    t = start - 0.9 * jnp.log1p(jnp.maximum(start - 2.5, 0) / 3)  # Within 0.3 of the root.
    for _ in range(2):
        # Halley's step, scaled by e^-t so that it cannot overflow.
        decay = jnp.exp(-t)
        value, slope = t + (2 * t - y) * decay, 1 + t + 2 * decay
        t -= value * slope / (slope * slope - value * (1 + t / 2))
    return t


exponent.defjvps(lambda tangent, t, _: tangent / (jnp.exp(t) * (1 + t) + 2))
