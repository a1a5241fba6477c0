"""A decoded image, whatever file it came from."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

MAX_FRAME_PIXELS = 150_000_000
MAX_FILE_PIXELS = 1_000_000_000
MAX_FRAMES = 20_000


class ImageError(ValueError):
    """A file cannot be read, or cannot be written as asked."""


class UnsupportedError(ImageError):
    """A sound file of a kind that redjax does not work on."""


def check_size(height: int, width: int, frames: int = 1) -> None:
    """Refuse, from its header, an image that is too large to decode."""
    for amount, limit, unit in (
        (height * width, MAX_FRAME_PIXELS, "pixels in a frame"),
        (frames, MAX_FRAMES, "frames"),
        (height * width * frames, MAX_FILE_PIXELS, "pixels"),
    ):
        if amount > limit:
            raise ImageError(f"it has {amount:,} {unit}, and the limit is {limit:,}")


def _is_grey(frame: np.ndarray) -> bool:
    return frame.shape[-1] == 1 or (frame.shape[-1] == 3 and bool((frame == frame[..., :1]).all()))


@dataclasses.dataclass(frozen=True)
class Image:
    """The values that a file stores: never windowed, rescaled, turned or cut to 8 bits.

    Attributes:
        format: png, netpbm, tiff, bmp, webp, jpeg or dicom.
        frames: Integer arrays [H, W, C]. A palette is looked up, except in DICOM.
        bits: The bits of each value that are in use.
        channels: How many channels are colour. Any after them are alpha.
        lossy: The pixels went through lossy compression.
        palette: The file stores indices into a table of colours.
        patient: DICOM's PatientID.
        peak: The largest value allowed, where that is not 2^bits - 1.
        unused: What each DICOM frame holds above its bits, if it is more than signs and overlays.
    """

    format: str
    frames: Sequence[np.ndarray]
    bits: int
    channels: int
    lossy: bool = False
    palette: bool = False
    patient: str | None = None
    peak: int | None = None
    unused: Sequence[np.ndarray] = ()

    @property
    def lowest(self) -> int:
        """The smallest value allowed: negative for signed data."""
        return -(1 << self.bits - 1) if self.frames[0].dtype.kind == "i" else 0

    @property
    def span(self) -> int:
        """The largest value allowed in `planes`."""
        return self.peak or (1 << self.bits) - 1

    def _colours(self, frame: np.ndarray) -> np.ndarray:
        colours = frame[..., : self.channels]
        return colours[..., :1] if _is_grey(colours) else colours

    def colours(self) -> Iterator[np.ndarray]:
        """Each frame's colour channels [H, W, C], counted up from `lowest`.

        Grey that is stored as RGB gives one channel.
        """
        for frame in self.frames:
            unsigned = self._colours(frame).view(f"u{frame.itemsize}")
            yield unsigned + unsigned.dtype.type(-self.lowest) if self.lowest else unsigned

    def planes(self) -> Iterator[np.ndarray]:
        """The channels [H, W] of all `colours`."""
        for colours in self.colours():
            yield from map(np.ascontiguousarray, np.moveaxis(colours, -1, 0))

    def with_planes(self, planes: Sequence[np.ndarray]) -> "Image":
        """Invert `planes`, keeping alpha."""
        remaining = iter(planes)
        frames = [frame.copy() for frame in self.frames]
        for frame in frames:
            colours = [next(remaining) for _ in range(self._colours(frame).shape[-1])]
            frame[..., : self.channels] = np.stack(colours, -1).astype(np.int64) + self.lowest
        return dataclasses.replace(self, frames=frames)
