import subprocess
import sys
import time

import chex
import jax
import numpy as np
import pytest
import torch

import redjax
from redjax.data import sampling
from redjax.engine import loop
from redjax.engine.config import OptimizerConfig, TrainConfig
from redjax.engine.loop import fit
from redjax.engine.optimizers import schedule
from redjax.engine.run import Run
from redjax.engine.step import Stepper
from redjax.io.files import sole_writer
from redjax.io.model_file import read_model
from tests.files import ROOT, TINY, words
from tests.line import Line


def slope_after(task, config):
    stepper = Stepper(task, config)
    state = stepper.initial_state()
    for step in range(config.steps):
        state, _ = stepper(state, stepper.batch(step))
    return state.variables["params"]["slope"].item(), int(state.skipped)


@pytest.mark.parametrize("name", ["Adamax", "Adam", "AdamW"])
def test_optimisers_match_pytorch(name):
    settings = OptimizerConfig(name.lower(), 0.1, "constant", weight_decay=0.5, clip=20)
    slope = torch.ones((), requires_grad=True)
    theirs = getattr(torch.optim, name)([slope], lr=0.1, weight_decay=0.5)
    for x in range(1, 6):
        theirs.zero_grad()
        ((x * slope - 3 * x) ** 2).backward()
        torch.nn.utils.clip_grad_norm_([slope], 20)
        theirs.step()
    assert slope_after(Line(), TrainConfig(steps=5, optimizer=settings))[0] == pytest.approx(
        slope.item(), 1e-4
    )


def test_schedules():
    step = schedule(OptimizerConfig(schedule="step"), 100)
    np.testing.assert_allclose([step(0), step(79), step(80)], [1e-3, 1e-3, 1e-4], rtol=1e-5)
    cosine = schedule(OptimizerConfig(warmup=0.2), 100)
    np.testing.assert_allclose([cosine(20), cosine(60), cosine(100)], [1e-3, 5e-4, 0], atol=1e-8)
    assert 0 < cosine(0) < cosine(10) < cosine(20)


def test_a_step_that_is_not_finite_is_skipped_and_counted():
    before, _ = slope_after(
        Line(), TrainConfig(steps=2, optimizer=OptimizerConfig(schedule="constant"))
    )
    config = TrainConfig(steps=3, optimizer=OptimizerConfig(schedule="constant"))
    assert slope_after(Line(poisoned=[2]), config) == (before, 1)


