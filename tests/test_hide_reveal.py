import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from skimage.metrics import peak_signal_noise_ratio as psnr

import redjax
from redjax.api.presets import preset_settings, resolve
from redjax.data import samples
from redjax.hiding import containers, messages, pictures, shipped
from redjax.hiding.format import blocks, recognise
from redjax.hiding.training import attacks
from tests.files import load, save

FIXTURES = Path(__file__).parent / "fixtures"


def photo(name, width=256, height=256):
    return np.array(PIL.Image.fromarray(samples.picture(name, colour=True)).resize((width, height)))


@pytest.fixture(scope="module")
def carrier():
    return photo("rocket.jpg")  # Mostly sky.


@pytest.fixture(scope="module")
def secret():
    return photo("chelsea.png")


@pytest.fixture
def files(tmp_path, carrier, secret):
    return save(tmp_path / "carrier.png", carrier), save(tmp_path / "secret.png", secret)


def test_evaluate_agrees_with_a_png_revealed_in_a_new_process(cli, tmp_path, carrier, secret):
    paths = save(tmp_path / "in/a.png", carrier), save(tmp_path / "in/b.png", secret)
    scores = []
    for number, pair in enumerate([paths, paths[::-1]]):
        container, revealed = tmp_path / f"{number}.png", tmp_path / f"{number}-revealed.png"
        printed = re.findall(r"[\d.]+(?= dB)", cli("hide", *pair, "-o", container)[1])
        if number:
            command = [sys.executable, "-m", "redjax", "reveal", container, "-o", revealed]
            subprocess.run(command, check=True)
        else:
            cli("reveal", container, "-o", revealed)
        scores.append([psnr(load(pair[0]), load(container)), psnr(load(pair[1]), load(revealed))])
        np.testing.assert_allclose(np.array(printed, float), scores[-1], atol=0.01)
    keys = f"data.path={tmp_path}/in", f"out={tmp_path}", "scored_attacks=noise 1,jpeg 75"
    results = json.loads(cli("evaluate", "dra", *keys, "--json")[1])
    # Each container has its own salt, and so its own rounding errors.
    np.testing.assert_allclose(
        [results[k]["psnr"] for k in ("container", "secret")], np.mean(scores, 0), atol=0.15
    )
    lost = {"psnr": 0, "ssim": 0, "mse": 255**2, "ape": 255, "found": 0}
    assert results["attacks"]["jpeg 75"] == lost
    assert 0.8 < results["attacks"]["noise 1"]["ssim"] < results["secret"]["ssim"]
    flat = [psnr(x, np.full_like(x, x.mean((0, 1)).round())) for x in (carrier, secret)]
    assert results["flat_patch"]["psnr"] == pytest.approx(np.mean(flat))
    assert (
        results["attacks"]["noise 1"]["psnr"]
        > results["baselines"]["lsb"]["attacks"]["noise 1"]["psnr"] + 8
    )
    assert [redjax.read(path).format for path in results["plots"]] == ["png"] * 4


def test_the_secret_does_not_show_in_a_sky(carrier, secret):
    container = redjax.hide(carrier, secret)
    assert psnr(carrier, container) > 40
    difference = np.abs(container.astype(float) - carrier).mean(-1)
    detail = np.hypot(*np.gradient(secret.mean(-1)))
    for clue in secret.mean(-1), detail:
        assert abs(np.corrcoef(difference.ravel(), clue.ravel())[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("model", "attack", "strength", "floor"),
    [
        ("dra", "noise", 2.55, 26),
        ("dra", "salt_pepper", 0.05, 29),
        ("dra", "mask", 0b1101, 22),
        ("dra", "mask", attacks.CENTRE, 26),
        ("dra_paper", "clean", 0, 37),
        ("dra_paper", "noise", 2.55, 27),
        ("dra_paper", "salt_pepper", 0.2, 27),
        ("dra_paper", "mask", 0b1101, 22),
        ("dra_robust", "noise", 10, 24),
        ("dra_robust", "jpeg", 75, 23),
        ("dra_robust", "pca", 58, 23),
    ],
)
def test_damage_is_survived(carrier, secret, model, attack, strength, floor):
    container = shipped.codec(model).hide(carrier, secret, salt=b"salted")
    damaged = attacks.damage(container, attack, strength)
    assert psnr(secret, redjax.reveal(damaged)) > floor


def test_the_papers_networks_add_to_the_linear_path(carrier, secret):
    scores = []
    for codec in shipped.codec("dra_paper"), shipped.codec("dra_paper").linear():
        damaged = attacks.damage(codec.hide(carrier, secret, salt=b"salted"), "noise", 2.55)
        scores.append(psnr(secret, messages.reveal([codec], damaged, "")))
    assert scores[0] > scores[1] + 1


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (255, 0, 0)])
def test_flat_carriers_work(secret, colour):
    flat = np.full_like(secret, colour)
    container = redjax.hide(flat, secret)
    assert psnr(flat, container) > 30
    assert psnr(secret, redjax.reveal(container)) > 35


