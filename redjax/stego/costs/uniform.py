"""Embedders that ignore the content: LSB matching, LSB replacement and nsF5."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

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


class Uncoded(Embedder):
    """Writes one bit per chosen pixel with no code, so that half of those pixels change."""

    def solve(self, cover: Cover, payload: ArrayLike) -> Array:
        return jnp.array([0, payload], jnp.float32)

    def probabilities(self, cover: Cover, solution: Array) -> Array:
        movable = self.movable(cover)
        return movable * solution[1] / 2 / jnp.maximum(movable.sum(0, keepdims=True), 1)
