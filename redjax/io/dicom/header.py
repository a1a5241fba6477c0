"""A DICOM file's tags, and where its pixel data lies. The pixel data is never copied."""

import io
import struct
import zlib
from typing import NamedTuple

import pydicom
from pydicom import filereader, uid

from redjax.io.image import MAX_FRAME_BYTES, ImageError, UnsupportedError

_PIXEL_GROUP, _PIXEL_DATA = 0x7FE0, 0x0010
_FLOAT_PIXEL_DATA = 0x0008, 0x0009
_PIXEL_TAGS = {_PIXEL_GROUP << 16 | element for element in (_PIXEL_DATA, *_FLOAT_PIXEL_DATA)}
_UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM = b"\xfe\xff\x00\xe0"


class Header(NamedTuple):
    """A file's tags up to its pixel data.

    Attributes:
        data: The file, with its data set inflated if it was deflated. Places refer to this.
        meta: The file meta group, which ends at `meta_end`.
        pixels: The place of the pixel data's value, without the delimiter of encapsulated data.
        items: In encapsulated data, the place of the offset table's value and of each fragment's.
    """

    data: bytes
    meta: pydicom.Dataset
    meta_end: int
    tags: pydicom.Dataset
    syntax: uid.UID
    pixels: slice
    items: list[slice]

    @property
    def order(self) -> str:
        """The data set's byte order, for `struct` and NumPy."""
        return ">" if self.syntax == uid.ExplicitVRBigEndian else "<"


def _inflated(data: bytes, start: int) -> bytes:
    inflater, output = zlib.decompressobj(-zlib.MAX_WBITS), io.BytesIO()
    output.write(data[:start])
    for at in range(start, len(data), 1 << 14):  # Each of these gives 17 MB at most.
        output.write(inflater.decompress(data[at : at + (1 << 14)]))
        if output.tell() > MAX_FRAME_BYTES:
            raise ImageError(f"it inflates to over {MAX_FRAME_BYTES:,} bytes, which is the limit")
        if inflater.eof:
            break
    return output.getvalue()


def _items(data: bytes, start: int) -> list[slice]:
    items = []
    while data[start : start + 4] == ITEM:
        stop = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        if stop > len(data):
            raise ImageError("the file is cut short")
        items.append(slice(start + 8, stop))
        start = stop
    if len(items) < 2:
        raise ImageError("the file is cut short")
    return items


def read_header(data: bytes) -> Header:
    """Read the tags of a file that has integer pixels, or say why it has none."""
    file = io.BytesIO(data)
    file.seek(132 if data[128:132] == b"DICM" else 0)
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    meta_end, syntax = file.tell(), uid.UID(meta.get("TransferSyntaxUID") or "")
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        file = io.BytesIO(data := _inflated(data, meta_end))
        file.seek(meta_end)
    little = syntax != uid.ExplicitVRBigEndian
    # pydicom tells implicit from explicit VR by the first element, whatever it is told.
    implicit = syntax in ("", uid.ImplicitVRLittleEndian)
    tags = filereader.read_dataset(
        file, implicit, little, stop_when=lambda tag, *_: tag in _PIXEL_TAGS
    )

    start, order = file.tell(), "<" if little else ">"
    group, element = struct.unpack(f"{order}HH", data[start : start + 4].ljust(4))
    if group == _PIXEL_GROUP and element in _FLOAT_PIXEL_DATA:
        raise UnsupportedError("floating-point pixels are not supported")
    if (group, element) != (_PIXEL_GROUP, _PIXEL_DATA):
        kind = uid.UID(meta.get("MediaStorageSOPClassUID") or "").name
        if "Rows" in tags or "Image Storage" in kind or not kind:
            raise ImageError("it has no pixel data: the file may be cut short")
        raise UnsupportedError("it is DICOM with no pixel data")
    start += 12 if data[start + 4 : start + 8] in (b"OB\0\0", b"OW\0\0", b"UN\0\0") else 8
    (length,) = struct.unpack_from(f"{order}I", data, start - 4)
    items = _items(data, start) if length == _UNDEFINED_LENGTH else []
    pixels = slice(start, items[-1].stop if items else min(start + length, len(data)))
    return Header(data, meta, meta_end, tags, syntax or uid.ImplicitVRLittleEndian, pixels, items)
