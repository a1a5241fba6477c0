"""BMP, decoded by Pillow."""

import io
import struct
from typing import cast

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from redjax.io.edits import Edit, edited, overwrite
from redjax.io.image import Frames, Image, ImageError, check_size

_FILE_SIZE, _PIXEL_BYTES = 2, 34  # Where the headers keep these two sizes.
_LONGEST_RUN = 255


def open_image(data: bytes) -> Image:
    file = BmpImageFile(io.BytesIO(data))
    check_size(file.height, file.width, pixel_bytes=4)
    shapes, mode = [(file.height, file.width)], file.mode
    stored = Frames("bmp", shapes, np.uint8, lambda _: np.array(file).astype(np.uint8, copy=False))
    if mode == "P":
        frames = Frames("bmp", shapes, np.uint8, lambda _: np.array(file.convert("RGB")))
        return Image("bmp", frames, 8, 3, palette=True, indices=stored)
    channels = 1 if mode in ("1", "L") else 3
    return Image("bmp", stored.map(np.atleast_3d, np.uint8), 1 if mode == "1" else 8, channels)


def _run_lengths(rows: np.ndarray) -> bytes:
    """RLE8, as pairs of a count and a value. Each row ends with 0, 0 and the image with 0, 1."""
    parts: list[bytes] = []
    for row in rows:
        starts = np.flatnonzero(np.diff(row.astype(int), prepend=-1))
        starts = np.union1d(starts, np.arange(0, len(row), _LONGEST_RUN))
        runs = np.stack([np.diff(starts, append=len(row)), row[starts]], 1)
        parts += runs.astype(np.uint8).tobytes(), b"\0\0"
    return b"".join([*parts, b"\0\1"])


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new pixels, under the same headers."""
    file, frame = BmpImageFile(io.BytesIO(data)), image.frames[0]
    decoder, _, offset, arguments = file.tile[0]
    order, stride, direction = cast(tuple[str, int, int], arguments)
    if decoder == "bmp_rle" and file.info["compression"] == 1:
        (size,), (old,) = (struct.unpack_from("<I", data, at) for at in (_FILE_SIZE, _PIXEL_BYTES))
        edit = Edit(
            offset, offset + old if old else len(data), _run_lengths(frame[::direction, :, 0])
        )
        sizes = {_FILE_SIZE: size + edit.growth, _PIXEL_BYTES: len(edit.content)}
        return edited(
            data, [edit, *(overwrite(at, struct.pack("<I", n)) for at, n in sizes.items())]
        )
    if decoder != "raw" or not set(order) <= set("LRGBAX"):
        raise ImageError("it packs its pixels into fewer than 8 bits a channel")
    fresh = bytearray(data)
    shape, strides = (file.height, file.width, len(order)), (stride, len(order), 1)
    cells = np.ndarray(shape, np.uint8, fresh, offset, strides)[::direction]
    for channel, letter in enumerate(file.mode):
        cells[..., order.index(letter)] = frame[..., channel]
    return bytes(fresh)
