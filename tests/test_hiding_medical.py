"""Grey, deep and DICOM carriers, and secrets as viewers show them. One size compiles once."""

import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile
from skimage.metrics import peak_signal_noise_ratio as psnr

import redjax
from redjax.data import samples
from redjax.hiding.format import recognise
from redjax.hiding.training.attacks import damage
from tests.files import dicom, load, png_bytes, save, save_dicom


@pytest.fixture(scope="module")
def smooth():
    """Two grey pictures that are as smooth as X-rays."""
    pictures = (samples.picture(name)[..., 0] for name in ("moon.png", "camera.png"))
    return [np.array(PIL.Image.fromarray(x).resize((96, 96)).resize((256, 256))) for x in pictures]


@pytest.fixture(scope="module")
def slice_(smooth):
    """12 bits, with noise, and a border at the floor as around a CT slice."""
    values = 14.0 * smooth[0] + np.random.default_rng(0).normal(100, 20, (256, 256))
    return np.pad(values[20:-20, 20:-20].clip(0).astype(np.uint16), 20)


@pytest.fixture
def secret(tmp_path, smooth):
    return save(tmp_path / "secret.png", smooth[1])


def revealed(container):
    return redjax.reveal_file(container, container.with_name("revealed.png"), force=True)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_grey_carrier_gives_a_grey_container(smooth, channels):
    carrier, secret = (x if channels == 1 else np.dstack([x] * 3) for x in smooth)
    container = redjax.hide(carrier, secret)
    assert container.shape == carrier.shape
    assert not np.ptp(np.atleast_3d(container), axis=2).any()
    assert recognise.holds_container(np.atleast_3d(container))
    assert psnr(carrier, container) > 40
    assert psnr(secret, redjax.reveal(container)) > 36
    assert psnr(secret, redjax.reveal(damage(np.atleast_3d(container), "salt_pepper", 0.02))) > 25


@pytest.mark.parametrize("name", ["12-in-16.png", "16.png", "inverted.tif"])
def test_a_deep_file_keeps_its_depth_and_its_look(tmp_path, slice_, smooth, secret, name):
    carrier, container = tmp_path / name, tmp_path / f"container-{name}"
    values = slice_ * (1 if "12" in name else 16)
    if name.endswith("tif"):
        tifffile.imwrite(carrier, values, photometric="miniswhite")
    else:
        carrier.write_bytes(png_bytes(values[..., None], 16))
    redjax.hide_file(carrier, secret, container)
    before, after = redjax.read(carrier), redjax.read(container)
    assert (after.format, after.bits, after.colour) == (before.format, 16, before.colour)
    assert psnr(before.frames[0], after.frames[0], data_range=int(values.max())) > 42
    assert int(after.frames[0].max()).bit_length() == int(values.max()).bit_length()
    assert psnr(smooth[1], revealed(container)) > 40


def test_a_dicom_container_keeps_its_tags_and_other_frames(tmp_path, slice_, smooth, secret):
    frames = np.stack([slice_, slice_.T]).astype(np.int16) - 2048
    carrier = save_dicom(tmp_path / "slice.dcm", dicom(frames))
    redjax.hide_file(carrier, secret, tmp_path / "container.dcm")
    before, after = pydicom.dcmread(carrier), pydicom.dcmread(tmp_path / "container.dcm")
    changed = {element.keyword for element in before if after[element.tag] != element}
    assert changed == {"PixelData", "SOPInstanceUID"}
    np.testing.assert_array_equal(after.pixel_array[1], frames[1])
    assert (after.pixel_array[0] - frames[0]).std() < 25
    assert recognise.holds_container(after.pixel_array[0][..., None])
    assert psnr(smooth[1], revealed(tmp_path / "container.dcm")) > 40
    with pytest.raises(ValueError, match="container of a DICOM carrier"):
        redjax.hide_file(secret, secret, tmp_path / "other.dcm")


def test_what_is_hidden_and_what_carries_is_what_a_viewer_shows(tmp_path, smooth):
    white_is_zero, deep = tmp_path / "fax.tif", tmp_path / "12-in-16.png"
    tifffile.imwrite(white_is_zero, 255 - smooth[0], photometric="miniswhite")
    deep.write_bytes(png_bytes((smooth[1] * (4095 / 255)).round().astype(int)[..., None], 16))
    for number, (secret, wanted) in enumerate([(white_is_zero, smooth[0]), (deep, smooth[1])]):
        container = tmp_path / f"{number}.tif"
        redjax.hide_file(white_is_zero, secret, container)
        assert psnr(smooth[0], load(container)) > 40
        assert psnr(wanted, revealed(container)) > 36


def test_a_ycbcr_tiff_keeps_its_colours(tmp_path):
    photo = samples.picture("chelsea.png", colour=True)[:256, :256]
    PIL.Image.fromarray(photo).convert("YCbCr").save(tmp_path / "a.tif")
    redjax.hide_file(tmp_path / "a.tif", tmp_path / "a.tif", tmp_path / "b.png")
    assert psnr(photo, load(tmp_path / "b.png")) > 38
    assert psnr(photo, revealed(tmp_path / "b.png")) > 35
