"""WebP, decoded by Pillow."""

import io
import struct
import threading
from collections.abc import Iterator

import numpy as np
import PIL.Image
from PIL.WebPImagePlugin import WebPImageFile

from redjax.io.edits import Edit, edited, overwrite
from redjax.io.image import Frames, Image, ImageError, check_size

_RIFF_HEADER = 12


def _chunks(data: bytes) -> Iterator[tuple[bytes, slice]]:
    """Each chunk's type and place, those inside an animation's frames included."""
    start, end = _RIFF_HEADER, min(8 + int.from_bytes(data[4:8], "little"), len(data))
    while start + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, start)
        # An animation frame has a 16-byte header, and then chunks of its own.
        stop = start + 8 + (16 if kind == b"ANMF" else length + length % 2)
        yield kind, slice(start, stop)
        start = stop


def is_lossy(data: bytes) -> bool:
    """Whether any frame is coded by VP8, and not by the lossless VP8L."""
    return any(kind == b"VP8 " for kind, _ in _chunks(data))


def open_image(data: bytes) -> Image:
    if data[12:16] == b"VP8X":  # Pillow reserves the canvas as it opens the file.
        width, height = (int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
        check_size(height, width, pixel_bytes=4)
    file, lock = WebPImageFile(io.BytesIO(data)), threading.Lock()
    check_size(file.height, file.width, file.n_frames, pixel_bytes=4)

    def decode(number: int) -> np.ndarray:
        with lock:
            file.seek(number)
            return np.array(file)

    frames = Frames("webp", [(file.height, file.width)] * file.n_frames, np.uint8, decode)
    return Image("webp", frames, 8, 3, is_lossy(data))


def lossless(pixels: np.ndarray) -> bytes:
    """A new file of RGB or RGBA pixels [H, W, C]. It keeps the colours of transparent ones."""
    output = io.BytesIO()
    PIL.Image.fromarray(pixels).save(output, "WEBP", lossless=True, exact=True)
    return output.getvalue()


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with a new VP8L chunk, and every other chunk as it was."""
    places = dict(_chunks(data))
    if b"ANMF" in places:
        raise ImageError("an animation cannot be rewritten without changing it")
    if is_lossy(data):
        raise ImageError("a lossy WebP cannot hold exact pixels")
    fresh = lossless(image.frames[0])
    edit = Edit(places[b"VP8L"].start, places[b"VP8L"].stop, fresh[dict(_chunks(fresh))[b"VP8L"]])
    size = int.from_bytes(data[4:8], "little") + edit.growth
    return edited(data, [overwrite(4, struct.pack("<I", size)), edit])
