"""The code that a GPU runs. With JAX_PLATFORMS=cuda,cpu it is compared with the CPU's."""

import re

import jax
import numpy as np
import pytest

import redjax
from redjax.api.presets import preset_settings, resolve
from redjax.detect.training.task import DetectionTask
from redjax.engine.step import Stepper
from redjax.ops import conv
from tests.files import TINY

needs_gpu = pytest.mark.skipif(jax.default_backend() == "cpu", reason="there is no GPU")


@pytest.fixture
def gpu_path(monkeypatch):
    monkeypatch.setattr(conv, "on_tuned_path", lambda: False)


def test_a_bfloat16_step_lowers_for_cuda_with_its_sensitive_parts_in_float32(covers, gpu_path):
    settings = TINY | {"data.path": covers, "precision": "bfloat16", "model.width": 1}
    config = resolve(preset_settings("rednet") | settings)
    stepper = Stepper(DetectionTask(config), config)
    traced = stepper.update.trace(stepper.abstract_state(), stepper.batch(0))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    convolutions = re.findall(r"stablehlo\.convolution.*", text)
    wide = [line for line in convolutions if "xf32>" in line]
    assert len(convolutions) > 60 > 6 > len(wide) > 0
    assert all("HIGHEST" in line for line in wide)
    assert "callback" not in text


@pytest.mark.parametrize("name", ["rednet", "xray"])
def test_bfloat16_on_the_gpu_path_gives_nearly_the_same_scores(name, tiles, gpu_path):
    model, covers = redjax.load(name), np.array(tiles[:2])
    images = np.concatenate([covers, redjax.embed(covers, payload=0.4)])[..., None]

    def odds(precision):
        network = model.config.model.build(precision)
        return np.diff(jax.jit(lambda v: network.apply(v, images))(model.variables))[:, 0]

    exact = odds("float32")
    assert np.abs(odds("bfloat16") - exact).max() < 0.1 * (exact[2:] - exact[:2]).mean()


@needs_gpu
@pytest.mark.parametrize("method", ["suniward", "mipod"])
def test_a_gpu_embeds_as_a_cpu_does(camera, method):
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = redjax.embed(camera, method, 0.4)
    assert (redjax.embed(camera, method, 0.4) != wanted).mean() < 1e-3


@needs_gpu
def test_a_container_from_a_gpu_is_revealed_on_a_cpu(camera):
    container = redjax.hide(camera, camera.T)
    with jax.default_device(jax.devices("cpu")[0]):
        assert np.abs(redjax.reveal(container) - camera.T.astype(float)).mean() < 4
