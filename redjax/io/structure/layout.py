"""A file as a list of regions, and the bookkeeping that every format's walker shares."""

import contextlib
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from redjax.io.image import ImageError

Bytes = bytes | memoryview
Span = tuple[int, int]
# Metadata has three roles, by what ordinary files keep there:
#   text:    comments and captions.
#   fields:  numbers, strings and small previews, but no other compressed data.
#   device:  what cameras and scanners write for themselves, which may look like anything.
# `unread` bytes could not be walked: the file is damaged, or nothing tells where its data ends.
Role = Literal["picture", "text", "fields", "device", "padding", "unexplained", "unread"]

# The names of regions that checks treat in their own way.
PREAMBLE, PALETTE, TRAILER = "the DICOM preamble", "the palette", "the bytes after the image"

_NOT_PADDING = re.compile(rb"[^\x00\xff \r\n\t]")
# Writers leave up to three bytes of anything where they align a part to a word.
_ALIGNMENT = 3
# A picture's preview has its own Exif block, with a thumbnail: real files nest no deeper.
_DEEPEST = 8
# Metadata may expand by this much, and be visited twice. More is a bomb, or a loop of pointers.
_SPARE_BYTES = 64 << 20
# Each part counts as so many bytes, which bounds the memory for a file of countless tiny ones.
PART_BYTES = 64


class Region(NamedTuple):
    """The bytes from `start` to `stop` of a file.

    Attributes:
        name: The place, in words that complete "data in ...". It never quotes the file's text.
        content: What the region holds. That is its own bytes, unless it is `packed`.
        packed: The content was decompressed, or joined from pieces.
    """

    start: int
    stop: int
    role: Role
    name: str
    content: Bytes
    packed: bool = False


def is_padding(content: Bytes) -> bool:
    return not _NOT_PADDING.search(content)


