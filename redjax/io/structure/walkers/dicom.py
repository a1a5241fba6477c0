"""DICOM (PS3.5, chapter 7): elements, sequences, and pixel data."""

import functools
import itertools
import re
import struct
import zlib

from pydicom import datadict, uid
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

from redjax.io.image import ImageError, check_size
from redjax.io.structure import streams
from redjax.io.structure.layout import PREAMBLE, Layout, Role, Span
from redjax.io.structure.walkers import jpeg

_UNDEFINED = 0xFFFFFFFF
_ITEM, _ITEM_END, _SEQUENCE_END, _PADDING = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD, 0xFFFCFFFC
_SYNTAX, _SOP_CLASS, _DOCUMENT, _PIXELS = 0x00020010, 0x00080016, 0x00420011, 0x7FE00010
_SAMPLES, _COLOUR, _FRAMES, _ROWS, _COLUMNS, _BITS = (
    0x00280000 + element for element in (0x2, 0x4, 0x8, 0x10, 0x11, 0x100)
)
_KEPT = {_SYNTAX, _SOP_CLASS, _SAMPLES, _COLOUR, _FRAMES, _ROWS, _COLUMNS, _BITS}
_FLOAT_PIXELS = (0x7FE00008, 0x7FE00009)
# The value representations whose lengths take two bytes, and those whose lengths take four.
_SHORT, _LONG = (
    {vr.encode() for vr in each} for each in (EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32)
)
_PDF_END = re.compile(rb"%%EOF\r?\n?")
_TEXT = {"LO", "LT", "PN", "SH", "ST", "UC", "UT"}
_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
# Shorter values are looked at together with their neighbours, which is faster.
_LARGE = 128
# A TIFF directory for one picture takes less than this.
_DIRECTORY = 1024
# Real files nest sequences about ten deep.
_DEEPEST = 64
# Private creators of makers who also use names that pydicom's dictionary lacks.
_MAKERS = re.compile(
    r"SIEMENS|PHILIPS|GE[MI]S|GE_|GEHC|TOSHIBA|CANON|PMTF|AGFA|FUJI|FDMS|HITACHI|HOLOGIC|KODAK"
    r"|CARESTREAM|KONICA|VARIAN|ELEKTA|BRUKER|SAMSUNG|MEDISON|MINDRAY|ESAOTE|UIH|99CZM|KRETZ",
    re.I,
)


@functools.cache
def _public_groups() -> set[int]:
    return {tag >> 16 for tag in datadict.DicomDictionary}


def _is_group(group: int) -> bool:
    """Whether a data set may hold elements of this group."""
    repeats = group >> 8 in (0x50, 0x60, 0x7F)
    return 0 < group < 0xFFFE and bool(group % 2 or repeats or group in _public_groups())


def _dictionary_vr(tag: int) -> str:
    """Empty for a private tag, or one that is newer than pydicom."""
    if tag >> 16 & 1:
        return ""
    try:
        return datadict.dictionary_VR(tag)
    except KeyError:
        return ""


def _text(value: bytes) -> str:
    return value.decode("latin-1").strip("\0 ")


