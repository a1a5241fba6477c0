"""Devices and hosts: joining a cluster, and the mesh that batches are spread over."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh

from redjax.core.config import require
from redjax.engine.config import ClusterConfig


def join(config: ClusterConfig) -> None:
    """Connect to the run's other processes. It must come before any computation."""
    if not (config.auto or config.coordinator) or jax.distributed.is_initialized():
        return
    try:
        # By default the coordinator would listen on every interface.
        jax.distributed.initialize(
            config.coordinator,
            config.processes,
            config.rank,
            coordinator_bind_address=config.coordinator,
        )
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"cannot join a cluster: {error} Start the command with srun or mpirun, or set "
            "cluster.coordinator, cluster.processes and cluster.rank"
        ) from error


def is_writer() -> bool:
    """Whether this is the one process that validates, and writes the logs and the model."""
    return jax.process_index() == 0


def on_any_host(*flags: bool) -> list[bool]:
    """For each flag, whether any process has set it. It waits for all of them."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(0).tolist()


def wait() -> None:
    """Return once every process has come this far."""
    on_any_host(False)


def data_mesh(batch_size: int, accumulate: int = 1, devices: list[Any] | None = None) -> Mesh:
    """Every accelerator; or of each process's CPU devices, as many as get whole pairs."""
    hosts = jax.process_count()
    if devices is None and jax.default_backend() == "cpu":
        pairs = batch_size // (2 * accumulate * hosts)
        count = max(n for n in range(1, jax.local_device_count() + 1) if pairs % n == 0)
        devices = [device for host in range(hosts) for device in jax.local_devices(host)[:count]]
    devices = devices or sorted(jax.devices(), key=lambda device: device.process_index)
    unit = 2 * accumulate * len(devices)
    wanted = f"a multiple of {unit}, so that each of {len(devices)} devices gets whole pairs"
    require(batch_size % unit == 0, "batch_size", batch_size, wanted)
    return Mesh(np.array(devices), ("data",), axis_types=(AxisType.Auto,))
