"""Embedding in NumPy arrays."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from redjax.core.parallel import prefetch
from redjax.data.planes import Plane
from redjax.io.image import Image
from redjax.stego.embedder import Embedder
from redjax.stego.frames import Embedded, embed_checked, embed_frame
from redjax.stego.methods import find_embedder


def _for_each(embed_one: Callable[[int], Embedded], count: int) -> np.ndarray:
    """The stego values of a batch. Starting threads takes as long as one small image does."""
    results = prefetch(embed_one, range(count)) if count > 1 else [embed_one(0)]
    return np.array([result.values for result in results])


def _embed_pixels(
    embedder: Embedder, pixels: np.ndarray, payload: float, seed: int, bits: int | None
) -> np.ndarray:
    if pixels.itemsize > 2 and bits is None:
        raise ValueError(f"give bits= with {pixels.dtype} pixels, or use uint8, uint16 or int16")
    bits = bits or 8 * pixels.itemsize
    has_channels = pixels.ndim == 4 or (pixels.ndim == 3 and pixels.shape[-1] <= 4)
    batch = pixels if has_channels else pixels[..., None]
    batch = batch.reshape(-1, *batch.shape[-3:])
    # Wide integers are only a container: their pixels count from 0.
    batch = batch.astype(
        np.uint16 if pixels.itemsize > 2 else batch.dtype.newbyteorder("="), copy=False
    )
    image = Image("array", list(batch), bits, 3 if batch.shape[-1] > 2 else 1)
    low, high = image.lowest, image.lowest + image.span
    if batch.shape[-1] > 4 or bits > 8 * batch.itemsize:
        raise ValueError(f"{bits}-bit pixels with {batch.shape[-1]} channels are not supported")
    if pixels.min() < low or pixels.max() > high:
        raise ValueError(f"{bits}-bit pixels must lie in {low}..{high}")

    def embed_one(number: int) -> Embedded:
        identities = ((seed, number, plane) for plane in itertools.count())
        return embed_frame(embedder, image, batch[number], payload, identities)

    return _for_each(embed_one, len(batch)).astype(pixels.dtype, copy=False).reshape(pixels.shape)


def embed(
    images: ArrayLike,
    method: str = "suniward",
    payload: float = 0.4,
    seed: int = 0,
    *,
    bits: int | None = None,
    table: ArrayLike | None = None,
) -> np.ndarray:
    """Simulate embedding a random message, and return stego images of the same shape and dtype.

    Args:
        images: Integer pixels [H, W], [N, H, W], [H, W, C] or [N, H, W, C]; a last axis of at
            most 4 is channels. For a JPEG method, quantised coefficients [H, W] or [N, H, W].
        method: An embedder's name.
        payload: Bits per pixel in each colour channel, or per non-zero AC coefficient.
        seed: Each image of a batch gets different changes from it.
        bits: The bit depth, where it is less than the dtype's.
        table: The quantisation table [8, 8] of the coefficients.
    """
    embedder, values = find_embedder(method, payload), np.asarray(images)
    if values.dtype.kind not in "ui" or not 2 <= values.ndim <= 4 or not values.size:
        raise ValueError(f"expected integer images, but got {values.dtype} of shape {values.shape}")
    if (embedder.domain == "jpeg") != (table is not None):
        takes = "DCT coefficients and their table=" if table is None else "pixels, and no table"
        raise ValueError(f"{method} takes {takes}")
    if table is None:
        return _embed_pixels(embedder, values, payload, seed, bits)
    h, w = values.shape[-2:]
    if h % 8 or w % 8 or np.shape(table) != (8, 8):
        raise ValueError("coefficients must fill whole 8x8 blocks, and the table must be 8x8")
    planes = [Plane(plane, table=np.asarray(table)) for plane in values.reshape(-1, h, w)]
    stegos = _for_each(lambda n: embed_checked(embedder, planes[n], payload, seed, n), len(planes))
    return stegos.reshape(values.shape)
