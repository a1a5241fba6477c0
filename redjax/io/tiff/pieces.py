"""A page's strips or tiles: where they lie, what they hold, and how each is coded."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import imagecodecs
import numpy as np

from redjax.io.bitmaps import webp
from redjax.io.image import ImageError, UnsupportedError
from redjax.io.jpeg import packets, streams, writing

if TYPE_CHECKING:
    from tifffile import TiffPage

UNCOMPRESSED = 1
JPEG = {6, 7, 33007, 34892}
_JPEG_2000 = {33003, 33004, 33005, 34712}
_WEBP, _LERC, _PNG = {34927, 50001}, 34887, 34933
# JPEG XR and JPEG XL. They can be lossless, but their headers do not promise it.
_PRESUMED_LOSSY = {22610, 34934, 50002, 52546}
_LERC_SIGNATURE = b"Lerc2 "
_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"


class Piece(NamedTuple):
    """A strip or tile: its number, its bytes' place, and its part [D, H, W, C] of a slab."""

    number: int
    place: slice
    region: tuple[slice, slice, slice, slice]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.stop - axis.start for axis in self.region)


def piece_shape(page: TiffPage) -> tuple[int, int, int, int]:
    """The shape [D, H, W, C] of a whole strip or tile."""
    if page.is_tiled:
        return page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
    return 1, page.rowsperstrip, page.imagewidth, page.shaped[-1]


def grid(page: TiffPage) -> tuple[int, ...]:
    """How many pieces a page has: by separate channel, in depth, down and across."""
    counts = (
        -(-size // step) for size, step in zip(page.shaped[1:4], piece_shape(page), strict=False)
    )
    return page.shaped[0], *counts


def pieces(page: TiffPage, slab: int) -> Iterator[Piece]:
    """The pieces of one slab: the frames, usually one, that are stored together."""
    depth, height, width, channels = piece_shape(page)
    separate, slabs, rows, columns = grid(page)
    # The frames of a stack that no directory lists follow the first, laid out as it is.
    repeat, slab = divmod(slab, slabs)
    shift = repeat * page.nbytes
    for channel, row, column in np.ndindex(separate, rows, columns):
        number = ((channel * slabs + slab) * rows + row) * columns + column
        start = page.dataoffsets[number] + shift
        length = page.databytecounts[number] if start else 0
        top, left = row * height, column * width
        bottom = top + height if page.is_tiled else min(top + height, page.imagelength)
        samples = slice(channel * channels, (channel + 1) * channels)
        region = slice(0, depth), slice(top, bottom), slice(left, left + width), samples
        yield Piece(number, slice(start, start + length), region)


def _lerc_blob(page: TiffPage, content: bytes) -> bytes:
    """LERC data without the zlib or Zstandard stream that may wrap it."""
    limit = 16 * math.prod(piece_shape(page)) + 1024  # Twice the widest pixels, and a header.
    if content.startswith(_ZSTD_SIGNATURE):
        return bytes(imagecodecs.zstd_decode(content, out=limit))
    return (
        content
        if content.startswith(_LERC_SIGNATURE)
        else zlib.decompressobj().decompress(content, limit)
    )


def _lerc_error(blob: bytes) -> float:
    """The error that a LERC blob allows. Each version put more fields before it."""
    (version,) = struct.unpack_from("<i", blob, len(_LERC_SIGNATURE))
    return struct.unpack_from("<d", blob, {2: 34, 3: 38, 4: 42, 5: 42}.get(version, 50))[0]


def check(page: TiffPage, data: bytes) -> bool:
    """Refuse a page whose pieces are missing or too large. Return whether it is lossy."""
    code, lossy = page.compression, page.compression in _PRESUMED_LOSSY
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(grid(page)):
        raise ValueError("it lists too few strips or tiles")
    places = [
        slice(a, a + n)
        for a, n in zip(page.dataoffsets, page.databytecounts, strict=False)
        if a and n
    ]
    if code != UNCOMPRESSED and any(place.stop > len(data) for place in places):
        raise ImageError("the file is cut short")
    for place in places:
        if code in JPEG or code in _JPEG_2000:
            describe = streams.describe_jpeg if code in JPEG else streams.describe_jpeg_2000
            stream = describe((page.jpegheader or b"") + data[place])
            stream.check_fits(piece_shape(page)[1:])
            lossy = lossy or stream.lossy or not (code in JPEG or packets.is_whole(data[place]))
        elif code in _WEBP:
            lossy |= webp.is_lossy(data[place])
        elif code == _LERC:  # Whole numbers come back exactly from within half a step.
            lossy |= _lerc_error(_lerc_blob(page, data[place])) > 0.5
    return lossy


def decode(page: TiffPage, piece: Piece, content: bytes) -> np.ndarray:
    """A piece's samples [D, H, W, C]. At the page's edge, a tile may lack its padding."""
    import tifffile

    code = page.compression
    if code not in tifffile.TIFF.DECOMPRESSORS:
        raise UnsupportedError(f"its compression, {getattr(code, 'name', code)}, is not supported")
    if code in {*_WEBP, *_PRESUMED_LOSSY, _LERC, _PNG}:
        # Given a buffer, these decoders refuse a stream of any other size before they start.
        samples = np.empty(piece.shape, page.dtype)
        if code in _WEBP:
            imagecodecs.webp_decode(content, hasalpha=piece.shape[-1] == 4, out=samples)
        elif code == _LERC:
            imagecodecs.lerc_decode(_lerc_blob(page, content), out=samples)
        else:
            tifffile.TIFF.DECOMPRESSORS[code](content, out=samples)
        return samples.reshape(piece.shape)
    tables, header = page.jpegtables, page.jpegheader
    return np.asarray(page.decode(content, piece.number, jpegtables=tables, jpegheader=header)[0])


def encode(page: TiffPage, samples: np.ndarray, old: bytes) -> bytes:
    """New `samples` [D, H, W, C] for the piece `old`, coded as it is."""
    import tifffile

    code, picture = page.compression, samples[0].copy()
    if code in JPEG:
        return writing.with_samples(old, picture)
    if code in _JPEG_2000:
        return streams.recode_jpeg_2000(old, picture)
    if code in _WEBP:
        return webp.lossless(picture)
    if code == _PNG:
        return bytes(imagecodecs.png_encode(picture))
    if code == _LERC:
        if old.startswith(_LERC_SIGNATURE):
            return bytes(imagecodecs.lerc_encode(picture))
        zstd = old.startswith(_ZSTD_SIGNATURE)
        return bytes(imagecodecs.lerc_encode(picture, compression="zstd" if zstd else "deflate"))
    if page.predictor != 1:
        samples = tifffile.TIFF.PREDICTORS[page.predictor](samples, axis=-2)
    rows = samples.reshape(-1, samples.shape[2] * samples.shape[3])
    if page.bitspersample % 8:
        bits = rows[..., None] >> np.arange(page.bitspersample - 1, -1, -1, dtype=np.uint8) & 1
        rows = np.packbits(bits.reshape(len(rows), -1), axis=1)
    rows = rows.astype(rows.dtype.newbyteorder(page.parent.byteorder), order="C").view(np.uint8)
    if code == tifffile.COMPRESSION.PACKBITS:  # No run may cross the end of a row.
        fresh = imagecodecs.packbits_encode(rows, axis=-1)
    else:
        fresh = tifffile.TIFF.COMPRESSORS[code](rows.tobytes())
    return bytes(imagecodecs.bitorder_encode(fresh) if page.fillorder == 2 else fresh)
