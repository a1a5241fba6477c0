"""Working ahead on threads. The decoders, NumPy and XLA all release the GIL."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_WORKERS = 16


def prefetch(function: Callable[[T], R], items: Iterable[T], workers: int = 0) -> Iterator[R]:
    """`map`, in order, holding at most two results per worker. By default, one worker per core."""
    workers = workers or min(os.cpu_count() or 1, _MAX_WORKERS)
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
