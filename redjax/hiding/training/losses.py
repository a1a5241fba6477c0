"""Losses [N] between images [N, H, W, 3] on 0..255."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Errors(NamedTuple):
    """How far images are from their originals.

    Attributes:
        loss: The paper's equations 4 and 5: the mean of the pixel loss and the Gram loss.
        psnr: In dB, and at most 60, so that a flat picture cannot take over a batch.
    """

    loss: Array
    psnr: Array


def pixel_loss(a: Array, b: Array) -> Array:
    """The mean squared error, on 0..1."""
    return jnp.mean(((a - b) / 255) ** 2, (1, 2, 3))


def gram_loss(a: Array, b: Array) -> Array:
    """The mean squared difference of the 3x3 Gram matrices of the channels, per pixel, on 0..1."""

    def gram(x: Array) -> Array:
        products = jnp.einsum("nhwi,nhwj->nij", x / 255, x / 255, precision=lax.Precision.HIGHEST)
        return products / (x.shape[1] * x.shape[2])

    return jnp.mean((gram(a) - gram(b)) ** 2, (1, 2))


def errors(a: Array, b: Array) -> Errors:
    """Both measures of the distance between two batches."""
    squares = pixel_loss(a, b)
    return Errors((squares + gram_loss(a, b)) / 2, -10 * jnp.log10(squares + 1e-6))
