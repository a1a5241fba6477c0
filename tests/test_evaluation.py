"""Figures must mean what they say. A network of one layer keeps these trainings short."""

import json
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import redjax
from redjax.api import training
from redjax.api.evaluation import evaluation_config
from redjax.api.presets import resolve
from redjax.api.tasks import make_task
from redjax.core.digests import digest
from redjax.data import samples
from redjax.data.config import DataConfig
from redjax.data.dataset import Dataset
from redjax.data.planes import coefficient_planes
from redjax.detect.stego_sources import DetectionSet, cover_planes, stego_planes
from redjax.io.model_file import read_model, write_model
from tests.files import save, words

QUICK = {"model.name": "quick", "steps": 2, "batch_size": 8, "crop": 32, "calibrate": False}
LSBM = {"stego.method": "lsbm"}


class Quick(redjax.Network):
    @nn.compact
    def logits(self, images, *, train):
        x = jnp.abs(jnp.diff(images, 2, axis=1)).mean((1, 2))
        return nn.Dense(2)(nn.Dropout(0.1, deterministic=not train)(x))


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("redjax.report.plots._save", lambda *_: None)
    redjax.add_detector("quick", Quick)


@pytest.fixture
def scored(monkeypatch):
    """Evaluates, and gives the names of the covers that it would score."""

    def names(config, scorer, dataset, items, *_):
        return {item.name for item in items}

    monkeypatch.setattr("redjax.detect.evaluation.evaluate", names)
    return redjax.evaluate


def held_out(folder, **settings):
    return {item.name for item in Dataset(DataConfig(str(folder), **settings)).splits["test"]}


def as_first_release(run):
    """Take from a run's files all that the first release did not write."""
    dataset = Dataset(redjax.load(run).config.data)
    items, manifest = dataset.splits["train"] + dataset.splits["val"], run / "run.json"
    stored = json.loads(manifest.read_text())
    patients = [digest([dataset.config.path, i.name[:8]]) for i in items if "_" in i.name]
    stored["seen"] = [item.digest for item in items] + patients
    del stored["config"]["data"]["version"], stored["config"]["stego"]["chroma"]
    manifest.write_text(json.dumps(stored))
    variables, description = read_model(run / "model.safetensors")
    del description["seen"], description["chroma"], description["config"]["data.version"]
    write_model(run / "model.safetensors", variables, description)


@pytest.mark.parametrize("version", [1, 2])
def test_no_patient_of_a_run_is_scored_in_any_folder(covers, tmp_path, tiles, scored, version):
    run = tmp_path / "run"
    redjax.train(QUICK | LSBM | {"data.path": covers, "out": run, "data.version": version})
    if version == 1:
        as_first_release(run)
    for number, tile in enumerate(tiles):  # Other images of the same twenty patients
        save(tmp_path / f"other/{number // 2:08}_{number % 2 + 2:03}.png", tile.T)
    test = held_out(covers)
    assert scored(run) == scored(run, {"data.resize": 48}) == test
    others = scored(run, {"data.path": "other"})
    assert {name[:8] for name in others} == {name[:8] for name in test}
    for name in others:
        (tmp_path / "other" / name).unlink()
    with pytest.raises(ValueError, match="has seen every image"):
        scored(run, {"data.path": "other"})

    redjax.export(run, "model.safetensors")
    moved = shutil.copytree(covers, tmp_path / "moved")
    assert scored("model.safetensors", {"data.path": moved, "data.resize": 48}) == test
    stored = (tmp_path / "model.safetensors").read_bytes()
    for patient in {path.name[:8] for path in covers.iterdir()}:
        assert f"{patient}_".encode() not in stored
        assert digest([patient])[:12].encode() not in stored


def test_the_first_releases_files_know_their_images_at_any_size(tmp_path, tiles, scored, caplog):
    for number, tile in enumerate(tiles):
        save(tmp_path / f"in/{number}.png", tile)
    settings = QUICK | LSBM | {"data.path": "in", "data.resize": 48, "out": "run"}
    redjax.train(settings | {"data.version": 1})
    as_first_release(tmp_path / "run")
    test = held_out(tmp_path / "in", resize=48, version=1)
    assert test != held_out(tmp_path / "in")
    assert scored("run", {"data.resize": None}) == test
    file = shutil.copy("run/model.safetensors", "model.safetensors")
    assert scored(file, {"data.path": "in", "data.resize": 56}) == test
    assert redjax.train(settings).config.data.version == 1
    assert "has finished already" in caplog.text
    for number in range(5):
        (tmp_path / f"in/{number}.png").unlink()
    with pytest.raises(ValueError, match="does not record which images"):
        scored(file, {"data.path": "in"})


