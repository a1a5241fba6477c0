"""Sharing out work: among threads, devices and jobs.

The decoders, NumPy and XLA all release the GIL.
"""

import collections
import hashlib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from redjax.core.process import cores

T = TypeVar("T")
R = TypeVar("R")

_MAX_WORKERS = 16


def _in_order(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    pending: collections.deque[Future[R]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _taking_turns(
    function: Callable[[T], R], items: Iterable[T], devices: Sequence[object], workers: int
) -> Iterator[R]:
    import jax

    def run(job: tuple[T, object]) -> R:
        with jax.default_device(job[1]):
            return function(job[0])

    return _in_order(run, zip(items, itertools.cycle(devices), strict=False), workers)


def _chosen_device() -> object | None:
    """The device of an enclosing `jax.default_device`, which holds only in its own thread."""
    jax = sys.modules.get("jax")  # Work that needs no JAX should not wait for its import.
    return jax and jax.default_device.value


def prefetch(function: Callable[[T], R], items: Iterable[T], workers: int = 0) -> Iterator[R]:
    """`map` on threads, in order, holding at most two results for each worker.

    By default there is one worker for each core. The workers keep the caller's default device.
    """
    workers = workers or min(cores(), _MAX_WORKERS)
    if device := _chosen_device():
        return _taking_turns(function, items, [device], workers)
    return _in_order(function, items, workers)


def on_devices(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`prefetch`, with the local devices taking turns, unless the caller has chosen one."""
    import jax

    devices = [chosen] if (chosen := _chosen_device()) else jax.local_devices()
    # More threads than cores, as each spends a part of its time waiting for the GIL.
    workers = max(min(2 * cores(), _MAX_WORKERS), 2 * len(devices))
    return _taking_turns(function, items, devices, workers)


def in_shard(shard: str | None) -> Callable[[str], bool]:
    """Whether a name belongs to the job `I/N`. That depends on no other name."""
    found = re.fullmatch(r"(\d+)/(\d+)", shard or "0/1")
    if not found or int(found[1]) >= int(found[2]):
        raise ValueError(f"the shard {shard} must be I/N, with I from 0 to N - 1, such as 0/4")
    index, count = int(found[1]), int(found[2])
    return lambda name: int.from_bytes(hashlib.blake2b(os.fsencode(name)).digest()) % count == index
