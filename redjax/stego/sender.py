"""The payload-limited sender: from costs to change probabilities to changes.

An optimal code changes each element with probability proportional to exp(-lambda cost), where
lambda makes the changes' entropy equal the payload (Filler and Fridrich, "Gibbs Construction in
Steganography", 2010). Costs are [1, H, W], or [2, H, W] where +1 and -1 differ.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

Exponent = Callable[[Array], Array]

_LOG_LAMBDA_RANGE = (-60.0, 30.0)
# Newton's last step squares this relative error.
_TOLERANCE = 2e-3
_MAX_STEPS = 60
# The solver starts on every 17th element: a prime, so that it meets every DCT mode.
_SAMPLE_STRIDE = 17


def _gibbs(
    cost: Array, movable: Array, log_lambda: Array, exponent: Exponent
) -> tuple[Array, Array]:
    """The exponents, and the weights of +1 and -1 beside a weight of 1 for no change."""
    power = exponent(jnp.minimum(jnp.exp(log_lambda) * cost, 1e30))
    return power, jnp.where(movable, jnp.exp(-power), 0)


def probabilities(cost: Array, movable: Array, log_lambda: Array, exponent: Exponent) -> Array:
    """The probabilities [2, H, W] of +1 and -1."""
    _, weights = _gibbs(cost, movable, log_lambda, exponent)
    return weights / (1 + weights[:1] + weights[1:])


def _newton(cost: Array, movable: Array, nats: Array, start: Array, exponent: Exponent) -> Array:
    """Newton's method on log entropy against log lambda, bisecting when it leaves its bracket."""

    def entropy(log_lambda: Array) -> Array:
        power, weights = _gibbs(cost, movable, log_lambda, exponent)
        total = weights[0] + weights[1]
        energy = weights[0] * power[0] + weights[1] * power[-1]
        return (energy / (1 + total) + jnp.log1p(total)).sum()

    def step(state: tuple) -> tuple:
        count, guess, low, high, _ = state
        value, slope = jax.jvp(entropy, (guess,), (jnp.ones_like(guess),))
        error = jnp.log(value / nats)
        low, high = jnp.where(error > 0, guess, low), jnp.where(error > 0, high, guess)
        proposal = guess - error * value / slope
        trusted = (proposal >= low) & (proposal <= high)
        done = jnp.abs(error) < jnp.where(trusted, _TOLERANCE, _TOLERANCE**2)
        fallback = jnp.where(done, guess, (low + high) / 2)
        return count + 1, jnp.where(trusted, proposal, fallback), low, high, done

    state: tuple = (0, start, *map(jnp.float32, _LOG_LAMBDA_RANGE), False)
    return lax.while_loop(lambda state: (state[0] < _MAX_STEPS) & ~state[-1], step, state)[1]


def solve(cost: Array, movable: Array, bits: Array, exponent: Exponent) -> Array:
    """The log lambda at which the changes carry `bits`, or as many as they can."""
    nats = jnp.maximum(bits * jnp.log(2.0), 1e-6)
    sample = [x.reshape(len(x), -1)[:, ::_SAMPLE_STRIDE] for x in (cost, movable)]
    rough = _newton(sample[0], sample[1], nats / _SAMPLE_STRIDE, jnp.float32(0), exponent)
    return _newton(cost, movable, nats, rough, exponent)


def draw(key: Array, change_probabilities: Array) -> Array:
    """Draw int8 changes [H, W] from the probabilities [2, H, W] of +1 and -1."""
    up, down = change_probabilities
    chance = jax.random.uniform(key, up.shape)
    return (chance < up).astype(jnp.int8) - (1 - chance <= down).astype(jnp.int8)
