"""Files with harmless data in each hiding place of each format, for benchmarks and tests.

Each of `PLACES` takes uint8 pixels [H, W] or [H, W, 3] and the data, and returns a file's bytes.
"""

import base64
import io
import struct
import zipfile
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import PIL.PngImagePlugin
import pydicom
import tifffile
from pydicom import encaps, uid


def random_block(seed=0, size=2048):
    return np.random.default_rng(seed).bytes(size)


def small_zip(seed=0):
    """About 2 KB, and of even length, as DICOM's values are."""
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr(zipfile.ZipInfo("note.bin"), random_block(seed, 1934))
    return output.getvalue()


def saved(pixels, format, mode=None, **options):
    output, picture = io.BytesIO(), PIL.Image.fromarray(pixels)
    (picture.convert(mode) if mode else picture).save(output, format, **options)
    return output.getvalue()


def tiff(pixels, **options):
    output = io.BytesIO()
    tifffile.imwrite(output, pixels, **options)
    return output.getvalue()


def data_set(pixels, bits=8):
    """A secondary capture. Without pixels, it is an Encapsulated PDF."""
    dataset = pydicom.Dataset()
    dataset.PatientID, dataset.SOPInstanceUID = "p1", "1.2.3"
    if pixels is None:
        dataset.SOPClassUID = uid.EncapsulatedPDFStorage
        dataset.file_meta = pydicom.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.EncapsulatedDocument = b"%PDF-1.4\n" + random_block(9, 3001) + b"%%EOF\n"
    else:
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
        colour = "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2"
        dataset.set_pixel_data(pixels, colour, bits, generate_instance_uid=False)
    return dataset


def dicom(dataset, *elements, syntax=None):
    for element in elements:
        dataset.add_new(*element)
    dataset.file_meta.TransferSyntaxUID = syntax or dataset.file_meta.TransferSyntaxUID
    output = io.BytesIO()
    dataset.save_as(output, enforce_file_format=True)
    return output.getvalue()


def encapsulated(pixels, syntax, *frames):
    dataset = data_set(pixels)
    dataset.PixelData = encaps.encapsulate(list(frames))
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    return dicom(dataset, syntax=syntax)


def insert(file, at, data):
    return file[:at] + data + file[at:]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(pixels, before=b"", rows=b"", stream=b"", after=b"", end=b""):
    """A PNG file with other bytes before, in and after its pixels, and in its last chunk."""
    filtered = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (1, 0))).tobytes()
    body = chunk(b"IDAT", zlib.compress(filtered + rows) + stream)
    return saved(pixels, "PNG")[:33] + before + body + after + chunk(b"IEND", end)


def segment(marker, data):
    return struct.pack(">BBH", 255, marker, len(data) + 2) + data


def jpeg(pixels, *segments, **options):
    return insert(saved(pixels, "JPEG", **options), 20, b"".join(segments))


def exif(tag, value, directory=None):
    block = PIL.Image.Exif()
    (block.get_ifd(directory) if directory else block)[tag] = value
    return block.tobytes()


def user_comment(data):
    return exif(0x9286, b"ASCII\0\0\0" + data, 0x8769)


def xmp(data, name=b"dc:description"):
    return b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><%s>%s</%s></x:xmpmeta>' % (
        name,
        base64.b64encode(data),
        name,
    )


def riff(file, data):
    return b"RIFF" + struct.pack("<I", len(file) - 8 + len(data)) + file[8:] + data


def gif_blocks(data):
    pieces = (data[at : at + 255] for at in range(0, len(data), 255))
    return b"".join(bytes([len(piece)]) + piece for piece in pieces) + b"\0"


def as_rows(pixels, data):
    """The pixels, and below them the data with zeros up to a whole row."""
    extra = np.frombuffer(data + bytes(-len(data) % pixels[0].size), np.uint8)
    return np.concatenate([pixels, extra.reshape(-1, *pixels.shape[1:])])


def _grey(pixels):
    return pixels if pixels.ndim == 2 else np.ascontiguousarray(pixels[..., 1])


