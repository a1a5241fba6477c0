"""Metadata that many formats share: Exif, which is made of TIFF's directories, and profiles."""

import itertools
import re
import struct
from collections.abc import Callable

from redjax.io.directories import Directories, Entry
from redjax.io.image import ImageError
from redjax.io.structure.layout import Layout, Role, Span

# Claims the JPEG picture at a position, and returns its end.
PictureWalker = Callable[[Layout, int], int]

_INTEGERS = {1, 3, 4, 13, 16, 18}
_ASCII = 2
_MAKE, _USER_COMMENT, _MAKER_NOTE, _PROFILE = 271, 37510, 37500, 34675
_THUMBNAIL, _THUMBNAIL_BYTES = 513, 514
_NAMED: dict[int, tuple[str, Role]] = {
    270: ("the image description", "text"),
    700: ("XMP", "fields"),
    34377: ("Photoshop's resources", "fields"),
    _USER_COMMENT: ("the user comment", "text"),
    40092: ("the Windows comment", "text"),
    _MAKER_NOTE: ("a maker note", "device"),
    37724: ("Photoshop's layers", "device"),
    50740: ("a maker note", "device"),
    52545: ("content credentials", "device"),
}
_ENCODING = re.compile(rb"ASCII|UNICODE|JIS|\0{8}")
# Every picture's directory starts with at least so many tags under 300, for its size and kind.
_REQUIRED_TAGS = 5
# Tables that the picture needs: strips, tiles, curves, the palette, and JPEG's.
_TABLES = {273, 279, 291, 301, 320, 324, 325, 347}


Tags = dict[int, Entry]


class Tree:
    """Walks the directories (IFDs) of a TIFF file or an Exif block, and claims their values."""

    def __init__(self, layout: Layout) -> None:
        if layout.data[:2] not in (b"II", b"MM"):
            raise ImageError("it has no TIFF header")
        self.layout, self._directories = layout, Directories(layout.data)
        self._word = self._directories.pointer.size
        self._seen: set[int | Span] = set()
        self.found: list[Tags] = []
        layout.picture(0, 2 * self._word)
        self.follow(self._directories.first())

    def numbers(self, tags: Tags, code: int, *default: int) -> tuple[int, ...]:
        """A tag's values, if it is there and holds whole numbers."""
        if (entry := tags.get(code)) is None or entry.type not in _INTEGERS:
            return default
        self.layout.spend(entry.size)
        return self._directories.values(entry) or default

    def _fits(self, at: int) -> bool:
        size = len(self.layout.data)
        return 8 <= at <= size - 8 and self._directories.link(at) <= size

    def is_directory(self, at: int) -> bool:
        """Whether bytes that nothing points to have a directory's rising tags and valid types."""
        entries = self._directories.entries(at) if self._fits(at) else ()
        first = list(itertools.islice(entries, _REQUIRED_TAGS))
        codes = [entry.tag for entry in first if entry.size]
        return len(codes) == _REQUIRED_TAGS and codes == sorted(set(codes)) and codes[-1] < 300

    def follow(self, first: int) -> None:
        """Claim a directory, and all that it leads to."""
        layout, directories, pending = self.layout, self._directories, [first]
        while pending:
            if (at := pending.pop()) in self._seen or not self._fits(at):
                continue
            self._seen.add(at)
            link, tags = directories.link(at), {}
            layout.spend(8 * (link - at))
            layout.picture(at, link + self._word)
            if link + self._word <= len(layout.data):
                pending.append(directories.offset_at(link))
            for entry in directories.entries(at):
                span = entry.start, entry.start + entry.size
                if span[1] <= len(layout.data):
                    tags[entry.tag] = entry
                    if entry.size > self._word and span not in self._seen:
                        self._seen.add(span)
                        self._claim(entry, *span)
                    if entry.leads_to_directories:
                        pending += self.numbers(tags, entry.tag)
            self.found.append(tags)

    def _claim(self, entry: Entry, start: int, stop: int) -> None:
        layout, code, is_text = self.layout, entry.tag, entry.type == _ASCII
        name, role = _NAMED.get(code, (f"tag {code}", "text" if is_text else "fields"))
        layout.picture(start, stop + (stop % 2 and layout.data.startswith(b"\0", stop)))
        if code == _PROFILE:
            layout.nest([(start, stop)], walk_profile, "a colour profile")
        elif code not in _TABLES:
            if code == _USER_COMMENT and _ENCODING.match(layout.data, start, stop):
                start += 8
            layout.add(start, stop - (is_text and layout.data[stop - 1] == 0), role, name)

    def claim_thumbnails(self, walk_picture: PictureWalker) -> None:
        for tags in self.found:
            starts, sizes = (self.numbers(tags, code) for code in (_THUMBNAIL, _THUMBNAIL_BYTES))
            if starts and sizes and starts[0] < len(self.layout.data):
                span = starts[0], min(starts[0] + sizes[0], len(self.layout.data))
                nest_thumbnail(self.layout, span, walk_picture)


def nest_thumbnail(layout: Layout, span: Span, walk_picture: PictureWalker) -> None:
    """Cameras give it a fixed room, which may still hold the end of an earlier one."""

    def walk(inner: Layout) -> None:
        if inner.data.startswith(b"\xff\xd8"):
            end = walk_picture(inner, 0)
            rest = inner.data[end:].strip(b"\xff")
            if 2 * rest.count(b"\xff\0") >= rest.count(b"\xff"):  # As only JPEG's coding has it.
                inner.add(end, len(inner.data), "device", "the room after a thumbnail")

    layout.nest([span], walk, "a thumbnail", gaps="fields")


def nest_exif(
    layout: Layout,
    start: int,
    stop: int,
    walk_picture: PictureWalker,
    content: bytes | None = None,
) -> bool:
    """Claim an Exif block, and return whether it names a camera's maker."""
    makers = []

    def walk(inner: Layout) -> None:
        directories = Tree(inner)
        directories.claim_thumbnails(walk_picture)
        for tags in directories.found:
            makers.append(_MAKE in tags)
            strips = zip(*(directories.numbers(tags, code) for code in (273, 279)), strict=False)
            for at, size in strips:
                inner.add(at, at + size, "device", "a thumbnail")

    # Maker notes point to data outside themselves, so a gap here is no finding by itself.
    layout.nest([(min(start, stop), stop)], walk, "the Exif block", content, gaps="fields")
    return any(makers)


def walk_profile(layout: Layout) -> None:
    """An ICC profile: a header, a table of tags, and their data."""
    data = layout.data
    if data[36:40] != b"acsp":
        layout.add(0, len(data), "fields", "a colour profile that is not valid")
        return
    end = 132 + 12 * struct.unpack_from(">I", data, 128)[0]
    for at, size in sorted(set(struct.iter_unpack(">4xII", data[132:end]))):
        end = at + size if at <= end + 3 and at + size > end else end
    layout.add(0, end, "device", "a colour profile")
    layout.add(end, len(data), "fields", "the unused end of a colour profile")
