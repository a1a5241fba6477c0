import hashlib
import json
import os
import re
import tracemalloc

import numpy as np
import PIL.Image
import PIL.ImageDraw
import psutil
import pytest

import redjax
from benchmarks import checks_places as places
from redjax.data import samples
from redjax.data.planes import Plane
from tests.files import ROOT, dicom, save, save_dicom, words


def soft(name, colour=False):
    """A real picture at 256 px, scaled as the shipped models' smoother sources were."""
    picture = PIL.Image.fromarray(samples.picture(name, colour).squeeze())
    return np.array(picture.resize((256, 256), PIL.Image.BILINEAR))


@pytest.fixture(scope="module")
def cover():
    return soft("rocket.jpg")


@pytest.fixture(scope="module")
def stego(cover):
    return redjax.embed(cover, "lsbm", 0.4)


def verdicts(paths, **options):
    return {os.path.split(r["path"])[1]: r["verdict"] for r in redjax.scan(paths, **options)}


def test_it_works_out_of_the_box_and_its_status_says_what_it_found(cli, tmp_path, cover, stego):
    paths = {
        "clean": save(tmp_path / "a.png", cover),
        "stego": save(tmp_path / "deep/.b.png", stego),
    }
    paths |= {"unsure": save(tmp_path / "c.png", cover[:20]), "error": tmp_path / "d.jpg"}
    paths["error"].write_bytes(save(paths["error"], cover).read_bytes()[:2000])
    (tmp_path / "notes.txt").write_text("stray")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    before = {path: path.read_bytes() for path in paths.values()}
    status, output, messages = cli("scan", tmp_path, "--json")
    results = {record["verdict"]: record for record in map(json.loads, output.splitlines())}
    assert {verdict: record["path"] for verdict, record in results.items()} == {
        v: str(p) for v, p in paths.items()
    }
    assert (status, len(output.splitlines()), results["error"]["score"]) == (1, 4, None)
    assert results["stego"]["score"] > results["clean"]["score"]
    assert "usually finds" in results["clean"]["reason"]
    assert "95% interval" in messages
    assert messages.splitlines()[-1].endswith("1 passed over, as not images")
    assert cli("scan", paths["stego"])[2] == ""
    assert results["clean"]["checked"] == [
        *("structure", "metadata", "low_bits", "container", "replaced_bits", "network")
    ]
    assert [finding["check"] for finding in results["stego"]["findings"]] == ["network"]
    for verdict, record in results.items():
        assert record["sha256"] == hashlib.sha256(before[paths[verdict]]).hexdigest()
    assert [cli("scan", paths[name])[0] for name in ("clean", "error", "unsure")] == [0, 2, 3]
    assert before == {path: path.read_bytes() for path in paths.values()}


def test_jpeg_files_and_our_own_containers_are_found(tmp_path):
    picture = soft("rocket.jpg", colour=True)
    redjax.embed_files(
        save(tmp_path / "a.jpg", soft("rocket.jpg"), quality=75),
        tmp_path / "out/b.jpg",
        "nsf5",
        0.8,
    )
    save(tmp_path / "c.png", redjax.hide(picture, picture[::-1], key="unknown"))
    assert [name for name, v in verdicts(tmp_path).items() if v == "stego"] == ["c.png", "b.jpg"]
    assert verdicts(tmp_path / "a.jpg") == {"a.jpg": "clean"}
    for path in (tmp_path / "c.png", ROOT / "tests/fixtures/container-1-dra.png"):
        assert redjax.scan(path)[0]["findings"][0]["check"] == "container"


