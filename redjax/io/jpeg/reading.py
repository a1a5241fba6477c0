"""Decoding a JPEG file to pixels or to coefficients."""

import contextlib
import dataclasses
import functools
import io
import re
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import imagecodecs
import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile

from redjax.io.edits import Edit, edited
from redjax.io.image import Frames, Image, ImageError, UnsupportedError, check_size, decoding
from redjax.io.jpeg.markers import METADATA, Frame, Layout, layout
from redjax.io.quiet import c_messages

if TYPE_CHECKING:
    import jpeglib

_END = b"\xff\xd9"
_JFIF, _ADOBE = 0xE0, 0xEE
# jpeglib keeps global state in C.
_JPEGLIB = threading.Lock()


class Component(NamedTuple):
    """Int16 coefficients [H, W], padded to whole blocks, and their table [8, 8]."""

    coefficients: np.ndarray
    table: np.ndarray


def bare(data: bytes, found: Layout) -> bytes:
    """What a decoder needs of a file: no trailer, and only the metadata that names its colours."""
    dropped = METADATA - {_JFIF, _ADOBE}
    end = found.scans[-1].place.stop
    edits = [Edit(p.start, p.stop, b"") for m, p in found.segments if m in dropped and p.stop < end]
    return edited(data, [*edits, Edit(end, len(data), _END)])


def stored_samples(stream: bytes, channels: int) -> np.ndarray:
    """A stream's samples [H, W, C], with no conversion of colours."""
    # Naming one colour space on both sides turns conversion off.
    space = {3: "RGB", 4: "CMYK"}.get(channels)
    return np.atleast_3d(imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space))


def _pixels(stream: bytes, frame: Frame) -> np.ndarray:
    if frame.lossless:
        return stored_samples(stream, len(frame.ids))
    if frame.bits == 8:  # Pillow knows that Adobe inverts CMYK.
        return np.atleast_3d(np.array(JpegImageFile(io.BytesIO(stream))))
    return np.atleast_3d(imagecodecs.jpeg8_decode(stream))


def _is_complete(data: bytes, found: Layout) -> bool:
    """Whether a file without an end marker holds all of its image.

    If it does, nothing that is put after its data can change a pixel.
    """
    frame, scan = found.frame, found.scans[-1]
    rows, columns = scan.units(frame)
    restarts = len(re.findall(rb"\xff[\xd0-\xd7]", data[scan.place]))
    if not found.finished or (scan.interval and restarts < (rows * columns - 1) // scan.interval):
        return False
    # A run of zeros decodes as valid blocks, but is what a broken download leaves. Two such
    # bytes can be the real end.
    stream = bare(data, found)[: -len(_END)]
    stream = stream[: len(stream.rstrip(b"\0\xff")) + 2].rstrip(b"\xff")
    first, second = (_pixels(stream + end + _END, frame) for end in (b"", bytes(range(37, 250))))
    return np.array_equal(first, second)


def checked_layout(data: bytes) -> Layout:
    """A file's layout, after checking that it is whole and within the limits."""
    found = layout(data)
    frame = found.frame
    check_size(frame.height, frame.width, pixel_bytes=len(frame.ids) * (1 + (frame.bits > 8)))
    if not found.ended and not _is_complete(data, found):
        raise ImageError("the file is cut short")
    return found


def open_image(data: bytes) -> Image:
    found = checked_layout(data)
    frame, channels = found.frame, len(found.frame.ids)
    shapes, dtype = [(frame.height, frame.width)], np.uint8 if frame.bits <= 8 else np.uint16
    return Image(
        "lossless jpeg" if frame.lossless else "jpeg",
        Frames("jpeg", shapes, dtype, lambda _: _pixels(bare(data, found), frame)),
        frame.bits,
        channels,
        lossy=found.lossy,
        model="cmyk" if channels == 4 else None,
    )


def decode(data: bytes) -> Image:
    """A JPEG file's pixels, decoded at once."""
    with decoding("jpeg"):
        image = open_image(data)
    return dataclasses.replace(image, frames=list(image.frames))


class Loaded(NamedTuple):
    """jpeglib's view of a stream, its private file, and whether libjpeg found fault with it."""

    file: "jpeglib.DCTJPEG"
    path: Path
    faulty: bool

    @property
    def blocks(self) -> list[np.ndarray]:
        """Each component's coefficients [rows, columns, 8, 8]."""
        return [self.file.Y, self.file.Cb, self.file.Cr, self.file.K][: self.file.num_components]


@contextlib.contextmanager
def loaded(stream: bytes, frame: Frame) -> Iterator[Loaded]:
    """Read the coefficients of a `bare` stream. jpeglib works only on paths."""
    import jpeglib

    if frame.lossless:
        raise UnsupportedError("a lossless JPEG has no DCT coefficients")
    if frame.bits != 8:
        raise UnsupportedError(f"the coefficients of a {frame.bits}-bit JPEG cannot be read")
    with _JPEGLIB, jpeglib.version("turbo210"), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.jpg")
        path.write_bytes(stream)
        try:
            with c_messages() as complaint:
                file = jpeglib.read_dct(str(path))
                file.load()
        except OSError as error:
            cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise ImageError(f"its DCT coefficients are damaged ({cause})") from error
        if not file.qt[file.quant_tbl_no].all():
            raise ImageError("its quantisation table holds a zero")
        yield Loaded(file, path, b"Corrupt" in complaint)


def components(data: bytes) -> list[Component]:
    """Each component of a JPEG file, at its own size. The first is the luminance."""
    with decoding("jpeg"):
        found = checked_layout(data)
    with loaded(bare(data, found), found.frame) as read:
        return [
            Component(
                each.swapaxes(1, 2).reshape(8 * len(each), -1).astype(np.int16),
                read.file.qt[table].copy(),
            )
            for each, table in zip(read.blocks, read.file.quant_tbl_no, strict=False)
        ]


def compress(pixels: np.ndarray, quality: int) -> bytes:
    """Uint8 pixels [H, W] or [H, W, 3] as libjpeg writes them, colour at 4:2:0."""
    output = io.BytesIO()
    PIL.Image.fromarray(pixels).save(output, "JPEG", quality=quality)
    return output.getvalue()


@functools.cache
def standard_tables() -> np.ndarray:
    """libjpeg's tables [quality - 1, luminance or colour, 64]."""
    files = (compress(np.zeros((8, 8, 3), np.uint8), quality) for quality in range(1, 101))
    return np.array([list(JpegImageFile(io.BytesIO(f)).quantization.values()) for f in files], "f")
