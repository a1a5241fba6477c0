"""Every full-size frame of a TIFF, however the file lists it."""

from __future__ import annotations

import collections
import io
import json
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from redjax.io.image import (
    MAX_FRAMES,
    Colour,
    Frames,
    Image,
    ImageError,
    Reserved,
    UnsupportedError,
    check_at_once,
    check_size,
    check_totals,
)
from redjax.io.tiff import pieces

if TYPE_CHECKING:
    from tifffile import TiffPage

_PALETTE, _YCBCR = 3, 6
_MODELS: dict[int, Colour] = {0: "inverted", 5: "cmyk", _YCBCR: "ycbcr", 8: "lab"}
_STK_PLANES, _NO_DATA = 33629, 42113
# A pyramid has about ten reduced copies of each frame.
_MAX_PAGES = 10 * MAX_FRAMES
# The largest file allowed, in the smallest tiles that the format allows, of 16 px.
_MAX_PIECES = 4_000_000


class Slab(NamedTuple):
    """The `depth` frames of a page that are stored together. Only volume tiles make it over 1."""

    page: TiffPage
    number: int
    depth: int


def stack_length(page: TiffPage) -> int:
    """How many images lie one after another from a page's data, with no directory of their own.

    ImageJ, MetaMorph and tifffile store large stacks so.
    """
    if not page.is_contiguous:
        return 1
    if page.is_imagej and len(page.parent.pages) == 1:
        counts = dict(re.findall(r"^(images|channels|slices|frames)=(\d+)", page.description, re.M))
        return int(counts.pop("images", 0)) or max(math.prod(map(int, counts.values())), 1)
    if page.is_shaped and '"truncated": true' in page.description:
        return max(math.prod(json.loads(page.description)["shape"]) // page.size, 1)
    return max(page.tags[_STK_PLANES].count, 1) if _STK_PLANES in page.tags else 1


def _full_size_pages(data: bytes) -> Iterator[TiffPage]:
    """The pages and SubIFDs that are neither reduced copies nor masks, in order."""
    import tifffile

    # Without this, tifffile invents the pages of some microscopes' files from their first few.
    file = tifffile.TiffFile(io.BytesIO(data), is_scanimage=False)
    chains, seen = collections.deque([iter(file.pages)]), set()
    while chains:
        if (listed := next(chains[0], None)) is None or listed.offset in seen:
            chains.popleft()
            continue
        seen.add(listed.offset)
        if len(seen) > _MAX_PAGES:
            raise ImageError(f"it has over {_MAX_PAGES:,} pages, which is the limit")
        page = listed.aspage()
        if not page.is_reduced and not page.is_mask:
            yield page
        if page.subifds and page.pages:
            chains.appendleft(iter(page.pages))


def slabs(data: bytes) -> tuple[list[Slab], bool]:
    """A file's slabs, after checking them against the limits, and whether any is lossy."""
    found: list[Slab] = []
    frames = pixels = count = 0
    lossy = False
    for page in _full_size_pages(data):
        if page.dtype is None or page.dtype.kind not in "bui":
            raise UnsupportedError("floating-point pixels are not supported")
        first = found[0].page if found else page
        if (page.dtype, page.samplesperpixel) != (first.dtype, first.samplesperpixel):
            raise ImageError("its pages differ in depth or channels: split them into files")
        pixel_bytes = page.dtype.itemsize * (
            3 if page.photometric == _PALETTE else page.samplesperpixel
        )
        check_size(page.imagelength, page.imagewidth, pixel_bytes=pixel_bytes)
        # Whole tiles are decoded, however little of them lies inside the picture.
        (depth, height, width, _), grid = pieces.piece_shape(page), pieces.grid(page)
        area, repeats = grid[2] * height * grid[3] * width, stack_length(page)
        check_at_once(depth * area * pixel_bytes)
        frames += repeats * page.imagedepth
        # Tiles of an ordinary size add less than a factor of four, and that is not counted.
        pixels += repeats * max(
            page.imagedepth * page.imagelength * page.imagewidth, grid[1] * depth * area // 4
        )
        check_totals(frames, pixels, pixel_bytes)
        if (count := count + repeats * math.prod(grid)) > _MAX_PIECES:
            raise ImageError(f"it has over {_MAX_PIECES:,} strips or tiles, which is the limit")
        if repeats > 1 and page.dataoffsets[0] + repeats * page.nbytes > len(data):
            raise ImageError(f"the file is cut short: it cannot hold its {repeats:,} frames")
        lossy |= pieces.check(page, data)
        for number in range(repeats * grid[1]):
            found.append(Slab(page, number, min(depth, page.imagedepth - number % grid[1] * depth)))
    if not found:
        raise ImageError("it has no full-size picture: the file may be cut short")
    return found, lossy


def _decode(data: bytes, slab: Slab, dtype: np.dtype) -> np.ndarray:
    page = slab.page
    samples = np.zeros((slab.depth, page.imagelength, page.imagewidth, page.samplesperpixel), dtype)
    for piece in pieces.pieces(page, slab.number):
        if piece.place.stop > piece.place.start:  # A sparse file leaves out its empty tiles.
            target, decoded = samples[piece.region], pieces.decode(page, piece, data[piece.place])
            target[...] = decoded[tuple(map(slice, target.shape))]
    return samples


def _colour_table(page: TiffPage) -> np.ndarray:
    table = np.asarray(page.colormap).T
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)  # Old writers use 8 bits.


def open_image(data: bytes) -> Image:
    found, lossy = slabs(data)
    first = found[0].page
    dtype = np.dtype(np.uint8 if first.dtype == bool else first.dtype)
    sizes = [(slab.page.imagelength, slab.page.imagewidth) for slab in found]
    stored = Frames("tiff", sizes, dtype, lambda number: _decode(data, found[number], dtype))
    places = [(number, layer) for number, slab in enumerate(found) for layer in range(slab.depth)]
    shapes = [sizes[number] for number, _ in places]
    frames = Frames("tiff", shapes, dtype, lambda n: stored[places[n][0]][places[n][1]])
    if first.photometric == _PALETTE:
        indices = frames.map(lambda frame: frame[..., 0], dtype)
        colours = Frames(
            "tiff", shapes, np.uint8, lambda n: _colour_table(found[places[n][0]].page)[indices[n]]
        )
        return Image("tiff", colours, 8, 3, lossy, palette=True, indices=indices)
    if not isinstance(first.bitspersample, int):
        raise UnsupportedError("channels of different depths are not supported")
    channels = first.samplesperpixel - len(first.extrasamples)
    # The JPEG decoder turns YCbCr into RGB.
    converted = (
        first.photometric == _YCBCR and first.compression in pieces.JPEG and first.planarconfig == 1
    )
    return Image(
        "tiff",
        frames,
        first.bitspersample,
        channels,
        lossy,
        model=None if converted else _MODELS.get(first.photometric),
        reserved=Reserved(key=(int(first.nodata),) * channels if _NO_DATA in first.tags else None),
    )
