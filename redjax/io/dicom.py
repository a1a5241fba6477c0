"""DICOM: pydicom reads the data set, and imagecodecs the compressed frames."""

import io
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, uid

from redjax.io.image import Image, ImageError, UnsupportedError, check_size


class _Codec(NamedTuple):
    """Frames [H, W, C] from bytes, and back where that is lossless."""

    decode: Callable[[bytes, Any], np.ndarray]
    encode: Callable[[np.ndarray, Any], Any] | None = None


def _dtype(dataset: Any) -> np.dtype:
    kind = "i" if dataset.PixelRepresentation else "u"
    return np.dtype(f"{kind}{max(dataset.BitsAllocated // 8, 1)}")


def _stored_bits(frame: np.ndarray, dataset: Any) -> np.ndarray:
    """Unsigned, as the JPEG codecs need."""
    bits = frame.astype(np.int32) & (1 << dataset.BitsStored) - 1
    return bits.astype(np.uint8 if dataset.BitsStored <= 8 else np.uint16)


def _unpack(data: bytes, dataset: Any) -> np.ndarray:
    """One frame's uncompressed bytes."""
    if dataset.BitsAllocated > 1:
        return np.frombuffer(data, _dtype(dataset).newbyteorder("<"))
    count = dataset.Rows * dataset.Columns
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little")


def _inflate(data: bytes, dataset: Any) -> np.ndarray:
    limit = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * _dtype(dataset).itemsize
    return _unpack(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, limit), dataset)


def _decode_rle(data: bytes, dataset: Any) -> np.ndarray:
    planar = _unpack(bytes(imagecodecs.dicomrle_decode(data, _dtype(dataset))), dataset)
    return planar.reshape(dataset.SamplesPerPixel, -1)[:, : dataset.Rows * dataset.Columns].T


def _encode_rle(frame: np.ndarray, dataset: Any) -> bytes:
    options = pydicom.pixels.as_pixel_options(dataset, number_of_frames=1, planar_configuration=0)
    pixels = frame[..., 0] if frame.shape[-1] == 1 else frame
    return pydicom.pixels.get_encoder(uid.RLELossless).encode(pixels, **options)


def _decode_jpeg(data: bytes, dataset: Any) -> np.ndarray:
    # Naming one colour space on both sides turns conversion off.
    space = "RGB" if dataset.SamplesPerPixel == 3 else None
    return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)


def _encode_jpeg(frame: np.ndarray, dataset: Any) -> Any:
    space = "RGB" if dataset.SamplesPerPixel == 3 else None
    return imagecodecs.jpeg8_encode(
        _stored_bits(frame, dataset),
        lossless=True,
        predictor=1,
        bitspersample=dataset.BitsStored,
        colorspace=space,
        outcolorspace=space,
    )


def _encode_jpeg_ls(frame: np.ndarray, dataset: Any) -> Any:
    # The codec takes its precision from the dtype.
    unsigned = frame.view(f"u{frame.itemsize}")
    return imagecodecs.jpegls_encode(unsigned, level=0)


def _encode_jpeg_2000(frame: np.ndarray, dataset: Any) -> Any:
    return imagecodecs.jpeg2k_encode(
        frame,
        codecformat="j2k",
        reversible=True,
        bitspersample=dataset.BitsStored,
        mct=dataset.PhotometricInterpretation == "YBR_RCT",
    )


_JPEG_LS = _Codec(lambda data, _: imagecodecs.jpegls_decode(data))
_JPEG_2000 = _Codec(lambda data, _: imagecodecs.jpeg2k_decode(data))
_CODECS: dict[str, _Codec] = {
    uid.RLELossless: _Codec(_decode_rle, _encode_rle),
    uid.JPEGBaseline8Bit: _Codec(_decode_jpeg),
    uid.JPEGExtended12Bit: _Codec(_decode_jpeg),
    uid.JPEGLossless: _Codec(_decode_jpeg, _encode_jpeg),
    uid.JPEGLosslessSV1: _Codec(_decode_jpeg, _encode_jpeg),
    uid.JPEGLSLossless: _JPEG_LS._replace(encode=_encode_jpeg_ls),
    uid.JPEGLSNearLossless: _JPEG_LS,
    uid.JPEG2000Lossless: _JPEG_2000._replace(encode=_encode_jpeg_2000),
    uid.JPEG2000: _JPEG_2000,
    uid.HTJ2KLossless: _JPEG_2000,
    uid.HTJ2KLosslessRPCL: _JPEG_2000,
    uid.HTJ2K: _JPEG_2000,
    "1.2.840.10008.1.2.8.1": _Codec(_inflate),  # Deflated Image Frame Compression
}
_LOSSY = {
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
}


