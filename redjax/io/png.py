"""PNG, through libpng: Pillow cuts 16-bit colour to 8 bits."""

import struct
import zlib
from collections.abc import Iterator

import imagecodecs
import numpy as np

from redjax.io.image import Image, ImageError, check_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ESSENTIAL = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"IEND"
_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}


def chunks(data: bytes) -> Iterator[tuple[bytes, slice]]:
    """Each chunk's type and place, up to IEND."""
    start = len(SIGNATURE)
    while start + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, slice(start, start + 12 + length)
        if kind == b"IEND":
            return
        start += 12 + length
    raise ImageError("the file is cut short")


def _header(data: bytes) -> tuple[int, ...]:
    """The width, height, depth and colour type."""
    return struct.unpack_from(">IIBB", data, 16)


def decode(data: bytes) -> Image:
    # Without the other chunks, the decoder has nothing to warn about or to correct by.
    kept = [data[place] for kind, place in chunks(data) if kind in _ESSENTIAL]
    declared = [int.from_bytes(chunk[8:12]) for chunk in kept if chunk[4:8] == b"acTL"]
    width, height, depth, colour = _header(data)
    check_size(height, width, max([1, *declared]))
    decoder = imagecodecs.apng_decode if declared else imagecodecs.png_decode
    pixels = decoder(b"".join([SIGNATURE, *kept]))
    has_channels = colour > 0 or any(chunk[4:8] == b"tRNS" for chunk in kept)
    frames = pixels.reshape(-1, height, width, pixels.shape[-1] if has_channels else 1)
    if colour == _PALETTE:
        return Image("png", list(frames), 8, 3, palette=True)
    frames = frames >> (8 - depth) if depth < 8 else frames
    return Image("png", list(frames), depth, 3 if colour & 2 else 1)


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new pixels. Every other chunk is kept; interlacing is dropped."""
    pixels = np.ascontiguousarray(image.frames[0][..., : _SAMPLES[_header(data)[3]]])
    fresh = bytes(imagecodecs.png_encode(pixels))
    new_pixels = [fresh[place] for kind, place in chunks(fresh) if kind == b"IDAT"]
    header = data[12:28] + b"\0"
    parts = [data[:12], header, struct.pack(">I", zlib.crc32(header))]
    for kind, place in chunks(data):
        if kind == b"IDAT":
            parts += new_pixels
            new_pixels = []
        elif kind != b"IHDR":
            parts.append(data[place])
    return b"".join([*parts, data[place.stop :]])
