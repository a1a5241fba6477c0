"""Compressed pixels: where a stream really ends, and whether it holds more than the picture."""

import bisect
import lzma
import struct
import zlib
from collections.abc import Callable, Sequence

import imagecodecs
import numpy as np

from redjax.io.image import ImageError
from redjax.io.structure import codes
from redjax.io.structure.layout import Layout, Span, tail

EXTRA_ROWS = "rows beyond the stated height"
AFTER_STREAM = "the bytes after the compressed pixels"
# Of the rows that a file does not admit to, at most this many bytes are kept.
_MOST_EXTRA_BYTES = 32 << 20
# An encoder's last few bytes only flush its state, so a decoder may do without them.
_FLUSH_BYTES = 16
_STEP = 1 << 16


def _claim(layout: Layout, pieces: Sequence[Span], extra: bytes, unused: int) -> None:
    layout.add(pieces[0][0], pieces[-1][1], "unexplained", EXTRA_ROWS, extra)
    layout.add_pieces(tail(pieces, unused), "unexplained", AFTER_STREAM)


def _is_exact(packed: bytes, size: int) -> bool:
    """Whether a zlib stream holds `size` bytes, and ends with the first copy of their checksum.

    libdeflate is three times as fast as zlib, but does not tell where a stream ended.
    """
    try:
        checksum = imagecodecs.deflate_adler32(imagecodecs.deflate_decode(packed, out=size), 1)
    except imagecodecs.DeflateError:
        return False
    return packed.find(struct.pack(">I", checksum)) == len(packed) - 4


