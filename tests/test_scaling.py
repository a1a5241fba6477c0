"""Several devices, hosts and jobs."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import chex
import jax
import numpy as np
import pytest

import redjax
from redjax.engine.config import TrainConfig
from redjax.engine.loop import fit
from redjax.engine.mesh import fitted_batch_size
from redjax.engine.run import Run
from redjax.engine.step import Stepper
from tests.files import ROOT, TINY, save, words
from tests.line import Line


def python(*arguments, devices=1):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, cwd=ROOT)


def losses(folder):
    return [record["train/loss"] for record in Run(folder).history() if "train/loss" in record]


def test_two_processes_match_one_and_their_checkpoint_resumes_on_one(covers, tmp_path):
    settings = TINY | {"data.path": covers, "calibrate": False, "model.name": "vnet"}
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        cluster = f"cluster.coordinator=127.0.0.1:{free.getsockname()[1]}", "cluster.processes=2"
    command = "train.py", "rednet", *words(settings), f"out={tmp_path}/two", *cluster
    processes = [python(*command, f"cluster.rank={rank}") for rank in range(2)]
    try:
        redjax.train("rednet", settings | {"out": tmp_path / "one"})
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert len(losses(tmp_path / "two")) == 6
    np.testing.assert_allclose(losses(tmp_path / "two"), losses(tmp_path / "one"), rtol=1e-3)
    assert b"127.0.0.1" not in (tmp_path / "two/model.safetensors").read_bytes()
    shutil.rmtree(tmp_path / "two/checkpoints/6")
    redjax.train("rednet", settings | {"out": tmp_path / "two"})
    np.testing.assert_allclose(losses(tmp_path / "two"), losses(tmp_path / "one"), rtol=1e-3)


FOUR_DEVICES = r"""
import json, math, re, sys
import chex, jax
import redjax
from redjax.api.presets import preset_settings, resolve
from redjax.api.tasks import make_task
from redjax.core.parallel import on_devices, prefetch
from redjax.engine.mesh import data_mesh
from redjax.engine.step import Stepper

settings, results = preset_settings("rednet") | json.loads(sys.argv[1]), []
for count in (1, 4):
    config = resolve(settings | {"model.remat": count == 4})
    mesh = data_mesh(config.batch_size, devices=jax.devices()[:count])
    stepper = Stepper(make_task(config), config, mesh)
    state, batch = stepper.initial_state(), stepper.batch(0)
    assert len(batch.cover.sharding.device_set) == count
    program = stepper.lower().compile()
    state, metrics = jax.device_get(program(state, batch))
    # Adam's first moment is the gradient; its step is only the gradient's sign.
    gradient, variables = state.optimizer[1].mu, state.variables
    results.append((metrics, gradient, variables["batch_stats"], variables["params"]["classify"]))
chex.assert_trees_all_close(*results, rtol=1e-3, atol=1e-5)

found = re.findall(r"= (.*) (all-[\w-]+|collective-[\w-]+|reduce-scatter)\(", program.as_text())
assert {kind for _, kind in found} == {"all-reduce"}, found
# Nothing larger than a kernel is reduced, so no activation is.
largest = max(leaf.size for leaf in jax.tree.leaves(variables["params"]))
for shape in re.findall(r"\[([\d,]+)\]", " ".join(shapes for shapes, _ in found)):
    assert math.prod(map(int, shape.split(","))) <= largest, shape

from redjax.engine.config import TrainConfig
from tests.line import Centred
config = TrainConfig(batch_size=16, norm_batch=4)
for count in (1, 4):
    stepper = Stepper(Centred(), config, data_mesh(16, 2, jax.devices()[:count]))
    assert stepper.mesh.size == count
    _, metrics = stepper(stepper.initial_state(), stepper.batch(0))
    # The eight numbers n^2, in groups of two, lie 0.5, 2.5, 4.5 and 6.5 from their groups' means.
    assert metrics["loss"] == 3.5, metrics

def device(_):
    return jax.numpy.ones(1).device

assert len(set(on_devices(device, range(4)))) == 4
with jax.default_device(chosen := jax.devices()[2]):
    assert {*on_devices(device, range(4)), *prefetch(device, range(4))} == {chosen}
scores = {result["score"] for result in redjax.scan([sys.argv[2]] * 2, "xray")}
assert len(scores) == 1 and None not in scores and 0 not in scores, scores
"""


def test_four_devices_give_one_devices_update_and_only_reduce(covers, tmp_path, camera):
    settings = json.dumps(TINY | {"data.path": str(covers)})
    picture = save(tmp_path / "a.png", camera[:128, :128])
    assert python("-c", FOUR_DEVICES, settings, picture, devices=4).wait() == 0


@pytest.mark.parametrize(
    ("platform", "hosts", "each", "asked", "wanted"),
    [
        ("gpu", 1, 8, 20, 32),
        ("gpu", 1, 3, 4, 6),
        ("gpu", 2, 4, 32, 32),
        ("cpu", 1, 8, 20, 20),
        ("cpu", 3, 8, 20, 24),
    ],
)
def test_a_batch_grows_to_fit_gpus_and_hosts_but_not_cores(platform, hosts, each, asked, wanted):
    devices = [SimpleNamespace(platform=platform, process_index=n) for n in range(hosts)] * each
    assert fitted_batch_size(asked, 1, devices) == wanted


class Uneven(Line):
    def batch(self, step, pairs):
        return {"x": np.array(pairs, np.float32)[:, None]}


def test_accumulating_gives_the_whole_batchs_update_without_the_host():
    def after(accumulate):
        stepper = Stepper(Uneven(), TrainConfig(accumulate=accumulate))
        state, batch = stepper.initial_state(), stepper.batch(1)
        with jax.transfer_guard("disallow"):
            return stepper(state, batch)

    chex.assert_trees_all_close(after(1), after(4), rtol=1e-6)
    with pytest.raises(ValueError, match="accumulate=3"):
        after(3)


def test_profile_writes_a_trace_of_the_step(tmp_path):
    fit(Line(), TrainConfig(steps=8, profile=True), Run(tmp_path))
    (trace,) = tmp_path.rglob("perfetto_trace.json.gz")
    assert b"_update" in gzip.decompress(trace.read_bytes())


def test_shards_share_out_every_file_once(cli, covers, tmp_path):
    def scanned(*options):
        lines = cli("scan", covers, "--json", *options)[1].splitlines()
        return [json.loads(line)["path"] for line in lines]

    shares = [scanned("--shard", f"{number}/3") for number in range(3)]
    assert all(shares)
    assert sorted(path for share in shares for path in share) == scanned()
    assert "from 0 to N - 1" in cli("scan", covers, "--shard", "3/3")[2]
    one = next(covers.iterdir())
    assert sorted(cli("scan", one, "--shard", f"{n}/2")[0] for n in range(2)) == [0, 3]

    redjax.embed_files(covers, tmp_path / "whole", "lsbm", 0.4)
    for shard in ("0/2", "1/2"):
        options = "--method=lsbm", "--payload=0.4", f"--shard={shard}"
        assert cli("embed", covers, tmp_path / "parts", *options)[0] == 0
    assert len(list((tmp_path / "parts").glob("manifest-*.jsonl"))) == 2
    for path in (tmp_path / "whole").glob("*.png"):
        assert (tmp_path / "parts" / path.name).read_bytes() == path.read_bytes()
