"""From a file to the planes that embedders and detectors work on."""

import zlib
from typing import NamedTuple

import numpy as np
import PIL.Image

from redjax.data.config import FILTERS, DataConfig
from redjax.io import formats, jpeg
from redjax.io.image import Image, ImageError


class Plane(NamedTuple):
    """One channel's pixels [H, W] on 0..peak or, with a `table`, its DCT coefficients.

    `chroma` marks the coefficients of any component but a JPEG's first.
    """

    values: np.ndarray
    peak: int = 255
    table: np.ndarray | None = None
    chroma: bool = False

    def is_blank(self) -> bool:
        """Whether every pixel is the same, or every AC coefficient zero."""
        if self.table is None:
            return bool(self.values.min() == self.values.max())
        return self.nonzero_ac() == 0

    def nonzero_ac(self) -> int:
        return int(np.count_nonzero(self.values) - np.count_nonzero(self.values[::8, ::8]))


def pixel_planes(image: Image) -> list[Plane]:
    return [Plane(values, image.span) for values in image.planes()]


def coefficient_planes(data: bytes) -> list[Plane]:
    """A JPEG file's components, luminance first. Grey that is stored as colour gives one."""
    first, *others = (Plane(values, table=table) for values, table in jpeg.components(data))
    return [first, *(plane._replace(chroma=True) for plane in others if not plane.is_blank())]


def _resized(plane: Plane, side: int, method: str) -> Plane:
    h, w = plane.values.shape
    size = round(w * side / min(h, w)), round(h * side / min(h, w))
    values = plane.values if plane.values.dtype == np.uint8 else plane.values.astype(np.float32)
    resized = np.array(PIL.Image.fromarray(values).resize(size, FILTERS[method]))
    return plane._replace(values=resized.round().clip(0, plane.peak).astype(plane.values.dtype))


def load_planes(
    source: bytes | np.ndarray, name: str, config: DataConfig, coefficients: bool
) -> tuple[list[Plane], str | None]:
    """An image's planes, resized and compressed as configured, and its DICOM patient."""
    random = np.random.default_rng(zlib.crc32(name.encode(errors="surrogateescape")))
    method, quality = random.choice(config.resize_filter), random.choice(config.jpeg_quality)
    resizing = config.resize is not None and method != "none"
    if isinstance(source, bytes):
        image = formats.decode(source)
        if coefficients and image.format == "jpeg" and not resizing:
            return coefficient_planes(source), None
    elif source.dtype.kind == "u":
        image = Image("array", [source], 8 * source.itemsize, 3 if source.shape[-1] > 2 else 1)
    else:
        raise ImageError(f"{source.dtype} pixels are not supported")
    if not 8 <= image.bits <= 16:
        raise ImageError(f"it has {image.bits} bits per value, and 8 to 16 are needed")
    planes = pixel_planes(image)
    if resizing:
        planes = [_resized(plane, config.resize or 0, method) for plane in planes]
    if coefficients:
        if image.bits != 8:
            raise ImageError(f"it has {image.bits} bits per value, and JPEG holds 8")
        pictures = [plane.values.astype(np.uint8) for plane in planes]
        if len(image.frames) == 1 and len(pictures) == 3:
            pictures = [np.stack(pictures, -1)]
        files = (jpeg.compress(picture, int(quality)) for picture in pictures)
        planes = [plane for data in files for plane in coefficient_planes(data)]
    return planes, image.patient
