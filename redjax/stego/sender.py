"""The payload-limited sender: from costs to change probabilities to changes.

An optimal code changes each element with probability proportional to exp(-lambda cost), where
lambda makes the changes' entropy equal the payload (Filler and Fridrich, "Gibbs Construction in
Steganography", 2010). Costs are [1, H, W], or [2, H, W] where +1 and -1 differ.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from redjax.stego.randomness import uniform

Exponent = Callable[[Array], Array]

# At one end even a wet element changes freely; at the other, none of a cost above 1e-11 does.
_LOG_LAMBDA_RANGE = (-60.0, 30.0)
# Newton's last step squares this relative error.
_TOLERANCE = 2e-3
# Twice what bisection alone needs to narrow that range to float32's precision.
_MAX_STEPS = 60
# The solver starts on every 17th element: a prime, so that it meets every DCT mode.
_SAMPLE_STRIDE = 17


def _scaled(cost: Array, log_lambda: Array) -> Array:
    """Lambda times the cost, kept finite."""
    return jnp.minimum(jnp.exp(log_lambda) * cost, 1e30)


def probabilities(cost: Array, movable: Array, log_lambda: Array, exponent: Exponent) -> Array:
    """The probabilities [2, H, W] of +1 and -1, whose weights stand beside 1 for no change."""
    weights = jnp.where(movable, jnp.exp(-exponent(_scaled(cost, log_lambda))), 0)
    return weights / (1 + weights[:1] + weights[1:])


def entropy(cost: Array, movable: Array, log_lambda: Array, exponent: Exponent) -> Array:
    """The entropy of all the changes in nats, and its derivative by log lambda: [2]."""
    scaled = _scaled(cost, log_lambda)
    power, rise = jax.jvp(exponent, (scaled,), (scaled,))
    weight = jnp.exp(-power)

    def weighted(x: Array | float) -> Array:
        """The sum over the moves that are open, each with its weight."""
        terms = weight * x
        return jnp.where(movable[0], terms[0], 0) + jnp.where(movable[1], terms[-1], 0)

    total = weighted(1.0)
    share = 1 / (1 + total)
    energy = weighted(power) * share
    slope = (energy * weighted(rise) - weighted(power * rise)) * share
    return jnp.stack([(energy + jnp.log(1 + total)).sum(), slope.sum()])


class Search(NamedTuple):
    """A search for log lambda, which is known to lie between `low` and `high`."""

    guess: ArrayLike
    low: ArrayLike = np.float32(_LOG_LAMBDA_RANGE[0])
    high: ArrayLike = np.float32(_LOG_LAMBDA_RANGE[1])
    steps: ArrayLike = np.int32(0)
    done: ArrayLike = np.False_


def advance(search: Search, found: Array | np.ndarray, bits: ArrayLike) -> Search:
    """Newton's step on log entropy, or a bisection if that would leave the bracket.

    `found` is the `entropy` at the search's guess, and `bits` what it should be. This
    works on JAX's arrays and on NumPy's.
    """
    xp = found.__array_namespace__()
    (value, slope), (guess, low, high, steps, _) = found, search
    error = xp.log(value / xp.maximum(bits * math.log(2), 1e-6))
    low, high = xp.where(error > 0, guess, low), xp.where(error > 0, high, guess)
    proposal = guess - error * value / slope
    trusted = (proposal >= low) & (proposal <= high)
    done = xp.abs(error) < xp.where(trusted, _TOLERANCE, _TOLERANCE**2)
    fallback = xp.where(done, guess, (low + high) / 2)
    steps = xp.add(steps, 1)
    return Search(
        xp.where(trusted, proposal, fallback), low, high, steps, done | (steps >= _MAX_STEPS)
    )


def newton(
    cost: Array, movable: Array, bits: ArrayLike, exponent: Exponent, start: ArrayLike = 0.0
) -> Array:
    """The log lambda at which the changes carry `bits`, or as many as they can."""

    def step(search: Search) -> Search:
        return advance(search, entropy(cost, movable, jnp.asarray(search.guess), exponent), bits)

    first = Search(jnp.asarray(start, jnp.float32))
    return jnp.asarray(
        lax.while_loop(lambda search: jnp.logical_not(search.done), step, first).guess
    )


def solve(cost: Array, movable: Array, bits: Array, exponent: Exponent) -> Array:
    """As `newton`, but faster: it starts from the solution for a sample of the elements."""
    sample = [x.reshape(len(x), -1)[:, ::_SAMPLE_STRIDE] for x in (cost, movable)]
    rough = newton(sample[0], sample[1], bits / _SAMPLE_STRIDE, exponent)
    return newton(cost, movable, bits, exponent, rough)


def draw(key: Array, change_probabilities: Array, positions: Array | None = None) -> Array:
    """Draw int8 changes [H, W] from the probabilities [2, H, W] of +1 and -1.

    For a tile of a larger plane, `positions` [H, W] numbers its elements within that plane.
    """
    up, down = change_probabilities
    if positions is None:
        positions = jnp.arange(up.size, dtype=jnp.uint32).reshape(up.shape)
    chance = uniform(key, positions)
    return (chance < up).astype(jnp.int8) - (1 - chance <= down).astype(jnp.int8)