def walk_deflate(layout: Layout, pieces: Sequence[Span], size: int, raw: bool = False) -> None:
    """Check a zlib stream that should hold `size` bytes."""
    packed = layout.joined(pieces)
    if not raw and size <= _MOST_EXTRA_BYTES and _is_exact(packed, size):
        return
    stream = zlib.decompressobj(-zlib.MAX_WBITS if raw else zlib.MAX_WBITS)
    extra, count, at = [], 0, 0
    # A piece at a time, so that the picture is never held.
    while at < len(packed) and not stream.eof and count < size + _MOST_EXTRA_BYTES:
        part = stream.decompress(packed[at : at + _STEP // 4])
        if count + len(part) > size:
            extra.append(part[max(size - count, 0) :])
        count, at = count + len(part), at + _STEP // 4
    unused = len(stream.unused_data) + max(len(packed) - at, 0)
    _claim(layout, pieces, b"".join(extra), unused)


def walk_lzw(layout: Layout, pieces: Sequence[Span], size: int, bits: int, tiff: bool) -> None:
    """Check an LZW stream that should hold `size` values."""
    if not 1 <= bits <= 8:
        raise ImageError("its code size is not valid")
    packed = np.frombuffer(layout.joined(pieces), np.uint8)
    table, state = np.empty(2 * 4096, np.int64), np.array([bits, tiff, 0])
    used = codes.run("walk_lzw", packed, table, np.empty(0, np.uint8), state)
    values = np.empty(min(state[2], size + _MOST_EXTRA_BYTES) * (state[2] > size), np.uint8)
    if len(values):
        codes.run("walk_lzw", packed, table, values, state)
    _claim(layout, pieces, values[size:].tobytes(), len(packed) - used)


def walk_packbits(layout: Layout, start: int, stop: int, size: int) -> None:
    """Check PackBits runs that should hold `size` bytes."""
    used = codes.run(
        "walk_packbits", np.frombuffer(layout.view[start:stop], np.uint8), np.array([size])
    )
    used += used % 2 and layout.data.startswith(b"\0", start + used)  # DICOM makes it even.
    layout.add(start + used, stop, "unexplained", AFTER_STREAM)


def walk_by_decoding(
    layout: Layout, start: int, stop: int, decode: Callable[[int], np.ndarray]
) -> None:
    """Find the end of a stream that only its decoder can follow, by cutting it short.

    `decode` gives the pixels of the stream if it stopped at a position. An ordinary stream is
    decoded once or twice, and one with spare bytes once more for each doubling of its length.
    """

    def pixels(end: int) -> np.ndarray | None:
        try:
            return decode(end)
        except (RuntimeError, ValueError):  # What imagecodecs raises for data that runs out.
            return None

    if stop - start <= _FLUSH_BYTES or (short := pixels(stop - _FLUSH_BYTES)) is None:
        return
    # Some decoders refuse a stream with spare bytes.
    if (whole := pixels(stop)) is None or np.array_equal(short, whole):

        def enough(end: int) -> bool:
            return (found := pixels(end)) is not None and np.array_equal(found, short)

        end = bisect.bisect_left(range(stop), True, start, stop - _FLUSH_BYTES, key=enough)
        # JPEG 2000's empty packets are one byte over and over.
        if len(set(layout.view[end:stop])) > 2:
            layout.add(end, stop, "unexplained", AFTER_STREAM)


def walk_jpeg_2000(layout: Layout, most_values: int) -> None:
    """A JPEG 2000 codestream (T.800, annex A), of at most `most_values` samples."""
    data = layout.data
    at = data.find(b"\xff\x4f\xff\x51")
    if at < 0:
        raise ImageError("it is not a JPEG 2000 stream")
    layout.add(0, at, "fields", "the boxes around a JPEG 2000 stream")
    right, bottom, left, top, samples = struct.unpack_from(">4I16xH", data, at + 8)
    if (right - left) * (bottom - top) * samples > most_values:
        raise ImageError("its stream is larger than its tags say")
    first, at, part, end, body = at, at + 2, 0, 0, 0
    while (marker := data[at : at + 2]) != b"\xff\xd9":
        if marker == b"\xff\x93" and end > at:  # Start of data: it fills the tile's part.
            body, at = at + 2, end
            continue
        if data[at] != 0xFF:
            raise ImageError("a marker is missing")
        stop = at + 2 + struct.unpack_from(">H", data, at + 2)[0]
        if marker == b"\xff\x90":
            part, (length,) = at, struct.unpack_from(">I", data, at + 6)
            end = at + length if length else data.rfind(b"\xff\xd9")
        elif marker == b"\xff\x64":
            layout.add(at + 6, stop, "text", "a JPEG 2000 comment")
        at = stop
    layout.picture(first, at + 2)

    def decode(stop: int) -> np.ndarray:
        length = struct.pack(">I", stop - part)
        parts = data[first : part + 6], length, data[part + 10 : stop], b"\xff\xd9"
        return imagecodecs.jpeg2k_decode(b"".join(parts))

    if body > part:
        walk_by_decoding(layout, body, end, decode)


def walk_lzma(layout: Layout, start: int, stop: int, size: int) -> None:
    """Check an xz stream that should hold `size` bytes."""
    stream = lzma.LZMADecompressor(memlimit=8 * _MOST_EXTRA_BYTES)
    try:
        content = stream.decompress(layout.view[start:stop], size + _MOST_EXTRA_BYTES)
    except lzma.LZMAError as error:
        raise ImageError("it is damaged") from error
    _claim(layout, [(start, stop)], content[size:], len(stream.unused_data))


def walk_zstandard(layout: Layout, start: int, stop: int, size: int) -> None:
    """Check a Zstandard frame (RFC 8878, 3.1.1) that should hold `size` bytes."""
    data, flags = layout.data, layout.data[start + 4]
    is_single, is_last = flags >> 5 & 1, 0
    at = start + 6 - is_single + (0, 1, 2, 4)[flags & 3] + (is_single, 2, 4, 8)[flags >> 6]
    while not is_last and at < stop:
        header = int.from_bytes(data[at : at + 3], "little")
        is_last, is_run = header & 1, header >> 1 & 3 == 1
        at += 3 + (1 if is_run else header >> 3)
    end = min(at + (flags & 4), stop)  # A checksum may follow.
    try:
        content = imagecodecs.zstd_decode(data[start:end], out=2 * size + _STEP)
    except RuntimeError as error:
        raise ImageError("it is damaged, or far too long") from error
    _claim(layout, [(start, stop)], bytes(content[size:]), stop - end)
