"""Embedders that ignore the content: LSB matching, LSB replacement and nsF5."""

import jax.numpy as jnp
from jax import Array

from redjax.stego import sender
from redjax.stego.cover import Cover
from redjax.stego.embedder import Embedder


def cost(cover: Cover) -> Array:
    """The same cost [H, W] everywhere."""
    return jnp.ones(cover.values.shape)


def flip_lowest_bit(cover: Cover) -> Array:
    """LSB replacement raises even values and lowers odd ones."""
    odd = cover.values % 2 == 1
    return jnp.stack([~odd, odd]) & cover.movable()


def shrink(cover: Cover) -> Array:
    """nsF5 (Fridrich, Pevný and Kodovský, 2007) moves non-zero AC coefficients towards zero."""
    return jnp.stack([cover.values < 0, cover.values > 0]) & cover.nonzero_ac()[None]


class Uniform(Embedder):
    """Treats every element alike, and moves each one way only, so one element gives lambda."""

    def at_rate(self, rate: Array) -> Array:
        """The log lambda at which each element that can move carries `rate` bits."""
        return sender.newton(jnp.ones((1, 1)), jnp.array([[True], [False]]), rate, self.exponent)

    def log_lambda(self, costs: Array, movable: Array, bits: Array) -> Array:
        return self.at_rate(bits / jnp.maximum(movable.any(0).sum(), 1))


class Uncoded(Uniform):
    """Writes one bit per chosen pixel with no code, so that half of those pixels change.

    The share of the pixels that are chosen takes the place of log lambda.
    """

    def at_rate(self, rate: Array) -> Array:
        return jnp.minimum(rate, 1)

    def probabilities_at(self, costs: Array, movable: Array, log_lambda: Array) -> Array:
        return movable * log_lambda / 2 / jnp.where(movable[:1] & movable[1:], 2, 1)
