"""A smooth limit on a residual's size."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops import backend

_LIMIT = 3
# Halving a float's bits halves its exponent. Taken from this, they are within 4% of 1 / sqrt(x).
_FIRST_GUESS = np.int32(0x5F375A86)


def _by_newton(x: Array) -> Array:
    """1 / sqrt(x) to float32's precision, in half the time of a CPU's root and division."""
    bits = _FIRST_GUESS - (lax.bitcast_convert_type(x, jnp.int32) >> 1)
    guess = lax.bitcast_convert_type(bits, jnp.float32)
    for _ in range(3):
        guess *= 1.5 - 0.5 * x * guess * guess
    return guess


def _factor(x: Array) -> Array:
    return backend.for_each_platform(_by_newton, lax.rsqrt, 1 + x * x * _LIMIT**-2)


@jax.custom_jvp
def squash(x: Array) -> Array:
    """x / sqrt(1 + (x / 3)^2), for float32: it is x near zero, and never beyond 3."""
    return x * _factor(x)


squash.defjvps(lambda tangent, _, x: tangent * _factor(x) ** 3)