def test_an_odd_size_with_alpha_and_the_secret_at_its_own_size():
    carrier = np.dstack([photo("rocket.jpg", 601, 267), photo("coffee.png", 601, 267)[..., 0]])
    secret = photo("chelsea.png", 601, 267)
    container = redjax.hide(carrier, secret)
    np.testing.assert_array_equal(container[..., 3], carrier[..., 3])
    assert psnr(carrier[..., :3], container[..., :3]) > 40
    assert psnr(secret, redjax.reveal(container)) > 38


@pytest.mark.parametrize("model", ["dra", "dra_paper"])
def test_the_decoders_windows_leave_no_seams(carrier, secret, monkeypatch, model):
    container = redjax.hide(carrier, secret, model=model)
    whole = redjax.reveal(container)
    monkeypatch.setattr(containers, "_WINDOW", 20)
    assert psnr(whole, redjax.reveal(container)) > 50


def test_a_large_grey_secret_is_shrunk_in_its_own_shape_and_hide_says_so(camera, caplog):
    revealed = redjax.reveal(redjax.hide(camera[::2, ::2], camera[:256]))
    assert revealed.ndim == 2
    assert revealed.shape[1] / revealed.shape[0] == pytest.approx(2, abs=0.03)
    assert f"shrunk from 512x256 to {revealed.shape[1]}x{revealed.shape[0]}" in caplog.text


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_made_upright(tmp_path, secret, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "a.jpg", secret[:40], exif=exif)
    with PIL.Image.open(path) as file:
        np.testing.assert_array_equal(
            pictures.read_secret(path).pixels, PIL.ImageOps.exif_transpose(file)
        )


def test_no_secret_a_wrong_key_or_a_resized_container_gives_a_message(
    cli, files, tmp_path, monkeypatch
):
    container, out = tmp_path / "container.png", tmp_path / "out.png"
    cli("hide", *files, "-o", container, "--key", "café")
    PIL.Image.open(container).resize((272, 272)).save(tmp_path / "resized.png")
    for arguments in (
        [files[0]],
        [container],
        [container, "--key=cafe"],
        [tmp_path / "resized.png", "--key=café"],
    ):
        status, _, messages = cli("reveal", *arguments, "-o", out)
        assert (status, "found no secret" in messages, out.exists()) == (1, True, False)
    monkeypatch.setenv("REDJAX_KEY", "cafe\N{COMBINING ACUTE ACCENT}")
    assert cli("reveal", container, "-o", out)[0] == 0
    monkeypatch.delenv("REDJAX_KEY")
    monkeypatch.setattr("typer.prompt", lambda *_, **__: "café")
    assert cli("reveal", container, "-o", out, "--ask-key", "--force")[0] == 0


