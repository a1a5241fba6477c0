"""PNG. libpng decodes it, since Pillow cuts 16-bit colour to 8 bits."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from redjax.io.image import Frames, Image, ImageError, Reserved, check_at_once, check_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ESSENTIAL = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"IEND"
# A capital last letter marks a chunk that may depend on the pixels, and that an editor must drop
# unless it knows better. These are the standard ones that stay true when values move a little.
_STILL_TRUE = {*_ESSENTIAL, *b"bKGD cHRM cICP cLLI gAMA hIST iCCP mDCV pCAL sBIT sCAL sPLT".split()}
_STILL_TRUE |= {b"sRGB", b"sTER", b"tIME"}
_GREY, _PALETTE = 0, 3
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Each pass of Adam7 interlacing: its first row and column, and its steps down and across.
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
# libdeflate's level for each value of the two level bits in a zlib header. It is faster than zlib.
_LEVELS = 1, 3, 6, 8
_LARGEST_WINDOW = 32768


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    colour: int
    interlaced: bool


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


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def _header(data: bytes) -> _Header:
    if data[12:16] != b"IHDR":
        raise ValueError("it does not start with its header")
    return _Header(*struct.unpack_from(">IIBB2x?", data, 16))


def open_image(data: bytes) -> Image:
    # Without the other chunks, the decoder has nothing to correct by.
    kept = [(kind, place) for kind, place in chunks(data) if kind in _ESSENTIAL]
    places = dict(kept)
    width, height, depth, colour, _ = _header(data)
    animated = b"acTL" in places
    kinds = [kind for kind, _ in kept]
    # The default image is a frame too, even where the animation leaves it out.
    count = kinds[kinds.index(b"IDAT") :].count(b"fcTL") + 1 if animated else 1
    declared = int.from_bytes(data[places[b"acTL"]][8:12]) if animated else 1
    samples = (3 if colour == _PALETTE else _SAMPLES[colour]) + (b"tRNS" in places and colour < 4)
    dtype = np.dtype(np.uint16 if depth == 16 else np.uint8)
    check_size(height, width, max(count, declared), samples * dtype.itemsize)
    # An animation's frames are drawn over each other, so they are decoded together.
    check_at_once(max(count, declared) * height * width * samples * dtype.itemsize)

    def decode(_: int) -> np.ndarray:
        decoder = imagecodecs.apng_decode if animated else imagecodecs.png_decode
        pixels = decoder(b"".join([SIGNATURE, *(data[place] for _, place in kept)]))
        pixels = pixels.reshape(-1, height, width, pixels.shape[-1] if samples > 1 else 1)
        return pixels >> (8 - depth) if depth < 8 and colour != _PALETTE else pixels

    def indices(_: int) -> np.ndarray:
        as_grey = _chunk(b"IHDR", data[16:25] + bytes([_GREY]) + data[26:29])
        rest = (data[place] for kind, place in kept if kind in (b"IDAT", b"IEND"))
        return imagecodecs.png_decode(b"".join([SIGNATURE, as_grey, *rest])) >> (8 - depth)

    shape = height, width
    whole = Frames("png", [shape], dtype, decode)
    frames = Frames("png", [shape] * count, dtype, lambda number: whole[0][number])
    if colour == _PALETTE:
        stored = () if animated else Frames("png", [shape], np.uint8, indices)
        return Image("png", frames, 8, 3, palette=True, indices=stored)
    channels, key = 3 if colour & 2 else 1, None
    if b"tRNS" in places and colour < 4:
        listed = struct.unpack_from(f">{channels}H", data, places[b"tRNS"].start + 8)
        key = tuple(value & (1 << depth) - 1 for value in listed)
    return Image("png", frames, depth, channels, reserved=Reserved(key=key))


def _filtered(rows: np.ndarray, filters: np.ndarray, step: int) -> bytes:
    """Rows of bytes [H, N], filtered and led by their filter's number. A pixel is `step` bytes."""
    padded = np.pad(rows, ((1, 0), (step, 0)))
    lines = np.column_stack([filters, rows])
    for number in set(filters.tolist()) - {0}:
        chosen = np.flatnonzero(filters == number)
        above = padded[chosen].astype(np.int16)
        left, up, corner = padded[chosen + 1, :-step], above[:, step:], above[:, :-step]
        if number == 4:
            a, b, c = (np.abs(left + up - corner - each) for each in (left, up, corner))
            guess = np.where((a <= b) & (a <= c), left, np.where(b <= c, up, corner))
        else:
            guess = left if number == 1 else up if number == 2 else (left + up) >> 1
        lines[chosen, 1:] -= guess.astype(np.uint8)
    return lines.tobytes()


def _pixel_stream(old: bytes, pixels: np.ndarray, header: _Header) -> bytes:
    """The zlib stream `old` with new pixels, and its own passes, row filters, level and window."""
    inflater, parts, pending = zlib.decompressobj(), [], old
    step = pixels.shape[2] * pixels.itemsize
    for top, left, down, across in _ADAM7 if header.interlaced else [(0, 0, 1, 1)]:
        if (part := pixels[top::down, left::across]).size:
            stored = part.astype(f">u{part.itemsize}", order="C")
            rows = stored.view(np.uint8).reshape(len(part), -1)
            before = inflater.decompress(pending, rows.size + len(rows))
            pending = inflater.unconsumed_tail
            parts.append(_filtered(rows, np.frombuffer(before, "u1")[:: rows.shape[1] + 1], step))
    if inflater.decompress(pending, 1):
        raise ImageError("it holds more rows than its header admits, which would be lost")
    lines = b"".join(parts)
    fresh = bytes(imagecodecs.deflate_encode(lines, _LEVELS[old[1] >> 6]))
    # The old header stays unless it names a window that the new stream could reach beyond.
    start = old[:2] if 256 << (old[0] >> 4) >= min(len(lines), _LARGEST_WINDOW) else fresh[:2]
    return start + fresh[2:] + inflater.unused_data


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new pixels, and every chunk that they leave true."""
    header, listed = _header(data), list(chunks(data))
    if any(kind == b"acTL" for kind, _ in listed):
        raise ImageError("an animation cannot be rewritten without changing it")
    if header.depth < 8:
        raise ImageError(f"a PNG of {header.depth} bits cannot be written")
    old = [data[place][8:-4] for kind, place in listed if kind == b"IDAT"]
    stream = _pixel_stream(b"".join(old), image.frames[0][..., : _SAMPLES[header.colour]], header)
    size = max(map(len, old)) if len(old) > 1 else len(stream)
    fresh = [_chunk(b"IDAT", stream[at : at + size]) for at in range(0, len(stream), size)]
    parts = [SIGNATURE]
    for kind, place in listed:
        if kind == b"IDAT":
            parts += fresh
            fresh = []
        elif kind in _STILL_TRUE or (kind[:1].islower() and kind[3:].islower()):
            parts.append(data[place])
        elif kind[:1].isupper():
            raise ImageError(f"it has the unknown critical chunk {kind.decode()}")
    return b"".join([*parts, data[place.stop :]])


def encode(pixels: np.ndarray, profile: bytes | None = None) -> bytes:
    """A new file of uint8 or uint16 pixels [H, W, C], with an ICC `profile`."""
    # A copy has plain strides even along an axis of length 1, as the encoder demands.
    data = bytes(imagecodecs.png_encode(pixels.copy()))
    _, header = next(chunks(data))
    described = _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)) if profile else b""
    return data[: header.stop] + described + data[header.stop :]
