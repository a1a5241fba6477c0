"""JPEG, JPEG-LS and JPEG 2000 streams, as DICOM and TIFF files hold them.

A stream has a size, a precision and a loss of its own, whatever its container's tags say, and
its decoder goes by those.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from redjax.io.edits import Edit, edited
from redjax.io.image import ImageError
from redjax.io.jpeg import markers, packets, reading

_LS_FRAME = 0xF7
_LS_MARKER = re.compile(rb"\xff[\x80-\xcf\xd8-\xfe]")


class Stream(NamedTuple):
    """What a stream's header says: its shape [H, W, C], bits a sample, and whether it is lossy."""

    shape: tuple[int, int, int]
    bits: int
    lossy: bool

    def check_fits(self, shape: tuple[int, int, int]) -> None:
        """Refuse a stream that is larger than the `shape` that its container gives it."""
        if any(ours > theirs for ours, theirs in zip(self.shape, shape, strict=True)):
            said, held = (" x ".join(f"{n:,}" for n in each) for each in (shape, self.shape))
            raise ImageError(f"its tags say {said} values, but its compressed data holds {held}")


def describe_jpeg(data: bytes) -> Stream:
    found = markers.layout(data)
    frame = found.frame
    return Stream((frame.height, frame.width, len(frame.ids)), frame.bits, found.lossy)


def decode_jpeg(data: bytes) -> np.ndarray:
    """A stream's samples [H, W, C], with no conversion of colours."""
    found = reading.checked_layout(data)
    return reading.stored_samples(reading.bare(data, found), len(found.frame.ids))


def _ls_segments(data: bytes) -> Iterator[tuple[int, slice, slice]]:
    """Each JPEG-LS segment's marker, its place, and that of the coded data after it."""
    found = _LS_MARKER.search(data, 2)
    while found and found[0][1] != markers.END_OF_IMAGE:
        stop = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        following = _LS_MARKER.search(data, stop)
        end = following.start() if following else len(data)
        yield found[0][1], slice(found.start(), stop), slice(stop, end)
        found = following


def _ls_headers(data: bytes, kind: int) -> list[bytes]:
    if headers := [data[place] for marker, place, _ in _ls_segments(data) if marker == kind]:
        return headers
    raise ImageError("its JPEG-LS data has no frame header or no scan")


def describe_jpeg_ls(data: bytes) -> Stream:
    bits, height, width, channels = struct.unpack_from(">BHHB", _ls_headers(data, _LS_FRAME)[0], 4)
    if not height or not width:  # The real size then follows in another segment.
        raise ImageError("its JPEG-LS header gives no size")
    # A scan header ends with the error allowed, the interleaving and the point transform.
    scans = _ls_headers(data, markers.START_OF_SCAN)
    return Stream((height, width, channels), bits, any(scan[-3] or scan[-1] for scan in scans))


def decode_jpeg_ls(data: bytes) -> np.ndarray:
    """A stream's samples [H, W, C]."""
    samples = np.atleast_3d(imagecodecs.jpegls_decode(data))
    return samples if samples.shape == describe_jpeg_ls(data).shape else np.moveaxis(samples, 0, -1)


def recode_jpeg_ls(data: bytes, samples: np.ndarray) -> bytes:
    """The lossless stream `data` with new unsigned samples [H, W, C], at its own precision."""
    import jpeg_ls  # imagecodecs can write only 8 or 16 bits, and adds a SPIFF header.

    bits = describe_jpeg_ls(data).bits
    interleaving = _ls_headers(data, markers.START_OF_SCAN)[0][-2]
    ordered = samples if interleaving else np.moveaxis(samples, -1, 0)
    raw = ordered.astype("<u2" if bits > 8 else "u1").tobytes()
    fresh = bytes(jpeg_ls.encode_buffer(raw, *samples.shape, bits, 0, interleaving))
    old, new = (
        [coded for m, _, coded in _ls_segments(x) if m == markers.START_OF_SCAN]
        for x in (data, fresh)
    )
    kept = edited(data, [Edit(a.start, a.stop, fresh[b]) for a, b in zip(old, new, strict=False)])
    # The old headers serve, unless they set coding parameters that the encoder does not use.
    try:
        return kept if np.array_equal(decode_jpeg_ls(kept), samples) else fresh
    except imagecodecs.JpeglsError:
        return fresh


def _j2k_header(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The marker and content of each segment in a JPEG 2000 codestream's main header."""
    return packets.header_segments(data, data.index(packets.CODESTREAM) + 2)


def describe_jpeg_2000(data: bytes) -> Stream:
    """`lossy` is true of the irreversible wavelet. For the other, see `packets.is_whole`."""
    (_, size), *others = _j2k_header(data)
    right, bottom, left, top, channels, depth = struct.unpack_from(">2x4I16xHB", size)
    wavelet_at = {packets.CODING_STYLE: 9, packets.COMPONENT_STYLE: 6}
    lossy = any(content[wavelet_at[m]] == 0 for m, content in others if m in wavelet_at)
    return Stream((bottom - top, right - left, channels), (depth & 0x7F) + 1, lossy)


def decode_jpeg_2000(data: bytes) -> np.ndarray:
    """A stream's samples [H, W, C]."""
    return np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False))


def recode_jpeg_2000(data: bytes, samples: np.ndarray) -> bytes:
    """New samples [H, W, C], coded reversibly with the precision and transforms of `data`."""
    style = dict(_j2k_header(data))[packets.CODING_STYLE]
    return bytes(
        imagecodecs.jpeg2k_encode(
            samples.copy(),
            codecformat="j2k" if data.startswith(packets.CODESTREAM) else "jp2",
            planar=False,
            reversible=True,
            bitspersample=describe_jpeg_2000(data).bits,
            mct=bool(style[4]),
            resolutions=style[5] + 1,
        )
    )


def is_signed(data: bytes) -> bool:
    """Whether a stream holds signed samples, as only JPEG 2000 can."""
    return not data.startswith(b"\xff\xd8") and next(_j2k_header(data))[1][36] > 0x7F
