"""A JPEG file with new coefficients or samples, and every other byte as it was.

Only the coded data of the scans is replaced, so the components, restart markers, progression
and metadata stay. libjpeg cannot do that: it writes headers of its own.
"""

import collections
import functools
import re
import struct
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from redjax.io.directories import Directories
from redjax.io.edits import Edit, edited, overwrite, relocation
from redjax.io.image import Image, ImageError
from redjax.io.jpeg import huffman, symbols
from redjax.io.jpeg.markers import Layout, Scan, Table, huffman_tables, layout
from redjax.io.jpeg.reading import bare, checked_layout, components, loaded, stored_samples

_EXIF, _MULTI_PICTURE = 0xE1, 0xE2
_MP_ENTRIES = 0xB002
# A camera appends two or three pictures. A video after them may hold the same three bytes often.
_PREVIEWS = 8
_Coder = Callable[[Scan], tuple[symbols.Symbols, np.ndarray]]


def _ending(old: bytes, recode: Callable[[int], bytes]) -> tuple[int, bytes] | None:
    """The bit that fills the last byte of the scan data `old`, and what follows that byte.

    `recode` codes the old values again with a given fill. None if it never gives the same bytes.
    """
    for fill in (1, 0):
        if old.startswith(again := recode(fill)):
            return fill, old[len(again) :]
    return None


def _recoded(data: bytes, found: Layout, old: _Coder, new: _Coder, faulty: bool) -> list[Edit]:
    """The edits that replace the `old` symbols of each scan by the `new`.

    A Huffman table stays unless it lacks a new symbol, or was made to fit the old ones. Then it
    is made again, as the file's own encoder would have made it.
    """
    listed = huffman_tables(data, found)
    counts: dict[Table, np.ndarray] = collections.defaultdict(lambda: np.zeros((2, 256), int))
    scans = []
    for scan in found.scans:
        active = {table.slot: table for table in listed if table.start < scan.place.start}
        before, after = old(scan), new(scan)
        used = np.stack(
            [np.bincount(s.code, minlength=256 * 9).reshape(9, 256) for s, _ in (before, after)], 1
        )
        for slot, table in active.items():
            counts[table] += used[slot]
        contents = {slot: table.content for slot, table in active.items()}
        ending = _ending(data[scan.place], functools.partial(huffman.coded, *before, contents))
        if ending is None and (faulty or not found.ended):
            raise ImageError("its coded data is damaged, and writing it again would hide that")
        scans.append((scan.place, after, active, ending or (1, b"")))

    renewed = {
        table: huffman.optimal_table(after)
        for table, (before, after) in counts.items()
        if after.any()
        and (
            not huffman.can_code(table.content, after)
            or table.content == huffman.optimal_table(before)
        )
    }
    if any(table.start < 0 for table in renewed):
        raise ImageError("its new values need a Huffman table, and it has none")
    edits = [Edit(t.start, t.start + len(t.content), content) for t, content in renewed.items()]
    for segment in {table.segment for table in renewed}:
        growth = sum(len(renewed[t]) - len(t.content) for t in renewed if t.segment == segment)
        length = int.from_bytes(data[segment + 2 : segment + 4]) + growth
        edits.append(overwrite(segment + 2, length.to_bytes(2)))
    for place, after, active, (fill, rest) in scans:
        contents = {slot: renewed.get(table, table.content) for slot, table in active.items()}
        edits.append(
            Edit(place.start, place.stop - len(rest), huffman.coded(*after, contents, fill))
        )
    return edits


def _multi_picture(
    data: bytes, base: int, stop: int, moved: Callable[[int], int]
) -> Iterator[Edit]:
    """The sizes and offsets in an MPF index (CIPA DC-007) that lies in `data[base:stop]`."""
    index = Directories(data[base:stop])
    for entry in index.entries(index.first()):
        if entry.tag == _MP_ENTRIES:
            for start in range(base + entry.start + 4, base + entry.start + entry.count, 16):
                size, offset = struct.unpack_from(f"{index.order}II", data, start)
                if offset:
                    offset = moved(base + offset) - moved(base)
                else:  # The first picture is this one.
                    size = moved(size)
                yield overwrite(start, struct.pack(f"{index.order}II", size, offset))