def _open(data: bytes) -> Any:
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if "FloatPixelData" in dataset or "DoubleFloatPixelData" in dataset:
        raise UnsupportedError("floating-point pixels are not supported")
    if "PixelData" not in dataset:
        kind = uid.UID(dataset.file_meta.get("MediaStorageSOPClassUID") or "").name
        if "Rows" in dataset or "Image Storage" in kind or not kind:
            raise ImageError("it has no pixel data: the file may be cut short")
        raise UnsupportedError("it is DICOM with no pixel data")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def _words(dataset: Any) -> np.ndarray:
    """The frames [F, H, W, C], with whatever their unused high bits hold."""
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Rows, dataset.Columns, count)
    shape = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes:
        pixels = pydicom.pixels.pixel_array(dataset, raw=True, correct_unused_bits=False)
        return pixels.reshape(-1, *shape).astype(_dtype(dataset))
    if syntax not in _CODECS:
        raise ImageError(f"its transfer syntax, {syntax.name}, is not supported")
    frames = []
    for frame in encaps.generate_frames(dataset.PixelData, number_of_frames=count):
        pixels = _CODECS[syntax].decode(frame, dataset)
        if pixels.ndim == 3 and pixels.shape != shape:
            pixels = np.moveaxis(pixels, 0, -1)
        frames.append(pixels.reshape(shape).astype(_dtype(dataset)))
    if len(frames) < count:
        raise ImageError(f"the file is cut short: it holds {len(frames)} of {count} frames")
    return np.stack(frames)


def _unused_bits(words: np.ndarray, values: np.ndarray, dataset: Any) -> list[np.ndarray]:
    """The bits above those in use, less the sign's extension and any overlay that is declared."""
    if np.array_equal(words, values):
        return []
    raw, extension = (x.view(f"u{x.itemsize}") for x in (words, values))
    mask = (1 << 8 * words.itemsize) - 1
    for group in range(0x6000, 0x6020, 2):
        if (position := dataset.get((group, 0x0102))) is not None and position.value:
            mask &= ~(1 << position.value)
    # Signed values may be stored with their sign extended, or with zeros.
    plain, extended = ((x & mask) >> dataset.BitsStored for x in (raw, raw ^ extension))
    return list(min(plain, extended, key=np.count_nonzero))


def decode(data: bytes) -> Image:
    dataset = _open(data)
    words = _words(dataset)
    unused = 8 * words.itemsize - dataset.BitsStored
    values = words << unused >> unused
    return Image(
        "dicom",
        list(values),
        unused=_unused_bits(words, values, dataset),
        bits=dataset.BitsStored,
        channels=dataset.SamplesPerPixel,
        lossy=dataset.file_meta.TransferSyntaxUID in _LOSSY
        or dataset.get("LossyImageCompression") == "01",
        palette=dataset.PhotometricInterpretation == "PALETTE COLOR",
        patient=str(dataset.get("PatientID") or "") or None,
    )


def _native_bytes(pixels: np.ndarray, dataset: Any) -> bytes:
    """Uncompressed pixel data, keeping what the unused bits held unless it was only the sign."""
    words = _words(dataset)
    unused = 8 * words.itemsize - dataset.BitsStored
    if (words << unused >> unused != words).any():
        stored = (1 << dataset.BitsStored) - 1
        pixels = (words >> dataset.BitsStored << dataset.BitsStored) | (pixels & stored)
    if dataset.get("PlanarConfiguration"):
        pixels = np.moveaxis(pixels, -1, 1)
    order: Any = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
    data = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
    return data + bytes(len(data) % 2)


def rewrite(data: bytes, image: Image) -> bytes:
    """The file `data` with new pixels, the same tags and a new SOPInstanceUID."""
    dataset = _open(data)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes:
        dataset.PixelData = _native_bytes(np.stack(image.frames), dataset)
    elif encode := _CODECS[syntax].encode:
        frames = [bytes(encode(frame, dataset)) for frame in image.frames]
        if "ExtendedOffsetTable" in dataset:
            dataset.PixelData, *table = encaps.encapsulate_extended(frames)
            dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths = table
        else:
            dataset.PixelData = encaps.encapsulate(frames)
    else:
        raise ImageError(f"its transfer syntax, {syntax.name}, cannot be written")
    # Derived from the content, so that the same command writes the same file.
    sources = [str(dataset.get("SOPInstanceUID")), str(zlib.crc32(dataset.PixelData))]
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=sources)
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.preamble = dataset.preamble or bytes(128)
    output = io.BytesIO()
    dataset.save_as(output)
    return output.getvalue()