def test_a_white_image_a_screenshot_and_a_phone_photo_are_never_stego(tmp_path):
    save(tmp_path / "white.png", np.full((300, 400, 3), 255, np.uint8))
    screen = PIL.Image.new("RGB", (800, 600), "#f4f5f7")
    draw = PIL.ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 800, 40), "#2050a0")
    for line in range(20):
        draw.text(
            (20, 60 + 25 * line), "The quick brown fox jumps over it. " * 2, "black", font_size=15
        )
    screen.save(tmp_path / "screen.png")
    photo = PIL.Image.fromarray(samples.picture("motorcycle_left.png", colour=True))
    photo.save(
        tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[photo.reduce(4)], quality=92
    )
    found = verdicts(tmp_path)
    assert found["white.png"] == found["screen.png"] == "unsure"
    assert found["phone.jpg"] != "stego"


def test_the_same_pixels_score_the_same_in_any_lossless_format(tmp_path, stego):
    for name in ("a.png", "a.pgm", "a.tif", "a.bmp"):
        save(tmp_path / name, stego)
    save(tmp_path / "rgb.webp", np.dstack([stego] * 3), lossless=True)
    save(tmp_path / "rgba.png", np.dstack([stego] * 3 + [np.full_like(stego, 255)]))
    save_dicom(tmp_path / "IM1", dicom(stego[None], 8))
    results = redjax.scan(tmp_path)
    assert len(results) == 7
    assert len({(result["verdict"], result["score"]) for result in results}) == 1


def test_one_frame_or_one_channel_is_enough_and_one_of_many_is_never_clean(tmp_path):
    cover = soft("moon.png")
    stego = redjax.embed(cover, "lsbm", 0.8)
    save_dicom(tmp_path / "clean.dcm", dicom(np.array([cover] * 12), 8))
    save_dicom(tmp_path / "frame.dcm", dicom(np.array([cover] * 3 + [stego, cover]), 8))
    save_dicom(tmp_path / "many.dcm", dicom(np.array([cover] * 60 + [stego]), 8))
    save(tmp_path / "channel.png", np.dstack([cover, cover, stego]))
    found = verdicts(tmp_path)
    assert found.pop("many.dcm") != "clean"
    assert found == {"channel.png": "stego", "clean.dcm": "clean", "frame.dcm": "stego"}


def test_what_a_model_does_not_know_is_unsure_with_advice(tmp_path, cover):
    save_dicom(tmp_path / "a.dcm", dicom(cover[None].astype(np.uint16) * 16))
    save(tmp_path / "b.webp", cover, quality=80)
    save(tmp_path / "c.jpg", cover)
    save(tmp_path / "d.png", np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8))
    causes = ["12 bits.*train site", "lossy", "without --model", "unlike.*train site"]
    for result, cause in zip(redjax.scan(tmp_path, "xray"), causes, strict=True):
        assert result["verdict"] == "unsure"
        assert re.search(cause + ".*Passed: structure, metadata", result["reason"])
    noise = np.random.default_rng(0).integers(0, 2, (256, 256), np.uint8) * 255
    (result,) = redjax.scan(save(tmp_path / "e.jpg", noise, quality=10), "jpeg")
    assert "train site_jpeg" in result["reason"]


def test_a_file_with_bytes_that_are_not_accounted_for_is_never_clean(cover):
    files = [places.png(cover, extra) for extra in (b"", places.chunk(b"abCd", b"\1\2\3\4\5"))]
    assert [row["verdict"] for row in redjax.scan(files)] == ["clean", "unsure"]


def test_a_long_file_is_never_held_decoded():
    frame = samples.picture("moon.png")[:256, :256, 0] * np.uint16(8)
    data = places.dicom(places.data_set(np.array([frame] * 150), 12))
    redjax.scan(places.dicom(places.data_set(frame, 12)))
    tracemalloc.start()
    (row,) = redjax.scan(data, "xray")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "replaced_bits" in row["checked"]
    assert peak < len(data) / 2


def test_images_that_cannot_be_read_are_not_passed_over(tmp_path, cover):
    for name in ("a.gif", "b.jp2", "c.avif"):
        save(tmp_path / name, cover)
    (tmp_path / "notes.txt").write_text("stray")
    assert verdicts(tmp_path) == dict.fromkeys(["a.gif", "b.jp2", "c.avif"], "unsure")


