"""What a JPEG file carries besides its picture: application segments, and what phones append."""

import collections
import re
import struct
from collections.abc import Mapping, Sequence

from redjax.io.structure.layout import Layout, Role, Span
from redjax.io.structure.walkers import exif
from redjax.io.structure.walkers.exif import PictureWalker

_COMMENT = 0xFE
# A writer that cuts a long value into segments fills each of them.
_FULL_SEGMENT = 65_000
# How a known segment starts, up to its content. Segments with the same name are joined.
_KNOWN: dict[str, tuple[bytes, Role]] = {
    "XMP": (rb"http://ns\.adobe\.com/xap/1\.0/\0|XMP\0", "fields"),
    "extended XMP": (rb"http://ns\.adobe\.com/xmp/extension/\0.{40}", "fields"),
    "Photoshop's resources": (rb"Photoshop 3\.0\0|Adobe_Photoshop2\.5:", "fields"),
    "an index of pictures": (rb"MPF\0|urn:iso:std:iso:ts:21496|AROT\0|AMPF", "fields"),
    "an editor's notes": (
        rb"Adobe|Ducky|AVI1|SPIFF\0|\0\0\0\x01(?=\xff\xd8)|mrfx|_JPSJPS_|EPPIM\0|AppleMark",
        "fields",
    ),
    "content credentials": (rb"JP.{10}jumb", "device"),
    "a JFIF thumbnail": (rb"JFXX\0[\x11\x13]", "fields"),
    "a camera's segment": (
        rb"FPXR\0|(?:II|MM).{4}HEAPJPGM|Meta\0\0|META\0\0|FLIR\0|GoPro\0|Stim\0|RMETA\0"
        rb"|SCALADO\0|\x1aQualcomm Camera|HUAWEI\0|DJI|SEAL\0|.{0,64}\[picture info\]",
        "device",
    ),
}
_SEGMENT = re.compile(b"|".join(b"(%s)" % start for start, _ in _KNOWN.values()), re.S)
_BOX = re.compile(rb"ftyp|moov|mdat|free|skip|meta|uuid|wide|mpvd|sefd|moof|mfra|udta")


def walk_segments(
    layout: Layout, segments: Mapping[int, Sequence[Span]], walk_picture: PictureWalker
) -> None:
    """Claim the bodies of comments and application segments, which are given by marker."""
    data, names = layout.data, list(_KNOWN)
    known: dict[str, list[Span]] = collections.defaultdict(list)
    profile, unknown, by_camera = [], [], False
    for marker, bodies in segments.items():
        others: list[list[Span]] = []
        for start, stop in bodies:
            head = data[start : min(start + 96, stop)] if marker != _COMMENT else b""
            if head.startswith(b"Exif\0"):
                by_camera |= exif.nest_exif(layout, start + 6, stop, walk_picture)
            elif head.startswith(b"ICC_PROFILE\0"):
                profile.append((min(start + 14, stop), stop))
            elif head.startswith(b"JFXX\0\x10"):
                exif.nest_thumbnail(layout, (start + 6, stop), walk_picture)
            elif head.startswith(b"JFIF\0") and len(head) >= 14:
                end = min(start + 14 + 3 * head[12] * head[13], stop)
                layout.add(end, stop, "unexplained", "the unused end of the JFIF segment")
            elif found := _SEGMENT.match(head):
                known[names[(found.lastindex or 1) - 1]].append((start + found.end(), stop))
            elif others and others[-1][-1][1] - others[-1][-1][0] >= _FULL_SEGMENT:
                others[-1].append((start, stop))
            else:
                others.append([(start, stop)])
        unknown += [(marker, pieces) for pieces in others]
    for name, pieces in known.items():
        layout.add_pieces(pieces, _KNOWN[name][1], name)
    layout.nest(profile, exif.walk_profile, "a colour profile")
    for marker, pieces in unknown:
        if marker == _COMMENT:
            layout.add_pieces(pieces, "text", "a comment")
        else:
            # Many cameras write segments of their own, with no name.
            role: Role = "fields" if by_camera else "unexplained"
            layout.add_pieces(pieces, role, f"an unknown APP{marker & 15} segment")


def _walk_video(layout: Layout, at: int) -> int:
    """The boxes of the MP4 file that makes a motion photo."""
    data = layout.data
    while _BOX.fullmatch(data, at + 4, at + 8):
        size = int.from_bytes(data[at : at + 4])
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size
        if not 8 <= size <= len(data) - at:
            break
        layout.add(at, at + size, "device", "a motion photo's video")
        at += size
    return at


def _walk_samsung(layout: Layout, start: int) -> None:
    """Samsung's trailer ends in a directory, whose entries say how far back their data starts."""
    data = layout.data
    directory = data.rfind(b"SEFH", start)
    end = directory + 20 + 12 * int.from_bytes(data[directory + 8 : directory + 12], "little")
    if directory < 0 or data[end - 4 : end] != b"SEFT":
        return
    layout.picture(directory, end)
    for distance, size in struct.iter_unpack("<4xII", data[directory + 12 : end - 8]):
        if size <= distance <= directory - start:
            at = directory - distance
            layout.add(at, at + size, "device", "a phone's trailer")


def walk_trailer(layout: Layout, end: int, walk_picture: PictureWalker) -> None:
    """Claim the pictures, video and notes that a phone declares, after the main picture's end."""
    data, at = layout.data, end
    if end == len(data):
        return

    def declares(*words: bytes) -> bool:
        return any(data.find(word, 0, end) >= 0 for word in words)

    further = re.compile(rb"[\0\xff]*?(?=\xff\xd8\xff)")
    if declares(b"MPF\0", b"Container:Directory"):
        while found := further.match(data, at):
            at = walk_picture(layout, found.end())
    if declares(b"MotionPhoto", b"MicroVideo") and (box := data.find(b"ftyp", at)) >= at + 4:
        _walk_video(layout, box - 4)
    _walk_samsung(layout, at)
