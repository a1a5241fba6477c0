"""HUGO, in the bounding-distortion form of Filler and Fridrich's "Gibbs Construction", 2010."""

import itertools

import jax.numpy as jnp
from jax import Array

from redjax.stego.cover import Cover

REACH = 3


def cost(cover: Cover) -> Array:
    """HUGO's costs [2, H, W] of +1 and -1, with sigma = gamma = 1.

    A pixel lies in four runs of four pixels in each of four directions. Each run has the weight
    1 / (1 + the norm of its three differences); the cost sums the weights before and after.
    """
    h, w = cover.values.shape
    padded = cover.mirror(cover.values, REACH)

    def weight(line: list[Array]) -> Array:
        squares = [(a - b) ** 2 for a, b in itertools.pairwise(line)]
        runs = [1 / (1 + jnp.sqrt(sum(squares[start : start + 3]))) for start in range(4)]
        return runs[0] + runs[1] + runs[2] + runs[3]

    totals = {change: jnp.zeros((h, w)) for change in (0, 1, -1)}
    for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
        line = [padded[REACH + t * dy :, REACH + t * dx :][:h, :w] for t in range(-3, 4)]
        for change in totals:
            totals[change] += weight([*line[:3], line[3] + change, *line[4:]])
    return jnp.stack([totals[0] + totals[1], totals[0] + totals[-1]])