def _tiff_with(file, **values):
    output = io.BytesIO(file)
    with tifffile.TiffFile(output) as opened:
        for name, change in values.items():
            tag = opened.pages[0].tags[name]
            tag.overwrite(change(tag.value), dtype=4)
    return output.getvalue()


def _tiff_short(compression):
    def place(pixels, data):
        file = tiff(as_rows(pixels, data), compression=compression, rowsperstrip=1 << 15)
        return _tiff_with(file, ImageLength=lambda _: len(pixels))

    return place


def _tiff_strip(compression):
    def place(pixels, data):
        file = tiff(pixels, compression=compression, rowsperstrip=1 << 15) + data
        return _tiff_with(file, StripByteCounts=lambda sizes: sizes[0] + len(data))

    return place


def _tiff_gap(pixels, data):
    file = tiff(pixels, rowsperstrip=1 << 15)
    moved = file[: -pixels.size] + bytes(16) + data + file[-pixels.size :]
    return _tiff_with(moved, StripOffsets=lambda at: at[0] + 16 + len(data))


def _bmp_gap(pixels, data):
    file = saved(pixels, "BMP")
    (start,) = struct.unpack_from("<I", file, 10)
    return file[:10] + struct.pack("<I", start + len(data)) + insert(file, start, data)[14:]


def _bmp_short(pixels, data):
    file = saved(as_rows(_grey(pixels)[:, :32], data)[::-1], "BMP")
    return file[:22] + struct.pack("<i", len(pixels)) + file[26:]


def _bmp_fourth_bytes(pixels, data):
    grey = _grey(pixels)
    fourth = np.frombuffer(data.ljust(grey.size, b"\0"), np.uint8).reshape(grey.shape)
    header = struct.pack(
        "<2sI4xIIiiHH24x", b"BM", 54 + 4 * grey.size, 54, 40, *grey.shape[::-1], 1, 32
    )
    return header + np.dstack([grey, grey, grey, fourth]).tobytes()


def _webp_stream(pixels, data):
    file = saved(pixels, "WEBP", lossless=True)
    body = file[20 : 20 + struct.unpack_from("<I", file, 16)[0]] + data
    return riff(file[:12], b"VP8L" + struct.pack("<I", len(body)) + body + bytes(len(body) % 2))


def _gif_short(pixels, data):
    rows = as_rows(_grey(pixels), data)
    file = saved(rows, "GIF", optimize=False, interlace=False)
    tall, short = (struct.pack("<HH", rows.shape[1], len(each)) for each in (rows, pixels))
    return file.replace(tall, short, 2)


def _png_text(add, **options):
    def place(pixels, data):
        info = PIL.PngImagePlugin.PngInfo()
        add(info, "Comment", data.decode("latin-1"), **options)
        return saved(pixels, "PNG", pnginfo=info)

    return place


def _before_restart(pixels, data):
    file = jpeg(pixels, restart_marker_rows=1)
    return insert(file, file.index(b"\xff\xd1"), data.replace(b"\xff", b"\xff\0"))


def _between_scans(pixels, data):
    file = jpeg(pixels, progressive=True)
    return insert(file, file.rindex(b"\xff\xc4"), data)


def _lossless_jpeg(pixels):
    return bytes(imagecodecs.jpeg8_encode(_grey(pixels), lossless=True, predictor=1))


def _rle(pixels):
    dataset = data_set(pixels)
    dataset.compress(uid.RLELossless, generate_instance_uid=False)
    return next(encaps.generate_frames(dataset.PixelData, number_of_frames=1))


def _in_sequence(pixels, data):
    dataset, item = data_set(pixels), pydicom.Dataset()
    item.private_block(0x0011, "NOTES", create=True).add_new(1, "OB", data)
    dataset.ReferencedImageSequence = [item]
    return dicom(dataset, syntax=uid.ImplicitVRLittleEndian)


def _private(data, creator="NOTES"):
    return (0x00110010, "LO", creator), (0x00111001, "OB", data)


def _after_pdf(_, data):
    dataset = data_set(None)
    dataset.EncapsulatedDocument += data
    return dicom(dataset)


