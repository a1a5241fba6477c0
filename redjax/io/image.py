"""An image, whatever file it came from, and the limits on its size."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, overload

import numpy as np
from numpy.typing import DTypeLike

from redjax.io.quiet import quietly

# The largest cameras give 150 million pixels. Stored as 16-bit RGB, 125 million fit in a frame.
MAX_FRAME_PIXELS = 150_000_000
MAX_FRAME_BYTES = 750_000_000
# These bound the time that one file can take. No file decodes to more than may be read from disk.
MAX_FILE_PIXELS = 1_000_000_000
MAX_BYTES = 4_000_000_000
MAX_FRAMES = 20_000

Colour = Literal["grey", "inverted", "rgb", "ycbcr", "cmyk", "lab", "indexed"]


class ImageError(ValueError):
    """A file cannot be read, or cannot be written as asked."""


class UnsupportedError(ImageError):
    """A sound file of a kind that redjax does not work on."""


def _check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise ImageError(f"it has {amount:,} {unit}, and the limit is {limit:,}")


def check_at_once(size: int) -> None:
    """Refuse a part of a file that decodes to `size` bytes in one piece, if that is too many."""
    _check_limit(size, MAX_FRAME_BYTES, "bytes to decode at once")


def check_size(height: int, width: int, frames: int = 1, pixel_bytes: int = 1) -> None:
    """Refuse, from its header, an image that is too large to decode."""
    _check_limit(height * width, MAX_FRAME_PIXELS, "pixels in a frame")
    check_at_once(height * width * pixel_bytes)
    check_totals(frames, height * width * frames, pixel_bytes)


def check_totals(frames: int, pixels: int, pixel_bytes: int) -> None:
    """Refuse a file whose frames together are too much to decode."""
    _check_limit(frames, MAX_FRAMES, "frames")
    _check_limit(pixels, MAX_FILE_PIXELS, "pixels")
    _check_limit(pixels * pixel_bytes, MAX_BYTES, "bytes of pixels")


@contextlib.contextmanager
def decoding(format: str) -> Iterator[None]:
    """Keep the libraries quiet, and turn whatever they raise into an `ImageError`."""
    try:
        with quietly():
            yield
    except ImageError:
        raise
    except MemoryError as error:
        raise ImageError("there is not enough memory to decode it") from error
    except NotImplementedError as error:
        raise UnsupportedError(
            f"this kind of {format.upper()} is not supported ({error})"
        ) from error
    except Exception as error:  # Each library has its own exceptions for damaged input.
        raise ImageError(f"it is a damaged {format.upper()} file ({error})") from error


@dataclasses.dataclass(eq=False)
class Frames(Sequence[np.ndarray]):
    """Arrays that are made when they are asked for. Only the latest is kept.

    Attributes:
        format: The name that an error gives the file.
        shapes: Each frame's height and width.
        decode: From a frame's number to its array.
    """

    format: str
    shapes: Sequence[tuple[int, int]]
    dtype: DTypeLike
    decode: Callable[[int], np.ndarray]
    _latest: tuple[int, np.ndarray] | None = dataclasses.field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.shapes)

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> list[np.ndarray]: ...
    def __getitem__(self, index: int | slice) -> np.ndarray | list[np.ndarray]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        number, latest = range(len(self))[index], self._latest
        if latest is None or latest[0] != number:
            self._latest = latest = None  # Free the old frame before making the new one.
            with decoding(self.format):
                self._latest = latest = number, self.decode(number)
        return latest[1]

    def map(self, function: Callable[[np.ndarray], np.ndarray], dtype: DTypeLike) -> "Frames":
        """The frames after `function`, which gives arrays of `dtype`."""
        return Frames(self.format, self.shapes, dtype, lambda number: function(self[number]))


class Reserved(NamedTuple):
    """Stored values to which a file gives a meaning of their own, so that changes must keep it.

    Attributes:
        key: The colour that is transparent or stands for no data, with one value for each channel.
        bounds: The smallest and largest value that the file says it holds.
    """

    key: tuple[int, ...] | None = None
    bounds: tuple[int, int] | None = None


def is_grey(frame: np.ndarray) -> bool:
    """Whether colour channels [H, W, C] are one, or three that are equal."""
    if frame.shape[-1] != 3:
        return frame.shape[-1] == 1
    return all(np.array_equal(frame[..., 0], frame[..., channel]) for channel in (1, 2))


@dataclasses.dataclass(frozen=True)
class Image:
    """The values that a file stores: never windowed, rescaled, turned or cut to 8 bits.

    Attributes:
        format: png, netpbm, tiff, bmp, webp, dicom, jpeg, or "lossless jpeg", which has no DCT.
        frames: Integer arrays [H, W, C]. A palette is looked up, except in DICOM.
        bits: The bits of each value that are in use.
        channels: How many channels are colour. Any after them are alpha.
        lossy: The pixels went through lossy compression.
        palette: The file stores indices into a table of colours.
        patient: DICOM's PatientID.
        peak: The largest value allowed, where that is not 2^bits - 1.
        unused: For each DICOM frame, its cells with the stored bits, the sign's extension and
            any declared overlay set to zero. It is empty if every bit is in use.
        indices: For each frame, the indices [H, W] that a palette was looked up by.
        model: The colour model, where it is neither plain grey nor RGB.
        halved_chroma: Each value of the second and third channels is stored once for two
            neighbours in a row, and is repeated in `frames`.
        reserved: Values that a change must respect.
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
    indices: Sequence[np.ndarray] = ()
    model: Colour | None = None
    halved_chroma: bool = False
    reserved: Reserved = dataclasses.field(default_factory=Reserved)

    @property
    def colour(self) -> Colour:
        """What the colour channels mean. "inverted" is grey in which the lowest value is white."""
        return self.model or ("rgb" if self.channels == 3 else "grey")

    @property
    def shapes(self) -> Sequence[tuple[int, int]]:
        """Each frame's height and width, without decoding it."""
        if isinstance(self.frames, Frames):
            return self.frames.shapes
        return [(frame.shape[0], frame.shape[1]) for frame in self.frames]

    @property
    def dtype(self) -> np.dtype:
        lazy = isinstance(self.frames, Frames)
        return np.dtype(self.frames.dtype if lazy else self.frames[0].dtype)  # type: ignore[attr-defined]

    @property
    def lowest(self) -> int:
        """The smallest value allowed: negative for signed data."""
        return -(1 << self.bits - 1) if self.dtype.kind == "i" else 0

    @property
    def span(self) -> int:
        """The largest value allowed in `planes`."""
        return self.peak or (1 << self.bits) - 1

    def frame(self, number: int) -> "Image":
        """One frame, decoded, as an image of its own."""
        part = slice(number, number + 1 or None)
        return dataclasses.replace(
            self, frames=[self.frames[number]], unused=self.unused[part], indices=self.indices[part]
        )

    def colours(self) -> Iterator[np.ndarray]:
        """Each frame's colour channels [H, W, C], counted up from `lowest`.

        Grey that is stored as RGB gives one channel.
        """
        for frame in self.frames:
            colours = frame[..., : self.channels]
            unsigned = (colours[..., :1] if is_grey(colours) else colours).view(
                f"u{frame.itemsize}"
            )
            yield unsigned + unsigned.dtype.type(-self.lowest) if self.lowest else unsigned

    def planes(self) -> Iterator[np.ndarray]:
        """The channels [H, W] of all `colours`."""
        for colours in self.colours():
            yield from map(np.ascontiguousarray, np.moveaxis(colours, -1, 0))
