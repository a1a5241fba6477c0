"""Files and random-looking data in comments, tags and other metadata."""

import binascii
import re
from collections.abc import Iterator

from redjax.forensics.content import randomness, signatures, text
from redjax.forensics.content.describe import without_padding
from redjax.forensics.findings import Doubt, File, Finding, Kind, Outcomes
from redjax.io.structure.layout import PREAMBLE, Region
from redjax.io.structure.regions import regions

# Digests, keys and signatures are shorter than this. Any block of 1,536 bytes holds as much in
# whole windows.
_LARGE_BLOCK = 2 * randomness.WINDOW
# Captions and a tool's settings are shorter than this, unless they are XML or JSON.
_LONG_TEXT = 4096
_MOST_PREVIEWS = 4

# Shorter runs of base64's characters are words, paths and identifiers.
_SHORTEST_RUN = 32
_DIGIT = rb"[A-Za-z0-9+/_-]"
_IS_DIGIT = bytes(bool(re.match(_DIGIT, bytes([value]))) for value in range(256))
_LINE_END = rb"(?:\r?\n|&#x[AD];|&#1[03];|\\n)++ *+"
_RUN = re.compile(rb"%s++(?:%s%s++)*+" % (_DIGIT, _LINE_END, _DIGIT))
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
# The XMP properties in which phones and editors keep depth maps, sound, previews and notes.
_DEVICE_PROPERTY = re.compile(
    rb"(?:GDepth|GImage|GAudio|GCamera|GImg|Depthmap|Image|Device|crs|drone-dji):\w+(?:=[\"']|>)\s*\Z"
)


def _encoded_runs(data: bytes) -> Iterator[tuple[int, str, list[bytes]]]:
    """Where each run of base64 or hexadecimal digits starts, which it is, and what it may mean."""
    marks, at = data.translate(_IS_DIGIT), 0
    while (start := marks.find(b"\1" * _SHORTEST_RUN, at)) >= 0 and (
        run := _RUN.match(data, start)
    ):
        at, digits = run.end(), re.sub(_LINE_END, b"", run[0]).translate(_URL_SAFE)
        if re.fullmatch(rb"[0-9a-fA-F]+", digits):
            yield start, "hexadecimal", [binascii.a2b_hex(digits[: len(digits) // 2 * 2])]
        else:
            # Other letters may stand before it, and shift its groups of four.
            shifted = (digits[shift:] for shift in range(4))
            whole = (each[:-1] if len(each) % 4 == 1 else each for each in shifted)
            yield start, "base64", [binascii.a2b_base64(each + b"==") for each in whole]


def _without_previews(data: bytes) -> bytes:
    """`data` less the pixels of the first few whole pictures in it."""
    kept = []
    for _ in range(_MOST_PREVIEWS):
        found = signatures.files_in(data, pictures=True)
        if (start := next((f.start for f in found if f.signature.kind == "picture"), None)) is None:
            break
        kept.append(data[:start])
        others = (part for part in regions(data[start:]) if part.role not in ("picture", "device"))
        data = b"".join(part.content for part in others)
    return b"".join([*kept, data])


def _is_random(data: bytes, region: Region) -> bool:
    if region.role == "device" or len(data) < _LARGE_BLOCK:
        return False
    return randomness.random_bytes(data) >= _LARGE_BLOCK and (
        region.role == "text" or randomness.random_bytes(_without_previews(data)) >= _LARGE_BLOCK
    )


def _file_in(data: bytes, region: Region) -> signatures.Found | None:
    looked_inside = False
    for found in signatures.files_in(data):
        # Scanners compress their protocols, so there it is the content that counts.
        if found.signature is not signatures.GZIP or region.role != "device":
            return found
        if not looked_inside and next(
            signatures.files_in(signatures.unpack(data, found.start)[0]), None
        ):
            return found
        looked_inside = True
    return None


def _as_written(data: bytes) -> bytes:
    """Undo the wider encodings that text fields put around bytes: UTF-16, and UTF-8 of Latin-1."""
    if len(data) >= _SHORTEST_RUN and 2 * data.count(0, 0, _SHORTEST_RUN) == _SHORTEST_RUN:
        for narrow, zeros in ((data[::2], data[1::2]), (data[1::2], data[::2])):
            if not zeros.strip(b"\0"):
                return narrow
    try:
        return data.decode().encode("latin-1")
    except UnicodeError:
        return data


def _examine(region: Region) -> Outcomes:
    stored = bytes(region.content)
    data = _as_written(stored) if region.role == "text" else stored

    def finding(words: str, kind: Kind, at: int, content: bytes) -> Finding:
        offset = region.start + (0 if region.packed or data != stored else at)
        return Finding(f"{words} in {region.name}", kind, offset, len(content), content)

    # A program can start in the preamble, and go on anywhere in the file.
    start = signatures.bare_signature(data, 0, 2) if region.name == PREAMBLE else None
    if found := signatures.Found(start, 0) if start else _file_in(data, region):
        yield finding(found.signature.name, found.signature.kind, found.start, found.carve(data))
        return
    if _is_random(data, region):
        yield finding("random-looking data", "random", *without_padding(data))
        return
    # stegano's way with Exif.
    if region.role == "text" and data.startswith(b"x\x9c") and signatures.unpack(data)[1]:
        yield finding("a zlib stream", "archive", 0, data)
        return
    for at, code, meanings in _encoded_runs(data):
        for meaning in meanings:
            if found := _file_in(meaning, region):
                name, kind = found.signature[:2]
                yield finding(f"{name}, in {code},", kind, at, found.carve(meaning))
                break
        else:
            by_device = _DEVICE_PROPERTY.search(data, max(at - 64, 0), at) and "XMP" in region.name
            if not by_device and _is_random(meanings[0], region):
                yield finding(f"random-looking data, in {code},", "random", at, meanings[0])
    if region.role != "device" and len(words := data.strip(b"\0 \r\n")) >= _LONG_TEXT:
        is_markup = words.startswith((b"<", b"{", b"[", b"\xef\xbb\xbf<", b"ImageJ="))
        if not is_markup and text.is_text(words):
            yield Doubt(f"{region.name} holds a long text, which only a person can judge")


def check(file: File) -> Outcomes:
    for region in file.regions:
        # Dates, numbers and names, which are most of the values, are too short to matter.
        if region.role in ("text", "fields", "device") and len(region.content) >= signatures.STRONG:
            yield from _examine(region)
