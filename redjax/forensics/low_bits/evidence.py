"""Whether low bits are better explained as a message, or as part of a picture.

Smooth pictures often spell printable characters: a gradient gives "fgvw", and a flat colour one
letter over and over. So each explanation is given its cost in bits, and the evidence for a message
is what it saves over the cheapest way to write the same values as a picture. If that way were the
picture's true distribution, a saving of b bits would come by chance once in 2^b tries.
"""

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


def picture_bits(samples: np.ndarray, bits: int, channels: int) -> float:
    """The cost of values [N] of so many bits, from pixels of so many channels, as a picture."""
    values, size = samples.astype(int), 1 << bits
    channel = np.arange(len(values)) % channels
    steps = {lag: values - np.roll(values, lag) for lag in {1, channels, 2 * channels}}
    # The channels of a photograph rise and fall together.
    together = steps[channels] - np.roll(steps[channels], 1)
    costs = [float(bits * len(values)), _adaptive_bits(values, size, channel)]
    for step in (*steps.values(), together):
        step = step % size
        costs += [_adaptive_bits(step, size), _adaptive_bits(step, size, channel)]
        # Small steps are the likelier, as in a two-sided geometric distribution.
        distance = np.minimum(step, size - step)
        ratio = (np.hypot(1, mean := distance.mean() + 1e-3) - 1) / mean
        total = (ratio ** np.minimum(np.arange(size), size - np.arange(size))).sum()
        costs.append(len(values) * np.log2(total) - distance.sum() * np.log2(ratio) + 3)
    if bits <= 2:
        before = size * np.roll(values, 1) + np.roll(values, max(channels, 2))
        costs.append(_adaptive_bits(values, size, before))
    return min(costs)