def test_a_text_in_a_photographs_first_rows_and_in_a_12_bit_file_is_found(tmp_path, cover):
    photo = samples.picture("astronaut.png", colour=True)
    bits = np.unpackbits(np.frombuffer(b"Meet me by the old mill at nine. " * 60 + b"\0", np.uint8))
    photo.ravel()[: len(bits)] = photo.ravel()[: len(bits)] & 254 | bits
    save(tmp_path / "a.png", photo)
    deep = redjax.embed(cover.astype(np.uint16) + 2000, "lsbr", 0.4, bits=12)
    save_dicom(tmp_path / "b.dcm", dicom(deep[None]))
    first, second = redjax.scan(tmp_path)
    assert first["verdict"] == second["verdict"] == "stego"
    assert [(each["kind"], each["bytes"]) for each in first["findings"]] == [("text", 1980)]
    assert second["findings"][0]["check"] == "replaced_bits"


def test_a_rate_that_the_calibration_cannot_support_is_refused(cli, tmp_path, cover):
    status, output, messages = cli("scan", save(tmp_path / "a.png", cover), "--false-alarm", 0.0001)
    assert (status, output) == (2, "")
    assert "at least 9999 clean" in messages


def test_the_map_shows_where_the_changes_are(cover, stego):
    model, half = redjax.load("spatial"), np.hstack([stego[:, :128], cover[:, 128:]])
    changes = model.scorer().change_map(Plane(half))
    assert changes[:, :32].mean() > 1.5 * changes[:, 32:].mean()


def test_a_long_scan_holds_its_memory(tmp_path, cover):
    whole = save(tmp_path / "a.jpg", cover)
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:999])
    paths = [whole, tmp_path / "cut.jpg"] * 100
    redjax.scan(paths[:8])
    resident = psutil.Process().memory_info().rss
    tracemalloc.start()
    results = redjax.scan(paths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [result["verdict"] == "error" for result in results] == [False, True] * 100
    # The decoded planes of a hundred files would take 20 MB, and their activations over 1 GB.
    assert peak < 15e6
    assert psutil.Process().memory_info().rss - resident < 400e6


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Smooth 12-bit DICOM files of sixty patients."""
    folder, source = (
        tmp_path_factory.mktemp("site"),
        samples.picture("moon.png")[..., 0].astype(np.float32),
    )
    large = np.array(PIL.Image.fromarray(source).resize((2048, 2048), PIL.Image.BICUBIC))
    for number in range(60):
        tile = large[number // 8 * 250 :, number % 8 * 250 :][:64, :64] + 1500
        save_dicom(
            folder / f"IM{number}",
            dicom(tile.round().astype(np.uint16)[None], patient=f"p{number}"),
        )
    return folder


SITE = {"steps": 30, "batch_size": 8, "crop": 32, "data.min_val": 24, "stego.curriculum": []}


def test_a_site_model_scans_12_bit_dicom(cli, site, tmp_path):
    status, output, messages = cli(
        "train", "site", f"data.path={site}", f"out={tmp_path}/run", *words(SITE)
    )
    assert status == 0, messages
    assert "expect an error" in messages
    assert "P_E" in output
    model = tmp_path / "site.safetensors"
    cli("export", tmp_path / "run", "-o", model)
    assert str(site).encode() not in model.read_bytes()
    redjax.embed_files(site, tmp_path / "stego", "suniward", 0.4)
    clean, stego = (
        list(verdicts(f, model=model, false_alarm=0.05).values())
        for f in (site, tmp_path / "stego")
    )
    assert clean.count("clean") >= 50
    assert stego.count("stego") >= 50


def test_a_model_that_misses_most_stego_files_never_says_clean(site, tmp_path):
    model = redjax.train(
        "site", SITE | {"data.path": site, "out": tmp_path, "stego.payload": 0.0001}
    )
    results = redjax.scan(site, model, false_alarm=0.05)
    assert "clean" not in {result["verdict"] for result in results}
    assert any("misses most" in result["reason"] for result in results)
