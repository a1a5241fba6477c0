"""A DICOM file with new pixels and a new SOPInstanceUID. Every other element keeps its bytes."""

import itertools
import struct
import zlib
from collections.abc import Iterator

import numpy as np
import pydicom
from pydicom import uid

from redjax.io.dicom.header import ITEM, Header, read_header
from redjax.io.dicom.pixels import BitField
from redjax.io.dicom.storage import Storage
from redjax.io.edits import Edit, edited, overwrite, relocation
from redjax.io.image import Image

_META_LENGTH, _META_INSTANCE, _INSTANCE = 0x00020000, 0x00020003, 0x00080018
# The retired lengths: of group 8, from there to the file's end, and of the pixels' group.
_GROUP_LENGTHS = 0x00080000, 0x00080001, 0x7FE00000
_SMALLEST, _LARGEST = 0x00280106, 0x00280107
_EXTENDED_OFFSETS, _EXTENDED_LENGTHS, _TOTAL_LENGTH = 0x7FE00001, 0x7FE00002, 0x7FE00003
_PREAMBLE = 128
# pydicom's root takes 26 characters, which leaves 18 digits of a hash.
_SHORTEST_UID = 44


def _place(tags: pydicom.Dataset, tag: int) -> slice | None:
    """Where an element's value lies, if it has one and nothing has yet asked pydicom for it."""
    raw = tags.get_item(tag, keep_deferred=True)
    if not isinstance(raw, pydicom.dataelem.RawDataElement):
        return None
    return slice(raw.value_tell, raw.value_tell + raw.length)


def _item(content: bytes) -> bytes:
    return ITEM + struct.pack("<I", len(content)) + content


def _encapsulated(storage: Storage, frames: list[bytes]) -> Iterator[Edit]:
    """The frames in fragments of the size that the file uses, and its tables of offsets."""
    header, parts = storage.header, []
    frames = [frame + bytes(len(frame) % 2) for frame in frames]
    for frame, old in zip(frames, storage.fragments, strict=True):
        size = max(place.stop - place.start for place in old) if len(old) > 1 else len(frame)
        parts.append(b"".join(_item(frame[at : at + size]) for at in range(0, len(frame), size)))
        yield Edit(old[0].start - 8, old[-1].stop, parts[-1])
    offsets = [0, *itertools.accumulate(map(len, parts))][:-1]
    lengths = list(map(len, frames))
    for place, dtype, values in (
        (header.items[0], "<u4", offsets),
        (_place(header.tags, _EXTENDED_OFFSETS), "<u8", offsets),
        (_place(header.tags, _EXTENDED_LENGTHS), "<u8", lengths),
        (_place(header.tags, _TOTAL_LENGTH), "<u8", [sum(lengths)]),
    ):
        if place and place.stop - place.start >= len(content := np.array(values, dtype).tobytes()):
            yield overwrite(place.start, content)


def _native(storage: Storage, frames: list[bytes]) -> Iterator[Edit]:
    start = storage.header.pixels.start
    if storage.swaps_bytes:
        content = b"".join(frames)
        frames = [np.frombuffer(content + bytes(len(content) % 2), "u2").byteswap().tobytes()]
    for number, frame in enumerate(frames):
        yield overwrite(start + number * len(frame), frame)


def _bounds(header: Header, dtype: np.dtype, old: list[int], new: list[int]) -> Iterator[Edit]:
    """Keep the tags of the smallest and largest value true, if they were."""
    stored = np.dtype(f"{header.order}{dtype.kind}2")
    for tag, extreme in (_SMALLEST, min), (_LARGEST, max):
        place = _place(header.tags, tag)
        if place and dtype.itemsize <= 2 and place.stop - place.start == 2:
            declared = int(np.frombuffer(header.data[place], stored)[0])
            if extreme(declared, *old) == declared:
                value = extreme(new) if declared == extreme(old) else extreme(declared, *new)
                yield overwrite(place.start, np.array(value, stored).tobytes())


def _instance_uids(header: Header, checksum: int) -> Iterator[Edit]:
    """A UID that follows from the content, so that the same command writes the same file."""
    inner, outer = _place(header.tags, _INSTANCE), _place(header.meta, _META_INSTANCE)
    old = header.data[inner or outer or slice(0)]
    fresh = uid.generate_uid(entropy_srcs=[old.hex(), str(checksum)]).encode()
    fresh = fresh[: len(old)] if len(old) >= _SHORTEST_UID else fresh  # Then nothing has to move.
    fresh += bytes(len(fresh) % 2)
    for place, order in (inner, header.order), (outer, "<"):
        if place:
            kind = header.data[place.start - 4 : place.start - 2]
            length = struct.pack(order + ("H" if kind == b"UI" else "I"), len(fresh))
            yield Edit(place.start - len(length), place.stop, length + fresh)


def _lengths(header: Header, edits: list[Edit]) -> Iterator[Edit]:
    """Keep each group's length true."""
    moved = relocation(edits)
    listed = [(_place(header.meta, _META_LENGTH), "<")]
    for place, order in listed + [
        (_place(header.tags, tag), header.order) for tag in _GROUP_LENGTHS
    ]:
        if place and place.stop - place.start == 4:
            (length,) = struct.unpack(f"{order}I", header.data[place])
            fresh = moved(place.stop + length) - moved(place.stop)
            yield overwrite(place.start, struct.pack(f"{order}I", fresh))


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new pixels, the same tags and a new SOPInstanceUID."""
    header = read_header(data)
    storage = Storage(header)
    field, frames, checksum = BitField(storage), [], 0
    old: list[int] = []
    new: list[int] = []
    for number, values in enumerate(image.frames):
        cells = storage.cells(number)
        for extremes, each in (old, field.values(cells)), (new, values):
            extremes += int(each.min()), int(each.max())
        frames.append(storage.encoded(number, field.with_values(cells, values)))
        checksum = zlib.crc32(frames[-1], checksum)
    edits = [
        *(_encapsulated if storage.fragments else _native)(storage, frames),
        *_bounds(header, field.dtype, old, new),
        *_instance_uids(header, checksum),
    ]
    edits += list(_lengths(header, edits))
    # A preamble may make the file a TIFF too, with offsets that would now be wrong.
    if data[:2] in (b"II", b"MM") and any(edit.growth for edit in edits):
        edits.append(overwrite(0, bytes(_PREAMBLE)))
    fresh = edited(header.data, edits)
    if header.syntax != uid.DeflatedExplicitVRLittleEndian:
        return fresh
    start = relocation(edits)(header.meta_end)
    deflated = zlib.compress(fresh[start:], wbits=-zlib.MAX_WBITS)
    return fresh[:start] + deflated + bytes(len(deflated) % 2)