_Info = PIL.PngImagePlugin.PngInfo
ORDINARY = {
    "png": png,
    "jpeg": jpeg,
    "progressive jpeg": lambda x: jpeg(x, progressive=True),
    "lossless jpeg": _lossless_jpeg,
    "tiff": tiff,
    "bigtiff": lambda x: tiff(x, bigtiff=True, tile=(32, 32), compression="zlib"),
    "lzw tiff": lambda x: saved(x, "TIFF", compression="tiff_lzw"),
    "bmp": lambda x: saved(x, "BMP"),
    "netpbm": lambda x: saved(x, "PPM"),
    "webp": lambda x: saved(x, "WEBP", lossless=True),
    "lossy webp": lambda x: saved(x, "WEBP"),
    "gif": lambda x: saved(x, "GIF"),
    "dicom": lambda x: dicom(data_set(x)),
    "implicit dicom": lambda x: dicom(data_set(x), syntax=uid.ImplicitVRLittleEndian),
    "deflated dicom": lambda x: dicom(data_set(x), syntax=uid.DeflatedExplicitVRLittleEndian),
    "rle dicom": lambda x: encapsulated(x, uid.RLELossless, _rle(x)),
    "jpeg-ls dicom": lambda x: encapsulated(x, uid.JPEGLSLossless, imagecodecs.jpegls_encode(x)),
    "jpeg 2000 dicom": lambda x: encapsulated(x, uid.JPEG2000Lossless, _jpeg_2000(x)),
    "dicom without pixels": lambda _: dicom(data_set(None)),
}


def _jpeg_2000(pixels):
    return bytes(imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True, mct=False))


