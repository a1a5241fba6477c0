"""Finding a file among other bytes.

A signature of a few bytes turns up by chance in any large block, so each is followed by a pattern
for the rest of its header. puremagic knows far more formats, but only at the start of some data:
it names what has been flagged for another reason.
"""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from redjax.forensics.findings import Kind

# Four bytes match at one given place once in four billion times, so there they need no more proof.
STRONG = 4
_STEP = 1 << 20
# A stream is unpacked to find its end, up to this many bytes of output for each byte in.
_EXPANSION = 100


def _zip_end(data: bytes, start: int) -> int | None:
    for found in re.compile(rb"PK\x05\x06.{8}(.{10})", re.S).finditer(data, start):
        size, offset, comment = struct.unpack("<IIH", found[1])
        if start + offset + size == found.start():
            return found.end() + comment
    return None


def unpack(data: bytes, start: int = 0) -> tuple[bytes, int | None]:
    """What a gzip or zlib stream holds, and where it ends if it is whole."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        content = stream.decompress(data[start:], min(_EXPANSION * len(data), 32 * _STEP))
    except zlib.error:
        return b"", None
    return content, len(data) - len(stream.unused_data) if stream.eof else None


def _after(ending: bytes) -> Callable[[bytes, int], int | None]:
    def end(data: bytes, start: int) -> int | None:
        ends = [found.end() for found in re.compile(ending).finditer(data, start)]
        return ends[-1] if ends else None

    return end


def _dos_header(data: bytes, at: int) -> int:
    return data.rfind(b"MZ", max(at - 1024, 0), at)


class Signature(NamedTuple):
    """A kind of file has `magic`, and goes on as the pattern `rest` says.

    Attributes:
        end: Finds the file's end from its start, where the format allows.
        start: Finds its start, or -1, if `magic` does not come first.
    """

    name: str
    kind: Kind
    magic: bytes
    rest: bytes = b""
    end: Callable[[bytes, int], int | None] | None = None
    start: Callable[[bytes, int], int] | None = None


GZIP = Signature(
    "a gzip stream",
    "archive",
    b"\x1f\x8b\x08",
    rb"[\0-\x1f].{4}[\0\x02\x04][\0\x03\x07\x0b\x13\xff]",
    lambda data, start: unpack(data, start)[1],
)
_MACH_O = rb"[\x07\x0c]\0\0[\0\x01]"
_SIGNATURES = [
    Signature(
        "a zip archive", "archive", b"PK\3\4", rb"[\0-\x3f].{3}[\0-\x63]\0.{17}[\0-\3]", _zip_end
    ),
    Signature("a RAR archive", "archive", b"Rar!\x1a\x07"),
    Signature("a 7-Zip archive", "archive", b"7z\xbc\xaf\x27\x1c"),
    Signature("an xz stream", "archive", b"\xfd7zXZ\0"),
    Signature("a bzip2 stream", "archive", b"BZh", rb"[1-9]1AY&SY"),
    Signature(
        "a Zstandard stream", "archive", b"\x28\xb5\x2f\xfd", rb"[\0\x04\x20\x24\x60\x64\xa0\xa4]"
    ),
    Signature("a cabinet archive", "archive", b"MSCF\0\0\0\0"),
    Signature(
        "a tar archive",
        "archive",
        b"ustar",
        rb"(?:\x0000|  \0)",
        start=lambda _, at: max(at - 257, 0),
    ),
    GZIP,
    Signature("a Windows program", "program", b"MZ", rb"\x90\0\x03\0"),
    Signature(
        "a Windows program",
        "program",
        b"PE\0\0",
        rb"[\x4c\x64\xc4][\x01\x86\xaa]",
        start=_dos_header,
    ),
    Signature("an ELF program", "program", b"\x7fELF", rb"[\x01\x02]{2}\x01"),
    Signature("a Mach-O program", "program", b"\xcf\xfa\xed\xfe", _MACH_O),
    Signature("a Mach-O program", "program", b"\xce\xfa\xed\xfe", _MACH_O),
    Signature("a Mach-O program", "program", b"\xfe\xed\xfa", rb"[\xce\xcf][\0\x01]\0\0"),
    Signature("a Java or Mach-O program", "program", b"\xca\xfe\xba\xbe", rb"\0\0\0"),
    Signature("a script", "script", b"#!", rb" ?/(?:usr|bin)/"),
    Signature("a PHP script", "script", b"<?php", rb"\s"),
    Signature("a web page's script", "script", b"<script", rb"[\s>]"),
    Signature("a web page's script", "script", b"<SCRIPT", rb"[\s>]"),
    Signature("a batch script", "script", b"@echo off"),
    Signature("a PowerShell command", "script", b"powershell", rb"(?:\.exe)? -\w"),
    Signature("a PDF document", "document", b"%PDF-", rb"\d\.\d", _after(rb"%%EOF\r?\n?")),
    Signature("an Office document", "document", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    Signature("an RTF document", "document", b"{\\rtf1"),
]
# Metadata holds pictures for good reasons. Low bits do not.
PICTURES = [
    Signature("a PNG picture", "picture", b"\x89PNG\r\n\x1a\n", end=_after(rb"IEND\xaeB`\x82")),
    Signature(
        "a JPEG picture",
        "picture",
        b"\xff\xd8\xff",
        rb"(?:[\xe0-\xef]..(?:JFIF|Exif|Adobe|ICC_)|\xdb\0[\x43\x84\xc5]\0|\xc0\0\x11|\xc4\x01\xa2)",
    ),
    Signature("a GIF picture", "picture", b"GIF8", rb"[79]a"),
]
_ALL = _SIGNATURES + PICTURES
_HEADER = re.compile(b"|".join(b"(%s%s)" % (re.escape(s.magic), s.rest) for s in _ALL), re.S)
# The first three bytes of each signature, as two overlapping pairs.
_STARTS = {each.magic[:3] for each in _ALL if len(each.magic) > 2} | {b"MZ\x90", b"#!/", b"#! "}
_FIRST_PAIRS, _SECOND_PAIRS = np.zeros((2, 1 << 16), bool)
_FIRST_PAIRS[[int.from_bytes(start[:2], "little") for start in _STARTS]] = True
_SECOND_PAIRS[[int.from_bytes(start[1:], "little") for start in _STARTS]] = True


class Found(NamedTuple):
    signature: Signature
    start: int

    def carve(self, data: bytes) -> bytes:
        """The file, up to the end of `data` if its own end is not known."""
        end = self.signature.end
        return data[self.start : end(data, self.start) if end else None]


def _candidates(data: bytes) -> Iterator[int]:
    """Where a signature may stand. It is much faster than a pattern."""
    for start in range(0, len(data) - 2, _STEP):
        pairs = np.ndarray(min(_STEP, len(data) - 2 - start) + 1, "<u2", data, start, (1,))
        (found,) = _FIRST_PAIRS.take(pairs[:-1]).nonzero()
        if len(found):
            yield from (start + found[_SECOND_PAIRS[pairs[found + 1]]]).tolist()


def files_in(
    data: bytes, is_expected: Callable[[int], bool] = lambda at: at == 0, pictures: bool = False
) -> Iterator[Found]:
    """Each header in `data`. Where one `is_expected`, a `STRONG` signature is enough."""
    for at in _candidates(data):
        if header := _HEADER.match(data, at):
            signature: Signature | None = _ALL[(header.lastindex or 1) - 1]
        else:
            signature = bare_signature(data, at) if is_expected(at) else None
        if signature and (pictures or signature.kind != "picture"):
            start = signature.start(data, at) if signature.start else at
            if start >= 0:
                yield Found(signature, start)


def bare_signature(data: bytes, at: int, least: int = STRONG) -> Signature | None:
    """The signature of `least` bytes or more at a position. Words do not count."""
    usable = (each for each in _ALL if len(each.magic) >= least)
    matching = (each for each in usable if data.startswith(each.magic, at))
    return next(
        (each for each in matching if len(each.magic) < STRONG or not each.magic.isalpha()), None
    )


def format_name(data: bytes) -> str | None:
    """What puremagic calls the file that `data` starts with, if its signature is `STRONG`."""
    import puremagic

    try:
        matches = puremagic.magic_string(data) if data else []
    except puremagic.PureError:
        return None
    strong = (m for m in matches if m.offset >= 0 and len(m.byte_match.strip(b"\0")) >= STRONG)
    return next((match.name for match in strong), None)
