"""Running tiles in batches of one size, so that each program is compiled once.

Each thread of a scan has one file, which may be one tile. To fill an accelerator, threads put their
tiles in a queue and take turns to run whatever it holds. So tiles gather for as long as the device
is busy, and none waits for a batch to fill. On a CPU, each thread runs its own.
"""

import collections
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future

import numpy as np

from redjax.core.parallel import prefetch

# One tile's arguments to a program.
Row = tuple[np.ndarray | None, ...]
Run = Callable[[Sequence[Row]], np.ndarray]

# Calls in flight on a CPU. The third keeps two cores busy while Python prepares the next.
_CPU_CALLS = 3


def _run_filled(run: Run, rows: Sequence[Row], batch: int) -> np.ndarray:
    return run([*rows, *[rows[0]] * (batch - len(rows))])[: len(rows)]


def run_alone(run: Run, rows: Sequence[Row], batch: int) -> list[np.ndarray]:
    """Return `run`'s output for each row. `run` always gets exactly `batch` rows."""
    parts = [rows[start : start + batch] for start in range(0, len(rows), batch)]
    if len(parts) == 1:
        return list(_run_filled(run, rows, batch))
    outputs = prefetch(lambda part: _run_filled(run, part, batch), parts, _CPU_CALLS)
    return [row for output in outputs for row in output]


class _Queue:
    def __init__(self) -> None:
        self.waiting: collections.deque[tuple[Row, Future[np.ndarray]]] = collections.deque()
        self.turn = threading.Lock()


_QUEUES: weakref.WeakValueDictionary[Hashable, _Queue] = weakref.WeakValueDictionary()
_QUEUES_LOCK = threading.Lock()


def run_together(run: Run, rows: Sequence[Row], batch: int, key: Hashable) -> list[np.ndarray]:
    """`run_alone`, in batches that are shared with the other threads that give the same `key`."""
    with _QUEUES_LOCK:
        queue = _QUEUES.setdefault(key, _Queue())
    futures: list[Future[np.ndarray]] = [Future() for _ in rows]
    queue.waiting.extend(list(zip(rows, futures, strict=True)))
    while not futures[-1].done():
        with queue.turn:
            if futures[-1].done():
                break
            taken = [queue.waiting.popleft() for _ in range(min(batch, len(queue.waiting)))]
            try:
                outputs = _run_filled(run, [row for row, _ in taken], batch)
            except BaseException as error:  # The other threads must not wait for ever.
                for _, future in taken:
                    future.set_exception(error)
                if not isinstance(error, Exception):
                    raise
            else:
                for (_, future), output in zip(taken, outputs, strict=True):
                    future.set_result(output)
    return [future.result() for future in futures]
