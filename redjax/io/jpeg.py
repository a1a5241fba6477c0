"""JPEG: pixels, and quantised coefficients (laid out as in `ops.dct`)."""

import contextlib
import functools
import io
import re
import struct
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import PIL.Image

from redjax.io.bitmaps import decode_pillow
from redjax.io.image import Image, ImageError, check_size

_END_OF_IMAGE = 0xD9
_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_METADATA = {*range(0xE0, 0xF0), 0xFE}
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
# jpeglib keeps global state in C.
_JPEGLIB = threading.Lock()


class Component(NamedTuple):
    """Int16 coefficients [H, W], padded to whole blocks, and their table [8, 8]."""

    coefficients: np.ndarray
    table: np.ndarray


def segments(data: bytes) -> Iterator[tuple[int, slice]]:
    """Each segment's marker and place, up to the end of the image. Scan data lies between them."""
    start = 2
    while found := _MARKER.search(data, start):
        marker = found[0][1]
        if marker == _END_OF_IMAGE:
            yield marker, slice(*found.span())
            return
        start = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield marker, slice(found.start(), start)
    raise ImageError("the file is cut short")


def _precision(data: bytes) -> int:
    """The bits per sample, after checking that the file is whole and within the limits."""
    headers = [place for marker, place in segments(data) if marker in _FRAME_HEADERS]
    if not headers:
        raise ImageError("it has no frame header")
    bits, height, width = struct.unpack_from(">BHH", data, headers[0].start + 4)
    check_size(height, width)
    return bits


def decode(data: bytes) -> Image:
    bits = _precision(data)
    if bits == 8:
        return decode_pillow(data)
    pixels = np.atleast_3d(imagecodecs.jpeg8_decode(data))
    return Image("jpeg", [pixels], bits, pixels.shape[-1], lossy=True)


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[tuple[Any, Path]]:
    """jpeglib's view of a file, and a private path for it: it works only on paths."""
    import jpeglib

    if (bits := _precision(data)) != 8:
        raise ImageError(f"the coefficients of a {bits}-bit JPEG cannot be read")
    with _JPEGLIB, jpeglib.version("turbo210"), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.jpg")
        path.write_bytes(_without_metadata(data))
        try:
            file = jpeglib.read_dct(str(path))
            file.load()
        except OSError as error:
            raise ImageError("its DCT coefficients are damaged") from error
        if not file.qt[file.quant_tbl_no].all():
            raise ImageError("its quantisation table holds a zero")
        yield file, path


def _without_metadata(data: bytes) -> bytes:
    parts, start = [], 0
    for marker, place in segments(data):
        if marker in _METADATA:
            parts.append(data[start : place.start])
            start = place.stop
    return b"".join([*parts, data[start : place.stop]])


def components(data: bytes) -> list[Component]:
    """Each component of a JPEG file, at its own size. The first is the luminance."""
    with _opened(data) as (file, _):
        blocks = [file.Y, file.Cb, file.Cr, file.K][: file.num_components]
        return [
            Component(
                each.swapaxes(1, 2).reshape(8 * len(each), -1).astype(np.int16),
                file.qt[table].copy(),
            )
            for each, table in zip(blocks, file.quant_tbl_no, strict=False)
        ]


def with_luminance(data: bytes, coefficients: np.ndarray) -> bytes:
    """The file `data` with new coefficients, and the same tables, subsampling and metadata.

    The result is always sequential and Huffman-coded.
    """
    with _opened(data) as (file, path):
        rows, columns = file.Y.shape[:2]
        file.Y = np.ascontiguousarray(coefficients.reshape(rows, 8, columns, 8).swapaxes(1, 2))
        file.write_dct(str(path))
        fresh = _without_metadata(path.read_bytes())
    places = list(segments(data))
    metadata = [data[place] for marker, place in places if marker in _METADATA]
    return b"".join([fresh[:2], *metadata, fresh[2:], data[places[-1][1].stop :]])


def compress(pixels: np.ndarray, quality: int) -> bytes:
    """Uint8 pixels [H, W] or [H, W, 3] as libjpeg writes them, colour at 4:2:0."""
    output = io.BytesIO()
    PIL.Image.fromarray(pixels).save(output, "JPEG", quality=quality)
    return output.getvalue()


@functools.cache
def standard_tables() -> np.ndarray:
    """libjpeg's tables [quality - 1, luminance or colour, 64]."""
    files = (compress(np.zeros((8, 8, 3), np.uint8), quality) for quality in range(1, 101))
    return np.array([list(PIL.Image.open(io.BytesIO(f)).quantization.values()) for f in files], "f")  # type: ignore[attr-defined]
