"""PBM, PGM, PPM and PAM. A file may hold several images, one after another.

Pillow would rescale any maximum value but 255 and 65535, and read only the first image.
"""

import itertools
import re
from typing import NamedTuple

import numpy as np

from redjax.io.edits import Edit, edited
from redjax.io.image import Frames, Image, ImageError, check_size, check_totals

_FIELD = rb"(?:\s|#[^\r\n]*+)++(\d+)"
_END = rb"(?:#[^\r\n]*+)?\s"
_HEADER = re.compile(
    rb"\s*P(?:[14]%s%s|[2356]%s%s|7\s.{0,4096}?ENDHDR\r?\n)" % (2 * _FIELD, _END, 3 * _FIELD, _END),
    re.S,
)
_PAM_FIELDS = b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL"
_COMMENT = re.compile(rb"#[^\r\n]*")
_TEXT = re.compile(rb"(?:[\s\d]++|#[^\r\n]*+)*+")


class Raster(NamedTuple):
    """One image: the digit after its P, its shape [H, W, C], maximum value and samples' place."""

    kind: int
    shape: tuple[int, int, int]
    peak: int
    start: int
    stop: int

    @property
    def stored(self) -> np.dtype:
        return np.dtype("u1" if self.peak < 256 else ">u2")


def _raster(data: bytes, header: re.Match[bytes]) -> Raster:
    kind, start = int(header[0].lstrip()[1:2]), header.end()
    if kind == 7:
        fields = dict(re.findall(rb"^\s*(\w+)\s+(\d+)", header[0], re.M))
        width, height, depth, peak = (int(fields[name]) for name in _PAM_FIELDS)
    else:
        width, height, peak, *_ = *map(int, filter(None, header.groups())), 1
        depth = 3 if kind in (3, 6) else 1
    if not (0 < peak < 65536 and width and height and depth):
        raise ValueError(f"its header gives {width} x {height} pixels up to {peak}")
    pixel_bytes = depth * (1 + (peak > 255))
    check_size(height, width, pixel_bytes=pixel_bytes)
    if kind <= 3:
        stop = _TEXT.match(data, start).end()  # type: ignore[union-attr]
    else:
        stop = start + height * (-(-width // 8) if kind == 4 else width * pixel_bytes)
    if stop > len(data):
        raise ImageError("the file is cut short")
    return Raster(kind, (height, width, depth), peak, start, stop)


def rasters(data: bytes) -> list[Raster]:
    """Every image of a file. Whatever follows the last is not a part of it."""
    found: list[Raster] = []
    pixels = 0
    while header := _HEADER.match(data, found[-1].stop if found else 0):
        found.append(_raster(data, header))
        pixels += found[-1].shape[0] * found[-1].shape[1]
        check_totals(len(found), pixels, 1)
    if not found:
        raise ValueError("its header cannot be read")
    # netpbmfile writes a stack as whole frames under one header.
    first = found[0]
    size = first.stop - first.start
    if len(found) == 1 and first.kind > 3 and (len(data) - first.start) % size == 0:
        starts = range(first.start, len(data), size)
        check_size(*first.shape[:2], len(starts))
        return [first._replace(start=start, stop=start + size) for start in starts]
    return found


def _decode(data: bytes, raster: Raster) -> np.ndarray:
    (height, width, depth), content = raster.shape, data[raster.start : raster.stop]
    if raster.kind == 1:
        values = np.frombuffer(_COMMENT.sub(b"", content).translate(None, b" \t\r\n\v\f"), "u1") & 1
    elif raster.kind <= 3:
        values = np.fromstring(_COMMENT.sub(b"", content), np.uint16, sep=" ")
    elif raster.kind == 4:
        values = np.unpackbits(
            np.frombuffer(content, "u1").reshape(height, -1), axis=1, count=width
        )
    else:
        values = np.frombuffer(content, raster.stored)
    if values.size < height * width * depth:
        raise ImageError("the file is cut short")
    values = values.ravel()[: height * width * depth]
    return values.reshape(raster.shape).astype(raster.stored.newbyteorder("="))


def open_image(data: bytes) -> Image:
    found = rasters(data)
    first = found[0]
    if len({(raster.shape[2], raster.peak) for raster in found}) > 1:
        raise ImageError("its images differ in depth or channels: split them into files")
    shapes, dtype = [raster.shape[:2] for raster in found], first.stored.newbyteorder("=")
    return Image(
        "netpbm",
        Frames("netpbm", shapes, dtype, lambda number: _decode(data, found[number])),
        bits=first.peak.bit_length(),
        channels=3 if first.shape[2] > 2 else 1,
        peak=first.peak,
        model="inverted" if first.kind in (1, 4) else None,
    )


def _encode(data: bytes, raster: Raster, frame: np.ndarray) -> bytes:
    if raster.kind == 4:
        return np.packbits(frame[..., 0], axis=1).tobytes()
    if raster.kind > 4:
        return frame.astype(raster.stored).tobytes()
    # Each number gives way to its new value, so the lines and comments stay.
    values = itertools.chain.from_iterable(row.ravel().tolist() for row in frame)

    def renew(old: re.Match[bytes]) -> bytes:
        return old[0] if old[1] is None else b"%d" % next(values, int(old[1]))

    number = rb"|(\d)" if raster.kind == 1 else rb"|(\d+)"
    return re.sub(_COMMENT.pattern + number, renew, data[raster.start : raster.stop])


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new samples, under the same headers."""
    pairs = zip(rasters(data), image.frames, strict=True)
    return edited(data, [Edit(r.start, r.stop, _encode(data, r, frame)) for r, frame in pairs])
