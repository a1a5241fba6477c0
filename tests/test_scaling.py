"""Several devices, hosts and jobs."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import redjax
from redjax.engine.config import TrainConfig
from redjax.engine.loop import fit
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
from redjax.detect.training.task import DetectionTask
from redjax.engine.mesh import data_mesh
from redjax.engine.step import Stepper
from redjax.core.parallel import on_devices
from redjax.api.presets import preset_settings, resolve
import redjax

settings, results = preset_settings("rednet") | json.loads(sys.argv[1]), []
for count in (1, 4):
    config = resolve(settings | {"model.remat": count == 4})
    mesh = data_mesh(config.batch_size, devices=jax.devices()[:count])
    stepper = Stepper(DetectionTask(config), config, mesh)
    state, batch = stepper.initial_state(), stepper.batch(0)
    assert len(batch.cover.sharding.device_set) == count
    with jax.set_mesh(mesh):
        program = stepper.update.lower(state, batch).compile()
    state, metrics = jax.device_get(program(state, batch))
    # Adam's first moment is the gradient; its step is only the gradient's sign.
    gradient, variables = state.optimizer[1].mu, state.variables
    results.append((metrics, gradient, variables["batch_stats"], variables["params"]["classify"]))
chex.assert_trees_all_close(*results, rtol=1e-3, atol=1e-5)

from redjax.ops.conv import conv, plain_conv
x, kernel = (jax.random.normal(jax.random.key(0), s) for s in ((4, 64, 64, 16), (3, 3, 16, 16)))
wanted = jax.grad(lambda k: plain_conv(x, k).var())(kernel)
with jax.set_mesh(mesh):
    arguments = kernel, jax.device_put(x, jax.P("data"))
    tuned = jax.jit(jax.grad(lambda k, x: conv(x, k).var())).lower(*arguments).compile()
    chex.assert_trees_all_close(*jax.device_get([tuned(*arguments), wanted]), atol=1e-4)

text = program.as_text() + tuned.as_text()
found = re.findall(r"= (.*) (all-[\w-]+|collective-[\w-]+|reduce-scatter)\(", text)
assert {kind for _, kind in found} == {"all-reduce"}, found
# Nothing larger than a kernel is reduced, so no activation is.
largest = max(leaf.size for leaf in jax.tree.leaves([kernel, variables["params"]]))
for shape in re.findall(r"\[([\d,]+)\]", " ".join(shapes for shapes, _ in found)):
    assert math.prod(map(int, shape.split(","))) <= largest, shape

assert len(set(on_devices(lambda _: jax.numpy.ones(1).device, range(4)))) == 4
scores = {result["score"] for result in redjax.scan([sys.argv[2]] * 2, "xray")}
assert len(scores) == 1 and None not in scores and 0 not in scores, scores
"""


def test_four_devices_give_one_devices_update_and_only_reduce(covers, tmp_path, camera):
    settings = json.dumps(TINY | {"data.path": str(covers)})
    picture = save(tmp_path / "a.png", camera[:128, :128])
    assert python("-c", FOUR_DEVICES, settings, picture, devices=4).wait() == 0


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
