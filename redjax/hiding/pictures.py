"""Pictures as people see them: upright, 8 bits, RGB."""

import io
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from redjax.data.cache import Cache, Item
from redjax.io import formats
from redjax.io.image import ImageError

log = logging.getLogger(__name__)

# For each EXIF orientation: whether to mirror, and then how many quarter turns anticlockwise.
_ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
_SAVE_OPTIONS: dict[str | None, tuple[str, dict]] = {
    "png": ("PNG", {"compress_level": 3}),
    "tiff": ("TIFF", {}),
    "webp": ("WEBP", {"lossless": True, "exact": True}),
    "bmp": ("BMP", {}),
    "netpbm": ("PPM", {}),
    "jpeg": ("JPEG", {"quality": 95, "subsampling": 0}),
}


class Picture(NamedTuple):
    """Uint8 `rgb` [H, W, 3] and `alpha` [H, W], whether it is `grey`, and its ICC profile."""

    rgb: np.ndarray
    alpha: np.ndarray | None = None
    grey: bool = False
    profile: bytes | None = None

    def array(self) -> np.ndarray:
        return self.rgb if self.alpha is None else np.dstack([self.rgb, self.alpha])


def from_array(pixels: ArrayLike, role: str) -> Picture:
    """From uint8 [H, W], or [H, W, C] with grey or RGB and perhaps alpha."""
    array = np.asarray(pixels)
    if (
        array.dtype != np.uint8
        or array.ndim not in (2, 3)
        or not array.size
        or np.atleast_3d(array).shape[2] > 4
    ):
        raise ValueError(
            f"the {role} must be uint8 [H, W] or [H, W, 1 to 4], but is {array.dtype} {array.shape}"
        )
    array = np.atleast_3d(array)
    grey = array.shape[2] < 3
    rgb = array[..., :1].repeat(3, -1) if grey else np.ascontiguousarray(array[..., :3])
    return Picture(rgb, None if array.shape[2] % 2 else array[..., -1], grey)


def _to_8_bits(values: np.ndarray, peak: int) -> np.ndarray:
    return np.asarray(
        values if peak == 255 else (values * np.float32(255 / peak)).round(), np.uint8
    )


def from_cache(cache: Cache, item: Item) -> np.ndarray:
    """An image's first frame as uint8 [H, W, 3]."""
    planes = [cache.plane(number) for number in item.planes[: 3 if item.length == 3 else 1]]
    pixels = np.stack([_to_8_bits(plane.values, plane.peak) for plane in planes], -1)
    return pixels if item.length == 3 else pixels.repeat(3, -1)


def read_picture(path: Path, role: str, upright: bool = True) -> Picture:
    image = formats.read(path)
    if image.format == "dicom" or image.lowest:
        raise ImageError(f"{path} holds raw values that need a window: export it as PNG first")
    if len(image.frames) > 1:
        log.warning("the %s has %d frames, and only the first is used", role, len(image.frames))
    if image.bits > 8:
        log.warning("the %s is reduced from %d to 8 bits", role, image.bits)
    pixels = _to_8_bits(image.frames[0], image.span)
    if image.channels == 4:
        cmyk = PIL.Image.frombytes("CMYK", pixels.shape[1::-1], pixels[..., :4].tobytes())
        pixels = np.array(cmyk.convert("RGB"))
    try:
        with PIL.Image.open(path) as file:
            orientation, profile = file.getexif().get(0x0112, 1), file.info.get("icc_profile")
    except PIL.UnidentifiedImageError:  # Such as 12-bit JPEG.
        orientation, profile = 1, None
    mirror, turns = _ORIENTATIONS.get(orientation if upright else 1, (0, 0))
    picture = from_array(np.rot90(pixels[:, ::-1] if mirror else pixels, turns), role)
    return picture._replace(profile=profile if image.channels == 3 else None)


def check_writable(path: Path) -> None:
    if formats.named_as(path) not in _SAVE_OPTIONS:
        raise ValueError(f"cannot write {path.name}: use .png, .tif, .webp, .bmp, .ppm or .jpg")


def encode_picture(pixels: np.ndarray, path: Path, profile: bytes | None = None) -> bytes:
    """The bytes of a file in the format that `path` names."""
    name, options = _SAVE_OPTIONS[formats.named_as(path)]
    if pixels.ndim == 3 and pixels.shape[2] == 4 and name in ("BMP", "PPM", "JPEG"):
        raise ValueError(f"{path.name} cannot keep the carrier's transparency: use .png")
    output = io.BytesIO()
    PIL.Image.fromarray(pixels).save(output, name, icc_profile=profile, **options)
    return output.getvalue()
