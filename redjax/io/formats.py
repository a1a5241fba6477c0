"""One reader for every format, which goes by a file's content and not by its name."""

import contextlib
import contextvars
import dataclasses
import io
import re
import stat
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from redjax.io.image import MAX_BYTES, Frames, Image, ImageError, UnsupportedError, decoding
from redjax.io.quiet import quietly

# DICOM comes first, because its preamble may be a TIFF header. Old files have no preamble.
_SIGNATURES = {
    "dicom": rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00",
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "netpbm": rb"P[1-7]\s+[\d#W]",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "bmp": rb"BM.{13}\x00\x00\x00",
    "webp": rb"RIFF.{4}WEBP",
}
# These cannot be read. They are recognised so that they are reported, and not passed over.
_OTHER_FORMATS = {
    "GIF": rb"GIF8[79]a",
    "HEIF or AVIF": rb".{4}ftyp(hei[cmsx]|hev[cx]|m[is]f1|avi[fs])",
    "JPEG 2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "JPEG XL": rb"\x00\x00\x00\x0cJXL |\xff\x0a",
    "Photoshop": rb"8BPS\x00[\x01\x02]",
}
_SUFFIXES = {
    **dict.fromkeys((".dcm", ".dicom"), "dicom"),
    **dict.fromkeys((".jpg", ".jpeg"), "jpeg"),
    **dict.fromkeys((".pgm", ".ppm", ".pbm", ".pnm"), "netpbm"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **{f".{name}": name for name in ("png", "bmp", "webp")},
}
SIGNATURE_BYTES = 132


class _Codec(Protocol):
    """What each format's module gives."""

    def open_image(self, data: bytes) -> Image: ...

    def rewrite(self, data: bytes, image: Image) -> bytes: ...


def _codec(name: str) -> _Codec:
    # Imported on first use: the libraries behind these take 0.3 s to load.
    if name == "dicom":
        from redjax.io import dicom

        return dicom
    from redjax.io import jpeg, png, tiff
    from redjax.io.bitmaps import bmp, netpbm, webp

    codecs: dict[str, _Codec] = {
        "bmp": bmp,
        "jpeg": jpeg,
        "netpbm": netpbm,
        "png": png,
        "tiff": tiff,
        "webp": webp,
    }
    return codecs[name]


def _first_match(signatures: dict[str, bytes], data: bytes) -> str | None:
    return next((name for name, start in signatures.items() if re.match(start, data, re.S)), None)


def identify(data: bytes) -> str | None:
    """The name of the format that `data` starts with."""
    return _first_match(_SIGNATURES, data)


def is_image(start: bytes) -> bool:
    """Whether a file's first `SIGNATURE_BYTES` are those of an image, readable or not."""
    return bool(identify(start) or _first_match(_OTHER_FORMATS, start))


def named_as(path: Path) -> str | None:
    """The name of the format that a path's suffix stands for."""
    return _SUFFIXES.get(path.suffix.lower())


def looks_like_image(path: Path) -> bool:
    """Whether a file starts as an image or, unless it is hidden, is named as one."""
    if named_as(path) and not path.name.startswith("."):
        return True
    try:
        with path.open("rb") as file:
            return is_image(file.read(SIGNATURE_BYTES))
    except OSError:
        return True  # Reading it will report the cause.


def _format_of(data: bytes) -> str:
    if name := identify(data):
        return name
    if other := _first_match(_OTHER_FORMATS, data):
        raise UnsupportedError(f"{other} files are not supported")
    known = "PNG, JPEG, DICOM, TIFF, PGM, PPM, BMP or WebP"
    raise ImageError(f"it is not a {known} image" if data else "the file is empty")


def open_image(data: bytes) -> Image:
    """Check a file's headers against the limits, and give frames that are decoded one at a time.

    Raises `ImageError` with the cause. So does a damaged frame, when it is reached.
    """
    name = _format_of(data)
    with decoding(name):
        return _codec(name).open_image(data)


def decode(data: bytes) -> Image:
    """Decode all of a file's frames, or raise `ImageError` with the cause."""
    image = open_image(data)
    return dataclasses.replace(image, frames=list(image.frames))


def read_bytes(path: Path) -> bytes:
    """A file's bytes, unless it is too large to be an image within the limits, or is no file."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ImageError("it is not a regular file")
    if status.st_size > MAX_BYTES:
        raise ImageError(f"it has {status.st_size:,} bytes, and the limit is {MAX_BYTES:,}")
    return path.read_bytes()


def read(path: str | Path) -> Image:
    """Read an image file of any supported format."""
    try:
        return decode(read_bytes(Path(path).expanduser()))
    except ImageError as error:
        raise ImageError(f"cannot read {path}: {error}") from error


def _checksum(frame: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(frame).data)


def rewrite_frames(data: bytes, new_frame: Callable[[int], np.ndarray]) -> bytes:
    """The lossless file `data` with new stored values, and all else as it was.

    `new_frame` is called once with each frame's number, in order. The result is checked by
    decoding it again.
    """
    cover = open_image(data)
    kind = f"this kind of {_format_of(data).upper()}"
    if cover.palette or cover.format == "jpeg":
        raise ImageError(f"{kind} does not store its pixels' values, so they cannot be replaced")
    checksums = []
    theirs: list[Exception] = []
    callers = contextvars.copy_context()  # In which nothing is silenced.

    def noted(number: int) -> np.ndarray:
        try:
            frame = np.asarray(callers.run(new_frame, number), cover.dtype)
        except Exception as error:
            theirs.append(error)
            raise
        checksums.append(_checksum(frame[..., : cover.channels]))
        return frame

    image = dataclasses.replace(
        cover, frames=Frames(cover.format, cover.shapes, cover.dtype, noted)
    )
    try:
        with quietly():
            fresh = _codec(_format_of(data)).rewrite(data, image)
    except Exception as error:
        if theirs or isinstance(error, ImageError):  # Neither needs explaining.
            raise (theirs[0] if theirs else error) from None
        raise ImageError(f"{kind} cannot be written ({error})") from error
    with contextlib.suppress(ImageError):
        if checksums == [
            _checksum(each[..., : cover.channels]) for each in open_image(fresh).frames
        ]:
            return fresh
    raise ImageError(f"{kind} cannot be written without loss")


def rewrite(data: bytes, image: Image) -> bytes:
    """As `rewrite_frames`, with the frames of `image`."""
    if list(image.shapes) != list(open_image(data).shapes):
        raise ImageError("the new frames differ from the file's in number or size")
    return rewrite_frames(data, lambda number: image.frames[number])


def encode(
    pixels: np.ndarray, format: Literal["png", "tiff"], profile: bytes | None = None
) -> bytes:
    """A new file of uint8 or uint16 pixels [H, W, C]: grey or RGB, and perhaps alpha."""
    if format == "png":
        from redjax.io import png

        return png.encode(pixels, profile)
    import tifffile

    output, count = io.BytesIO(), pixels.shape[-1]
    tifffile.imwrite(
        output,
        pixels[..., 0] if count == 1 else pixels,
        photometric="rgb" if count > 2 else "minisblack",
        extrasamples=None if count % 2 else ["unassalpha"],
        iccprofile=profile,
        metadata=None,
    )
    return output.getvalue()
