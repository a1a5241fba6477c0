"""Telling encrypted or compressed data from numbers and text."""

import numpy as np

WINDOW = 512
# Among a window's bytes, 511 pairs are equal on average if they are random, give or take 23, and
# up to about 700 in JPEG data. Floating-point numbers have 1,000 or more, and text over 2,000.
_MOST_EQUAL_PAIRS = 750
_STEP = 256 * WINDOW


def _is_even(windows: np.ndarray) -> np.ndarray:
    """Whether each row [N, WINDOW] uses all byte values about equally."""
    cells = windows + 256 * np.arange(len(windows))[:, None]
    counts = np.bincount(cells.ravel(), minlength=256 * len(windows)).reshape(-1, 256)
    return (np.einsum("nv,nv->n", counts, counts) - WINDOW) // 2 <= _MOST_EQUAL_PAIRS


def random_bytes(data: bytes) -> int:
    """How many bytes look random, counted in whole windows."""
    values, count = np.frombuffer(data, np.uint8, len(data) // WINDOW * WINDOW), 0
    for start in range(0, len(values), _STEP):
        windows = values[start : start + _STEP].reshape(-1, WINDOW)
        windows = windows[_is_even(windows)]
        # A ramp, as in a look-up table, is even too, but its differences are not.
        count += (
            WINDOW * int(_is_even(windows - np.roll(windows, 1, 1)).sum()) if len(windows) else 0
        )
    return count
