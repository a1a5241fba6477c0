"""WebP: RIFF chunks."""

import struct

import imagecodecs
import numpy as np

from redjax.io.image import ImageError, check_size
from redjax.io.structure import streams
from redjax.io.structure.layout import Layout, label
from redjax.io.structure.walkers import exif, jpeg

_FIXED = {b"VP8X": 10, b"ANIM": 6}
# The bytes of an animation frame before its own chunks.
_FRAME_HEADER = 16


def _walk_bitstream(layout: Layout, kind: bytes, start: int, stop: int, before: int) -> None:
    """`before` is the number of pictures before this one."""
    if kind == b"VP8L":
        (bits,) = struct.unpack_from("<I", layout.data, start + 1)
        width, height = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    else:
        width, height = (
            side & 0x3FFF for side in struct.unpack_from("<HH", layout.data, start + 6)
        )
    check_size(height, width, before + 1)

    def decode(end: int) -> np.ndarray:
        return imagecodecs.webp_decode(layout.data[start:end])

    streams.walk_by_decoding(layout, start, stop, decode)


def walk(layout: Layout) -> None:
    data, at = layout.data, 12
    end = 8 + struct.unpack_from("<I", data, 4)[0]
    # How many chunks of each kind a decoder would still read.
    wanted, pictures = {b"VP8": 1, b"ALPH": 1, b"VP8X": 1, b"ANIM": 1}, 0
    layout.picture(0, at)
    while at + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, at)
        start, stop = at + 8, at + 8 + length
        if stop > end:
            break
        if stop > len(data):
            raise ImageError("it is cut short")
        if kind == b"ANMF" and not wanted[b"ANIM"]:
            wanted |= {b"VP8": 1, b"ALPH": 1}
            layout.picture(at, at := start + _FRAME_HEADER)
            continue
        layout.picture(at, at := stop + length % 2)
        group = b"VP8" if kind in (b"VP8 ", b"VP8L") else kind
        if wanted.get(group):
            wanted[group] = 0
            if group == b"VP8":
                _walk_bitstream(layout, kind, start, stop, pictures)
                pictures += 1
            elif kind == b"ALPH":
                layout.add(start, stop, "device", "the compressed alpha plane")
            else:
                name = f"the unused end of the {label(kind)} chunk"
                layout.add(start + _FIXED[kind], stop, "unexplained", name)
        elif kind == b"EXIF":
            skip = 6 * data.startswith(b"Exif\0\0", start)
            exif.nest_exif(layout, start + skip, stop, jpeg.walk_picture)
        elif kind == b"ICCP":
            layout.nest([(start, stop)], exif.walk_profile, "a colour profile")
        elif kind in (b"XMP ", b"XMP\0", b"PSAI"):  # ImageMagick 6 writes the second.
            layout.add(start, stop, "fields", "Photoshop's resources" if kind == b"PSAI" else "XMP")
        elif kind == b"C2PA":
            layout.add(start, stop, "device", "content credentials")
        else:
            layout.add(start, stop, "unexplained", f"an unused {label(kind)} chunk")
