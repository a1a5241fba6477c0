"""Embedding in NumPy arrays."""

import numpy as np
from numpy.typing import ArrayLike

from redjax.core.parallel import prefetch
from redjax.data.planes import Plane, pixel_planes
from redjax.io.image import Image, ImageError
from redjax.stego.embedder import Embedder
from redjax.stego.methods import find_embedder
from redjax.stego.planes import embed_plane


def embed_checked(
    embedder: Embedder, plane: Plane, payload: float, *identity: object
) -> np.ndarray:
    """The stego values of a plane that has room for the payload."""
    stego, room = embed_plane(embedder, plane, payload, *identity)
    if payload > room * (1 + 1e-4):
        raise ImageError(f"it has room for a payload of only {room:.3g}")
    return stego.values


def embed_image(embedder: Embedder, image: Image, payload: float, *identity: object) -> Image:
    """Embed the payload in each frame and colour channel, leaving alpha alone."""
    if not 8 <= image.bits <= 16:
        raise ImageError(f"it has {image.bits} bits per value, and embedding needs 8 to 16")
    planes = enumerate(pixel_planes(image))
    return image.with_planes([embed_checked(embedder, p, payload, *identity, n) for n, p in planes])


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
    batch = batch.astype(np.uint16) if pixels.itemsize > 2 else batch
    images = [Image("array", [frame], bits, 3 if frame.shape[-1] > 2 else 1) for frame in batch]
    low, high = images[0].lowest, images[0].lowest + images[0].span
    if batch.shape[-1] > 4 or bits > 8 * batch.itemsize:
        raise ValueError(f"{bits}-bit pixels with {batch.shape[-1]} channels are not supported")
    if pixels.min() < low or pixels.max() > high:
        raise ValueError(f"{bits}-bit pixels must lie in {low}..{high}")
    stegos = prefetch(
        lambda n: embed_image(embedder, images[n], payload, seed, n), range(len(batch))
    )
    return np.array([stego.frames[0] for stego in stegos], pixels.dtype).reshape(pixels.shape)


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
    stegos = prefetch(
        lambda n: embed_checked(embedder, planes[n], payload, seed, n), range(len(planes))
    )
    return np.array(list(stegos)).reshape(values.shape)