class _Reader:
    """Walks data sets in one byte order."""

    def __init__(self, layout: Layout, order: str = "<", syntax: str = "") -> None:
        self._layout, self._data, self._order, self._syntax = layout, layout.data, order, syntax
        self._implicit = struct.Struct(order + "HHI").unpack_from
        self._explicit = struct.Struct(order + "HH2sH").unpack_from
        self._long = struct.Struct(order + "I").unpack_from

    def data_set(
        self, at: int, end: int, depth: int = 0, group: int | None = None
    ) -> tuple[int, dict[int, bytes]]:
        """Claim elements up to `end`, or those of one `group`, until something else comes.

        Return that position, and the values that describe the pixels and name private blocks.
        """
        if depth > _DEEPEST:
            raise ImageError("its sequences are nested too deeply")
        layout, data = self._layout, self._data
        values: dict[int, bytes] = {}
        seen, small, last = set(), at, 0
        # Files often break their transfer syntax's promise, so the first element decides.
        explicit = (code := data[at + 4 : at + 6]) in _SHORT or code in _LONG
        while at + 8 <= end:
            high, low, vr, length = self._explicit(data, at)
            tag, start = high << 16 | low, at + 8
            if (high != last >> 16 or not high) and not (
                high == group if group else _is_group(high)
            ):
                break
            if not explicit:
                vr, length = b"", self._long(data, at + 4)[0]
            elif vr in _LONG and start + 4 <= end:
                length, start = self._long(data, start)[0], start + 4
            elif vr not in _SHORT:
                break
            stop = start + length
            # Real files repeat short elements, and put them out of order.
            if length >= _LARGE and (tag in seen or (tag < last and not _dictionary_vr(tag))):
                break
            if length != _UNDEFINED and stop > end:
                if tag > last and (explicit or _dictionary_vr(tag)):
                    if tag == _DOCUMENT:  # What is left of it is no hidden file.
                        self._document(start, end, _text(values.get(_SOP_CLASS, b"")))
                    layout.add(small, at, "fields", "the short elements")
                    raise ImageError("it is cut short")
                break
            seen.add(last := tag)
            if length >= _LARGE or tag == _PIXELS or (length and self._is_sequence(vr, start)):
                layout.add(small, at, "fields", "the short elements")
                layout.picture(at, start)
                small = stop = self._value(tag, vr, start, length, end, values, depth)
            elif tag in _KEPT or (high & 1 and low < 256):
                values[tag] = data[start:stop]
            at = stop
        layout.add(small, at, "fields", "the short elements")
        return at, values

    def _is_sequence(self, vr: bytes, start: int) -> bool:
        return vr == b"SQ" or (
            vr in (b"", b"UN") and self._data.startswith(b"\xfe\xff\0\xe0", start)
        )

    def _item(self, at: int) -> tuple[int, int]:
        high, low, length = self._implicit(self._data, at)
        self._layout.picture(at, at + 8 * (high == 0xFFFE))
        return high << 16 | low, length

    def _sequence(self, at: int, end: int, depth: int) -> int:
        while at + 8 <= end:
            tag, length = self._item(at)
            if tag != _ITEM:
                return at + 8 * (tag == _SEQUENCE_END)
            stop = end if length == _UNDEFINED else min(at + 8 + length, end)
            at, _ = self.data_set(at + 8, stop, depth + 1)
            at = at + 8 * (self._item(at)[0] == _ITEM_END) if length == _UNDEFINED else stop
        return at

    def _value(
        self,
        tag: int,
        vr: bytes,
        start: int,
        length: int,
        end: int,
        values: dict[int, bytes],
        depth: int,
    ) -> int:
        """Claim a value, and return where it ends."""
        layout, stop = self._layout, start + length
        if tag == _PIXELS and length == _UNDEFINED:
            return self._fragments(start, end, values)
        if length == _UNDEFINED or self._is_sequence(vr, start):
            # A sequence of unknown type is little-endian in any file.
            reader = _Reader(layout, "<", self._syntax) if vr == b"UN" else self
            reached = reader._sequence(start, min(stop, end), depth)
            return reached if length == _UNDEFINED else stop
        name = f"element ({tag >> 16:04X},{tag & 0xFFFF:04X})"
        if tag in (_PIXELS, *_FLOAT_PIXELS):
            size = (self._frame_bits(values, native=True) * self._frame_count(values) + 7) // 8
            # One zero makes the length even.
            size += size % 2 and self._data.startswith(b"\0", start + size)
            last = stop - (size % 2 and self._data.startswith(b"\0", stop - 1))
            layout.picture(start, stop)
            layout.add(start + size, last, "unexplained", "excess pixel data")
        elif tag == _PADDING:
            # A file that is also a TIFF file keeps its directory here.
            is_tiff = self._data.startswith((b"II*\0", b"MM\0*", b"II+\0")) and length < _DIRECTORY
            layout.add(start, stop, "fields" if is_tiff else "unexplained", "the trailing padding")
        elif tag == _DOCUMENT:
            self._document(start, stop, _text(values.get(_SOP_CLASS, b"")))
        else:
            layout.add(start, stop, self._role(tag, values), "private " * (tag >> 16 & 1) + name)
        return stop

    def _role(self, tag: int, values: dict[int, bytes]) -> Role:
        if tag >> 16 & 1:
            creator = _text(values.get(tag & 0xFFFF0000 | tag >> 8 & 255, b""))
            known = creator in datadict.private_dictionaries or _MAKERS.match(creator)
            return "device" if known else "fields"
        vr = _dictionary_vr(tag)
        # Binary values are look-up tables, overlays, waveforms, profiles and signatures.
        return "text" if vr in _TEXT else "device" if "O" in vr else "fields"

    def _document(self, start: int, stop: int, sop_class: str) -> None:
        layout, data, name = self._layout, self._data, "the encapsulated document"
        if sop_class == uid.EncapsulatedPDFStorage and data.startswith(b"%PDF-", start):
            ending = _PDF_END.match(data, max(data.rfind(b"%%EOF", start, stop), start), stop)
            end = ending.end() if ending else stop
            layout.picture(start, start + 5)  # Its own signature is no finding.
            layout.add(start + 5, end, "device", name)
            layout.add(end, stop, "unexplained", f"the bytes after {name}")
        else:
            is_model = sop_class == uid.EncapsulatedSTLStorage
            layout.add(start, stop, "device" if is_model else "fields", name)

    def _number(self, values: dict[int, bytes], tag: int, default: int = 0) -> int:
        order = "little" if self._order == "<" else "big"
        return int.from_bytes(values.get(tag, b"")[:2], order) or default  # type: ignore[arg-type]

    def _frame_count(self, values: dict[int, bytes]) -> int:
        digits = re.search(rb"\d{1,9}", values.get(_FRAMES, b""))
        return max(int(digits[0]), 1) if digits else 1

    def _frame_bits(self, values: dict[int, bytes], native: bool = False) -> int:
        rows, columns, bits = (self._number(values, tag) for tag in (_ROWS, _COLUMNS, _BITS))
        if not rows * columns * bits:
            raise ImageError("its pixels have no size")
        halved = native and b"422" in values.get(_COLOUR, b"")
        return rows * columns * bits * (2 if halved else self._number(values, _SAMPLES, 1))

    def _fragments(self, at: int, end: int, values: dict[int, bytes]) -> int:
        """Compressed frames: a table of their offsets, and one or more fragments for each."""
        layout, pieces = self._layout, []
        while (item := self._item(at))[0] == _ITEM:
            pieces.append((at + 8, at := at + 8 + item[1]))
            if at > end:
                raise ImageError("it is cut short")
        if item[0] != _SEQUENCE_END or not pieces:
            raise ImageError("its fragments are damaged")
        count, (table, *pieces) = self._frame_count(values), pieces
        layout.picture(table[0], min(table[0] + 4 * count, table[1]))
        whole = self._syntax in (uid.RLELossless, _DEFLATED_FRAMES)
        frames: list[list[Span]] = []
        for piece in pieces:
            starts = self._data.startswith(
                (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP"), piece[0]
            )
            if whole or starts or not frames:
                frames.append([])
            frames[-1].append(piece)
        check_size(self._number(values, _ROWS), self._number(values, _COLUMNS), count)
        for frame in frames[:count]:
            layout.nest(frame, functools.partial(self._walk_frame, values), "a compressed frame")
        extra = list(itertools.chain.from_iterable(frames[count:]))
        layout.add_pieces(extra, "unexplained", "frames beyond the stated number")
        return at + 8

    def _walk_frame(self, values: dict[int, bytes], frame: Layout) -> None:
        data, size = frame.data, (self._frame_bits(values) + 7) // 8
        rows, columns = self._number(values, _ROWS), self._number(values, _COLUMNS)
        if self._syntax == uid.RLELossless:
            count, *offsets = struct.unpack_from("<16I", data)
            frame.picture(0, 64)
            planes = -(-size // (rows * columns))
            edges = sorted(min(edge, len(data)) for edge in [*offsets[:count], len(data)])
            for start, stop in list(itertools.pairwise(edges))[:planes]:
                frame.picture(start, stop)
                streams.walk_packbits(frame, start, stop, rows * columns)
        elif self._syntax == _DEFLATED_FRAMES:
            frame.picture(0, len(data))
            streams.walk_deflate(frame, [(0, len(data))], size + size % 2, raw=True)
        elif data.startswith(b"\xff\xd8"):
            jpeg.walk_picture(frame, size=(rows, columns))
        else:
            streams.walk_jpeg_2000(
                frame, rows * columns * min(self._number(values, _SAMPLES, 1), 4)
            )


def _walk_inflated(layout: Layout) -> None:
    _Reader(layout).data_set(0, len(layout.data))


def walk(layout: Layout) -> None:
    data, at = layout.data, 0
    if data[128:132] == b"DICM":
        layout.add(0, 128, "fields", PREAMBLE)
        layout.picture(128, at := 132)
    at, values = _Reader(layout).data_set(at, len(data), group=2)
    syntax = _text(values.get(_SYNTAX, b""))
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        content, unused = layout.inflate(layout.view[at:], raw=True)
        layout.nest([(at, len(data) - unused)], _walk_inflated, "the compressed data set", content)
        end = len(data) - unused
        layout.picture(end, end + data.startswith(b"\0", end))
        # Some writers end it as gzip does, with a checksum and the length.
        if unused >= 8 and data.startswith(struct.pack("<I", zlib.crc32(content)), end):
            layout.picture(end, end + 8)
    else:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        if _Reader(layout, order, syntax).data_set(at, len(data))[0] == at:
            raise ImageError("it has no data set")
