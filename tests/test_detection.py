import json
import threading

import jax
import numpy as np
import pytest

import redjax
from redjax.api.presets import preset_settings, resolve
from redjax.core.parallel import prefetch
from redjax.data import samples
from redjax.data.planes import Plane
from redjax.detect.inference import batching
from redjax.detect.inference.tiles import network_input
from redjax.detect.training.task import DetectionTask
from redjax.stego.cover import Cover
from redjax.stego.methods import EMBEDDERS
from tests.files import TINY, save, words


def task_for(folder, **settings):
    return DetectionTask(
        resolve(preset_settings("rednet") | TINY | {"data.path": folder} | settings)
    )


@pytest.fixture(scope="module")
def trained(covers, tmp_path_factory):
    settings = {
        "steps": 150,
        "validate_every": 75,
        "stego.payload": 1,
        "optimizer.learning_rate": 0.01,
    }
    return redjax.train(
        "rednet", TINY | settings | {"data.path": covers, "out": tmp_path_factory.mktemp("run")}
    )


def test_it_learns_and_evaluate_reports_it(trained, cli):
    status, output, _ = cli("evaluate", trained.run.folder, "stego.draws=4", "--json")
    results = json.loads(output)
    assert (status, results["covers"], results["stegos"], results["patients"]) == (0, 4, 16, 2)
    assert results["p_e"] <= 0.1
    assert results["val_threshold"] == trained.description["validation"]["threshold"]
    assert redjax.read(results["plots"][0]).format == "png"
    assert "P_E" in cli("evaluate", trained.run.folder)[1]


def test_overrides_score_another_folder_or_payload(trained, tmp_path):
    for number in range(6):
        save(tmp_path / f"{number}.png", samples.picture("cell.png")[64 * number :][:64, :64, 0])
    assert redjax.evaluate(trained, {"data.path": tmp_path})["covers"] == 6
    assert redjax.evaluate(trained, {"stego.payload": 0.002, "data.split": "train"})["p_e"] > 0.3
    with pytest.raises(ValueError, match="cannot change"):
        redjax.evaluate(trained, {"model.width": 1})


def test_a_score_does_not_depend_on_its_company(trained, tiles, camera):
    def scores(images):
        return trained.scorer().image_scores([[Plane(image)] for image in images])

    twin = redjax.embed(tiles[0], payload=1)
    alone = scores(tiles[:1])[0]
    assert scores([tiles[0], twin])[0] == pytest.approx(alone, abs=1e-4)
    assert scores([camera[:70, :99], *tiles[::-1]])[-1] == pytest.approx(alone, abs=1e-4)
    assert scores([twin])[0] > alone + 1
    batched = trained.scorer()
    batched.batch = 3
    in_threes = batched.plane_scores([Plane(tile) for tile in tiles[:8]])
    np.testing.assert_allclose(in_threes, scores(tiles[:8]), atol=1e-4)


def test_tiles_of_several_threads_gather_while_the_device_is_busy():
    calls, all_waiting = [], threading.Event()

    def run(rows):
        while not all_waiting.is_set():
            waiting = len(batching._QUEUES["key"].waiting)
            if waiting + len(set(rows)) == 9:
                all_waiting.set()
            all_waiting.wait(0.001)
        calls.append(len(rows))
        return np.array(rows) * 2

    outputs = prefetch(lambda n: batching.run_together(run, [(n,)], 8, "key"), range(9), workers=9)
    assert np.ravel(list(outputs)).tolist() == list(range(0, 18, 2))
    assert calls == [8, 8]
    with pytest.raises(ZeroDivisionError):
        batching.run_together(lambda rows: 1 / 0, [(1,), (2,), (3,)], 2, "key")


