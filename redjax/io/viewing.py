"""A file's first frame as a viewer shows it, where `formats` gives what the file stores."""

import io
from typing import NamedTuple

import numpy as np
import PIL.Image

from redjax.io import formats
from redjax.io.image import Image, decoding

_ORIENTATION = 0x0112
# For each Exif orientation: whether to mirror, and then how many quarter turns anticlockwise.
_TURNS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
# The depths of the sensors whose values are saved, unscaled, in files of 16 bits.
_DEPTHS = 8, 10, 12, 14, 16
# From Y, Cb and Cr, in rows, to R, G and B (ITU-R BT.601, full range).
_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2


class Shown(NamedTuple):
    """Grey or RGB `pixels` [H, W, C] and `alpha` [H, W], as uint8 or uint16 on 0..`peak`.

    `profile` is the ICC profile of those pixels, and `frames` how many the file has.
    """

    pixels: np.ndarray
    peak: int
    alpha: np.ndarray | None = None
    profile: bytes | None = None
    frames: int = 1

    def to_8_bits(self) -> "Shown":
        if self.peak == 255:
            return self
        alpha = None if self.alpha is None else _scaled(self.alpha, self.peak, 255)
        return self._replace(pixels=_scaled(self.pixels, self.peak, 255), peak=255, alpha=alpha)


def _scaled(values: np.ndarray, old: float, new: int) -> np.ndarray:
    """Values on 0..`old` as whole numbers on 0..`new`."""
    dtype = np.uint8 if new < 256 else np.uint16
    if old == new and values.dtype == dtype:
        return values
    return (values * np.float32(new / old)).round().clip(0, new).astype(dtype)


def used_peak(values: np.ndarray, peak: int) -> int:
    """The value of white: `peak` or, for 16-bit `values`, that of the least depth they fit."""
    if peak != 65535:
        return peak
    largest = int(values.max())
    return next(top for top in ((1 << bits) - 1 for bits in _DEPTHS) if largest <= top)


class _Notes(NamedTuple):
    """What a file says about showing its pixels."""

    orientation: int = 1
    profile: bytes | None = None
    alpha: int = _UNASSOCIATED_ALPHA


def _notes(data: bytes, image: Image) -> _Notes:
    if image.format == "tiff":
        import tifffile

        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            return _Notes(
                page.tags.valueof(_ORIENTATION, 1), page.iccprofile, *page.extrasamples[:1]
            )
    if image.format in ("dicom", "netpbm"):
        return _Notes()
    try:
        with PIL.Image.open(io.BytesIO(data)) as picture:
            return _Notes(picture.getexif().get(_ORIENTATION, 1), picture.info.get("icc_profile"))
    except (OSError, ValueError, SyntaxError):  # A 12-bit JPEG, or damaged notes.
        return _Notes()


def _levels(data: bytes, image: Image, stored: np.ndarray) -> tuple[np.ndarray, int]:
    """The colour channels [H, W, C] counted up from 0, and their peak."""
    peak = min(image.span, 65535)
    if image.format == "dicom" and image.channels == 1:
        from redjax.io.dicom import display

        if image.palette:
            colours = display.looked_up(data, stored[..., 0])
            return colours, used_peak(colours, np.iinfo(colours.dtype).max)
        if (windowed := display.windowed(data, stored)) is not None:
            return _scaled(windowed, 1, peak), peak
    # Nothing says which of these values are black and white, so viewers take the extremes.
    if (
        image.lowest
        or image.bits > 16
        or (image.format == "dicom" and image.channels == 1 and image.bits > 8)
    ):
        low, high = float(stored.min()), float(stored.max())
        return _scaled((stored - low).astype(np.float32), max(high - low, 1), peak), peak
    peak = used_peak(stored, peak)
    return _scaled(stored, peak, peak), peak


def _as_grey_or_rgb(levels: np.ndarray, peak: int, image: Image) -> np.ndarray:
    if image.colour == "inverted":
        return peak - levels[..., :1]
    if image.colour == "ycbcr" and image.channels == 3:
        middle = np.array([0, 1, 1], np.float32) * ((peak + 1) // 2)
        return _scaled((levels - middle) @ _YCBCR, peak, peak)
    if image.colour == "cmyk" and image.channels == 4:
        left = (peak - levels).astype(np.float32)
        return _scaled(left[..., :3] * left[..., 3:], peak * peak, peak)
    if image.colour == "lab" and image.channels == 3:
        import skimage.color

        lightness = levels[..., :1] * (100 / peak)
        opponents = levels[..., 1:].view(f"i{levels.itemsize}") * (256 / (peak + 1))
        return _scaled(skimage.color.lab2rgb(np.dstack([lightness, opponents])), 1, peak)
    return levels if image.colour in ("rgb", "indexed") else levels[..., :1]


def shown(data: bytes, upright: bool = True) -> Shown:
    """A file's first frame with its colour model, window and, if `upright`, orientation applied."""
    image = formats.open_image(data)
    frame = image.frames[0]
    with decoding(image.format):
        notes = _notes(data, image)
        levels, peak = _levels(data, image, frame[..., : image.channels])
        pixels, alpha = _as_grey_or_rgb(levels, peak, image), None
    if frame.shape[-1] > image.channels and notes.alpha in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA):
        opacity = frame[..., image.channels]
        alpha = _scaled(opacity, peak if opacity.max() <= peak else image.span, peak)
        if notes.alpha == _ASSOCIATED_ALPHA:
            pixels = _scaled(pixels / np.maximum(alpha, 1)[..., None], 1, peak)
    mirror, turns = _TURNS.get(notes.orientation if upright else 1, (0, 0))

    def turned(x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(x[:, ::-1] if mirror else x, turns))

    profile = None if image.colour in ("cmyk", "lab") else notes.profile
    return Shown(
        turned(pixels), peak, None if alpha is None else turned(alpha), profile, len(image.frames)
    )
