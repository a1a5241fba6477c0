import io
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

from redjax.io import formats, jpeg
from redjax.io.image import ImageError
from tests.files import dicom, dicom_bytes, noise, peak_bytes, rewritten


def opened(data):
    return pydicom.dcmread(io.BytesIO(data))


def streams(data):
    dataset = opened(data)
    count = dataset.get("NumberOfFrames", 1)
    return list(encaps.generate_frames(dataset.PixelData, number_of_frames=count))


def encapsulated(dataset, syntax, frames, **options):
    dataset.PixelData = encaps.encapsulate([bytes(frame) for frame in frames], **options)
    dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
    return dicom_bytes(dataset)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("high_bit", [11, 13, 15])
@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_values_end_at_high_bit_and_other_bits_stay(signed, high_bit, syntax):
    values, below = noise((2, 8, 9, 1), 12, signed), high_bit - 11
    spare = noise(values.shape, 16)[::-1] & ~np.uint16(4095 << below) & (3 if signed else 65535)
    dataset = dicom((values << below).view("u2")[..., 0] | spare[..., 0], 16, syntax=syntax)
    dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 12, high_bit, int(signed)
    cover = dicom_bytes(dataset)
    image = formats.decode(cover)
    np.testing.assert_array_equal(image.frames, values)
    np.testing.assert_array_equal(image.unused, spare)
    stego = opened(rewritten(cover, values[:, ::-1]))
    stego.BitsStored, stego.HighBit, stego.PixelRepresentation = 16, 15, 0
    expected = (values[:, ::-1] << below).view("u2") | spare
    np.testing.assert_array_equal(stego.pixel_array, expected[..., 0])


@pytest.mark.parametrize(
    ("shape", "bits", "signed"), [((), 12, False), ((), 12, True), ((3,), 8, False)]
)
def test_jpeg_ls_keeps_its_precision_and_gains_no_header(shape, bits, signed):
    values = noise((2, 20, 24, *shape), bits, signed) // 2 ** (bits - 3)
    cover = dicom_bytes(dicom(values, bits, syntax=uid.JPEGLSLossless))
    stego = rewritten(cover, (values ^ 1).reshape(2, 20, 24, -1))
    for before, after in zip(streams(cover), streams(stego), strict=True):
        end = before.index(b"\xff\xda") + 10
        assert after[:end] == before[:end]
        assert (after[2:4], after[6]) == (b"\xff\xf7", bits)
    theirs = pydicom.pixels.pixel_array(opened(stego), decoding_plugin="pylibjpeg")
    np.testing.assert_array_equal(theirs, values ^ 1)


