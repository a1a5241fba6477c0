"""What users stored in each released format must open. tests/test_hide_reveal.py has containers."""

import shutil

import jax
import numpy as np
import pytest

import redjax
from tests.files import ROOT

FIXTURES = ROOT / "tests/fixtures"
# What both gave when they were written.
ODDS = 0.2129


def odds(model, camera):
    logits = jax.jit(model.module.apply)(model.variables, camera[None, :32, :32, None])
    return float(np.diff(logits)[0, 0])


def test_a_model_file_of_format_1_scores_as_it_did(camera):
    model = redjax.load(FIXTURES / "model-1.safetensors")
    assert odds(model, camera) == pytest.approx(ODDS, abs=1e-3)
    assert len(model.description["calibration"]["covers"]) == 4


def test_a_run_of_format_1_opens_and_resumes(tmp_path, camera, caplog):
    folder = tmp_path / "run"
    shutil.unpack_archive(FIXTURES / "run-1.zip", folder)
    stored = redjax.load(folder)
    assert odds(stored, camera) == pytest.approx(ODDS, abs=1e-3)
    history = stored.run.history()
    shutil.rmtree(folder / "checkpoints/2")
    resumed = redjax.train(folder / "config.yaml", {"out": folder}).run.history()
    assert resumed[:2] == history[:2]
    assert "at step 1" in caplog.text
    assert [record["step"] for record in resumed] == [1, 1, 2, 2]


def test_a_run_from_a_newer_version_says_so(tmp_path):
    shutil.unpack_archive(FIXTURES / "run-1.zip", tmp_path)
    manifest = tmp_path / "run.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(ValueError, match="newer redjax"):
        redjax.load(tmp_path)
