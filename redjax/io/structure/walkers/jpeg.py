"""JPEG and JPEG-LS (T.81, annex B): segments, and the scans between them."""

import collections
import math
import re
import struct

import imagecodecs
import numpy as np

from redjax.io.image import ImageError, check_size
from redjax.io.jpeg import markers
from redjax.io.structure import codes, streams
from redjax.io.structure.layout import Layout, Span
from redjax.io.structure.walkers import jpeg_metadata

_QUANTISATION, _JPEG_LS = 0xDB, 0xF7
_FRAMES = {*markers.FRAME_HEADERS, _JPEG_LS}
# A decoder holds four quantisation tables and eight Huffman tables, of at most so many bytes.
_ROOM = {_QUANTISATION: 4 * 129, markers.HUFFMAN_TABLES: 8 * 273}
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_ANY_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_FOLLOWING = re.compile(rb"\xff{1,16}[\xc0-\xcf\xd9-\xfe]")
_END_OF_DATA = re.compile(rb"\xff[\x80-\xcf\xd8-\xff]|\Z")
# APP0, APP1, APP2 and APP13 may hold a thumbnail, with markers of its own.
_WITH_THUMBNAILS = 0xE0, 0xE1, 0xE2, 0xED
_RESTART = re.compile(rb"\xff+[\xd0-\xd7]")
# What phones and writers put after the end marker: nothing, padding, a picture or a video.
_AFTER_END = re.compile(rb"\0*\Z|[\0\xff]{8}|\0{0,7}\xff\xd8\xff|.{4}ftyp|\0\0..[^\0]\0\0\0", re.S)


def _next_marker(layout: Layout, at: int) -> int:
    """The next marker that is not just two bytes of something else."""
    data, first_end = layout.data, None
    for found in _ANY_MARKER.finditer(data, at):
        start = found.start()
        if data[start + 1] == markers.END_OF_IMAGE:
            if _AFTER_END.match(data, start + 2):
                return start
            first_end = first_end or start
            continue
        length = int.from_bytes(data[start + 2 : start + 4])
        is_scan = data[start + 1] == markers.START_OF_SCAN and length == 6 + 2 * sum(
            data[start + 4 : start + 5]
        )
        if is_scan or (length > 2 and _FOLLOWING.match(data, start + 2 + length)):
            return start
    layout.spend(len(data) - at)
    return first_end or len(data)


def _starts_segment(layout: Layout, at: int) -> bool:
    """Other data may start like a marker, with a length that would swallow the next segments."""
    data = layout.data
    if not _ANY_MARKER.match(data, at):
        return False
    stop = at + 2 + int.from_bytes(data[at + 2 : at + 4])
    is_sure = data[at + 1] in (markers.END_OF_IMAGE, markers.START_OF_SCAN, *_WITH_THUMBNAILS)
    if is_sure or _FOLLOWING.match(data, stop):
        return True
    return _next_marker(layout, at + 2) >= min(stop, len(data))


def _claim_spare(layout: Layout, start: int, stop: int, name: str) -> None:
    """Data that is meant to pass for a part of a scan has a zero after each 0xFF."""
    spare = layout.data[start:stop]
    is_stuffed = 0 < spare.count(b"\xff") == spare.count(b"\xff\0")
    layout.add(
        start, stop, "unexplained", name, spare.replace(b"\xff\0", b"\xff") if is_stuffed else None
    )


def _jpeg_ls_suffices(stream: bytes) -> np.ndarray:
    """Raise an error if a stream is too short. CharLS gives no pixels for one that is too long."""
    try:
        imagecodecs.jpegls_decode(stream)
    except imagecodecs.JpeglsError as error:
        if "still contains encoded data" not in str(error):
            raise
    return np.empty(0)