def test_lossless_jpeg_keeps_its_predictor_fragments_and_offset_table():
    values = noise((2, 20, 24), 12)
    frames = [
        imagecodecs.jpeg8_encode(x, lossless=True, predictor=6, bitspersample=12) for x in values
    ]
    for has_table in True, False:
        cover = encapsulated(
            dicom(values), uid.JPEGLossless, frames, fragments_per_frame=3, has_bot=has_table
        )
        stego = rewritten(cover, values[..., None] // 2)
        np.testing.assert_array_equal(opened(stego).pixel_array, values // 2)
        assert bool(encaps.parse_basic_offsets(opened(stego).PixelData)) == has_table
        assert stego.count(b"\xfe\xff\x00\xe0") == 7
        assert [frame[dict(jpeg.segments(frame))[0xDA]][-3] for frame in streams(stego)] == [6, 6]


@pytest.mark.parametrize(
    ("syntax", "options", "lossy"),
    [
        (uid.JPEG2000, {"reversible": True}, False),
        (uid.JPEG2000, {"reversible": True, "level": 50}, True),
        (uid.JPEG2000, {"reversible": False}, True),
        (uid.JPEG2000Lossless, {"reversible": False}, True),
        (uid.JPEGLSNearLossless, {"level": 0}, False),
        (uid.JPEGLSNearLossless, {"level": 2}, True),
    ],
    ids=str,
)
def test_loss_is_read_from_the_stream(camera, syntax, options, lossy):
    pixels = camera[100:228, 200:328].copy()
    if "reversible" in options:
        stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", **options)
    else:
        stream = imagecodecs.jpegls_encode(pixels, **options)
    cover = encapsulated(dicom(pixels[None], 8), syntax, [stream])
    image = formats.decode(cover)
    assert image.lossy == lossy == (not np.array_equal(image.frames[0][..., 0], pixels))
    if not lossy:
        np.testing.assert_array_equal(
            opened(rewritten(cover, [pixels[..., None] ^ 1])).pixel_array, pixels ^ 1
        )


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian],
)
def test_only_the_pixels_their_extremes_and_the_uid_change(syntax):
    values = noise((1, 8, 9), 11) + 5
    dataset = dicom(values)
    dataset.SOPInstanceUID, dataset.file_meta.TransferSyntaxUID = "1.2.3", syntax
    dataset.PixelData = values.astype("<u2" if syntax.is_little_endian else ">u2").tobytes()
    dataset.add_new("SmallestImagePixelValue", "US", int(values.min()))
    dataset.add_new("LargestImagePixelValue", "US", 4095)
    dataset.add_new("DataSetTrailingPadding", "OB", b"kept")
    cover = dicom_bytes(dataset)
    fresh = rewritten(cover, values[..., None] - 1)
    before, after = opened(cover), opened(fresh)
    np.testing.assert_array_equal(after.pixel_array, values[0] - 1)
    assert after.SmallestImagePixelValue == values.min() - 1
    assert after.file_meta.MediaStorageSOPInstanceUID == after.SOPInstanceUID
    growth = len(after.SOPInstanceUID) + len(after.SOPInstanceUID) % 2 - 6
    lengths = [each.file_meta.FileMetaInformationGroupLength for each in (before, after)]
    assert lengths[1] - lengths[0] == growth
    changed = [element.keyword for element in before if element != after[element.tag]]
    assert changed == ["SOPInstanceUID", "SmallestImagePixelValue", "PixelData"]


@pytest.mark.parametrize(
    ("syntax", "codec", "marker", "skip", "size"),
    [
        (uid.JPEGBaseline8Bit, "jpeg8", b"\xff\xc0", 5, ">HH"),
        (uid.JPEGLSLossless, "jpegls", b"\xff\xf7", 5, ">HH"),
        (uid.JPEG2000Lossless, "jpeg2k", b"\xff\x4f\xff\x51", 8, ">II"),
    ],
)
def test_a_stream_larger_than_its_tags_is_refused_before_any_decoding(
    syntax, codec, marker, skip, size
):
    pixels = noise((2, 32, 32), 8)
    sound = getattr(imagecodecs, f"{codec}_encode")(pixels[0])
    struct.pack_into(size, huge := bytearray(sound), sound.index(marker) + skip, 65000, 65000)
    with pytest.raises(ImageError, match=r"tags say 32 x 32 x 1 .* holds 65,000 x 65,000"):
        formats.open_image(encapsulated(dicom(pixels, 8), syntax, [sound, huge]))


def test_inflating_stops_at_the_limit(monkeypatch):
    dataset = dicom(np.zeros((1, 512, 512), np.uint16))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    monkeypatch.setattr("redjax.io.dicom.header.MAX_FRAME_BYTES", 100_000)
    with pytest.raises(ImageError, match="inflates to over 100,000 bytes"):
        formats.open_image(dicom_bytes(dataset))


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_frames_are_streamed_and_the_file_is_not_copied(syntax):
    frames = np.arange(60, dtype=np.uint16)[:, None, None] + np.zeros((128, 128), np.uint16)
    data, levels = dicom_bytes(dicom(frames, syntax=syntax)), []
    formats.open_image(data)  # Imports take memory too.
    peak = peak_bytes(lambda: levels.extend(p.max() for p in formats.open_image(data).planes()))
    assert levels == list(range(60))
    assert peak < frames.nbytes / 5
