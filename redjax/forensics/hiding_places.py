"""The easy hiding places, which need no model. Each check gives what it found, or None."""

import math
import re

import numpy as np

from redjax.hiding.format import blocks
from redjax.hiding.format.layout import carrier_grid, header_size
from redjax.hiding.format.profiles import PROFILES
from redjax.io import formats, jpeg, png
from redjax.io.image import Image, ImageError

_PADDING = b"\x00\xff \r\n\t"
_SMALLEST_PAYLOAD = 4
_EXECUTABLES = {
    rb"MZ": "a Windows executable",
    rb"\x7fELF": "an ELF executable",
    rb"\xfe\xed\xfa[\xce\xcf]|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe": "a Mach-O executable",
    rb"#!": "a script",
}
# Of the marked samples in a drawing, nearly all have a marked neighbour on the right or below.
# In random bits three quarters do.
_DRAWN = 0.9
_FEWEST_MARKS = 24
# A container's header is looked for in a central square of at most so many blocks a side.
_HEADER_BLOCKS = 64


def executable_preamble(data: bytes) -> str | None:
    if data[128:132] != b"DICM":
        return None
    found = (name for signature, name in _EXECUTABLES.items() if re.match(signature, data))
    return next((f"the DICOM preamble starts {name}" for name in found), None)


def _jpeg_end(data: bytes) -> int:
    *_, (_, last) = jpeg.segments(data)
    return last.stop


def _without_video(tail: bytes) -> bytes:
    """Skip the boxes of the MP4 file that makes a motion photo."""
    start = 0
    while re.fullmatch(
        rb"ftyp|moov|mdat|free|meta|uuid|wide|mpvd|sefd", tail[start + 4 : start + 8]
    ):
        size = int.from_bytes(tail[start : start + 4])
        size = int.from_bytes(tail[start + 8 : start + 16]) if size == 1 else size
        if not 8 <= size <= len(tail) - start:
            break
        start += size
    return tail[start:]


def _after_jpeg(data: bytes) -> bytes:
    """What follows a JPEG, besides the pictures, video and notes that phones declare."""
    end = _jpeg_end(data)
    head, tail = data[:end], data[end:]
    while (b"MPF\0" in head or b"Container:Directory" in head) and tail.lstrip(b"\0")[
        :3
    ] == b"\xff\xd8\xff":
        tail = tail.lstrip(b"\0")
        try:
            tail = tail[_jpeg_end(tail) :]
        except ImageError:
            return tail
    if b"MotionPhoto" in head or b"MicroVideo" in head:
        tail = _without_video(tail)
    # Samsung's trailer ends in a directory, whose entries say how far back their data starts.
    if tail.endswith(b"SEFT") and (directory := tail.rfind(b"SEFH")) >= 0:
        entries = tail[directory + 12 : -8]
        distances = [
            int.from_bytes(entries[at + 4 : at + 8], "little") for at in range(0, len(entries), 12)
        ]
        tail = tail[: max(directory - max(distances, default=0), 0)]
    return tail


def trailing_data(data: bytes) -> str | None:
    name = formats.identify(data)
    if name == "png":
        *_, (_, last) = png.chunks(data)
        tail = data[last.stop :]
    elif name == "jpeg":
        tail = _after_jpeg(data)
    else:
        return None
    size = len(tail.strip(_PADDING))
    return (
        f"{size:,} bytes follow the end of the {name.upper()} image"
        if size >= _SMALLEST_PAYLOAD
        else None
    )


def _holds_data(marks: np.ndarray) -> bool:
    """Whether a bit plane [H, W, ...] is scattered like data, and not constant or drawn."""
    return any(
        plane.sum() >= _FEWEST_MARKS
        and (plane[:-1, :-1] & ~plane[1:, :-1] & ~plane[:-1, 1:]).sum() > (1 - _DRAWN) * plane.sum()
        for plane in (marks, ~marks)
    )


def unused_bits(image: Image) -> str | None:
    for frame in image.unused:
        for bit in range(int(frame.max()).bit_length()):
            if _holds_data(frame >> bit & 1 == 1):
                return (
                    f"bit {image.bits + bit} holds data, though only {image.bits} bits are in use"
                )
    return None


def opaque_alpha(image: Image) -> str | None:
    for frame in image.frames:
        alpha = frame[..., image.channels :]
        nearly_opaque = alpha.size and image.span * 15 // 16 <= alpha.min() < alpha.max()
        if nearly_opaque and any(_holds_data(alpha >> bit & 1 == 1) for bit in range(4)):
            return "the alpha plane looks opaque, but its low bits hold data"
    return None


def container_header(image: Image) -> str | None:
    """`dra` sets a known share of its header's modes to plus or minus one size, whatever the key.

    A photograph's values have no such peak.
    """
    frame, profile = image.frames[0], PROFILES["dra"]
    if image.lossy or image.bits != 8 or image.channels != 3 or min(frame.shape[:2]) < 128:
        return None
    grid = np.array(frame.shape[:2]) // 8
    rows, columns = 8 * np.minimum(grid, _HEADER_BLOCKS)
    top, left = 8 * (np.maximum(grid - _HEADER_BLOCKS, 0) // 2)
    square = frame[top : top + rows, left : left + columns, :3].astype(np.float32)
    samples = blocks.split(square).reshape(-1, blocks.MODES)  # type: ignore[arg-type]
    values = samples @ blocks.BASIS[list(profile.header)].T / profile.amplitude

    off_size = np.abs(np.abs(values) - 1)
    on_peak, beside = (off_size < 0.15).mean(0), (np.abs(off_size - 0.375) < 0.075).mean(0)
    count = math.prod(carrier_grid(*frame.shape[:2]))
    chips = header_size(profile, count) / (count * len(profile.header))
    found = np.all((on_peak - beside > 0.55 * chips) & (on_peak > 2 * beside))
    return "it holds the header of a container that redjax hide wrote" if found else None
