"""Filling an accelerator's batches with the tiles of several files.

Each thread of a scan has one file, which may be one tile. Threads put their tiles in a queue and
take turns to run whatever it holds, so tiles gather for as long as the device is busy, and none
waits for a batch to fill.
"""

import collections
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future

import numpy as np

# One tile's arguments to a program.
Row = tuple[np.ndarray | None, ...]


class _Queue:
    def __init__(self) -> None:
        self.waiting: collections.deque[tuple[Row, Future[np.ndarray]]] = collections.deque()
        self.turn = threading.Lock()


_QUEUES: weakref.WeakValueDictionary[Hashable, _Queue] = weakref.WeakValueDictionary()
_QUEUES_LOCK = threading.Lock()


def run_batched(
    run: Callable[[Sequence[Row]], np.ndarray], rows: Sequence[Row], batch: int, key: Hashable
) -> list[np.ndarray]:
    """Return `run`'s output for each row.

    `run` always gets exactly `batch` rows, so it is compiled once and a row's output does not
    depend on its company. Callers with equal keys must have equivalent `run` functions.
    """
    with _QUEUES_LOCK:
        queue = _QUEUES.setdefault(key, _Queue())
    futures: list[Future[np.ndarray]] = [Future() for _ in rows]
    queue.waiting.extend(list(zip(rows, futures, strict=True)))
    while not futures[-1].done():
        with queue.turn:
            if futures[-1].done():
                break
            taken = [queue.waiting.popleft() for _ in range(min(batch, len(queue.waiting)))]
            filled = [row for row, _ in taken] + [taken[0][0]] * (batch - len(taken))
            try:
                outputs = run(filled)
            except BaseException as error:  # The other threads must not wait for ever.
                for _, future in taken:
                    future.set_exception(error)
                if not isinstance(error, Exception):
                    raise
            else:
                for (_, future), output in zip(taken, outputs, strict=False):
                    future.set_result(output)
    return [future.result() for future in futures]
