"""PNG and APNG: chunks, and the zlib streams in them."""

import re
import struct

from redjax.io.image import ImageError, check_size
from redjax.io.structure import streams
from redjax.io.structure.layout import PALETTE, Layout, Role, Span, label
from redjax.io.structure.walkers import exif, jpeg

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Each interlacing pass's first column and row, and its steps across and down.
_PASSES = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_PASSES += [(0, 1, 1, 2)]
# Chunks that a file has once, and the most bytes that a decoder reads of each.
_FIXED = {
    b"IHDR": 13,
    b"PLTE": 768,
    b"IEND": 0,
    b"tRNS": 256,
    b"cHRM": 32,
    b"gAMA": 4,
    b"sBIT": 4,
    b"sRGB": 1,
    b"cICP": 4,
    b"mDCV": 24,
    b"cLLI": 8,
    b"bKGD": 6,
    b"hIST": 512,
    b"pHYs": 9,
    b"tIME": 7,
    b"acTL": 8,
    b"oFFs": 9,
    b"sTER": 1,
    b"gIFg": 4,
    # Those of ImageMagick, Apple and Android.
    b"vpAg": 9,
    b"caNv": 16,
    b"orNT": 1,
    b"iDOT": 52,
    b"npLb": 16,
    b"npOl": 24,
}
_METADATA: dict[bytes, Role] = {
    **dict.fromkeys([b"sPLT", b"pCAL", b"sCAL", b"gIFx", b"npTc", b"meTa", b"cpIp"], "fields"),
    # Content credentials and signatures; and the layers and previews of Fireworks and Skitch.
    **dict.fromkeys([b"caBX", b"dSIG", b"mkBF", b"mkBS", b"mkBT", b"mkTS", b"prVW"], "device"),
    **dict.fromkeys([b"skMf", b"skRf"], "device"),
}
_TEXT_STARTS = {
    b"tEXt": re.compile(rb"([^\0]{0,79})\0()"),
    b"zTXt": re.compile(rb"([^\0]{0,79})\0(\0)"),
    b"iCCP": re.compile(rb"([^\0]{0,79})\0(\0)"),
    b"iTXt": re.compile(rb"([^\0]{0,79})\0(?:\0|(\x01))\0[^\0]{0,79}\0[^\0]{0,255}\0"),
}
# ImageMagick keeps other formats' metadata as text: its kind, its length, and hexadecimal digits.
_RAW_PROFILE = re.compile(rb"\n[\w -]{0,32}\n {0,8}\d{1,9}\n([0-9a-fA-F\n]*)\0?")


def _filtered_bytes(header: bytes, width: int, height: int) -> int:
    """The size of a frame's rows, each with the byte that names its filter."""
    depth, colour, interlaced = struct.unpack_from(">8xBB2xB", header)
    if colour not in _SAMPLES or depth > 16:
        raise ImageError("its header is not valid")
    total = 0
    for left, top, across, down in _PASSES if interlaced else [(0, 0, 1, 1)]:
        columns, rows = -((left - width) // across), -((top - height) // down)
        total += rows * (1 + (columns * _SAMPLES[colour] * depth + 7) // 8) if columns else 0
    return total


def _walk_raw_profile(layout: Layout, span: Span, keyword: bytes, digits: bytes) -> None:
    digits = digits.replace(b"\n", b"")
    content = bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
    if content.startswith((b"Exif\0\0", b"II*\0", b"MM\0*")):
        exif.nest_exif(layout, *span, jpeg.walk_picture, content.removeprefix(b"Exif\0\0"))
    elif keyword.endswith((b"icc", b"icm")):
        layout.nest([span], exif.walk_profile, "a colour profile", content)
    else:
        # A camera's own segments are copied over from the JPEG file under their marker's name.
        role: Role = "device" if keyword.lower().endswith((b"app11", b"app12")) else "fields"
        layout.add(*span, role, "a profile kept as text", content)


def _walk_text(layout: Layout, kind: bytes, start: int, stop: int) -> None:
    """A chunk with a keyword, and a value that may be compressed."""
    name, content = f"a {kind.decode()} chunk", None
    if not (found := _TEXT_STARTS[kind].match(layout.data, start, stop)):
        layout.add(start, stop, "text", name)
        return
    keyword, start = found[1], found.end()
    if found[2]:
        with layout.guard(start, stop, name):
            content, unused = layout.inflate(layout.view[start:stop])
            layout.add(stop - unused, stop, "unexplained", f"the unused end of {name}")
        if content is None:
            layout.add(start, stop, "text", name)
            return
    value = layout.view[start:stop] if content is None else content
    if kind == b"iCCP":
        layout.nest([(start, stop)], exif.walk_profile, "a colour profile", content)
    elif keyword.startswith(b"Raw profile type") and (raw := _RAW_PROFILE.fullmatch(value)):
        _walk_raw_profile(layout, (start, stop), keyword, bytes(raw[1]))
    elif keyword == b"XML:com.adobe.xmp":
        layout.add(start, stop, "fields", "XMP", content)
    else:
        layout.add(start, stop, "text", name, content)


def walk(layout: Layout) -> None:
    data, at, kind, seen = layout.data, 8, b"", set()
    header, declared = data[16:29], 0
    # Each frame's width and height, and the pieces of its stream.
    frames: list[tuple[tuple[int, ...], list[Span]]] = [(struct.unpack_from(">II", header), [])]
    layout.picture(0, at)
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        start, stop = at + 8, at + 8 + length
        if stop + 4 > len(data):
            raise ImageError("it is cut short")
        layout.picture(at, stop + 4)
        if kind == b"IDAT":
            frames[0][1].append((start, stop))
        elif kind == b"fcTL" and len(frames) <= declared and length == 26:
            frames.append((struct.unpack_from(">II", data, start + 4), []))
        elif kind == b"fdAT" and 1 < len(frames) <= 1 + declared and length >= 4:
            frames[-1][1].append((start + 4, stop))
        elif kind in _FIXED and kind not in seen:
            name = f"the unused end of the {label(kind)} chunk"
            layout.add(start + _FIXED[kind], stop, "unexplained", name)
            seen.add(kind)
            if kind == b"acTL":
                declared = int.from_bytes(data[start : start + 4])
            if kind == b"PLTE":
                layout.add(start, min(start + _FIXED[kind], stop), "fields", PALETTE)
        elif kind in _TEXT_STARTS:
            _walk_text(layout, kind, start, stop)
        elif kind in (b"eXIf", b"exIf"):
            skip = 6 * data.startswith(b"Exif\0\0", start)
            exif.nest_exif(layout, start + skip, stop, jpeg.walk_picture)
        elif kind in _METADATA:
            layout.add(start, stop, _METADATA[kind], f"a {label(kind)} chunk")
        else:
            layout.add(start, stop, "unexplained", f"an unused {label(kind)} chunk")
        at = stop + 4
    for (width, height), pieces in frames:
        if pieces:
            with layout.guard(pieces[0][0], pieces[-1][1], "the compressed pixels"):
                check_size(height, width, max(len(frames) - 1, 1))
                streams.walk_deflate(layout, pieces, _filtered_bytes(header, width, height))
