import json

import jpeglib
import numpy as np
import PIL.Image
import PIL.PngImagePlugin
import pydicom
import pytest
import tifffile
from pydicom import uid

import redjax
from redjax.data import samples
from tests.files import dicom, load, noise, png_bytes, save, save_dicom

HILL = "--method", "hill", "--payload", 0.4


@pytest.fixture(scope="module")
def colour():
    return samples.picture("chelsea.png", colour=True)[100:175, 100:190].copy()


def assert_embedded(cover, stego):
    assert (stego.shape, stego.dtype) == (cover.shape, cover.dtype)
    assert np.abs(stego.astype(int) - cover).max() == 1


def test_a_folder_keeps_its_names_and_twins_get_different_changes(cli, tmp_path, camera):
    names = ["a.png", "deep/é b.PGM", "deep/c.bmp"]
    for name in names:
        save(tmp_path / "in" / name, camera[:100, :90])
    (tmp_path / "in/notes.txt").write_text("stray")
    status, output, _ = cli("embed", tmp_path / "in", tmp_path / "out", *HILL, "--seed", 5)
    assert (status, output[:13]) == (0, "3 stego files")
    stegos = {name: load(tmp_path / "out" / name) for name in names}
    assert len({stego.tobytes() for stego in stegos.values()}) == 3
    records = list(map(json.loads, (tmp_path / "out/manifest.jsonl").read_text().splitlines()))
    assert len(records) == 3
    for record in records:
        assert (record["method"], record["payload"], record["seed"]) == ("hill", 0.4, 5)
        assert record["change_rate"] == (stegos[record["path"]] != camera[:100, :90]).mean()


def test_it_resumes_and_replaces_nothing_without_force(cli, tmp_path, tiles):
    for number in range(3):
        save(tmp_path / f"in/{number}.png", tiles[number])
    source, out = tmp_path / "in", tmp_path / "in/out"
    cli("embed", source, out, *HILL)
    whole = {path: path.read_bytes() for path in out.iterdir()}
    stamp = (out / "0.png").stat().st_mtime_ns
    (out / "2.png").unlink()
    (out / "manifest.jsonl").write_bytes(whole[out / "manifest.jsonl"][:260])
    assert cli("embed", source, out, *HILL)[0] == 0
    assert (out / "0.png").stat().st_mtime_ns == stamp
    status, _, messages = cli("embed", source, out, *HILL, "--seed", 1)
    assert (status, "--force" in messages) == (2, True)
    assert {path: path.read_bytes() for path in out.iterdir()} == whole
    assert cli("embed", source, out, *HILL, "--seed", 1, "--force")[0] == 0
    assert (out / "0.png").read_bytes() != whole[out / "0.png"]
    status, _, messages = cli("embed", source, source, *HILL, "--force")
    assert (status, "replace the input" in messages) == (2, True)
    np.testing.assert_array_equal(load(source / "0.png"), tiles[0])


def test_bitmaps_keep_their_depth_alpha_and_metadata(tmp_path, colour):
    text = PIL.PngImagePlugin.PngInfo()
    text.add_text("Title", "kept")
    deep = np.dstack([colour, colour[..., 0]]).astype(np.uint16) * 200
    save(tmp_path / "in/text.png", colour, pnginfo=text, dpi=(300, 300))
    save(tmp_path / "in/lossless.webp", colour, lossless=True)
    (tmp_path / "in/deep.png").write_bytes(png_bytes(deep, 16, interlace=True))
    tifffile.imwrite(
        tmp_path / "in/deep.tif",
        deep[..., :3],
        compression="lzw",
        description="kept",
        datetime=True,
    )
    for record in redjax.embed_files(tmp_path / "in", tmp_path / "out", "hill", 0.4):
        cover, stego = (
            redjax.read(tmp_path / side / record["path"]).frames[0] for side in ("in", "out")
        )
        assert_embedded(cover, stego)
        assert (cover[..., 3:] == stego[..., 3:]).all()
    with PIL.Image.open(tmp_path / "out/text.png") as file:
        assert (file.info["Title"], round(file.info["dpi"][0])) == ("kept", 300)
    with tifffile.TiffFile(tmp_path / "out/deep.tif") as file:
        page = file.pages[0]
        assert (page.description, page.compression.name, "DateTime" in page.tags) == (
            "kept",
            "LZW",
            True,
        )


@pytest.mark.parametrize("options", [{"subsampling": 2}, {"subsampling": 1, "progressive": True}])
def test_a_jpeg_reloads_with_its_changes_and_its_own_tables(tmp_path, colour, options):
    source = save(tmp_path / "cover.jpg", colour, quality=83, comment="kept", **options)
    (record,) = redjax.embed_files(source, tmp_path / "stego.jpg", "uerd", 0.4)
    cover, stego = (jpeglib.read_dct(str(tmp_path / name)) for name in ("cover.jpg", "stego.jpg"))
    assert_embedded(cover.Y, stego.Y)
    assert (cover.Y != stego.Y).sum() == record["changes"]
    for field in ("qt", "samp_factor", "Cb", "Cr", "height", "width"):
        np.testing.assert_array_equal(getattr(stego, field), getattr(cover, field))
    assert [m.content for m in stego.markers] == [m.content for m in cover.markers]


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_dicom_keeps_its_tags_and_gets_a_new_uid(tmp_path, tiles, syntax):
    frames = np.array(tiles[:2], np.int16) * 16 - 2048
    source = save_dicom(tmp_path / "in/IM1", dicom(frames, syntax=syntax))
    redjax.embed_files(source, tmp_path / "out", "hill", 0.4)
    cover, stego = pydicom.dcmread(source), pydicom.dcmread(tmp_path / "out/IM1")
    assert_embedded(frames, stego.pixel_array)
    assert stego.file_meta.MediaStorageSOPInstanceUID == stego.SOPInstanceUID
    assert stego.file_meta.TransferSyntaxUID == cover.file_meta.TransferSyntaxUID
    assert stego.keys() == cover.keys()
    assert [e.keyword for e in cover if e != stego[e.tag]] == ["SOPInstanceUID", "PixelData"]


