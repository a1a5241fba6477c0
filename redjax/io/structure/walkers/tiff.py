"""TIFF and BigTIFF: each directory's strips or tiles."""

import contextlib
import functools
import io
import itertools
import re

from redjax.io.image import MAX_BYTES, ImageError, check_size, decoding
from redjax.io.structure import streams
from redjax.io.structure.layout import Layout, Span
from redjax.io.structure.walkers import jpeg, webp
from redjax.io.structure.walkers.exif import Tags, Tree
from redjax.io.tiff import stack_length

_NONE, _LZW, _JPEG, _PACKBITS, _WEBP, _ZSTANDARD, _LZMA = 1, 5, 7, 32773, 50001, 50000, 34925
_DEFLATE, _JPEG_2000 = (8, 32946), (33003, 33004, 33005, 34712)
_LONGEST_COPY = 64
_GDAL = re.compile(rb"GDAL_STRUCTURAL_METADATA_SIZE=(\d{6}) bytes\n")


class _Page:
    """The pixels that one directory describes."""

    def __init__(self, directories: Tree, tags: Tags) -> None:
        self._layout, self._tags = directories.layout, tags
        numbers = functools.partial(directories.numbers, tags)

        def number(code: int, default: int = 0) -> int:
            return numbers(code, default)[0] or default

        tiled = 324 in tags
        offsets, sizes = (numbers(code) for code in ((324, 325) if tiled else (273, 279)))
        self.chunks = [(at, at + size) for at, size in zip(offsets, sizes, strict=False)]
        self._compression, self._reversed_bits = number(259, 1), number(266, 1) == 2
        width, height, depth = number(256, 1), number(257, 1), number(32997, 1)
        samples, bits = number(277, 1), numbers(258, 1)
        planes = samples if number(284, 1) == 2 else 1
        columns = number(322, 1) if tiled else width
        rows = number(323, 1) if tiled else min(number(278, height), height)
        slices = number(32998, 1) if tiled else 1
        pixel = bits[0] * samples // planes if len(set(bits)) == 1 or planes > 1 else sum(bits)
        row, down = (columns * pixel + 7) // 8, -(-height // rows)
        self._values = (rows + 16) * (columns + 16) * samples * slices
        self._count = down * -(-width // columns) * -(-depth // slices) * planes
        last = rows if tiled else height - (down - 1) * rows
        self._sizes = (
            row * slices * (last if index % down == down - 1 else rows)
            for index in itertools.count()
        )
        self._limits = max(height, rows), max(width, columns), depth * samples

    def walk(self, seen: set[Span]) -> None:
        layout, used = self._layout, self.chunks[: self._count]
        for (start, stop), size in zip(used, self._sizes, strict=False):
            if stop > len(layout.data):
                layout.add(start, stop, "unread", "a strip (it is cut short)")
            elif start < stop and (start, stop) not in seen:
                seen.add((start, stop))
                layout.picture(start, stop)
                with layout.guard(start, stop, "a strip"):
                    self._walk_chunk(start, stop, size)
        layout.add_pieces(sorted(self.chunks[self._count :]), "unexplained", streams.EXTRA_ROWS)

    def _walk_chunk(self, start: int, stop: int, size: int) -> None:
        layout, compression = self._layout, self._compression
        if compression == _NONE:
            layout.add(start + size, stop, "unexplained", streams.EXTRA_ROWS)
            return
        check_size(*self._limits)
        if size > MAX_BYTES:
            raise ImageError("it is too large")
        layout.spend(stop - start)
        if self._reversed_bits:
            raise ImageError("its bits are in reverse order")
        if compression in _DEFLATE:
            streams.walk_deflate(layout, [(start, stop)], size)
        elif compression == _LZW:
            streams.walk_lzw(layout, [(start, stop)], size, 8, tiff=True)
        elif compression == _PACKBITS:
            streams.walk_packbits(layout, start, stop, size)
        elif compression == _ZSTANDARD:
            streams.walk_zstandard(layout, start, stop, size)
        elif compression == _LZMA:
            streams.walk_lzma(layout, start, stop, size)
        elif compression == _JPEG:
            entry = self._tags.get(347)
            tables = layout.data[entry.start : entry.start + entry.size] if entry else b""
            layout.spend(len(tables))
            walk = functools.partial(jpeg.walk_picture, tables=tables)
            layout.nest([(start, stop)], walk, "a strip")
        elif compression in _JPEG_2000:
            walk_2000 = functools.partial(streams.walk_jpeg_2000, most_values=self._values)
            layout.nest([(start, stop)], walk_2000, "a strip")
        elif compression == _WEBP:
            layout.nest([(start, stop)], webp.walk, "a strip")
        else:
            raise ImageError(f"the end of data with compression {compression} cannot be found")


def _claim_stack(layout: Layout) -> None:
    """The frames that follow the first page's, with no directory of their own."""
    import tifffile

    with contextlib.suppress(ImageError), decoding("tiff"):
        page = tifffile.TiffFile(io.BytesIO(layout.data)).pages.first
        if (count := stack_length(page)) > 1:
            layout.picture(page.dataoffsets[0], page.dataoffsets[0] + count * page.nbytes)


def walk(layout: Layout) -> None:
    directories = Tree(layout)
    if not directories.found:
        raise ImageError("it is cut short")
    pages = [_Page(directories, tags) for tags in directories.found if {273, 324} & tags.keys()]
    seen: set[Span] = set()
    for page in pages:
        page.walk(seen)
    if pages and layout.gaps():
        _claim_stack(layout)
    directories.claim_thumbnails(jpeg.walk_picture)
    # A cloud-optimised GeoTIFF has a note after its header, and four bytes around each tile.
    if note := _GDAL.search(layout.data, 8, 64):
        layout.add(note.start(), note.end() + int(note[1]), "fields", "GDAL's note")
        for start, stop in seen:
            layout.picture(max(start - 4, 0), stop + 4)
    # tifffile and Pillow leave copies of the header and of short values between pages.
    spans = [(0, 8), *((e.start, e.start + e.size) for e in directories.found[0].values())]
    copies = [
        layout.data[a:b].strip(b"\0")
        for a, b in spans[:_LONGEST_COPY]
        if 4 < b - a <= _LONGEST_COPY
    ]
    copies.sort(key=len, reverse=True)
    only_copies = re.compile(
        b"(?:%s)*+" % b"|".join(map(re.escape, [*filter(None, copies), b"\0"]))
    )
    for start, stop in layout.gaps():
        if stop - start <= 2 * _LONGEST_COPY and only_copies.fullmatch(layout.data, start, stop):
            layout.picture(start, stop)
        # libtiff edits a file by adding a directory at its end, and leaves the old one in place.
        elif directories.is_directory(start + start % 2):
            directories.follow(start + start % 2)
