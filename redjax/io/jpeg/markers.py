"""The segments of a JPEG file, and what its frame and scan headers say (ITU-T T.81, annex B)."""

import functools
import io
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import PIL.Image

from redjax.io.image import ImageError

HUFFMAN_TABLES, END_OF_IMAGE, START_OF_SCAN, RESTART_INTERVAL = 0xC4, 0xD9, 0xDA, 0xDD
FRAME_HEADERS = set(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}
METADATA = {*range(0xE0, 0xF0), 0xFE}
# Tables, a restart interval, a number of lines or metadata may come between two scans.
_AFTER_A_SCAN = {HUFFMAN_TABLES, 0xCC, START_OF_SCAN, 0xDB, 0xDC, RESTART_INTERVAL, *METADATA}
# Encoders write about ten scans. Each is a pass over the whole image, however few bytes it has.
_MAX_SCANS = 500
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")


class Frame(NamedTuple):
    """A frame header, with each component's identifier and blocks (down, across) in an MCU."""

    marker: int
    place: slice
    bits: int
    height: int
    width: int
    ids: bytes
    sampling: list[tuple[int, int]]

    @property
    def progressive(self) -> bool:
        return self.marker & 3 == 2

    @property
    def lossless(self) -> bool:
        """It codes the samples themselves, and has no DCT."""
        return self.marker & 3 == 3

    @property
    def arithmetic(self) -> bool:
        return bool(self.marker & 8)

    def units(self, component: int | None = None) -> tuple[int, int]:
        """The rows and columns of a component's blocks or, by default, of interleaved MCUs."""
        side = 1 if self.lossless else 8
        down, across = (1, 1) if component is None else self.sampling[component]
        tallest, widest = map(max, zip(*self.sampling, strict=True))
        return -(-self.height * down // (side * tallest)), -(
            -self.width * across // (side * widest)
        )


class Scan(NamedTuple):
    """A scan header, and the place of the coded data that follows it.

    Attributes:
        components: Their positions in the frame header.
        tables: Each component's DC and AC table.
        first: The first zigzag position that it codes. In a lossless file, the predictor.
        last: The last position.
        refines: It adds one more bit to values that an earlier scan began.
        shift: The low bits that it leaves out.
        interval: The MCUs between restart markers, or 0.
    """

    components: list[int]
    tables: list[tuple[int, int]]
    first: int
    last: int
    refines: bool
    shift: int
    interval: int
    place: slice

    def units(self, frame: Frame) -> tuple[int, int]:
        """The rows and columns of its MCUs. A component alone has one block in each."""
        return frame.units(self.components[0] if len(self.components) == 1 else None)


class Layout(NamedTuple):
    """A file's segments. It is `finished` if its scans code every coefficient to the last bit."""

    segments: list[tuple[int, slice]]
    frame: Frame
    scans: list[Scan]
    finished: bool

    @property
    def ended(self) -> bool:
        """Whether it has its end marker."""
        return self.segments[-1][0] == END_OF_IMAGE

    @property
    def lossy(self) -> bool:
        return not self.frame.lossless or any(scan.shift for scan in self.scans)


def frame_header(data: bytes, marker: int, place: slice) -> Frame:
    bits, height, width, count = struct.unpack_from(">BHHB", data, place.start + 4)
    fields = data[place.start + 10 : place.start + 10 + 3 * count]
    sampling = [(both & 15, both >> 4) for both in fields[1::3]]
    return Frame(marker, place, bits, height, width, fields[::3], sampling)


def scan_header(data: bytes, place: slice, frame: Frame, interval: int) -> Scan:
    fields, (first, last, shifts) = data[place][5:-3], data[place.stop - 3 : place.stop]
    # Some writers give all components one identifier, and decoders then take them in order.
    in_order = fields[::2] == frame.ids
    components = list(range(len(frame.ids)) if in_order else map(frame.ids.index, fields[::2]))
    if not frame.progressive and not frame.lossless:
        first, last, shifts = 0, 63, 0  # Decoders ignore these, and some writers leave them zero.
    following = _MARKER.search(data, place.stop)
    coded = slice(place.stop, following.start() if following else len(data))
    tables = [(both >> 4, both & 15) for both in fields[1::2]]
    return Scan(components, tables, first, last, shifts > 15, shifts & 15, interval, coded)


