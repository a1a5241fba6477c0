"""Drawing training examples, a batch at a time.

A place is an example's number, counted over a whole run. What is drawn for it depends only on the
seed and the place. So a resumed run needs no reader state, and each host draws only its own share.
"""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

# The Philox generator gives this many numbers for each value of its counter.
_PHILOX_BLOCK = 4


@functools.lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def shuffled(seed: int, places: range, count: int) -> np.ndarray:
    """Which of `count` examples each place takes. Each epoch takes every one once."""
    epochs = range(places.start // count, (places.stop - 1) // count + 1)
    parts = [
        _epoch_order(seed, epoch, count)[
            max(places.start - epoch * count, 0) : places.stop - epoch * count
        ]
        for epoch in epochs
    ]
    return np.concatenate(parts)


def uniform(seed: int, places: range, count: int) -> np.ndarray:
    """Random numbers [places, count], from 0 up to but not including 1."""
    blocks = -(-count // _PHILOX_BLOCK)
    random = np.random.Generator(np.random.Philox(key=seed, counter=places.start * blocks))
    return random.random((len(places), blocks * _PHILOX_BLOCK))[:, :count]


def windows(
    planes: Sequence[np.ndarray | None], corners: np.ndarray, side: int, dtype: DTypeLike
) -> np.ndarray:
    """Copies [N, side, side] of the squares whose top left corners [N, 2] are given.

    They are zero beyond a plane's border, and where there is no plane.
    """
    result = np.empty((len(planes), side, side), dtype)
    for target, plane, (top, left) in zip(result, planes, corners.tolist(), strict=True):
        window = target[:0] if plane is None else plane[top : top + side, left : left + side]
        if window.shape != target.shape:
            target.fill(0)
        target[: window.shape[0], : window.shape[1]] = window
    return result