class _Scans:
    """What the headers have said so far, and the means to step through a scan."""

    def __init__(self, layout: Layout, start: int) -> None:
        layout.spend(codes.TABLE_SIZE)
        self._layout, self._data = layout, np.frombuffer(layout.data, np.uint8)
        self._buffer = np.empty(len(layout.data) + codes.OVERRUN, np.uint8)
        self._tables = np.zeros((8, codes.TABLE_SIZE), np.int32)
        self._history: dict[int, np.ndarray] = {}
        self._finished: set[int] = set()
        self._room = dict(_ROOM)
        self.frame: markers.Frame | None = None
        self._start, self.interval = start, 0

    @property
    def is_complete(self) -> bool:
        return self.frame is not None and len(self._finished) == len(self.frame.ids)

    def define_tables(self, body: bytes) -> int:
        """Return how many bytes are definitions."""
        at = 0
        while len(body) >= at + 17 and not body[at] & 0xEC:
            count = sum(body[at + 1 : at + 17])
            if count > 256 or at + 17 + count > len(body):
                break
            table = self._tables[body[at] >> 2 | body[at] & 3]
            table[:] = 0
            codes.run("fill_table", np.frombuffer(body, np.uint8, 16 + count, at + 1), table)
            at += 17 + count
        return at

    def within_room(self, marker: int, size: int) -> int:
        """How many of so many more bytes of tables the next scan could use."""
        size = min(size, self._room[marker])
        self._room[marker] -= size
        return size

    def define_frame(self, marker: int, place: slice) -> int:
        """Return how many bytes of its body are the header."""
        if self.frame:
            raise ImageError("it has several frame headers")
        frame = markers.frame_header(self._layout.data, marker, place)
        check_size(frame.height, frame.width)
        factors = {factor for pair in frame.sampling for factor in pair}
        if not (
            frame.height
            and frame.width
            and 0 < len(frame.sampling) == len(frame.ids) <= 4
            and factors <= {1, 2, 3, 4}
        ):
            raise ImageError("its frame header is not valid")
        self.frame = frame
        return 6 + 3 * len(frame.ids)

    def walk(self, header: slice) -> int:
        """Claim the data that follows a scan's header, and return where the next segment starts."""
        self._room = dict(_ROOM)
        if self.frame is None:
            raise ImageError("it has no frame header")
        if self.frame.marker > 0xC3:
            return self._walk_by_decoding(self.frame, header.stop)
        try:
            scan = markers.scan_header(self._layout.data, header, self.frame, self.interval)
        except ValueError as error:
            raise ImageError("a scan's header is not valid") from error
        return self._walk_huffman(self.frame, scan)

    def _walk_by_decoding(self, frame: markers.Frame, start: int) -> int:
        """Arithmetic coding and JPEG-LS. Only the last scan can be cut short."""
        layout, data = self._layout, self._layout.data
        stop = _next_marker(layout, start)
        layout.picture(start, stop)
        decode = _jpeg_ls_suffices if frame.marker == _JPEG_LS else imagecodecs.jpeg8_decode
        if not _SEGMENT.match(data, stop):
            layout.spend(frame.height * frame.width // 64)
            limit = next(_END_OF_DATA.finditer(data, start)).start()
            streams.walk_by_decoding(
                layout,
                start,
                stop,
                lambda end: decode(data[self._start : min(end, limit)] + b"\xff\xd9"),
            )
        return stop

    def _walk_huffman(self, frame: markers.Frame, header: markers.Scan) -> int:
        layout, data, start = self._layout, self._layout.data, header.place.start
        mode = (
            codes.PROGRESSIVE
            if frame.progressive
            else codes.LOSSLESS
            if frame.lossless
            else codes.SEQUENTIAL
        )
        components, (rows, columns) = header.components, header.units(frame)
        is_band = frame.progressive and header.first > 0
        if (
            not 0 < len(components) == len(header.tables) <= (1 if is_band else 4)
            or header.last > 63
        ):
            raise ImageError("a scan's header is not valid")
        units, slots = rows * columns, []
        for component, (dc, ac) in zip(components, header.tables, strict=True):
            count = math.prod(frame.sampling[component]) if len(components) > 1 else 1
            slots += [dc & 3, 4 + (ac & 3)] * count
        if not self._tables.any():  # Motion JPEG leaves out the standard tables.
            for table in markers.default_tables():
                codes.run(
                    "fill_table", np.frombuffer(table.content, np.uint8), self._tables[table.slot]
                )
        history = np.zeros(0, np.int64)
        if is_band:
            history = self._history.setdefault(components[0], np.zeros(units, np.int64))
            layout.spend(units // 4)  # A few bytes can skip any number of blocks.
        band = header.first, header.last, header.refines
        scan = np.array([mode, *band, self.interval or units, units, start, 0], np.int64)
        blocks = np.array(slots, np.int64) * codes.TABLE_SIZE
        arguments = self._data, self._buffer, self._tables.ravel(), blocks, history, scan
        while True:
            done, marker = scan[7], codes.run("walk_scan", *arguments)
            restart = _RESTART.match(data, marker)
            if scan[7] == units or scan[7] == done or not restart:
                break
            _claim_spare(layout, int(scan[6]), marker, "the bytes before a restart marker")
            scan[6] = restart.end()
        end = int(scan[6])
        if scan[7] < units:
            raise ImageError("a scan is damaged or cut short")
        layout.picture(start, end)
        if mode != codes.PROGRESSIVE:
            self._finished.update(components)
        stop = end if data.startswith(b"\xff\xd9", end) else _next_marker(layout, end)
        if stop == len(data):  # There is no end marker, so what follows is a trailer.
            return stop
        if end < stop and mode == codes.SEQUENTIAL:
            # Count the units that the data holds, and see whether they are rows that use it all.
            for _ in range(2):
                scan[4:] = (
                    self.interval or 1 << 40,
                    scan[7] if scan[7] > units else 1 << 40,
                    start,
                    0,
                )
                codes.run("walk_scan", *arguments)
            if scan[7] > units and scan[7] % columns == 0 and scan[6] == stop:
                layout.add(end, stop, "unexplained", streams.EXTRA_ROWS)
                return stop
        _claim_spare(layout, end, stop, "the bytes after the last block")
        return stop


def _quantisation_bytes(body: bytes) -> int:
    at = 0
    while at < len(body) and not body[at] & 0xEC:
        at += 129 if body[at] & 16 else 65
    return at


def walk_picture(
    layout: Layout, start: int = 0, tables: bytes = b"", size: tuple[int, int] | None = None
) -> int:
    """Claim the picture at `start`, and return where it ends.

    Args:
        tables: A stream that holds only tables, as TIFF keeps for all of its strips.
        size: The height and width that the enclosing file states.
    """
    data, scans = layout.data, _Scans(layout, start)
    if data[start : start + 2] != b"\xff\xd8":
        raise ImageError("it is not a JPEG stream")
    for found in re.finditer(rb"\xff\xc4..", tables, re.S):
        scans.define_tables(tables[found.end() :])
    metadata: dict[int, list[Span]] = collections.defaultdict(list)
    layout.picture(start, start + 2)
    at = start + 2
    try:
        while at < len(data):
            if not _starts_segment(layout, at):
                at, junk = _next_marker(layout, at + 1), at
                layout.add(junk, at, "unexplained", "the bytes between two segments")
                continue
            marker = data[at + 1]
            if marker == markers.END_OF_IMAGE:
                layout.picture(at, at + 2)
                return at + 2
            stop = at + 2 + max(struct.unpack_from(">H", data, at + 2)[0], 2)
            if stop > len(data):
                raise ImageError("it is cut short")
            body = data[at + 4 : stop]
            layout.picture(at, stop)
            if marker in markers.METADATA:
                metadata[marker].append((at + 4, stop))
            else:
                used = _read_segment(scans, marker, slice(at, stop), body)
                name = "the unused end of a segment" if used else f"a segment of type {marker:X}"
                layout.add(at + 4 + used, stop, "unexplained", name)
            if size and (frame := scans.frame) and frame.height * frame.width > math.prod(size):
                if frame.width != size[1]:
                    raise ImageError("its stream is larger than its tags say")
                layout.add(start, len(data), "unexplained", f"a frame with {streams.EXTRA_ROWS}")
                return len(data)
            at = scans.walk(slice(at, stop)) if marker == markers.START_OF_SCAN else stop
        return at
    finally:
        jpeg_metadata.walk_segments(layout, metadata, walk_picture)


def _read_segment(scans: _Scans, marker: int, place: slice, body: bytes) -> int:
    """Take in a segment that is not metadata, and return how many of its bytes a decoder uses."""
    if scans.is_complete and marker != markers.START_OF_SCAN:
        return 0
    if marker in _FRAMES:
        return scans.define_frame(marker, place)
    if marker == markers.HUFFMAN_TABLES:
        return scans.within_room(marker, scans.define_tables(body))
    if marker == _QUANTISATION:
        return scans.within_room(marker, _quantisation_bytes(body))
    if marker == markers.RESTART_INTERVAL:
        scans.interval = int.from_bytes(body[:4])
        return 4
    if marker == markers.START_OF_SCAN:
        return 4 + 2 * body[0]
    # Arithmetic conditioning, the number of lines, and JPEG-LS's parameters.
    return {0xCC: 32, 0xDC: 2, 0xF8: 11}.get(marker, 0)


def walk(layout: Layout) -> None:
    jpeg_metadata.walk_trailer(layout, walk_picture(layout), walk_picture)
