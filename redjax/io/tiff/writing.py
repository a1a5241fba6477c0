"""A TIFF with new strips or tiles. All else keeps its bytes and its order, and offsets follow."""

import struct
from collections.abc import Iterator

import numpy as np

from redjax.io.directories import Directories
from redjax.io.edits import Edit, edited, overwrite, relocation
from redjax.io.image import Image, ImageError
from redjax.io.tiff import pieces
from redjax.io.tiff.reading import Slab, slabs

# For strips, free space, tiles and an old-style JPEG: the tag of offsets, and that of sizes.
_SIZE_TAGS = {273: 279, 288: 289, 324: 325, 513: 514}


def _new_pieces(data: bytes, slab: Slab, frames: np.ndarray) -> Iterator[Edit]:
    """The edits that store `frames` [D, H, W, C] in a slab. The padding of tiles stays."""
    for piece in pieces.pieces(slab.page, slab.number):
        old, part = data[piece.place], frames[piece.region]
        if not old:
            if part.any():
                raise ImageError("it leaves out its empty tiles, which could not hold a change")
            continue
        samples = pieces.decode(slab.page, piece, old).astype(frames.dtype)
        inside = samples[tuple(map(slice, part.shape))]
        if not np.array_equal(inside, part):
            inside[...] = part
            start, content = piece.place.start, pieces.encode(slab.page, samples, old)
            fixed = slab.page.compression == pieces.UNCOMPRESSED
            yield overwrite(start, content) if fixed else Edit(start, piece.place.stop, content)


def _padding(data: bytes, edits: list[Edit], directories: Directories) -> Iterator[Edit]:
    """The edits that keep directories and their values at even offsets, as TIFF requires."""
    starts = {
        start
        for directory in directories.walk()
        for start in (directory, *(entry.start for entry in directories.entries(directory)))
    }
    moved, added, stops = relocation(edits), 0, {edit.stop for edit in edits}
    for start in sorted(starts):
        if start < len(data) and (moved(start) + added - start) % 2:
            is_padded = start - 1 in stops and data[start - 1] == 0
            yield Edit(start - 1, start, b"") if is_padded else Edit(start, start, b"\0")
            added += 1


def _offsets(edits: list[Edit], directories: Directories) -> Iterator[Edit]:
    """The edits that make every offset and size true again."""
    moved, pointer = relocation(edits), directories.pointer
    sizes = {edit.start: len(edit.content) for edit in edits if edit.stop > edit.start}

    def follow(position: int) -> Edit:
        return overwrite(position, pointer.pack(moved(directories.offset_at(position))))

    yield follow(pointer.size)
    for directory in directories.walk():
        yield follow(directories.link(directory))
        listed = list(directories.entries(directory))
        for entry in listed:
            if entry.start != entry.field:
                yield follow(entry.field)
            if entry.leads_to_directories or entry.tag in _SIZE_TAGS:
                offsets = directories.values(entry)
                yield overwrite(
                    entry.start, struct.pack(directories.format(entry), *map(moved, offsets))
                )
                for counts in (each for each in listed if each.tag == _SIZE_TAGS.get(entry.tag)):
                    fresh = map(sizes.get, offsets, directories.values(counts))
                    yield overwrite(counts.start, struct.pack(directories.format(counts), *fresh))


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new pixels, and the same layout, compression and tags."""
    found, lossy = slabs(data)
    if lossy:
        raise ImageError("a lossy TIFF cannot hold exact pixels")
    frames = iter(image.frames)
    edits: list[Edit] = []
    for slab in found:
        layers = [next(frames) for _ in range(slab.depth)]
        edits += _new_pieces(data, slab, np.stack(layers) if layers[1:] else layers[0][None])
        del layers
    if any(edit.growth for edit in edits):
        if {"lsm", "ndpi", "stk", "micromanager"} & found[0].page.parent.flags:
            raise ImageError("its maker's own tags point into it, so its data cannot be moved")
        directories = Directories(data)
        edits += list(_padding(data, edits, directories))
        edits += set(_offsets(edits, directories))
    return edited(data, edits)
