"""A GPU against the CPU. These need one, and JAX_PLATFORMS=cuda,cpu.

benchmarks/gpu/run.py runs them without conftest.py, so they use none of its fixtures. To rehearse,
it lets a second CPU device stand in for the GPU.
"""

import os
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import PIL.Image
import pytest

import redjax
from redjax.core.parallel import prefetch
from redjax.data import samples
from redjax.data.planes import Plane
from redjax.detect.features import srm

redjax.tune_process(compile_cache=False)  # It must come before JAX looks for devices.
GPU, CPU = jax.devices()[0], jax.devices("cpu")[-1]
XRAYS = Path(os.environ.get("REDJAX_TEST_DATA", "")) / "xray"
CAMERA = samples.picture("camera.png")[::2, ::2, 0]

pytestmark = pytest.mark.skipif(GPU == CPU, reason="there is no GPU")
needs_xrays = pytest.mark.skipif(not XRAYS.is_dir(), reason="REDJAX_TEST_DATA is not set")


def on(device, function, *arguments):
    with jax.default_device(device):
        # Much of the work is done on threads, and it must go to this device too.
        assert list(prefetch(lambda _: jax.numpy.ones(1).device, [0])) == [device]
        return function(*arguments)


@pytest.mark.parametrize("method", ["suniward", "mipod"])
def test_a_gpu_embeds_as_a_cpu_does(method):
    ours, wanted = (on(device, redjax.embed, CAMERA, method, 0.4) for device in (GPU, CPU))
    assert (ours != wanted).mean() < 1e-3 < (ours != CAMERA).mean()


def test_a_container_from_a_gpu_is_revealed_on_a_cpu():
    container = on(GPU, redjax.hide, CAMERA, CAMERA.T)
    assert np.abs(on(CPU, redjax.reveal, container) - CAMERA.T.astype(float)).mean() < 5


def test_a_gpu_counts_srm_features_as_a_cpu_does():
    ours, wanted = (np.asarray(on(device, srm.features, CAMERA[:64, :64])) for device in (GPU, CPU))
    np.testing.assert_allclose(ours, wanted, atol=1e-5)


@needs_xrays
@pytest.mark.parametrize("name", ["rednet", "xray"])
def test_a_gpu_scores_real_images_as_a_cpu_does(name):
    covers = np.array([PIL.Image.open(path) for path in sorted(XRAYS.glob("test/*"))[:4]])
    images = [[Plane(values)] for values in (*covers, *redjax.embed(covers, payload=0.4))]
    model = redjax.load(name)
    wanted = on(CPU, model.scorer("float32").image_scores, images)
    gap = (wanted[4:] - wanted[:4]).mean()
    for precision, tolerance in ("float32", 0.02), ("bfloat16", 0.1):
        ours = on(GPU, model.scorer(precision).image_scores, images)
        assert np.abs(ours - wanted).max() < tolerance * gap


@needs_xrays
@pytest.mark.filterwarnings("ignore:Sharding info not provided")
def test_a_deterministic_run_resumes_to_the_same_bits(tmp_path):
    settings = {"data.path": XRAYS, "data.limit": 8, "model.width": 0.5, "calibrate": False}
    settings |= {"steps": 12, "validate_every": 6, "precision": "bfloat16", "deterministic": True}

    def last_checkpoint():
        from orbax.checkpoint import v1 as ocp

        redjax.train("rednet", settings | {"out": tmp_path})
        with ocp.training.Checkpointer(tmp_path / "checkpoints") as checkpoints:
            return jax.device_get(checkpoints.load(12))

    whole = last_checkpoint()
    shutil.rmtree(tmp_path / "checkpoints/12")
    chex.assert_trees_all_equal(last_checkpoint(), whole)
    assert (whole["step"], whole["skipped"]) == (12, 0)


def test_bench_runs_in_both_modes():
    records = list(redjax.benchmark(["rednet_lite"], 64, 4, "bfloat16", seconds=0))
    assert [record["device"] for record in records] == [GPU.device_kind] * 2
    assert all(record["gflops"] > 0 and record["images_per_s"] > 0 for record in records)
