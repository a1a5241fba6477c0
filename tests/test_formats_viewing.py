import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pydicom
import pytest
import tifffile

from redjax.io import formats
from redjax.io.viewing import shown
from tests.files import dicom, dicom_bytes, noise, png_bytes


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("1", "TIFF", {"tiffinfo": {262: 0}}),
        ("L", "TIFF", {"tiffinfo": {262: 0}}),
        ("1", "PPM", {}),
        ("1", "PNG", {}),
        ("P", "TIFF", {}),
        ("P", "BMP", {}),
        ("P", "PNG", {"transparency": 3}),
        ("LA", "PNG", {}),
        ("YCbCr", "TIFF", {"compression": "tiff_lzw"}),
        ("CMYK", "TIFF", {}),
        ("CMYK", "JPEG", {}),
    ],
    ids=str,
)
def test_colour_models_look_as_in_pillow(mode, format, options):
    output = io.BytesIO()
    PIL.Image.fromarray(noise((9, 11, 3), 8)).convert(mode).save(output, format, **options)
    theirs = np.array(PIL.Image.open(output).convert("RGBA"), int)
    ours = shown(output.getvalue()).to_8_bits()
    assert np.abs(ours.pixels - theirs[..., :3]).max() <= 1
    np.testing.assert_array_equal(255 if ours.alpha is None else ours.alpha, theirs[..., 3])


def test_lab_and_premultiplied_alpha():
    def tiff(pixel, **options):
        tifffile.imwrite(output := io.BytesIO(), np.array([[pixel]]).astype(np.uint8), **options)
        return shown(output.getvalue()).pixels[0, 0]

    np.testing.assert_allclose(tiff([224, -86, 83], photometric="cielab"), [0, 255, 0], atol=12)
    premultiplied = tiff([51, 17, 0, 51], photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_array_equal(premultiplied, [255, 85, 0])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_orientation_is_applied(orientation, format):
    picture, output = PIL.Image.fromarray(noise((4, 6, 3), 8)), io.BytesIO()
    picture.getexif()[0x0112] = orientation
    picture.save(output, format, exif=picture.getexif())
    np.testing.assert_array_equal(
        shown(output.getvalue()).pixels, PIL.ImageOps.exif_transpose(picture)
    )
    np.testing.assert_array_equal(shown(output.getvalue(), upright=False).pixels, picture)


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_few_bits_in_a_deep_file_are_not_black(bits):
    pixels = noise((30, 30, 1), bits).astype(np.uint16)
    view = shown(png_bytes(pixels, 16))
    np.testing.assert_array_equal(view.pixels, pixels)
    assert view.peak == 2**bits - 1
    assert view.to_8_bits().pixels.mean() == pytest.approx(127.5, abs=8)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_dicom_is_rescaled_and_windowed(photometric):
    values = np.array([[[-500, 412, 512, 612, 900]]], np.int16)
    dataset = dicom(values, photometric=photometric)
    extremes = shown(dicom_bytes(dataset)).to_8_bits().pixels.ravel()
    dataset.RescaleSlope, dataset.RescaleIntercept = 2, -1024
    dataset.WindowCenter, dataset.WindowWidth = [0, 40], [400, 80]
    windowed = shown(dicom_bytes(dataset)).to_8_bits().pixels.ravel()
    for ours, expected in (extremes, [0, 166, 184, 203, 255]), (windowed, [0, 0, 128, 255, 255]):
        np.testing.assert_array_equal(255 - ours if photometric[-1] == "1" else ours, expected)


def test_dicom_colour_is_converted():
    dataset = dicom(noise((1, 6, 8, 3), 8), 8, photometric="YBR_FULL")
    theirs = pydicom.pixels.pixel_array(dataset).astype(int)
    assert np.abs(shown(dicom_bytes(dataset)).pixels - theirs).max() <= 1


@pytest.mark.parametrize("format", ["png", "tiff"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_new_deep_files_keep_values_alpha_and_profile(format, channels):
    pixels = noise((5, 6, channels), 16) if channels > 1 else noise((5, 6), 16)[..., None]
    view = shown(formats.encode(pixels, format, b"a profile"))
    whole = view.pixels if channels % 2 else np.dstack([view.pixels, view.alpha])
    np.testing.assert_array_equal(whole, pixels)
    assert view.profile == b"a profile"