class Layout:
    """Collects the regions of `data`. Whatever no walker claims is padding, or unexplained."""

    def __init__(self, data: bytes, parent: "Layout | None" = None) -> None:
        self.data, self.view = data, memoryview(data)
        self._regions: list[Region] = []
        self._picture: list[Span] = []
        self._root: Layout = parent._root if parent else self
        self._depth: int = parent._depth + 1 if parent else 0
        self._budget = 4 * len(data) + _SPARE_BYTES

    def spend(self, count: int) -> None:
        """Count bytes of work, so that time and memory stay in proportion to the file."""
        self._root._budget -= count
        if self._root._budget < 0:
            raise ImageError("its parts overlap, multiply or expand past the limit")

    def picture(self, start: int, stop: int) -> None:
        """Claim bytes that hold pixels, or the headers that a decoder needs."""
        self.spend(PART_BYTES)
        if start >= (stop := min(stop, len(self.data))):
            return
        if self._picture and self._picture[-1][1] == start:
            start = self._picture.pop()[0]
        self._picture.append((start, stop))

    def add(
        self, start: int, stop: int, role: Role, name: str, content: Bytes | None = None
    ) -> None:
        """Claim a region. `content` is given where it is not simply the region's bytes."""
        stop, packed = min(stop, len(self.data)), content is not None
        content = self.view[start:stop] if content is None else content
        if len(content):
            role = "padding" if role == "unexplained" and is_padding(content) else role
            self._regions.append(Region(start, stop, role, name, content, packed))
            self.spend(0 if role == "unread" else len(content) + 4 * PART_BYTES)

    def joined(self, pieces: Sequence[Span]) -> bytes:
        return b"".join([self.view[start:stop] for start, stop in pieces])

    def add_pieces(self, pieces: Sequence[Span], role: Role, name: str) -> None:
        """Claim one value that the format has cut into pieces."""
        if pieces:
            content = self.joined(pieces) if len(pieces) > 1 else None
            self.add(pieces[0][0], pieces[-1][1], role, name, content)

    def inflate(self, packed: Bytes, raw: bool = False) -> tuple[bytes, int]:
        """Decompress a zlib stream within the limit. Also return how many bytes follow it."""
        stream = zlib.decompressobj(-zlib.MAX_WBITS if raw else zlib.MAX_WBITS)
        content = stream.decompress(packed, max(self._root._budget, 0) + 1)
        self.spend(len(content))
        return content, len(stream.unused_data)

    @contextlib.contextmanager
    def guard(self, start: int, stop: int, name: str) -> Iterator[None]:
        """If a part turns out to be damaged, mark it `unread` and go on with the next."""
        try:
            yield
        except ImageError as error:
            self.add(start, stop, "unread", f"{name} ({error})")
        except (struct.error, zlib.error, IndexError):
            self.add(start, stop, "unread", f"{name} (it is damaged or cut short)")

    def nest(
        self,
        pieces: Sequence[Span],
        walk: Callable[["Layout"], object],
        name: str,
        content: bytes | None = None,
        gaps: Role = "unexplained",
    ) -> None:
        """Walk a file within this one: the `pieces` joined, or `content` unpacked from them."""
        if not pieces:
            return
        first, last = pieces[0][0], pieces[-1][1]
        with self.guard(first, last, name):
            if self._depth >= _DEEPEST:
                raise ImageError("it is nested too deeply")
            inner = Layout(self.joined(pieces) if content is None else content, self)
            self.spend(len(inner.data) if content is None else 0)
            regions = inner.walked(walk, gaps, name)
            self.picture(first, last)
            for region in regions:
                if region.role == "picture":
                    continue
                if content is not None:
                    region = region._replace(start=first, stop=last, packed=True)
                elif len(pieces) == 1:
                    region = region._replace(start=first + region.start, stop=first + region.stop)
                else:
                    self.spend(PART_BYTES * len(pieces))
                    start = position(pieces, region.start)
                    stop = position(pieces, region.stop - 1) + 1
                    packed = region.packed or stop - start != region.stop - region.start
                    region = region._replace(start=start, stop=stop, packed=packed)
                self._regions.append(region)

    def gaps(self) -> list[Span]:
        """The spans that nothing has claimed so far."""
        found, reached = [], 0
        claimed = self._picture + [(region.start, region.stop) for region in self._regions]
        for start, stop in [*sorted(claimed), (len(self.data), 0)]:
            if reached < min(start, len(self.data)):
                found.append((reached, min(start, len(self.data))))
            reached = max(reached, stop)
        return found

    def walked(self, walk: Callable[["Layout"], object], gaps: Role, name: str) -> list[Region]:
        """Run a walker, and return regions that cover every byte, in the order of the file."""
        damage = None
        try:
            walk(self)
        except ImageError as error:
            damage = str(error)
        except (struct.error, zlib.error, IndexError):
            damage = "it is damaged or cut short"
        regions = self._regions + [
            Region(start, stop, "picture", name, self.view[start:stop])
            for start, stop in self._picture
        ]
        for start, stop in self.gaps():
            content, role = self.view[start:stop], gaps
            place = f"the bytes after {name}" if stop == len(self.data) else f"a gap in {name}"
            if stop - start <= _ALIGNMENT or is_padding(content):
                role = "padding"
            elif damage:
                role, place = "unread", f"{name} ({damage})"
            regions.append(Region(start, stop, role, place, content))
        if damage and not any(region.role == "unread" for region in regions):
            end = len(self.data)
            regions.append(Region(max(end - 1, 0), end, "unread", f"{name} ({damage})", b""))
        return sorted(regions, key=lambda region: region[:2])


def position(pieces: Sequence[Span], index: int) -> int:
    """Where in the file the byte at `index` of the joined pieces lies."""
    for start, stop in pieces:
        if index < stop - start:
            return start + index
        index -= stop - start
    return pieces[-1][1]


def tail(pieces: Sequence[Span], count: int) -> list[Span]:
    """The pieces that hold the last `count` bytes."""
    found = []
    for start, stop in reversed(pieces):
        if count > 0 and stop > start:
            found.append((max(start, stop - count), stop))
            count -= stop - start
    return found[::-1]


def label(code: bytes) -> str:
    """A chunk's four-letter type, safe to print."""
    return code.decode() if code.rstrip().isalnum() else f"0x{code.hex()}"
