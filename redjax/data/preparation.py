"""From a source's file to the planes that a run works on, and to what identifies its picture."""

import collections
import zlib
from typing import NamedTuple

import numpy as np
import PIL.Image
import scipy.fft

from redjax.core.digests import digest
from redjax.data.config import FILTERS, DataConfig
from redjax.data.planes import Plane, coefficient_planes, pixel_planes
from redjax.io import formats, jpeg
from redjax.io.image import Image, ImageError

# A perceptual hash holds the signs of this many rows and columns of a thumbnail's DCT.
_MODES = 16
# Hashes that differ in no more of their 256 bits than this are of one picture. Halving and JPEG
# 75 change fewer in 99% of pictures, and of 400 chest X-rays no two patients' were closer than 59.
_SAME_PICTURE = 42
_ALL_COMPARED = 256


class Prepared(NamedTuple):
    """An image that is ready for the cache.

    Attributes:
        planes: Resized and compressed as configured.
        patient: DICOM's PatientID.
        source: A digest of the pixels before that, which no setting or lossless format changes.
        look: Their `perceptual_hash`.
    """

    planes: list[Plane]
    patient: str | None
    source: str
    look: int


def perceptual_hash(colours: np.ndarray) -> int:
    """Return 256 bits that resizing, compressing or embedding in a picture [H, W, C] hardly change.

    It is 0 for a picture with too little in it to recognise, such as a gradient.
    """
    grey = PIL.Image.fromarray(colours.mean(-1, dtype=np.float32))
    thumbnail = np.array(grey.resize((2 * _MODES,) * 2, PIL.Image.Resampling.BILINEAR), float)
    modes = scipy.fft.dctn(thumbnail)[:_MODES, :_MODES]
    if np.median(np.abs(modes)) <= 1e-6 * np.abs(modes).max():  # Rounding would decide the signs.
        return 0
    return int.from_bytes(np.packbits(modes > 0).tobytes())


class LookIndex:
    """Finds a picture among others by its file's name and its perceptual hash.

    Where very many files have one name, a picture is compared only with the first of them and with
    those that share a row of its hash. So the time does not grow with the square of their number.
    """

    def __init__(self) -> None:
        self._pictures: dict[object, list[tuple[int, str]]] = collections.defaultdict(list)

    @staticmethod
    def _rows(name: str, look: int) -> list[tuple[str, int, int]]:
        return [(name, row, look >> _MODES * row & (1 << _MODES) - 1) for row in range(_MODES)]

    def add(self, name: str, look: int, label: str) -> None:
        crowded = len(self._pictures[name]) >= _ALL_COMPARED
        for key in (self._rows(name, look) if crowded else [name]) if look else []:
            self._pictures[key].append((look, label))

    def find(self, name: str, look: int) -> str | None:
        """Return the label of a picture of this name that looks the same, if there is one."""
        crowded = len(self._pictures.get(name, ())) >= _ALL_COMPARED
        for key in [name, *(self._rows(name, look) if crowded else [])] if look else []:
            for other, label in self._pictures.get(key, ())[:_ALL_COMPARED]:
                if (look ^ other).bit_count() <= _SAME_PICTURE:
                    return label
        return None


def _resized(plane: Plane, side: int, method: str) -> Plane:
    h, w = plane.values.shape
    size = round(w * side / min(h, w)), round(h * side / min(h, w))
    values = plane.values if plane.values.dtype == np.uint8 else plane.values.astype(np.float32)
    resized = np.array(PIL.Image.fromarray(values).resize(size, FILTERS[method]))
    return plane._replace(values=resized.round().clip(0, plane.peak).astype(plane.values.dtype))


def _compressed(image: Image, planes: list[Plane], quality: int) -> list[Plane]:
    if image.bits != 8:
        raise ImageError(f"it has {image.bits} bits per value, and JPEG holds 8")
    pictures = [plane.values.astype(np.uint8) for plane in planes]
    if len(image.frames) == 1 and len(pictures) == 3:
        pictures = [np.stack(pictures, -1)]
    files = (jpeg.compress(picture, quality) for picture in pictures)
    return [plane for data in files for plane in coefficient_planes(data)]


def _decoded(source: bytes | np.ndarray) -> Image:
    if isinstance(source, bytes):
        image = formats.decode(source)
    elif source.dtype.kind == "u":
        image = Image("array", [source], 8 * source.itemsize, 3 if source.shape[-1] > 2 else 1)
    else:
        raise ImageError(f"{source.dtype} pixels are not supported")
    if not 8 <= image.bits <= 16:
        raise ImageError(f"it has {image.bits} bits per value, and 8 to 16 are needed")
    return image


def is_jpeg(source: bytes | np.ndarray) -> bool:
    """Return whether an image comes with DCT coefficients of its own."""
    return isinstance(source, bytes) and formats.identify(source) == "jpeg"


def content_digest(planes: list[Plane]) -> str:
    return digest(plane.values.tobytes() for plane in planes)


def prepare(
    source: bytes | np.ndarray, name: str, config: DataConfig, coefficients: bool
) -> Prepared:
    """Decode a file's bytes, or take pixels [H, W, C], and resize and compress them.

    With several filters or qualities, the `name` decides which this image gets.
    """
    random = np.random.default_rng(zlib.crc32(name.encode(errors="surrogateescape")))
    method, quality = random.choice(config.resize_filter), random.choice(config.jpeg_quality)
    side = config.resize if method != "none" else None
    image = _decoded(source)
    pixels = pixel_planes(image)
    planes = [_resized(plane, side, method) for plane in pixels] if side else pixels
    if coefficients and image.format == "jpeg" and not side:
        planes = coefficient_planes(bytes(source))
    elif coefficients:
        planes = _compressed(image, planes, int(quality))
    look = perceptual_hash(next(image.colours()))
    return Prepared(planes, image.patient, content_digest(pixels), look)
