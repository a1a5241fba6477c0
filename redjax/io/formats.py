"""One reader for every format, which goes by a file's content and not by its name."""

import importlib
import re
import stat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from redjax.io.image import Image, ImageError, UnsupportedError


class _Format(NamedTuple):
    signature: bytes
    suffixes: str
    module: str
    variant: str = ""

    def function(self, name: str) -> Any:
        # Imported on first use: pydicom alone takes 0.2 s.
        return getattr(importlib.import_module(f"redjax.io.{self.module}"), name + self.variant)


# DICOM comes first, because its preamble may be a TIFF header. Old files have no preamble.
_FORMATS = {
    "dicom": _Format(rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00", ".dcm .dicom", "dicom"),
    "png": _Format(rb"\x89PNG\r\n\x1a\n", ".png", "png"),
    "jpeg": _Format(rb"\xff\xd8\xff", ".jpg .jpeg", "jpeg"),
    "netpbm": _Format(rb"P[1-7]\s+[\d#W]", ".pgm .ppm .pbm .pnm", "bitmaps", "_netpbm"),
    "tiff": _Format(rb"II[*+]\x00|MM\x00[*+]", ".tif .tiff", "bitmaps", "_tiff"),
    "bmp": _Format(rb"BM.{13}\x00\x00\x00", ".bmp", "bitmaps", "_pillow"),
    "webp": _Format(rb"RIFF.{4}WEBP", ".webp", "bitmaps", "_pillow"),
}
# These cannot be read. They are recognised so that they are reported, and not passed over.
_OTHER_FORMATS = {
    "GIF": rb"GIF8[79]a",
    "HEIF or AVIF": rb".{4}ftyp(hei[cmsx]|hev[cx]|m[is]f1|avi[fs])",
    "JPEG 2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "JPEG XL": rb"\x00\x00\x00\x0cJXL |\xff\x0a",
    "Photoshop": rb"8BPS\x00[\x01\x02]",
}
_SUFFIXES = {suffix: name for name, entry in _FORMATS.items() for suffix in entry.suffixes.split()}
_SIGNATURE_BYTES = 132
_MAX_BYTES = 4 * 10**9


def identify(data: bytes) -> str | None:
    """The name of the format that `data` starts with."""
    matches = (name for name, entry in _FORMATS.items() if re.match(entry.signature, data, re.S))
    return next(matches, None)


def _other_format(data: bytes) -> str | None:
    return next(
        (name for name, start in _OTHER_FORMATS.items() if re.match(start, data, re.S)), None
    )


def named_as(path: Path) -> str | None:
    """The name of the format that a path's suffix stands for."""
    return _SUFFIXES.get(path.suffix.lower())


def looks_like_image(path: Path) -> bool:
    """Whether a file starts as an image or, unless it is hidden, is named as one."""
    if named_as(path) and not path.name.startswith("."):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(_SIGNATURE_BYTES)
    except OSError:
        return True  # Reading it will report the cause.
    return bool(identify(start) or _other_format(start))


def decode(data: bytes) -> Image:
    """Decode a file's bytes, or raise `ImageError` with the cause."""
    name = identify(data)
    if name is None:
        if other := _other_format(data):
            raise UnsupportedError(f"{other} files are not supported")
        known = "PNG, JPEG, DICOM, TIFF, PGM, PPM, BMP or WebP"
        raise ImageError(f"it is not a {known} image" if data else "the file is empty")
    try:
        return _FORMATS[name].function("decode")(data)
    except ImageError:
        raise
    except Exception as error:  # Each library has its own exceptions for damaged input.
        raise ImageError(f"it is a damaged {name.upper()} file ({error})") from error


def read_bytes(path: Path) -> bytes:
    """A file's bytes, unless it is too large to be an image within the limits, or is no file."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ImageError("it is not a regular file")
    if status.st_size > _MAX_BYTES:
        raise ImageError(f"it has {status.st_size:,} bytes, and the limit is {_MAX_BYTES:,}")
    return path.read_bytes()


def read(path: str | Path) -> Image:
    """Read an image file of any supported format."""
    try:
        return decode(read_bytes(Path(path)))
    except ImageError as error:
        raise ImageError(f"cannot read {path}: {error}") from error


def rewrite(data: bytes, image: Image) -> bytes:
    """The lossless file `data` with the pixels of `image`, checked by decoding it again."""
    if image.format in ("png", "webp") and len(image.frames) > 1:
        raise ImageError("an animation cannot be rewritten without changing it")
    try:
        fresh = _FORMATS[image.format].function("rewrite")(data, image)
    except ImageError:
        raise
    except Exception as error:
        raise ImageError(
            f"this kind of {image.format.upper()} cannot be written ({error})"
        ) from error
    stored = decode(fresh)
    if stored.bits != image.bits or not all(
        np.array_equal(before[..., : image.channels], after[..., : image.channels])
        for before, after in zip(image.frames, stored.frames, strict=True)
    ):
        raise ImageError(f"this kind of {image.format.upper()} cannot be written without loss")
    return fresh