def test_a_jpeg_is_written_only_if_the_secret_survives_it(cli, files, tmp_path):
    out = tmp_path / "container.jpg"
    status, _, messages = cli("hide", *files, "-o", out)
    assert (status, "would not survive" in messages, out.exists()) == (2, True, False)
    assert cli("hide", *files, "-o", out, "--model", "dra_robust")[0] == 0
    assert psnr(load(files[1]), redjax.reveal(load(out))) > 25
    assert "--force" in cli("hide", *files, "-o", out, "--model", "dra_robust")[2]
    assert "replace the input" in cli("hide", *files, "-o", files[0], "--force")[2]


def test_unusable_arrays_name_their_cause(carrier, secret):
    with pytest.raises(ValueError, match="at least 128"):
        redjax.hide(carrier[:100], secret)
    with pytest.raises(ValueError, match="uint8"):
        redjax.hide(carrier, secret / 255)


@pytest.mark.parametrize("model", ["dra", "dra_robust"])
def test_containers_of_format_1_reveal(model):
    container = load(FIXTURES / f"container-1-{model}.png")
    assert psnr(photo("chelsea.png", 96, 64), redjax.reveal(container, "fixture")) > 30
    with pytest.raises(ValueError, match="already holds a secret"):
        redjax.hide(container, container, "another")


@pytest.mark.parametrize("model", shipped.NAMES)
def test_a_container_is_no_carrier_and_an_overwritten_secret_is_not_revealed(
    carrier, secret, model
):
    codec = shipped.codec(model)
    container = codec.hide(carrier, secret, salt=b"salted")
    assert recognise.holds_container(container)
    with pytest.raises(ValueError, match="already holds a secret"):
        redjax.hide(container, secret, "another")
    # The first header, over the slots of a second container.
    other = codec.hide(carrier, secret, salt=b"pepper")
    header = blocks.BASIS[list(codec.system.profile.header)]
    difference = blocks.split(container.astype(float) - other) @ header.T @ header
    mixed = (other + blocks.join(difference)).round().clip(0, 255).astype(np.uint8)
    with pytest.raises(redjax.NoSecretError, match="overwritten"):
        redjax.reveal(mixed)


def test_two_containers_of_one_pair_share_nothing(carrier, secret):
    first, second = (redjax.hide(carrier, secret) - carrier.astype(float) for _ in range(2))
    # They do share what was taken out of the carrier.
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] < 0.5


def test_a_model_of_ones_own_trains_and_its_containers_name_it(tmp_path, carrier, secret):
    settings = {
        "steps": 2,
        "crop": 128,
        "batch_size": 2,
        "val_images": 2,
        "init": "dra",
        "out": tmp_path / "run",
    }
    model = redjax.train(
        "dra", settings | {"data.path": "samples:colour", "data.resize": None, "attacks": "noise"}
    )
    redjax.export(tmp_path / "run", tmp_path / "mine.safetensors")
    container = redjax.hide(carrier, secret, model=model)
    assert psnr(secret, redjax.reveal(container, model=tmp_path / "mine.safetensors")) > 30
    with pytest.raises(ValueError, match="another model"):
        redjax.reveal(container)


def test_the_papers_networks_learn_and_a_run_of_them_hides(tmp_path, carrier, secret):
    settings = {"steps": 40, "crop": 32, "batch_size": 8, "model.width": 4, "val_images": 4}
    settings |= {"data.path": "samples:colour", "data.resize": 64, "attacks": "noise"}
    settings |= {"optimizer.learning_rate": 5e-3, "validate_every": 10, "log_every": 10}
    model = redjax.train("dra_paper", settings | {"out": tmp_path})
    history = model.run.history()
    scores = [record["val/secret_psnr"] for record in history if "val/secret_psnr" in record]
    assert scores[-1] > scores[0] + 0.02
    assert {"train/container_loss", "train/secret_loss"} <= history[0].keys()
    small = carrier[:128, :128], secret[:128, :128]
    assert psnr(small[1], redjax.reveal(redjax.hide(*small, model=model), model=model)) > 33


def test_keys_that_a_model_does_not_read_are_named():
    assert "model.layout" in resolve(preset_settings("dra_paper")).unused_keys()
    assert "model.layout" not in resolve(preset_settings("dra_paper_literal")).unused_keys()