PLACES = {
    **{
        f"{name}: appended": lambda x, d, write=write: write(x) + d
        for name, write in ORDINARY.items()
    },
    "png: private chunk": lambda x, d: png(x, after=chunk(b"prIv", d)),
    "png: extra IDAT": lambda x, d: png(x, after=chunk(b"IDAT", d)),
    "png: after the stream": lambda x, d: png(x, stream=d),
    "png: extra rows": lambda x, d: png(x, rows=d),
    "png: in IEND": lambda x, d: png(x, end=d),
    "png: long gAMA": lambda x, d: png(x, chunk(b"gAMA", b"\0\0\xb1\x8f" + d)),
    "png: tEXt": _png_text(_Info.add_text),
    "png: zTXt": _png_text(_Info.add_text, zip=True),
    "png: iTXt": _png_text(_Info.add_itxt, zip=True),
    "png: base64": lambda x, d: png(x, chunk(b"tEXt", b"Note\0See " + base64.encodebytes(d))),
    "png: hexadecimal": lambda x, d: png(x, chunk(b"tEXt", b"Note\0" + d.hex().encode())),
    "png: Exif": lambda x, d: saved(x, "PNG", exif=user_comment(d)),
    "png: XMP": lambda x, d: png(x, chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp(d))),
    "png: false profile": lambda x, d: saved(x, "PNG", icc_profile=d),
    "jpeg: before the end marker": lambda x, d: insert(jpeg(x), -2, d),
    "jpeg: stuffed into the scan": lambda x, d: insert(jpeg(x), -2, d.replace(b"\xff", b"\xff\0")),
    "jpeg: after a progressive scan": lambda x, d: insert(jpeg(x, progressive=True), -2, d),
    "jpeg: between scans": _between_scans,
    "jpeg: before a restart": _before_restart,
    "jpeg: between segments": lambda x, d: jpeg(x, d),
    "jpeg: unknown segment": lambda x, d: jpeg(x, segment(0xE9, d)),
    "jpeg: reserved marker": lambda x, d: jpeg(x, segment(0xF3, d)),
    "jpeg: comment": lambda x, d: jpeg(x, comment=d),
    "jpeg: Exif": lambda x, d: jpeg(x, exif=user_comment(d)),
    "jpeg: Exif gap": lambda x, d: jpeg(x, exif=exif(305, "editor") + d),
    "jpeg: XMP": lambda x, d: jpeg(x, xmp=xmp(d)),
    "tiff: gap": _tiff_gap,
    "tiff: private tag": lambda x, d: tiff(x, extratags=[(65000, 7, len(d), d, True)]),
    "tiff: description": lambda x, d: tiff(x, description=base64.b64encode(d), metadata=None),
    "tiff: XMP": lambda x, d: tiff(x, extratags=[(700, 1, len(xmp(d)), xmp(d), True)]),
    **{f"tiff: extra rows, {name}": _tiff_short(name) for name in (None, "zlib", "lzw", "zstd")},
    **{
        f"tiff: long strip, {name}": _tiff_strip(name)
        for name in (None, "zlib", "lzw", "packbits", "zstd", "lzma", "jpeg")
    },
    "bmp: gap": _bmp_gap,
    "bmp: extra rows": _bmp_short,
    "bmp: fourth bytes": _bmp_fourth_bytes,
    "netpbm: comment": lambda x, d: insert(saved(x, "PPM"), 3, b"# %s\n" % base64.b64encode(d)),
    "netpbm: after plain numbers": lambda x, d: b"P2 2 2 255\n1 2 3 4\n" + d,
    "webp: unknown chunk": lambda x, d: riff(
        ORDINARY["webp"](x), b"ABCD" + struct.pack("<I", len(d)) + d
    ),
    "webp: after the stream": _webp_stream,
    "webp: Exif": lambda x, d: saved(x, "WEBP", lossless=True, exif=user_comment(d)),
    "webp: XMP": lambda x, d: saved(x, "WEBP", lossless=True, xmp=xmp(d)),
    "gif: comment": lambda x, d: saved(x, "GIF", comment=d),
    "gif: unknown extension": lambda x, d: insert(
        saved(x, "GIF"), -1, b"!\xff\x0bUNKNOWN_1.0" + gif_blocks(d)
    ),
    "gif: after the stream": lambda x, d: saved(x, "GIF")[:-2] + gif_blocks(d) + b";",
    "gif: extra rows": _gif_short,
    "dicom: private tag": lambda x, d: dicom(data_set(x), *_private(d)),
    "dicom: private tag in a sequence": _in_sequence,
    "dicom: private tag, deflated": lambda x, d: dicom(
        data_set(x), *_private(d), syntax=uid.DeflatedExplicitVRLittleEndian
    ),
    "dicom: comment": lambda x, d: dicom(
        data_set(x), (0x00204000, "LT", base64.b64encode(d).decode())
    ),
    "dicom: padding": lambda x, d: dicom(data_set(x), (0xFFFCFFFC, "OB", d)),
    "dicom: excess pixel data": lambda x, d: dicom(
        data_set(x), (0x7FE00010, "OB", x.tobytes() + d)
    ),
    "dicom: document in an image": lambda x, d: dicom(data_set(x), (0x00420011, "OB", d)),
    "dicom: extra fragment": lambda x, d: encapsulated(x, uid.RLELossless, _rle(x), d),
    "dicom: after a JPEG frame": lambda x, d: encapsulated(
        _grey(x), uid.JPEGLosslessSV1, _lossless_jpeg(x) + d + bytes(16)
    ),
    "dicom: in a JPEG frame": lambda x, d: encapsulated(
        _grey(x), uid.JPEGLosslessSV1, insert(_lossless_jpeg(x), -2, d)
    ),
    "dicom: after a JPEG 2000 frame": lambda x, d: encapsulated(
        x, uid.JPEG2000Lossless, _jpeg_2000(x) + d + bytes(16)
    ),
    "dicom: in a JPEG-LS frame": lambda x, d: encapsulated(
        x, uid.JPEGLSLossless, insert(bytes(imagecodecs.jpegls_encode(x)), -2, d)
    ),
    "dicom: after RLE runs": lambda x, d: encapsulated(x, uid.RLELossless, _rle(x) + d),
    "dicom without pixels: private tag": lambda _, d: dicom(data_set(None), *_private(d)),
    "dicom without pixels: for the PDF": lambda _, d: dicom(data_set(None), (0x00420011, "OB", d)),
    "dicom without pixels: after the PDF": _after_pdf,
}