def test_an_exported_model_scores_like_its_run(trained, covers, tmp_path, cli):
    path = tmp_path / "model.safetensors"
    assert cli("export", trained.run.folder, "-o", path)[0] == 0
    assert "--force" in cli("export", trained.run.folder, "-o", path)[2]
    exported = redjax.evaluate(path, {"data.path": covers, "data.split": "test", "out": tmp_path})
    assert exported["auc"] == redjax.evaluate(trained)["auc"]
    path.write_bytes(path.read_bytes().replace(b'\\"format\\": 1', b'\\"format\\": 9'))
    with pytest.raises(ValueError, match="newer redjax"):
        redjax.load(path)


@pytest.mark.parametrize("methods", [["suniward", "mipod", "hill", "hugo"], ["juniward", "uerd"]])
def test_a_window_gives_the_whole_images_probabilities(tmp_path, camera, methods):
    save(tmp_path / "train/a.png", camera[100:228, 200:328])
    save(tmp_path / "val/b.png", camera[:64, :64])
    task = task_for(tmp_path, **{"stego.method": methods, "batch_size": 32})
    plane, batch = task.dataset.cache.plane(0), task.batch(0, range(32))
    cover = Cover(plane.values, table=plane.table)
    whole = [
        jax.jit(lambda c, e=EMBEDDERS[m]: e.probabilities(c, e.solve(c, 0.4)))(cover)
        for m in methods
    ]
    cropped = jax.jit(jax.vmap(task.pairs.probabilities))(batch)
    assert set(batch.kind) == set(range(len(methods)))
    windows = np.lib.stride_tricks.sliding_window_view(plane.values, batch.cover.shape[1:])
    for row, ours in enumerate(cropped):
        origin = np.argwhere((windows == batch.cover[row]).all((2, 3)))[0]
        top, left = origin + batch.corner[row]
        wanted = whole[batch.kind[row]][:, top : top + 32, left : left + 32]
        np.testing.assert_allclose(ours, wanted, atol=2e-4)


def test_each_step_draws_fresh_stego_images_and_the_payload_falls(covers):
    task = task_for(covers, **{"stego.curriculum": [1.2], "stego.payload": 0.1, "steps": 10})
    images = jax.jit(task.pairs.images)

    def changes(step, seed):
        pairs = np.asarray(images(task.batch(step, range(4)), jax.random.key(seed)))
        return pairs[:, 1] - pairs[:, 0]

    assert set(np.unique(changes(0, 0))) == {-1, 0, 1}
    assert (changes(0, 0) != changes(0, 1)).any()
    assert np.abs(changes(0, 0)).mean() > 0.25 > 0.03 > np.abs(changes(9, 0)).mean() > 0


def test_ready_made_jpeg_pairs_train_on_their_coefficients(tmp_path, tiles):
    for number, tile in enumerate(tiles[:12]):
        save(tmp_path / f"cover/{number}.jpg", tile, quality=95)
    redjax.embed_files(tmp_path / "cover", tmp_path / "stego", "nsf5", 0.8)
    task = task_for(tmp_path, crop=64)
    batch = task.batch(0, range(4))._replace(turn=np.zeros((4, 3), bool))
    pairs = task.pairs.images(batch, jax.random.key(0))
    assert (batch.cover != batch.stego).any()
    np.testing.assert_allclose(pairs[:, 1], network_input(batch.stego, batch.table), atol=1e-3)
    assert (pairs != pairs.round()).any()


def test_colour_images_train_in_bfloat16_and_a_run_at_chance_says_so(tmp_path, cli):
    picture = samples.picture("astronaut.png", colour=True)
    for number, (row, column) in enumerate(np.ndindex(8, 8)):
        save(tmp_path / f"in/{number}.png", picture[64 * row :, 64 * column :][:64, :64])
    settings = TINY | {
        "data.path": tmp_path / "in",
        "out": tmp_path / "run",
        "precision": "bfloat16",
    }
    status, _, messages = cli("train", "rednet", *words(settings), "stego.payload=0.001")
    assert status == 0
    assert "near chance" in messages
    assert all(r.get("train/skipped", 0) == 0 for r in redjax.load(tmp_path / "run").run.history())
