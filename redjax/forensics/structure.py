"""Bytes that a file's format does not account for."""

import collections

from redjax.forensics.content import signatures
from redjax.forensics.content.describe import describe, is_message, without_padding
from redjax.forensics.findings import Doubt, File, Finding, Outcomes
from redjax.io.structure.layout import TRAILER, Region, is_padding

# Some encoders leave a few bytes in a stream, and some editors a small chunk of their own. Shorter
# pieces than this are flagged only if they are text or a file, or follow the whole image.
_SMALLEST = 32
# Up to three bytes only align the next part.
_SMALLEST_DOUBTED = 4
# Data that is cut into pieces under `_SMALLEST` is flagged once they add up to this.
_SMALLEST_TOTAL = 256
# A zip reader looks so far from the end of a file for this signature.
_ZIP_END, _ZIP_REACH = b"PK\5\6", 65_557
_PADDING = b"\x00\xff \r\n\t"


def _trimmed(region: Region) -> tuple[int, bytes]:
    """A region's content without the padding around it, and how far in that starts."""
    data = bytes(region.content)
    found = next(signatures.files_in(data), None)
    if found and is_padding(data[: found.start]) and found.signature.end:
        file = found.carve(data)
        if is_padding(data[found.start + len(file) :]):
            return found.start, file
    # A file of unknown length may well end in zeros.
    return (0, data) if found else without_padding(data)


def _finding(region: Region, skipped: int, data: bytes) -> Finding:
    kind, words = describe(data)
    offset = region.start + (0 if region.packed else skipped)
    return Finding(f"{words} in {region.name}", kind, offset, len(data), data)


def _is_telling(data: bytes) -> bool:
    return is_message(data) or any(signatures.files_in(data))


def _zip_in_pixels(file: File) -> Outcomes:
    """A file that also opens as a zip file, though every byte of that passes for picture."""
    data = file.data
    end = data.rfind(_ZIP_END, -_ZIP_REACH)
    if end < 0 or (start := data.find(b"PK\3\4", 0, end)) < 0:
        return
    directory = end - int.from_bytes(data[end + 12 : end + 16], "little")
    others = (r for r in file.regions if r.role != "picture" and r.start <= end < r.stop)
    if data.startswith(b"PK\1\2", directory) and not any(b"PK" in bytes(r.content) for r in others):
        archive = data[start : end + 22 + int.from_bytes(data[end + 20 : end + 22], "little")]
        yield Finding(
            "a zip archive in the place of pixels", "archive", start, len(archive), archive
        )


def check(file: File) -> Outcomes:
    yield from _zip_in_pixels(file)
    small: dict[str, list[Region]] = collections.defaultdict(list)
    for region in file.regions:
        if region.role == "unexplained":
            size = len(bytes(region.content).translate(None, _PADDING))
            if size < _SMALLEST_DOUBTED:
                continue
            if size >= _SMALLEST or region.name == TRAILER or _is_telling(bytes(region.content)):
                yield _finding(region, *_trimmed(region))
            else:
                small[region.name].append(region)
        elif region.role == "unread":
            data = bytes(region.content)
            if found := next(signatures.files_in(data), None):
                yield _finding(region, found.start, found.carve(data))
            else:
                yield Doubt(f"not every byte could be checked in {region.name}")
    for name, pieces in small.items():
        data = b"".join(piece.content for piece in pieces)
        if len(data) >= _SMALLEST_TOTAL:
            yield _finding(pieces[0]._replace(name=f"{name}, in {len(pieces)} pieces"), 0, data)
        else:
            yield Doubt(f"a few bytes in {name} are not accounted for")
