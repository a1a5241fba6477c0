"""Carriers, secrets and containers as arrays and as files. A secret is what a viewer shows."""

import contextlib
import dataclasses
import io
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from redjax.data.cache import Cache, Item
from redjax.io import formats, viewing
from redjax.io.image import Image, ImageError
from redjax.io.viewing import Shown

log = logging.getLogger(__name__)

_SAVE_OPTIONS: dict[str | None, tuple[str, dict[str, int]]] = {
    "png": ("PNG", {"compress_level": 3}),
    "tiff": ("TIFF", {}),
    "webp": ("WEBP", {"lossless": True, "exact": True}),
    "bmp": ("BMP", {}),
    "netpbm": ("PPM", {}),
    "jpeg": ("JPEG", {"quality": 95, "subsampling": 0}),
}


class Carrier(NamedTuple):
    """The `picture` to hide in, and what turns a container's pixels into the bytes of its file."""

    picture: Shown
    encode: Callable[[np.ndarray], bytes]


def is_grey(pixels: np.ndarray) -> bool:
    """Whether all the channels of [H, W, C] are equal."""
    return all(np.array_equal(pixels[..., 0], pixels[..., n]) for n in range(1, pixels.shape[2]))


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A uint8 picture [H, W, 1 or 3] at another height and width."""
    picture = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(np.array(picture.resize(size[::-1], PIL.Image.Resampling.LANCZOS)))


def from_array(pixels: ArrayLike, role: str) -> Shown:
    """From uint8 or uint16 [H, W], or [H, W, C] with grey or RGB and perhaps alpha."""
    array = np.asarray(pixels)
    if (
        array.dtype not in (np.uint8, np.uint16)
        or array.ndim not in (2, 3)
        or not array.size
        or np.atleast_3d(array).shape[2] > 4
    ):
        raise ValueError(
            f"the {role} must be uint8 or uint16, [H, W] or [H, W, 1 to 4], "
            f"but is {array.dtype} {array.shape}"
        )
    array = np.atleast_3d(array)
    colours = np.ascontiguousarray(array[..., : 1 if array.shape[2] < 3 else 3])
    alpha = None if array.shape[2] % 2 else array[..., -1]
    return Shown(colours, viewing.used_peak(colours, np.iinfo(array.dtype).max), alpha)


def with_alpha(pixels: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """Colours [H, W, C] with `alpha` as one more channel, if there is any."""
    return pixels if alpha is None else np.dstack([pixels, alpha])


def colour_planes(cache: Cache, item: Item) -> tuple[list[np.ndarray], int]:
    """The red, green and blue planes of an image's first frame, as stored, and their white."""
    planes = [cache.plane(n) for n in (item.planes if item.length == 3 else [item.first] * 3)]
    return [p.values for p in planes], max(viewing.used_peak(p.values, p.peak) for p in planes)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        raise ImageError(f"cannot read {path}: {error}") from error


def _shown(data: bytes, role: str) -> Shown:
    picture = viewing.shown(data)
    if picture.frames > 1:
        log.warning("the %s has %d frames, and only the first is used", role, picture.frames)
    return picture


def _to_8_bits(picture: Shown, role: str) -> Shown:
    if picture.peak > 255:
        log.warning("the %s is reduced to the 8 bits that a viewer shows", role)
    return picture.to_8_bits()


def read_secret(path: Path) -> Shown:
    with _naming(path):
        return _to_8_bits(_shown(formats.read_bytes(path), "secret"), "secret")


def _stored_values(image: Image) -> Shown | None:
    """The first frame of a DICOM or deep file, counted up from 0, if a secret can go there."""
    plain = image.colour in ("grey", "inverted", "rgb") and not image.palette
    fits = image.dtype.itemsize == 2 or (image.dtype.itemsize, image.span) == (1, 255)
    if not (plain and fits and (image.format == "dicom" or image.bits > 8)):
        return None
    values = image.frames[0][..., : image.channels].astype(np.int32) - image.lowest
    # DICOM states its depth; other files hold 12 bits in 16 and do not say so.
    peak = image.span if image.format == "dicom" else viewing.used_peak(values, image.span)
    return Shown(values.astype(f"u{image.dtype.itemsize}"), peak)


def read_carrier(path: Path, output: Path, check_size: Callable[[int, int], None]) -> Carrier:
    """The carrier for a container that will be written to `output`.

    In its own format, a DICOM or deep file keeps all but its first frame's values. Otherwise the
    container is a new file of the picture that a viewer shows.
    """
    with _naming(path):
        data = formats.read_bytes(path)
        image = formats.open_image(data)
        check_size(*image.shapes[0])
        # DICOM files often have no suffix.
        wanted = formats.named_as(output) or (None if output.suffix else "dicom")
        keeps = wanted == image.format and not image.lossy and image.reserved.key is None
        if keeps and (stored := _stored_values(image)):

            def rewrite(pixels: np.ndarray) -> bytes:
                first = image.frames[0].copy()
                first[..., : image.channels] = pixels.astype(np.int32) + image.lowest
                frames = [first, *image.frames[1:]]
                return formats.rewrite(data, dataclasses.replace(image, frames=frames))

            return Carrier(stored, rewrite)
        if wanted == "dicom" == image.format:
            raise ValueError(
                f"{path} is lossy, has a palette, or is not grey or RGB of 8 to 16 bits, so it "
                "cannot give a DICOM container: write a .png"
            )
        check_writable(output)
        picture = _shown(data, "carrier")
    # Any other depth would fill only part of a new file's 16 bits, and look dark.
    if not (wanted in ("png", "tiff") and image.bits == 16 and image.format != "dicom"):
        picture = _to_8_bits(picture, "carrier")
    return Carrier(picture, lambda pixels: encode(picture._replace(pixels=pixels), output))


def container_pixels(data: bytes) -> Iterator[np.ndarray]:
    """The arrays [H, W, 1 or 3] of a file in which a secret may lie, the likeliest first."""
    if stored := _stored_values(formats.open_image(data)):
        yield stored.pixels
    # Without its Exif turn, which a viewer may have added since.
    yield viewing.shown(data, upright=False).to_8_bits().pixels


def read_container(path: Path) -> list[np.ndarray]:
    with _naming(path):
        return list(container_pixels(formats.read_bytes(path)))


def check_writable(path: Path) -> None:
    """Refuse a name that stands for no format in which a new picture can be written."""
    if formats.named_as(path) not in _SAVE_OPTIONS:
        raise ValueError(
            f"cannot write {path.name}: use .png, .tif, .webp, .bmp, .ppm or .jpg; "
            "or .dcm for the container of a DICOM carrier"
        )


def encode(picture: Shown, path: Path) -> bytes:
    """The bytes of a new file in the format that `path` names: PNG or TIFF, if it is deep."""
    name, options = _SAVE_OPTIONS[formats.named_as(path)]
    if picture.alpha is not None and name in ("BMP", "PPM", "JPEG"):
        raise ValueError(f"{path.name} cannot keep the carrier's transparency: use .png")
    pixels = picture.pixels
    if pixels.itemsize > 1:
        # Alpha has no 12 bits in 16: it is opaque only at the file's own peak.
        alpha = picture.alpha
        alpha = None if alpha is None else (alpha * (65535 / picture.peak)).round().astype("u2")
        kind = "png" if name == "PNG" else "tiff"
        return formats.encode(with_alpha(pixels, alpha), kind, picture.profile)  # type: ignore[arg-type]
    pixels, output = with_alpha(pixels, picture.alpha), io.BytesIO()
    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(output, name, icc_profile=picture.profile, **options)
    return output.getvalue()