def test_the_best_model_is_kept_across_ctrl_c(tmp_path):
    config, run = TrainConfig(steps=16, validate_every=2), Run(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit(Line(objectives=[5, 1, 7, 7, 7, 7], interrupt_at=10), config, run)
    fit(Line(objectives=[2] * 8), config, run)
    assert read_model(run.model)[1]["step"] == 4
    assert [r["step"] for r in run.history() if "val/objective" in r] == list(range(2, 17, 2))


def test_several_steps_a_call_give_the_same_run_and_resume(tmp_path):
    def history(folder, length, **faults):
        config = TrainConfig(steps=40, validate_every=10, log_every=10, steps_per_call=length)
        fit(Line(**faults), config, Run(tmp_path / folder))
        return [record | {"seconds": 0} for record in Run(tmp_path / folder).history()]

    with pytest.raises(KeyboardInterrupt):
        history("several", 4, interrupt_at=25)
    several, single = history("several", 4), history("single", 1)
    assert [record["step"] for record in several] == [10, 10, 20, 20, 30, 30, 40, 40]
    for line in (0, -2):  # The line after the stop averages only the steps since then.
        assert several[line] == pytest.approx(single[line], rel=1e-5)


@pytest.mark.parametrize(
    ("task", "evidence"),
    [(Line(poisoned=range(5, 99)), "by step 30: the loss"), (Line(objectives=[np.nan]), "outputs")],
)
def test_a_diverged_run_says_so_and_stores_no_model(task, evidence, tmp_path):
    run = Run(tmp_path)
    with pytest.raises(ValueError, match=f"diverged .*{evidence}.*optimizer.learning_rate"):
        fit(task, TrainConfig(steps=40, log_every=10), run)
    with pytest.raises(ValueError, match="has no model: training diverged"):
        run.require_model()


def test_a_resumed_run_keeps_the_batch_that_it_had(tmp_path, monkeypatch, caplog):
    config, run = TrainConfig(steps=20, batch_size=20), Run(tmp_path)
    with monkeypatch.context() as eight_gpus, pytest.raises(KeyboardInterrupt):
        eight_gpus.setattr(loop, "fitted_batch_size", lambda *_: 32)
        fit(Line(interrupt_at=8), config, run)
    fit(Line(), config, run)
    assert caplog.text.count("batches of 32 images (raised from 20") == 2
    assert read_model(run.model)[1]["config"]["batch_size"] == 32


def test_a_damaged_checkpoint_is_named(tmp_path):
    config, run = TrainConfig(steps=4, validate_every=2), Run(tmp_path)
    fit(Line(), config, run)
    for path in (run.checkpoints / "4").rglob("manifest.ocdbt"):
        path.write_bytes(b"damaged")
    with pytest.raises(ValueError, match="checkpoints/4 is damaged"):
        fit(Line(), config, run)


def test_a_killed_run_resumes_to_the_uninterrupted_result(covers, tmp_path):
    settings = TINY | {"data.path": covers}
    whole = redjax.train("rednet", settings | {"out": tmp_path / "whole"})
    command = [
        sys.executable,
        ROOT / "train.py",
        "rednet",
        *words(settings),
        f"out={tmp_path}/killed",
    ]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "killed/checkpoints/3").exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert not (tmp_path / "killed/checkpoints/6").exists()
    resumed = redjax.train("rednet", settings | {"out": tmp_path / "killed"})
    chex.assert_trees_all_equal(*jax.device_get([resumed.variables, whole.variables]))
    histories = [[record | {"seconds": 0} for record in m.run.history()] for m in (whole, resumed)]
    assert histories[0] == histories[1]
    assert list(resumed.run.tensorboard.glob("events.*"))


def test_a_run_never_overwrites_anything_else(covers, tmp_path):
    settings = TINY | {"data.path": covers, "out": tmp_path / "run"}
    model = redjax.train("rednet", settings).run.model
    stored = model.read_bytes()
    with pytest.raises(ValueError, match=r"different run \(seed is 0 there and 1 here"):
        redjax.train("rednet", settings | {"seed": 1})
    with pytest.raises(ValueError, match="not a run"):
        redjax.train("rednet", settings | {"out": tmp_path})
    with sole_writer(tmp_path / "run"), pytest.raises(OSError, match="in use"):
        redjax.train("rednet", settings)
    redjax.train("rednet", settings)
    assert model.read_bytes() == stored
    assert str(covers).encode() not in stored


def test_a_places_draws_do_not_depend_on_how_places_are_batched():
    whole = sampling.shuffled(3, range(30), 7), sampling.uniform(3, range(30), 10)
    parts = range(1), range(1, 17), range(17, 30)
    assert (np.hstack([sampling.shuffled(3, part, 7) for part in parts]) == whole[0]).all()
    assert (np.vstack([sampling.uniform(3, part, 10) for part in parts]) == whole[1]).all()
    epochs = whole[0][:28].reshape(4, 7)
    assert (np.sort(epochs) == np.arange(7)).all() and len(np.unique(epochs, axis=0)) == 4
    assert len(np.unique(whole[1])) == 300


def test_windows_are_zero_beyond_their_planes():
    plane = np.arange(1, 7).reshape(2, 3)
    cut = sampling.windows([plane, plane, None], np.array([[0, 1], [1, 2], [0, 0]]), 2, np.uint8)
    assert cut.tolist() == [[[2, 3], [5, 6]], [[6, 0], [0, 0]], [[0, 0], [0, 0]]]