def _pointers(data: bytes, found: Layout, edits: list[Edit]) -> Iterator[Edit]:
    """The edits that keep metadata pointing at the pictures that follow this one."""
    moved, end = relocation(edits), found.scans[-1].place.stop
    later = [end + match.start() for match in re.finditer(rb"\xff\xd8\xff", data[end:])]
    for marker, place in found.segments:
        if marker == _MULTI_PICTURE and data[place][4:8] == b"MPF\0":
            yield from _multi_picture(data, place.start + 8, place.stop, moved)
        elif marker == _EXIF and data[place][4:9] == b"Exif\0":
            # Each maker's notes point to their preview in a layout of their own, but all count
            # from the file's start or from Exif's. Such a number is no accident: one in 2^32.
            base, order = place.start + 10, "<I" if data[place][10:12] == b"II" else ">I"
            for target, origin in ((t, o) for t in later[:_PREVIEWS] for o in (0, base)):
                old, new = (
                    struct.pack(order, n) for n in (target - origin, moved(target) - moved(origin))
                )
                if data.count(old, base, place.stop) == 1:
                    yield overwrite(data.index(old, base), new)


def _finished(data: bytes, found: Layout, edits: list[Edit]) -> bytes:
    return edited(data, [*edits, *_pointers(data, found, edits)])


def _filling_blocks(
    data: bytes, found: Layout, blocks: list[np.ndarray]
) -> list[np.ndarray] | None:
    """The blocks with those that only fill MCUs, if the file has more in them than libjpeg puts."""
    frame, (scan, *others) = found.frame, found.scans
    (rows, columns), (down, across) = frame.units(), map(max, zip(*frame.sampling, strict=True))
    size = 8 * rows * down, 8 * columns * across
    if others or len(blocks) == 1 or max(size) > 65500:  # libjpeg's limit.
        return None
    if all(
        b.shape[:2] == (rows * d, columns * a)
        for b, (d, a) in zip(blocks, frame.sampling, strict=True)
    ):
        return None
    # libjpeg drops them, unless the header says that they lie inside the picture.
    enlarged = edited(data, [overwrite(frame.place.start + 5, struct.pack(">HH", *size))])
    with loaded(bare(enlarged, found), frame) as read:
        full = read.blocks
    for number, pair in enumerate(zip(blocks, full, strict=True)):
        usual, real = (symbols.as_mcus(each, frame, scan, number) for each in pair)
        if not np.array_equal(usual, real):
            return full
    return None


def _arithmetic(data: bytes, found: Layout, new: list[np.ndarray]) -> list[Edit]:
    """libjpeg's arithmetic coding of new blocks, if it gives the file's own for the old ones."""
    streams = []
    with loaded(bare(data, found), found.frame) as read:
        for blocks in read.blocks, new:
            for name, component in zip(("Y", "Cb", "Cr", "K"), blocks, strict=False):
                setattr(read.file, name, component)
            read.file.write_dct(str(read.path), flags=["+ARITH_CODE"])
            written = read.path.read_bytes()
            streams.append(written[layout(written).scans[0].place])
    place = found.scans[0].place
    if streams[0] != data[place]:
        raise ImageError("its arithmetic coding cannot be kept: convert it with jpegtran first")
    return [Edit(place.start, place.stop, streams[1])]


def with_coefficients(data: bytes, planes: Sequence[np.ndarray]) -> bytes:
    """The file `data` with new coefficients [H, W] for its first components.

    The result is checked by decoding it again.
    """
    found = checked_layout(data)
    with loaded(bare(data, found), found.frame) as read:
        old, faulty = read.blocks, read.faulty
    if not found.finished:
        raise ImageError("its scans leave out some coefficients, which could not hold a change")
    if not found.frame.arithmetic:
        old = _filling_blocks(data, found, old) or old
    new = [blocks.copy() for blocks in old]
    for blocks, plane in zip(new, planes, strict=False):
        rows, columns = plane.shape[0] // 8, plane.shape[1] // 8
        blocks[:rows, :columns] = plane.reshape(rows, 8, columns, 8).swapaxes(1, 2)
    if found.frame.arithmetic:
        edits = _arithmetic(data, found, new)
    else:
        before, after = (functools.partial(symbols.of_blocks, b, found.frame) for b in (old, new))
        edits = _recoded(data, found, before, after, faulty)
    try:
        fresh = _finished(data, found, edits)
    except (ValueError, struct.error) as error:
        raise ImageError(f"its index of further pictures is damaged ({error})") from error
    stored = (component.coefficients for component in components(fresh))
    if not all(map(np.array_equal, planes, stored)):
        raise ImageError("this kind of JPEG cannot be written without loss")
    return fresh


def with_samples(data: bytes, samples: np.ndarray) -> bytes:
    """The lossless JPEG `data` with new `samples` [H, W, C], and the same predictor."""
    found = checked_layout(data)
    old = stored_samples(bare(data, found), len(found.frame.ids))
    before, after = (functools.partial(symbols.of_samples, x, found.frame) for x in (old, samples))
    return _finished(data, found, _recoded(data, found, before, after, faulty=False))


def rewrite(data: bytes, image: Image) -> bytes:
    """The lossless JPEG `data` with new pixels."""
    return with_samples(data, image.frames[0])
