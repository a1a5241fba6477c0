"""GIF: images and extensions, each a chain of blocks of up to 255 bytes."""

import struct

from redjax.io.structure import streams
from redjax.io.structure.layout import PALETTE, PART_BYTES, Layout, Span
from redjax.io.structure.walkers import exif

_IMAGE, _EXTENSION, _END = b",!;"
_PLAIN_TEXT, _CONTROL, _COMMENT, _APPLICATION = 0x01, 0xF9, 0xFE, 0xFF
_APPLICATIONS = (b"NETSCAPE", b"ANIMEXTS", b"ImageMag", b"MGK8BIM0", b"MGKIPTC0")
# XMP is not cut into blocks. A table of this size follows it, which leads any reader to the end.
_XMP_TRAILER = 258


def _blocks(layout: Layout, at: int) -> tuple[list[Span], int]:
    """The contents of a chain of blocks, and where it ends."""
    pieces = []
    while size := layout.data[at]:
        layout.spend(2 * PART_BYTES)
        pieces.append((at + 1, at + 1 + size))
        at += 1 + size
    return pieces, at + 1


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 128 else 0


def _walk_extension(layout: Layout, kind: int, pieces: list[Span], stop: int) -> None:
    first = layout.joined(pieces[:1])
    application = first[:8] if kind == _APPLICATION else b""
    if kind == _CONTROL and len(first) == 4:
        layout.add_pieces(pieces[1:], "unexplained", "the unused end of an extension")
    elif kind in (_COMMENT, _PLAIN_TEXT):
        layout.add_pieces(pieces, "text", "a comment")
    elif application == b"XMP Data":
        layout.add(pieces[0][1], max(stop - _XMP_TRAILER, 0), "fields", "XMP")
    elif application == b"ICCRGBG1":
        layout.nest(pieces[1:], exif.walk_profile, "a colour profile")
    elif application == b"C2PA_GIF":
        layout.add_pieces(pieces[1:], "device", "content credentials")
    elif application in _APPLICATIONS:
        layout.add_pieces(pieces[1:], "fields", "an application's extension")
    else:
        named = kind == _APPLICATION and len(first) == 11
        layout.add_pieces(pieces[named:], "unexplained", "an unknown extension")


def walk(layout: Layout) -> None:
    data = layout.data
    at = 13 + _palette_bytes(data[10])
    layout.picture(0, at)
    layout.add(13, at, "fields", PALETTE)
    while at < len(data) and data[at] in (_IMAGE, _EXTENSION):
        if data[at] == _EXTENSION:
            pieces, stop = _blocks(layout, at + 2)
            _walk_extension(layout, data[at + 1], pieces, stop)
        else:
            width, height, flags = struct.unpack_from("<4xHHB", data, at + 1)
            start = at + 10 + _palette_bytes(flags)
            layout.add(at + 10, start, "fields", "a frame's palette")
            pieces, stop = _blocks(layout, start + 1)
            if pieces:
                streams.walk_lzw(layout, pieces, width * height, data[start], tiff=False)
        layout.picture(at, at := stop)
    # Data may also have been put before the byte that ends the file.
    if at < len(data) and _END in (data[at], data[-1]):
        at = at if data[at] == _END else len(data) - 1
        layout.picture(at, at + 1)
