import io
import struct

import numpy as np
import PIL.Image
import png
import pydicom
import pytest
import tifffile
from pydicom import uid

import redjax
from redjax.io import formats
from redjax.io.image import ImageError
from tests.files import DATA, dicom, load, needs_data, png_bytes, save, save_dicom


def noise(shape, bits, signed=False):
    low = -(2 ** (bits - 1)) if signed else 0
    dtype = f"{'i' if signed else 'u'}{1 if bits <= 8 else 2}"
    return np.random.default_rng(0).integers(low, low + 2**bits, shape).astype(dtype)


@pytest.mark.parametrize(("channels", "bits"), [(1, 1), (1, 4), (1, 16), (2, 8), (3, 16), (4, 16)])
@pytest.mark.parametrize("interlace", [False, True])
def test_png_gives_the_stored_values(channels, bits, interlace):
    pixels = noise((9, 11, channels), bits)
    image = formats.decode(png_bytes(pixels, bits, interlace=interlace))
    np.testing.assert_array_equal(image.frames, [pixels])
    assert (image.bits, image.channels) == (bits, 3 if channels > 2 else 1)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("default_image", [False, True])
def test_an_animated_png_gives_every_frame_and_is_not_rewritten(tmp_path, channels, default_image):
    frames = noise((3, 9, 11, channels), 8)
    first, *rest = (PIL.Image.fromarray(frame.squeeze()) for frame in frames)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, default_image=default_image)
    image = redjax.read(tmp_path / "a.png")
    np.testing.assert_array_equal(image.frames, frames)
    with pytest.raises(ImageError, match="animation"):
        formats.rewrite((tmp_path / "a.png").read_bytes(), image)


@pytest.mark.parametrize("suffix", ["png", "pgm", "ppm", "tif", "bmp", "webp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_the_same_grey_pixels_give_one_plane_in_any_lossless_format(tmp_path, camera, suffix, mode):
    path = tmp_path / f"picture.{suffix}"
    picture = PIL.Image.fromarray(camera[:40, :50])
    picture.convert("RGB" if (mode, suffix[-1]) == ("P", "m") else mode).save(path, lossless=True)
    image = redjax.read(path.rename(tmp_path / "misnamed.jpg"))
    np.testing.assert_array_equal(list(image.planes()), [camera[:40, :50]])
    assert not image.lossy


def test_netpbm_is_not_rescaled():
    pixels = noise((4, 5, 3), 10)
    image = formats.decode(b"P6\n# note\n5 4\n1023\n" + pixels.astype(">u2").tobytes())
    np.testing.assert_array_equal(image.frames, [pixels])
    assert image.span == 1023


def test_tiff_pages_and_separate_planes(tmp_path):
    pages = noise((2, 3, 6, 7), 16)
    tifffile.imwrite(
        tmp_path / "a.tif", pages, photometric="rgb", planarconfig="separate", compression="lzw"
    )
    np.testing.assert_array_equal(redjax.read(tmp_path / "a.tif").frames, np.moveaxis(pages, 1, -1))


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
@pytest.mark.parametrize(("bits", "signed"), [(8, False), (12, True), (16, False)])
def test_dicom_gives_stored_values_whatever_its_window(tmp_path, syntax, bits, signed):
    frames = noise((2, 40, 48), bits, signed)
    dataset = dicom(frames, bits, photometric="MONOCHROME1", syntax=syntax)
    dataset.RescaleSlope, dataset.RescaleIntercept, dataset.WindowCenter = 2, -1024, 40
    image = redjax.read(save_dicom(tmp_path / "IM0001", dataset))
    np.testing.assert_array_equal(image.frames, frames[..., None])
    np.testing.assert_array_equal(
        list(image.planes()), frames.astype(int) + signed * 2 ** (bits - 1)
    )
    assert (image.bits, image.patient) == (bits, "p1")


def test_dicom_without_a_preamble():
    frames, output = noise((1, 8, 8), 12), io.BytesIO()
    dataset = dicom(frames)
    del dataset.file_meta
    dataset.save_as(output, implicit_vr=True)
    np.testing.assert_array_equal(formats.decode(output.getvalue()).frames, frames[..., None])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "pgm", "webp", "dcm"])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, camera, suffix):
    path = tmp_path / f"cut.{suffix}"
    save_dicom(path, dicom(camera[None], 8)) if suffix == "dcm" else save(path, camera)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match=rf"cut\.{suffix}"):
        redjax.read(path)


def test_what_cannot_be_read_says_why(tmp_path):
    huge = bytearray(png_bytes(noise((1, 1, 1), 8), 8))
    huge[16:24] = struct.pack(">II", 50_000, 50_000)
    tifffile.imwrite(tmp_path / "float.tif", np.zeros((4, 4), np.float32))
    floats = (tmp_path / "float.tif").read_bytes()
    for data, cause in {
        b"": "empty",
        b"text": "not a PNG",
        bytes(huge): "limit",
        floats: "floating",
    }.items():
        with pytest.raises(ImageError, match=cause):
            formats.decode(data)


def independently_decoded(path):
    if path.suffix == ".png":
        w, h, rows, info = png.Reader(bytes=path.read_bytes()).read()
        values = np.array(list(rows))
        indexed = info["planes"] == 1 and not info["greyscale"]
        return np.array(info["palette"])[values] if indexed else values.reshape(h, w, -1)
    if path.suffix == ".jpg":
        return load(path)
    if path.name.startswith("liver"):  # pydicom reads only this copy of the same three masks.
        masks = pydicom.pixels.pixel_array(path.with_name("liver_j2k.dcm"))
        return masks[:, :510, :510] if "nonbyte" in path.name else masks
    return pydicom.pixels.pixel_array(path, raw=True)


@needs_data
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_public_test_files_match_independent_decoders():
    import libjpeg

    paths = sorted((DATA / "formats").glob("*/*"))
    assert len(paths) > 100
    for path in paths:
        if "float" in path.name:
            with pytest.raises(ImageError, match="floating-point"):
                redjax.read(path)
            continue
        ours = np.array(redjax.read(path).frames)
        if path.name == "testorig12.jpg":  # Two lossy decoders upsample colour differently.
            assert np.abs(ours[0] - libjpeg.decode(path, colour_transform=1).astype(int)).mean() < 4
            continue
        theirs = independently_decoded(path)
        ours = ours[..., : theirs.shape[-1]] if path.suffix == ".png" else ours
        np.testing.assert_array_equal(ours.ravel(), theirs.ravel(), path.name)