@pytest.mark.parametrize("key", [(9,), (9, 9, 9), (9, 8, 10)])
def test_a_colour_key_stays_on_the_same_pixels(tmp_path, key):
    pixels = noise((64, 64, len(key)), 2) + 8
    pixels = pixels[..., [0, 0, 0]] if key == (9, 9, 9) else pixels
    cover = save(tmp_path / "cover.png", pixels.squeeze(), transparency=key if key[1:] else 9)
    (record,) = redjax.embed_files(cover, tmp_path / "stego.png", "lsbm", 0.4)
    stego = np.atleast_3d(load(tmp_path / "stego.png"))
    np.testing.assert_array_equal((stego == key).all(-1), (pixels == key).all(-1))
    assert (pixels == key).all(-1).any()
    assert record["change_rate"] == pytest.approx(0.2, abs=0.02)


def test_a_tiffs_value_for_no_data_stays_on_the_same_pixels(tmp_path):
    pixels = noise((64, 64), 2, signed=True).astype(np.int16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "-1")])
    redjax.embed_files(tmp_path / "a.tif", tmp_path / "b.tif", "lsbm", 0.4)
    stego = tifffile.imread(tmp_path / "b.tif")
    assert_embedded(pixels, stego)
    np.testing.assert_array_equal(stego == -1, pixels == -1)


def test_a_dicoms_declared_extremes_stay_true_and_unchanged(tmp_path):
    frames = noise((1, 64, 64), 3) + 100
    frames[0, 9, 9] = 200
    dataset = dicom(frames, 8)
    dataset.add_new("SmallestImagePixelValue", "US", 100)
    dataset.add_new("LargestImagePixelValue", "US", 200)
    redjax.embed_files(save_dicom(tmp_path / "a.dcm", dataset), tmp_path / "b.dcm", "lsbm", 0.99)
    stego = pydicom.dcmread(tmp_path / "b.dcm")
    assert (stego.pixel_array.min(), stego.pixel_array.max()) == (100, 200)
    assert (stego.SmallestImagePixelValue, stego.LargestImagePixelValue) == (100, 200)


def test_halved_chroma_is_changed_where_it_is_stored(tmp_path):
    dataset, stored = dicom(noise((1, 64, 64, 3), 8), 8), noise(64 * 64 * 2, 8)
    dataset.PhotometricInterpretation, dataset.PixelData = "YBR_FULL_422", stored.tobytes()
    source = save_dicom(tmp_path / "a.dcm", dataset)
    np.testing.assert_array_equal(
        redjax.read(source).frames[0], pydicom.pixels.pixel_array(source, raw=True)
    )
    (record,) = redjax.embed_files(source, tmp_path / "b.dcm", "lsbm", 0.4)
    stego = np.frombuffer(pydicom.dcmread(tmp_path / "b.dcm").PixelData, np.uint8)
    assert_embedded(stored, stego)
    assert record["change_rate"] == (stego != stored).mean()
    np.testing.assert_allclose((stego != stored).reshape(-1, 4).mean(0), 0.2, atol=0.03)


def test_every_frame_of_a_stack_gets_its_own_changes(tmp_path, tiles):
    stack = np.array([tiles[0]] * 5)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, truncate=True)
    redjax.embed_files(tmp_path / "a.tif", tmp_path / "b.tif", "hill", 0.4)
    stego = tifffile.imread(tmp_path / "b.tif")
    assert_embedded(stack, stego)
    assert len({frame.tobytes() for frame in [stack[0], *stego]}) == 6


def test_chroma_gives_every_component_the_payload(cli, tmp_path, colour):
    source = save(tmp_path / "in/a.jpg", colour, quality=95)
    command = "embed", source, tmp_path / "out", "--method", "uerd", "--payload", 0.4
    assert cli(*command, "--chroma")[0] == 0
    cover, stego = (jpeglib.read_dct(str(tmp_path / side / "a.jpg")) for side in ("in", "out"))
    for name in "Y", "Cb", "Cr":
        assert_embedded(getattr(cover, name), getattr(stego, name))
    assert json.loads((tmp_path / "out/manifest.jsonl").read_text())["chroma"] is True
    assert "--force" in cli(*command)[2]
    assert "for JPEG methods" in cli("embed", source, tmp_path / "out", *HILL, "--chroma")[2]


def test_refusals_give_the_reason_and_spare_the_other_files(cli, tmp_path, tiles):
    lossy = dicom(np.array(tiles[:1]), 8)
    lossy.LossyImageCompression = "01"
    save_dicom(tmp_path / "in/lossy.dcm", lossy)
    save(tmp_path / "in/photo.jpg", tiles[0])
    PIL.Image.fromarray(tiles[0]).quantize(9).save(tmp_path / "in/indexed.png")
    save(tmp_path / "in/good.png", tiles[0])
    (tmp_path / "in/share").symlink_to("unmounted")
    status, _, messages = cli("embed", tmp_path / "in", tmp_path / "out", *HILL)
    assert status == 2
    for reason in ("lossy DICOM", "use juniward", "palette", "link to unmounted", "4 of 5"):
        assert reason in messages
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "good.png",
        "manifest.jsonl",
    ]


def test_help_says_that_it_simulates(cli):
    text = " ".join(cli("embed", "--help")[1].split())
    assert "simulates" in text
    assert "bits per pixel" in text
