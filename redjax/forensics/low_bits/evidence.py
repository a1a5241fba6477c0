"""Whether low bits are better explained as a message, or as part of a picture.

Smooth pictures often spell printable characters: a gradient gives "fgvw", and a flat colour one
letter over and over. So each explanation is given its cost in bits, and the evidence for a message
is what it saves over the cheapest way to write the same values as a picture. If that way were the
picture's true distribution, a saving of b bits would come by chance once in 2^b tries.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.special

# There are up to 540 orders and 48 starts in a frame, or 2^15 tries. So this gives about one
# false alarm in 2^21 frames by the bound above, which leaves room for a poor model of pictures.
ENOUGH = 36.0


def _adaptive_bits(symbols: np.ndarray, size: int, contexts: np.ndarray | int = 0) -> float:
    """The cost of symbols from 0 to `size`, under frequencies that are learnt in each context."""
    cells = size * contexts + symbols
    counts = np.bincount(cells, minlength=(cells.max() // size + 1) * size).reshape(-1, size)
    prior, log_gamma = min(0.5, 4 / size), scipy.special.gammaln
    each = log_gamma(counts + prior) - log_gamma(prior)
    totals = log_gamma(counts.sum(1) + size * prior) - log_gamma(size * prior)
    return float(totals.sum() - each.sum()) / np.log(2)


def repetition_bits(data: bytes) -> float:
    """The cost of a message that uses few different bytes."""
    return _adaptive_bits(np.frombuffer(data, np.uint8).astype(int), 256)


def _picture_costs(values: np.ndarray, size: int, channels: int) -> Iterator[float]:
    """The cost in bits of values from 0 to `size` under each simple model of a picture."""

    def before(x: np.ndarray, lag: int) -> np.ndarray:
        return np.concatenate([x[-lag:], x[:-lag]])

    yield len(values) * math.log2(size)
    channel, across = np.arange(len(values)) % channels, values - before(values, channels)
    # The channels of a photograph rise and fall together, which the last of these uses.
    others = (values - before(values, lag) for lag in {1, 2 * channels} - {channels})
    for difference in (across, *others, across - before(across, 1)):
        step = difference % size
        # Small steps are the likelier, as in a two-sided geometric distribution. Its one
        # parameter takes about three bits.
        mean = np.minimum(step, size - step).mean() + 1e-3
        ratio = (math.hypot(1, mean) - 1) / mean
        total = sum(ratio ** min(each, size - each) for each in range(size))
        yield len(values) * (math.log2(total) - mean * math.log2(ratio)) + 3
        yield _adaptive_bits(step, size)
        yield _adaptive_bits(step, size, channel)
    yield _adaptive_bits(values, size, channel)
    if size <= 4:
        neighbours = size * before(values, 1) + before(values, max(channels, 2))
        yield _adaptive_bits(values, size, neighbours)


def saving(cost: float, samples: np.ndarray, bits: int, channels: int, enough: float) -> float:
    """The evidence for a message of this cost in samples [N] of so many bits and channels.

    It is 0 if it would be less than `enough`.
    """
    least = math.inf
    for picture in _picture_costs(samples.astype(int), 1 << bits, channels):
        if (least := min(least, picture - cost)) < enough:
            return 0.0
    return least
