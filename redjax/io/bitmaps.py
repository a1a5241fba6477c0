"""PGM and PPM, TIFF, BMP and WebP."""

import io
from typing import Any

import numpy as np
import PIL.Image

from redjax.io.image import Image, ImageError, UnsupportedError, check_size


def decode_pillow(data: bytes) -> Image:
    """BMP, WebP and 8-bit JPEG."""
    with PIL.Image.open(io.BytesIO(data), formats=["BMP", "WEBP", "JPEG"]) as file:
        name = "jpeg" if file.format == "MPO" else str(file.format).lower()
        count = getattr(file, "n_frames", 1) if name == "webp" else 1
        check_size(file.height, file.width, count)
        mode = file.mode
        frames = []
        for index in range(count):
            file.seek(index)
            frames.append(np.atleast_3d(np.array(file.convert("RGB") if mode == "P" else file)))
    lossy = name == "jpeg" or (name == "webp" and b"VP8L" not in _webp_chunks(data))
    channels = {"1": 1, "L": 1, "CMYK": 4}.get(mode, 3)
    frames = [frame.astype(np.uint8, copy=False) for frame in frames]
    return Image(name, frames, 1 if mode == "1" else 8, channels, lossy, palette=mode == "P")


def _webp_chunks(data: bytes) -> list[bytes]:
    kinds, start = [], 12
    while start < len(data):
        kinds.append(data[start : start + 4])
        length = int.from_bytes(data[start + 4 : start + 8], "little")
        # An animation frame has a 16-byte header, and then chunks of its own.
        start += 8 + (16 if kinds[-1] == b"ANMF" else length + length % 2)
    return kinds


def rewrite_pillow(data: bytes, image: Image) -> bytes:
    """BMP or lossless WebP with new pixels."""
    with PIL.Image.open(io.BytesIO(data)) as file:
        kept = {
            key: file.info[key] for key in ("dpi", "exif", "icc_profile", "xmp") if key in file.info
        }
    output = io.BytesIO()
    frame = image.frames[0]
    picture = PIL.Image.fromarray(frame[..., 0] if frame.shape[-1] == 1 else frame)
    picture.save(output, image.format, lossless=True, exact=True, **kept)
    return output.getvalue()


def decode_netpbm(data: bytes) -> Image:
    """Pillow would rescale any maximum value but 255 and 65535."""
    import netpbmfile

    with netpbmfile.NetpbmFile(io.BytesIO(data)) as file:
        check_size(file.height, file.width, file.frames)
        peak = int(file.maxval)
        pixels = file.asarray().reshape(-1, file.height, file.width, file.depth)
    pixels = pixels.astype(np.uint8 if peak < 256 else np.uint16)
    return Image("netpbm", list(pixels), peak.bit_length(), 3 if file.depth > 2 else 1, peak=peak)


def rewrite_netpbm(data: bytes, image: Image) -> bytes:
    import netpbmfile

    pixels = np.stack(image.frames)
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    output = io.BytesIO()
    kind: Any = data[:2].decode()
    netpbmfile.imwrite(
        output, pixels[0] if len(pixels) == 1 else pixels, magicnumber=kind, maxval=image.span
    )
    return output.getvalue()


def _tiff_frame(page: Any) -> np.ndarray:
    if page.dtype is None or page.dtype.kind not in "bui":
        raise UnsupportedError("floating-point pixels are not supported")
    # The axes are separate samples, depth, height, width and interleaved samples.
    pixels = page.asarray().reshape(page.shaped)[:, 0]
    pixels = np.concatenate(list(pixels), -1)
    if page.photometric == 3:
        return (page.colormap.T[pixels[..., 0].astype(int)] >> 8).astype(np.uint8)
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def decode_tiff(data: bytes) -> Image:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = [page for page in file.pages if not page.aspage().is_reduced]
        first = pages[0]
        for page in pages:
            check_size(page.imagelength, page.imagewidth, len(pages))
            if (page.dtype, page.samplesperpixel) != (first.dtype, first.samplesperpixel):
                raise ImageError("its pages differ in depth or channels: split them into files")
        frames = [_tiff_frame(page) for page in pages]
        palette = first.photometric == 3
        channels = frames[0].shape[-1] - len(first.extrasamples)
        lossy = "JPEG" in first.compression.name
        return Image(
            "tiff", frames, 8 if palette else first.bitspersample, channels, lossy, palette
        )


def rewrite_tiff(data: bytes, image: Image) -> bytes:
    """TIFF with new pixels, and the same layout, compression and descriptive tags."""
    import tifffile

    output = io.BytesIO()
    with (
        tifffile.TiffFile(io.BytesIO(data)) as file,
        tifffile.TiffWriter(output, bigtiff=file.is_bigtiff, byteorder=file.byteorder) as writer,
    ):
        frames = iter(image.frames)
        page: Any
        for page in file.pages:
            pixels = _tiff_frame(page) if page.is_reduced else next(frames)
            pixels = np.moveaxis(pixels, -1, 0) if page.planarconfig == 2 else pixels
            writer.write(
                pixels.reshape(page.shape),
                photometric=page.photometric,
                planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
                extrasamples=page.extrasamples or None,
                bitspersample=page.bitspersample,
                compression=page.compression,
                predictor=page.predictor,
                subfiletype=page.subfiletype,
                resolution=page.resolution,
                resolutionunit=page.resolutionunit,
                description=page.description.encode() or None,
                software=page.software.encode() or False,
                metadata=None,
                extratags=[
                    tag.astuple()
                    for tag in page.tags
                    if tag.code not in {*tifffile.TIFF.TAG_FILTERED, 270, 282, 283, 296, 305}
                ],
            )
    return output.getvalue()
