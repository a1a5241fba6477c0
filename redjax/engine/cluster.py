"""Several processes in one run: joining, agreeing, sharing out work, and ending together."""

import atexit
import contextlib
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

from redjax.engine.config import ClusterConfig
from redjax.engine.placement import coordinator_address, placement

log = logging.getLogger(__name__)

# Where, in the coordinator's key-value store, the first process that fails says why.
_FAILURE = "redjax/failure"
_POLL_SECONDS = 0.2
# A process that leaves takes its connections with it, so it first lets the others read why.
_LINGER_SECONDS = 2


class Stopped(KeyboardInterrupt):
    """Every process has agreed to stop, and the checkpoint is written."""


def _connect(config: ClusterConfig) -> None:
    import psutil

    place = placement(config)
    try:
        resolved = [str(found[4][0]) for found in socket.getaddrinfo(place.host, None)]
        own = [
            entry.address
            for interface in psutil.net_if_addrs().values()
            for entry in interface
            if entry.family in (socket.AF_INET, socket.AF_INET6)
        ]
        ip = coordinator_address(place.host, resolved, own)
        address = f"[{ip}]:{place.port}" if ":" in ip else f"{ip}:{place.port}"
        jax.distributed.initialize(
            address,
            place.processes,
            place.rank,
            place.gpus,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    except (OSError, RuntimeError) as error:
        raise ValueError(f"cannot join a cluster at {place.host}:{place.port}: {error}") from error


def _leave() -> None:
    """Exit without JAX's shutdown, which would wait for processes that are stuck in a step."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(_LINGER_SECONDS)
    os._exit(2)


def _watch_for_failure(store: Any, done: threading.Event) -> None:
    while not done.wait(_POLL_SECONDS):
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # The key is not there.
            log.error("%s", store.key_value_try_get(_FAILURE))
            _leave()


@contextlib.contextmanager
def joined(config: ClusterConfig) -> Iterator[None]:
    """Connect to the run's other processes, if it has any. It must come before any computation.

    If the body raises in one process, each of the others prints that error and exits with status
    2. Nothing gentler can be done, since a wait for a sum over all processes cannot be interrupted.
    """
    if (config.auto or config.coordinator) and not jax.distributed.is_initialized():
        _connect(config)
    if global_state.num_processes == 1:
        yield
        return
    store: Any = global_state.client
    done = threading.Event()
    watcher = threading.Thread(target=_watch_for_failure, args=[store, done], daemon=True)
    watcher.start()
    try:
        yield
    except Stopped:
        raise
    except BaseException as error:
        done.set()
        cause = str(error) or type(error).__name__
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # Another process failed first.
            message = f"the process of rank {global_state.process_id} failed: {cause}"
            store.key_value_set(_FAILURE, message)
        atexit.register(_leave)
        raise
    finally:
        done.set()
        watcher.join()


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


def shared_out(compute: Callable[[list[int]], np.ndarray], numbers: Sequence[int]) -> np.ndarray:
    """`compute(numbers)`, of which each process computes only its own share of the rows."""
    hosts = jax.process_count()
    if hosts == 1:
        return compute(list(numbers))
    shares = np.resize(numbers, (hosts, -(-len(numbers) // hosts)))
    rows = multihost_utils.process_allgather(compute(shares[jax.process_index()].tolist()))
    return np.concatenate(rows)[: len(numbers)]
