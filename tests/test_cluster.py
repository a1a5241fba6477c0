"""Several processes: where each stands, where the coordinator listens, and how they fail."""

import os
import socket
import subprocess
import sys

import jax
import pytest

from redjax.engine import cluster
from redjax.engine.config import ClusterConfig
from redjax.engine.placement import Placement, coordinator_address, placement
from tests.files import ROOT

AUTO = ClusterConfig(auto=True)


@pytest.fixture
def srun(monkeypatch):
    """Sets what Slurm would, for the last task of a step."""

    def start(nodes, tasks, gpus="0,1,2,3", **more):
        variables = {
            "SLURM_JOB_ID": 7,
            "SLURM_STEP_NODELIST": f"node[01-{nodes:02}]",
            "SLURM_STEP_NUM_NODES": nodes,
            "SLURM_NTASKS": tasks,
            "SLURM_PROCID": tasks - 1,
            "SLURM_LOCALID": tasks // nodes - 1,
            "CUDA_VISIBLE_DEVICES": gpus,
        }
        for name, value in (variables | more).items():
            monkeypatch.setenv(name, str(value))

    return start


@pytest.mark.parametrize(
    ("tasks", "options", "gpus"),
    [
        (2, {}, None),
        (4, {}, [2, 3]),
        (8, {}, [3]),
        (8, {"gpus": "3"}, None),
        (4, {"gpus": "0,1", "SLURM_GPUS_PER_TASK": 2}, None),
    ],
)
def test_the_processes_of_a_host_use_all_its_gpus_once(srun, tasks, options, gpus):
    srun(2, tasks, **options)
    assert placement(AUTO) == Placement("node01", "61447", tasks, tasks - 1, gpus)


def test_a_job_on_one_host_stays_on_its_loopback(srun):
    srun(1, 4)
    assert placement(AUTO).host == "127.0.0.1"


def test_explicit_keys_under_srun_keep_every_gpu_and_listen_on_one_address(srun, monkeypatch):
    srun(2, 2)
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *a, **k: calls.append((a, k)))
    with cluster.joined(ClusterConfig(coordinator="127.0.0.1:7000", processes=2, rank=0)):
        pass
    own = {"cluster_detection_method": "deactivate", "coordinator_bind_address": "127.0.0.1:7000"}
    assert calls == [(("127.0.0.1:7000", 2, 0, None), own)]


@pytest.mark.parametrize(
    ("host", "resolved", "own", "wanted"),
    [
        ("node01", ["2001:db8::1", "192.0.2.1"], ["192.0.2.9"], "192.0.2.1"),
        ("node01", ["127.0.1.1"], ["127.0.0.1", "fe80::1%eth0", "192.0.2.9"], "192.0.2.9"),
        ("localhost", ["::1", "127.0.0.1"], ["192.0.2.9"], "127.0.0.1"),
        ("127.0.0.1", ["127.0.0.1"], ["192.0.2.9"], "127.0.0.1"),
        ("2001:db8::1", ["2001:db8::1"], [], "2001:db8::1"),
    ],
)
def test_the_coordinator_listens_where_it_is_called(host, resolved, own, wanted):
    assert coordinator_address(host, resolved, own) == wanted


def test_a_name_for_the_loopback_is_not_guessed_among_several_networks():
    with pytest.raises(ValueError, match=r"node01 means 127.0.1.1.*192.0.2.9, 198.51.100.9"):
        coordinator_address("node01", ["127.0.1.1"], ["192.0.2.9", "198.51.100.9"])


FAILING = """
import sys
import numpy as np
from redjax.engine import cluster, loop
from redjax.engine.config import ClusterConfig, TrainConfig
from redjax.engine.run import Run
from tests.line import Line

def squares(numbers):
    print("computing", numbers)
    return np.square(numbers)

with cluster.joined(ClusterConfig(False, sys.argv[2], 2, int(sys.argv[3]))):
    print(cluster.shared_out(squares, [1, 2, 3, 4, 5]))
    config = TrainConfig(steps=9, validate_every=2, deterministic=True)
    loop.fit(Line(objectives=[1, np.nan]), config, Run(sys.argv[1]))
"""


def test_hosts_share_out_work_and_all_end_when_one_fails(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        command = sys.executable, "-c", FAILING, tmp_path, f"127.0.0.1:{free.getsockname()[1]}"
    dump = f"--xla_dump_to={tmp_path}/dump --xla_dump_hlo_module_re=update"
    environment = os.environ | {"XLA_FLAGS": dump, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": ROOT}
    processes = [subprocess.Popen([*command, rank], env=environment, **options) for rank in "01"]
    try:
        first, second = (process.communicate(timeout=120)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [2, 2]
    for output, share in (first, [1, 2, 3]), (second, [4, 5, 1]):
        assert f"computing {share}" in output
        assert "[ 1  4  9 16 25]" in output
    assert "rank 0 failed: training diverged by step 4" in second
    # What the compiler was really told. A host with a cached program would tune for no other.
    told = next(tmp_path.glob("dump/*.debug_options")).read_text()
    assert "xla_gpu_shard_autotuning: false" in told
    assert "xla_gpu_deterministic_ops: true" in told
