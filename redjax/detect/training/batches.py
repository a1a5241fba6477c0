"""A batch of training pairs, and how the device turns it into covers and stego images."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.detect.inference.tiles import network_input
from redjax.stego import sender
from redjax.stego.cover import Cover
from redjax.stego.embedder import Embedder

# An array: NumPy's on the host, and JAX's on the device.
Values = np.ndarray | Array


class PairBatch(NamedTuple):
    """What the host sends for N pairs. A window is a crop and the margin that the costs reach.

    Attributes:
        cover: The covers' windows [N, S, S], as the integers that are stored.
        stego: The same of ready-made stego images, or None if the run has none.
        table: The quantisation tables [N, 8, 8] of coefficients, or None for pixels.
        peak: The largest pixel value [N] that each plane can hold.
        size: The height and width [N, 2] of the part of each window that is inside its plane.
        corner: Where the crop begins [N, 2] in its window.
        turn: Whether [N, 3] to flip the rows, flip the columns, and transpose.
        image_stats: The network's statistics [N, 2] of each whole plane.
        kind: The embedder's number [N] in `stego.method`; one past the last if it is ready-made.
        solution: `Embedder.solve` [N, 2] of the whole plane, or None if the run embeds nothing.
    """

    cover: Values
    stego: Values | None
    table: Values | None
    peak: Values
    size: Values
    corner: Values
    turn: Values
    image_stats: Values
    kind: Values
    solution: Values | None


def _crop(planes: Array, pair: PairBatch, side: int) -> Array:
    """The crop [K, side, side] of windows [K, S, S]."""
    return lax.dynamic_slice(planes, (0, *pair.corner), (len(planes), side, side))


def _turn(images: Array, choices: Values) -> Array:
    """One of the eight symmetries of the square, on images [K, H, W, 1]."""
    images = jnp.where(choices[0], images[:, ::-1], images)
    images = jnp.where(choices[1], images[:, :, ::-1], images)
    return jnp.where(choices[2], images.swapaxes(1, 2), images)


def change_probabilities(pair: PairBatch, embedders: Sequence[Embedder], side: int) -> Array:
    """The probabilities [2, side, side] of +1 and -1 in the crop of one row of a batch."""
    values, table, size, solution = jax.tree.map(
        jnp.asarray, (pair.cover, pair.table, pair.size, pair.solution)
    )
    cover = Cover(values.astype(jnp.float32), pair.peak, table, size)
    each = [_crop(embedder.probabilities(cover, solution), pair, side) for embedder in embedders]
    return lax.select_n(jnp.minimum(pair.kind, len(each) - 1), *each)


def pair_images(batch: PairBatch, key: Array, embedders: Sequence[Embedder], side: int) -> Array:
    """Float32 images [N, 2, side, side, 1]: each cover, then its stego image."""

    def images(pair: PairBatch, key: Array) -> Array:
        def cropped(window: Values) -> Array:
            return _crop(jnp.asarray(window)[None], pair, side)[0].astype(jnp.float32)

        stego = cover = cropped(pair.cover)
        if embedders:
            stego = cover + sender.draw(key, change_probabilities(pair, embedders, side))
        if pair.stego is not None:
            stego = jnp.where(pair.kind == len(embedders), cropped(pair.stego), stego)
        tables = None if pair.table is None else jnp.stack([pair.table] * 2)
        # Flipping unrounded pixels on the block grid is the same as flipping coefficients.
        return _turn(network_input(jnp.stack([cover, stego]), tables), pair.turn)

    return jax.vmap(images)(batch, jax.random.split(key, len(batch.cover)))
