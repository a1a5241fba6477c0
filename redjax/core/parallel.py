"""Sharing out work: among threads, devices and jobs.

The decoders, NumPy and XLA all release the GIL.
"""

import collections
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from redjax.core.process import cores

T = TypeVar("T")
R = TypeVar("R")

_MAX_WORKERS = 16


def prefetch(function: Callable[[T], R], items: Iterable[T], workers: int = 0) -> Iterator[R]:
    """`map`, in order, holding at most two results per worker. By default, one worker per core."""
    workers = workers or min(cores(), _MAX_WORKERS)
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


def on_devices(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`prefetch`, with the local devices taking turns as each item's default device."""
    import jax

    def run(job: tuple[T, object]) -> R:
        with jax.default_device(job[1]):
            return function(job[0])

    devices = jax.local_devices()
    # More threads than cores, as each spends a part of its time waiting for the GIL.
    workers = max(min(2 * cores(), _MAX_WORKERS), 2 * len(devices))
    return prefetch(run, zip(items, itertools.cycle(devices), strict=False), workers)


def in_shard(shard: str | None) -> Callable[[str], bool]:
    """Whether a name belongs to the job `I/N`. That depends on no other name."""
    found = re.fullmatch(r"(\d+)/(\d+)", shard or "0/1")
    if not found or int(found[1]) >= int(found[2]):
        raise ValueError(f"the shard {shard} must be I/N, with I from 0 to N - 1, such as 0/4")
    index, count = int(found[1]), int(found[2])
    return lambda name: int.from_bytes(hashlib.blake2b(os.fsencode(name)).digest()) % count == index
