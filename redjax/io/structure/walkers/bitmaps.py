"""BMP and Netpbm, which store plain rows."""

import math
import re
import struct

import numpy as np

from redjax.io.bitmaps import netpbm
from redjax.io.image import ImageError, decoding
from redjax.io.structure.layout import PALETTE, Layout
from redjax.io.structure.walkers import exif

_RLE8, _RLE4, _BIT_FIELDS, _ALPHA_FIELDS = 1, 2, 3, 6
_LARGEST_HEADER = 124
# So many numbers are matched at a time.
_NUMBERS = 1 << 16
_COMMENT = re.compile(rb"# ?([^\r\n]*)")


def _walk_runs(data: bytes, at: int, rows: int, bits: int) -> int:
    """Where a BMP's runs end: at their end mark, or after the last row."""
    while rows > 0 and data[at : at + 2] != b"\0\1":
        count, code = data[at], data[at + 1]
        if count == 0 and code == 2:
            rows, at = rows - data[at + 3], at + 2
        elif count == 0:
            rows, at = rows - (code == 0), at + (code * bits + 15) // 16 * 2
        at += 2
    return at + 2 * data.startswith(b"\0\1", at)


def walk_bmp(layout: Layout) -> None:
    data = layout.data
    start, header = struct.unpack_from("<II", data, 10)
    if header == 12:
        width, height, bits, compression, colours = *struct.unpack_from("<HH2xH", data, 18), 0, 0
    else:
        width, height, bits, compression, colours = struct.unpack_from("<ii2xHI12xI", data, 18)
    height, at = abs(height), 14 + header
    layout.picture(0, 14 + min(header, _LARGEST_HEADER))
    masks = {_BIT_FIELDS: 12, _ALPHA_FIELDS: 16}.get(compression, 0) if header == 40 else 0
    colours = min(colours or 256, 1 << bits) if bits <= 8 else min(colours, 256)
    layout.picture(at, at := at + masks)
    layout.add(at, at + colours * (3 if header == 12 else 4), "fields", PALETTE)
    if header == _LARGEST_HEADER and data[70:74] == b"DEBM":  # It has a profile.
        at, size = struct.unpack_from("<II", data, 126)
        if 14 + at + size <= len(data):
            layout.nest([(14 + at, 14 + at + size)], exif.walk_profile, "a colour profile")
    if compression in (_RLE8, _RLE4):
        layout.picture(start, _walk_runs(data, start, height, bits))
        return
    used, row = (width * bits + 7) // 8, (width * bits + 31) // 32 * 4
    if width < 0 or compression not in (0, _BIT_FIELDS, _ALPHA_FIELDS):
        raise ImageError("its header is not valid")
    if (stop := start + height * row) > len(data):
        raise ImageError("it is cut short")
    layout.picture(start, stop)
    # Writers leave old pixels in the bytes that no reader shows, so they need not be zero.
    rows = np.frombuffer(data, np.uint8, stop - start, start).reshape(height, row)
    layout.add(start, stop, "fields", "the bytes that pad each row", rows[:, used:].tobytes())
    if bits == 32 and compression == 0:
        layout.add(start, stop, "fields", "each pixel's fourth byte", rows[:, 3::4].tobytes())


def _plain_end(data: bytes, raster: netpbm.Raster) -> int:
    """Where the last of a raster's numbers ends, if they are written as text."""
    at, count = raster.start, math.prod(raster.shape)
    value = rb"[01]" if raster.kind == 1 else rb"\d++"
    for done in range(0, count, _NUMBERS):
        pattern = rb"(?:(?:\s|#[^\r\n]*+)*+%s){%d}+" % (value, min(count - done, _NUMBERS))
        if not (found := re.compile(pattern).match(data, at)):
            raise ImageError("it is cut short")
        at = found.end()
    return at + data.startswith(b"\n", at)


def walk_netpbm(layout: Layout) -> None:
    data, at = layout.data, 0
    with decoding("netpbm"):
        rasters = netpbm.rasters(data)
    for raster in rasters:
        is_plain = raster.kind <= 3
        stop = _plain_end(data, raster) if is_plain else raster.stop
        if comments := list(_COMMENT.finditer(data, at, stop if is_plain else raster.start)):
            lines = b"\n".join(comment[1] for comment in comments)
            layout.add(comments[0].start(), comments[-1].end(), "text", "a comment", lines)
        layout.picture(at, at := stop)