def layout(data: bytes) -> Layout:
    """Walk a file to its end marker or, where that is missing, to the end of its last scan."""
    found: list[tuple[int, slice]] = []
    scans: list[Scan] = []
    uncoded: set[tuple[int, int]] = set()
    frame, interval, start, through_scans = None, 0, 2, 0
    while match := _MARKER.search(data, start):
        marker = match[0][1]
        if marker == END_OF_IMAGE:
            # An end marker at a distance from metadata after the last scan belongs to a trailer.
            if (
                uncoded
                or len(found) == through_scans
                or not data[start : match.start()].strip(b"\xff")
            ):
                found.append((marker, slice(*match.span())))
                through_scans = len(found)
            break
        start = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        place = slice(match.start(), start)
        is_more = uncoded or marker != START_OF_SCAN
        if start > len(data) or (scans and not (marker in _AFTER_A_SCAN and is_more)):
            break
        found.append((marker, place))
        if marker in FRAME_HEADERS:
            frame = frame_header(data, marker, place)
            uncoded = {(c, k) for c in range(len(frame.ids)) for k in range(64)}
        elif marker == RESTART_INTERVAL:
            interval = int.from_bytes(data[place][4:6])
        elif marker == START_OF_SCAN and frame:
            scans.append(scan := scan_header(data, place, frame, interval))
            if len(scans) > _MAX_SCANS:
                raise ImageError(f"it has over {_MAX_SCANS} scans, which is the limit")
            band = range(64) if frame.lossless else range(scan.first, scan.last + 1)
            if frame.lossless or not scan.shift:
                uncoded -= {(c, k) for c in scan.components for k in band}
            start, through_scans = scan.place.stop, len(found)
    if frame is None or not scans:
        ended = found and found[-1][0] == END_OF_IMAGE
        raise ImageError("it has no frame header or no scan" if ended else "the file is cut short")
    return Layout(found[:through_scans], frame, scans, not uncoded)


def segments(data: bytes) -> Iterator[tuple[int, slice]]:
    """Each segment's marker and place, up to the end of the image. Scan data lies between them."""
    return iter(layout(data).segments)


class Table(NamedTuple):
    """A Huffman table.

    Attributes:
        slot: 0 to 3 for DC, and 4 to 7 for AC.
        content: The number of codes of each length from 1 to 16, and then the symbols in order.
        start: Where that lies in the file, or -1 for one of the standard's defaults.
        segment: Where its segment starts.
    """

    slot: int
    content: bytes
    start: int
    segment: int


def _listed_tables(data: bytes, found: Layout) -> Iterator[Table]:
    for marker, place in found.segments:
        start = place.start + 4
        while marker == HUFFMAN_TABLES and start + 17 <= place.stop:
            stop = start + 17 + sum(data[start + 1 : start + 17])
            slot = 4 * (data[start] >> 4) + (data[start] & 15)
            yield Table(slot, data[start + 1 : stop], start + 1, place.start)
            start = stop


@functools.cache
def default_tables() -> list[Table]:
    """The standard's example tables, which frames of Motion JPEG use without listing them."""
    output = io.BytesIO()
    PIL.Image.new("RGB", (8, 8)).save(output, "JPEG")
    data = output.getvalue()
    return [table._replace(start=-1) for table in _listed_tables(data, layout(data))]


def huffman_tables(data: bytes, found: Layout) -> list[Table]:
    """A file's tables, after the defaults. A scan uses the last of each slot that precedes it."""
    return [*default_tables(), *_listed_tables(data, found)]