def test_a_run_has_seen_what_its_first_model_has(covers, scored):
    redjax.train(QUICK | LSBM | {"data.path": covers, "out": "first"})
    redjax.train(QUICK | LSBM | {"data.path": "samples:", "init": "first", "out": "second"})
    assert scored("second", {"data.path": covers}) == held_out(covers)


def test_init_brings_the_settings_that_its_weights_need(covers, monkeypatch):
    def stop(config):
        raise KeyboardInterrupt(config.model)

    monkeypatch.setattr(training.TASKS["detect"], "make_task", stop)
    for preset, first in {"rednet_paper": "rednet", "site_jpeg": "jpeg"}.items():
        with pytest.raises(KeyboardInterrupt) as stopped:
            redjax.train(preset, {"init": first, "data.path": covers})
        assert stopped.value.args[0] == redjax.load(first).config.model


@pytest.fixture(scope="module")
def alaska(tmp_path_factory):
    """Colour JPEG files in ALASKA2's layout."""
    folder, picture = tmp_path_factory.mktemp("alaska"), samples.picture("astronaut.png", True)
    for number in range(20):
        tile = picture[number // 5 * 64 :, number % 5 * 64 :][:64, :64]
        save(folder / f"Cover/{number:05}.jpg", tile, quality=95, subsampling=0)
    save(folder / "Test/0001.jpg", picture[-64:, -64:])
    for seed, name in enumerate(["JUNIWARD", "UERD"]):
        redjax.embed_files(folder / "Cover", folder / name, "nsf5", 0.4, seed)
    return folder


@pytest.mark.parametrize("chroma", [False, True])
def test_a_payload_means_the_same_planes_in_training_evaluation_and_embed(alaska, chroma):
    settings = QUICK | {"data.path": alaska / "Cover", "stego.method": "nsf5"}
    config = resolve(settings | ({"stego.chroma": True} if chroma else {}))
    dataset = DetectionSet(config, chroma=True)
    item, options = dataset.cache.items[0], {"chroma": True} if chroma else {}
    redjax.embed_files(alaska / "Cover" / item.name, "out", "nsf5", 0.4, **options)
    written = coefficient_planes(Path("out", item.name).read_bytes())
    for stegos in (written, stego_planes(config, dataset, item)):
        pairs = zip(cover_planes(dataset, item), stegos, strict=True)
        assert [(a.values != b.values).any() for a, b in pairs] == [True, chroma, chroma]
    task = make_task(config)
    tables = {table.tobytes() for table in task.batch(0, range(32)).table}
    assert (len(tables), task.describe()["chroma"]) == (1 + chroma, chroma)


def test_alaska2_trains_and_is_scored_as_pairs(alaska, cli):
    task = make_task(resolve(QUICK | {"data.path": alaska, "crop": 64}))
    batch = task.batch(0, range(28))
    assert (batch.cover != batch.stego).any((1, 2)).all()
    assert (len(np.unique(batch.cover, axis=0)), len(np.unique(batch.stego, axis=0))) == (14, 28)
    model = redjax.train(QUICK | {"data.path": alaska, "out": "run"})
    assert not model.scorer().chroma
    results = redjax.evaluate(model)
    assert (results["covers"], results["stegos"]) == (2, 4)
    assert results["stego"] == "ready-made stego images in JUNIWARD, UERD"
    assert redjax.evaluate(model, {"data.stego_folders": "uerd"})["stegos"] == 2
    for word in ("stego.payload=0.4", "stego.method=uerd", "stego.draws=3"):
        for command in (["evaluate", "run"], ["train", "rednet", f"data.path={alaska}"]):
            status, _, messages = cli(*command, word)
            assert (status, f"{word} would have no effect" in messages) == (2, True)
    status, output, messages = cli("study", "jpeg", f"data.path={alaska}")
    assert (status, output, "embedders=juniward would have no effect" in messages) == (2, "", True)
    covers = f"data.path={alaska}/Cover", "stego.method=nsf5"
    assert "keep their own quality" in cli("evaluate", "run", *covers, "data.jpeg_quality=90")[2]


@pytest.mark.parametrize(("name", "method"), [("xray", "juniward"), ("jpeg", "hill")])
def test_a_method_of_the_other_domain_is_named(covers, cli, name, method):
    status, _, messages = cli("evaluate", name, f"data.path={covers}", f"stego.method={method}")
    assert status == 2
    assert f"method, which stego.method={method} is not" in messages


def test_a_figure_for_an_embedder_holds_no_containers():
    trained = redjax.load("spatial").config
    assert evaluation_config(trained, {}).containers == 0.2
    assert evaluation_config(trained, {"stego.method": "hill"}).containers == 0
    assert evaluation_config(trained, {"stego.method": "hill", "containers": 0.5}).containers == 0.5


def test_dropout_differs_from_step_to_step(covers):
    task = make_task(resolve(QUICK | LSBM | {"data.path": covers, "stego.payload": 1e-9}))
    variables, batch = task.init(jax.random.key(0)), task.batch(0, range(16))
    loss = jax.jit(lambda seed: task.loss(variables, batch, jax.random.key(seed))[0])
    assert loss(0) == loss(0) != loss(1)


def test_a_plugins_mistake_in_training_names_its_line(covers, tmp_path, cli):
    lines = [
        "import flax.linen as nn, redjax",
        "class Wrong(redjax.Network):",
        "    @nn.compact",
        "    def logits(self, images, *, train):",
        "        return nn.Dropout(0.1)(images)",
        "redjax.add_detector('wrong', Wrong)",
    ]
    (tmp_path / "wrong.py").write_text("\n".join(lines))
    settings = words(QUICK | LSBM | {"data.path": covers, "model.name": "wrong"})
    status, _, messages = cli("train", "rednet", *settings, "--plugin", "wrong.py")
    assert (status, "wrong.py failed at line 5" in messages) == (2, True)


def test_a_diverged_run_says_so_to_every_command(covers, cli):
    settings = QUICK | LSBM | {"data.path": covers, "optimizer.learning_rate": 1e38, "steps": 8}
    training = "train", "rednet", *words(settings), "optimizer.clip=null", "out=run"
    for command in (training, training, ("evaluate", "run")):
        status, _, messages = cli(*command)
        assert (status, "diverged" in messages, "resume it" in messages) == (2, True, False)


def test_export_replaces_nothing_of_its_input(covers, tmp_path, cli):
    run = redjax.train(QUICK | LSBM | {"data.path": covers, "out": "run"}).run.folder
    assert cli("export", run, "-o", "run/mine.safetensors")[0] == 0
    assert cli("export", run, "-o", "run/mine.safetensors", "--force")[0] == 0
    (tmp_path / "link").symlink_to(run)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    targets = "run/run.json", "link/config.yaml", "run/model.safetensors", "run/checkpoints/x"
    for source, target in [*((run, t) for t in targets), ["run/mine.safetensors"] * 2]:
        status, _, messages = cli("export", source, "-o", target, "--force")
        assert (status, "would replace the input" in messages) == (2, True)
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_containers_come_from_the_named_hiding_model(tmp_path, camera):
    for name in ("train/a.png", "val/b.png"):
        save(tmp_path / "in" / name, camera[: 128 + len(name), :128])
    settings = QUICK | {"data.path": "in", "containers": 1}
    mine = shutil.copy(redjax.load("dra_robust").path, "mine.safetensors")
    made = []

    def maker(models):
        made.append(models)
        return lambda carrier, seed: carrier ^ 4

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("redjax.api.hiding.container_maker", maker)
        model = redjax.train(settings | {"container_models": ["dra", mine], "out": "run"})
        assert redjax.evaluate(model, {"data.split": "val"})["stego"].endswith(f"of dra, {mine}")
    assert made == [["dra", mine]] * 2
    assert b"mine" not in model.path.read_bytes()
    with pytest.raises(ValueError, match="give container_models"):
        redjax.evaluate(model.path, {"data.path": "in"})
