"""The ensemble of Fisher linear discriminants (Kodovský, Fridrich and Holub, 2012).

Each learner takes a random subset of the features and a bootstrap sample of the pairs. The pairs
that it did not take give the out-of-bag error, which sets the subsets' size and their number.
"""

import math

import numpy as np
import scipy.linalg

# Keeps the scatter matrix invertible where a feature never varies.
_RIDGE = 1e-10
# The search for the subsets' size starts with steps of so many features, and ends when its
# neighbours' errors are within this share of the best, which is less than their noise.
_FIRST_STEP, _SIZE_TOLERANCE = 200, 0.02
# Learners are added, from the fewest to the most, until the out-of-bag error has moved by less than
# `_SETTLED` over the last `_WINDOW` of them.
_FEWEST, _MOST, _WINDOW, _SETTLED = 25, 500, 50, 0.005

Ensemble = dict[str, np.ndarray]


def _learner(
    covers: np.ndarray, stegos: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights and bias for features [D, N], whose pairs count `counts` [N] times each."""
    taken = np.flatnonzero(counts)
    shares, both = counts[taken] / counts.sum(), np.stack([covers[:, taken], stegos[:, taken]], 1)
    means = both @ shares
    centred = ((both - means[..., None]) * np.sqrt(shares)).reshape(len(both), -1)
    scatter = centred @ centred.T
    # Features of a large scale need more than the usual ridge to outweigh rounding.
    scatter[np.diag_indices_from(scatter)] += _RIDGE + 1e-13 * np.trace(scatter)
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(scatter), means[:, 1] - means[:, 0])
    scores = weights @ both.reshape(len(both), -1)
    order = scores.argsort()
    gains = np.cumsum(np.r_[shares, -shares][order])[:-1]
    best = np.flatnonzero(gains >= gains.max() - 1e-12)
    cut = best[len(best) // 2]
    return weights, -scores[order[cut : cut + 2]].mean()


def _grow(covers: np.ndarray, stegos: np.ndarray, size: int, seed: int) -> tuple[float, Ensemble]:
    """Add learners until the out-of-bag error settles."""
    random, pairs = np.random.default_rng([seed, size]), covers.shape[1]
    votes, errors = np.zeros((2, pairs)), []
    learners: list[tuple] = []
    while len(learners) < _MOST:
        subset = np.sort(random.choice(len(covers), size, replace=False)).astype(np.int32)
        counts = np.bincount(random.integers(pairs, size=pairs), minlength=pairs)
        sides = covers[subset].astype(float), stegos[subset].astype(float)
        weights, bias = _learner(*sides, counts)
        learners.append((subset, weights.astype(np.float32), np.float32(bias)))
        votes += np.sign([weights @ side + bias for side in sides]) * (counts == 0)
        errors.append(0.5 + (np.sign(votes[0]) - np.sign(votes[1])).mean() / 4)
        smoothed = np.convolve(errors[-_WINDOW:], np.full(5, 0.2), "valid")
        if len(learners) >= _FEWEST and np.ptp(smoothed) < _SETTLED:
            break
    parts = map(np.array, zip(*learners, strict=True))
    return errors[-1], dict(zip(("subsets", "weights", "biases"), parts, strict=True))


def fit(covers: np.ndarray, stegos: np.ndarray, seed: int = 0) -> Ensemble:
    """Train on the features [N, D] of covers and of their stego images."""
    covers, stegos = np.ascontiguousarray(covers.T), np.ascontiguousarray(stegos.T)
    # With more features than a sample has images, a learner would only learn them by heart.
    largest = min(covers.shape)
    step = min(_FIRST_STEP, math.ceil(largest / 4))
    best = min(2 * step, largest)
    tried: dict[int, tuple[float, Ensemble]] = {}
    while True:
        sizes = [size for size in (best, best - step, best + step) if 1 <= size <= largest]
        tried |= {size: _grow(covers, stegos, size, seed) for size in sizes if size not in tried}
        errors = {size: tried[size][0] for size in sizes}
        previous, best = best, min(sizes, key=errors.__getitem__)
        level = np.mean(list(errors.values())) - errors[best] <= _SIZE_TOLERANCE * errors[best]
        if errors[best] == 0 or level or step <= max(best // 20, 1):
            return tried[best][1]
        step = step // 2 if best == previous else step


def log_odds(ensemble: Ensemble, features: np.ndarray) -> np.ndarray:
    """The log odds [N] of the learners' votes for stego, given features [N, D]."""
    subsets, weights, biases = (np.asarray(ensemble[k]) for k in ("subsets", "weights", "biases"))
    margins = np.einsum("nld,ld->nl", features[:, subsets].astype(float), weights) + biases
    votes = (margins > 0).sum(1)
    return np.log((votes + 0.5) / (len(biases) - votes + 0.5))
