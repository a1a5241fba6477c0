"""Finding LSB replacement, which most ready-made tools use. It needs no model or known source.

Replacing a lowest bit raises only even values and lowers only odd ones. So odd pixels end up above
what their neighbours predict, and even ones below. This is the weighted stego-image of Fridrich and
Goljan, 2004, with the predictor of Ker and Böhme, 2008.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from redjax.forensics.findings import Finding, Frame, Outcomes

# Tools scatter a message, or write it row by row from the top or bottom. So the ends are enough.
_END_PIXELS = 1 << 18
# The evidence that is needed, in standard deviations: from the pixels, and from the grey levels.
# The first is the best of hundreds of row counts, over pixels that are not independent, so it is
# the higher. Chance passes the second once in 30,000 times.
_BY_PIXELS, _BY_LEVELS = 6.0, 4.0
# The least share of the lowest bits that must seem replaced. Clean pictures' estimates err by a
# few percent, and in a large one that would be significant.
_LEAST_RATE = 0.05
# The evidence, in standard deviations, that a change stops at some row.
_BY_STEP = 4.0
_ESTIMATE_PIXELS, _FEWEST_COLUMNS = 1 << 20, 64


class _Rows(NamedTuple):
    """Arrays [H, W, C]: each value, how much it counts, and that times its prediction's error."""

    values: np.ndarray
    weights: np.ndarray
    errors: np.ndarray


def _predicted(values: np.ndarray) -> _Rows:
    x = values.astype(np.float32)
    across = 2 * x[:, 1:-1] - x[:, :-2] - x[:, 2:]
    above, below = across[:-2], across[2:]
    # A weight must not depend on its own pixel. The constant keeps flat areas from taking all.
    slopes = (x[:-2, 1:-1] - x[2:, 1:-1]) ** 2 + (x[1:-1, :-2] - x[1:-1, 2:]) ** 2
    weights = 1 / (20 + slopes + above * above + below * below)
    return _Rows(values[1:-1, 1:-1], weights, weights * (2 * across[1:-1] - above - below) / 4)


def _ends(values: np.ndarray) -> Iterator[_Rows]:
    """The rows from the top down, and from the bottom up."""
    count = max(_END_PIXELS // values.shape[1], 3)
    top = _predicted(values[:count])
    yield top
    bottom = top if len(values) <= count else _predicted(values[-count:])
    yield _Rows(*(x[::-1] for x in bottom))


def _by_pixels(rows: _Rows) -> np.ndarray:
    """The evidence [H] in the rows up to each one. Channels move together, so they count as one."""
    signed = np.einsum("hwc,hwc->hw", rows.errors, 2 * (rows.values & 1).astype(np.float32) - 1)
    sums, squares = signed.sum(1), np.einsum("hw,hw->h", signed, signed)
    return np.cumsum(sums, dtype=float) / np.sqrt(np.cumsum(squares, dtype=float) + 1e-12)


def _by_levels(rows: _Rows) -> tuple[float, float]:
    """A z-score with one vote for each pair of levels (2k, 2k+1), and the share of bits replaced.

    A flat background, clipping or a stretched histogram sways many pixels, but few levels.
    """
    channels, span = rows.values.shape[-1], int(rows.values.max()) // 2 * 2 + 4
    levels = (rows.values + span * np.arange(channels)).ravel()
    weights, errors = (np.bincount(levels, x.ravel(), span * channels) for x in rows[1:])
    variances, taps = 1 / (weights + 1e-30), np.array([-1, 3, -3, 1]) / 4
    # A third difference, in which any smooth trend cancels.
    rates = np.correlate(errors * variances, taps)[::2]
    precisions = 1 / np.correlate(variances, taps**2)[::2]
    votes = (rates * np.sqrt(precisions))[precisions > 1e-20]
    if not votes.any():
        return 0, 0
    votes = np.sign(votes) * np.minimum(np.abs(votes), np.percentile(np.abs(votes), 75) + 1e-12)
    return votes.sum() / np.linalg.norm(votes), np.average(rates, weights=precisions)


def _rate(
    weights: np.ndarray, errors: np.ndarray, likeness: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """The share p of bits replaced, from the sums that `_row_sums` gives.

    The weighted stego estimate is p + p R / (1 - p), where R says how well a pixel's neighbours
    foretell its lowest bit. That is far from zero in flat areas. So this solves for p.
    """
    weights = weights + 1e-12
    estimate, likeness = errors / weights, likeness / weights
    # Near p = 1 the root is very sensitive to R, so an R within its own noise counts as zero.
    half = (1 + estimate + likeness * (likeness > 3 * np.sqrt(np.abs(noise)) / weights)) / 2
    return half - np.sqrt(np.maximum(half**2 - estimate, 0))


def _row_sums(values: np.ndarray) -> np.ndarray:
    """For each row [5, H]: weights, and weighted errors, likeness, weights and squared errors."""
    # Every row, but only as many columns as an estimate needs.
    width = max(_ESTIMATE_PIXELS // len(values), _FEWEST_COLUMNS)
    values = values[:, max(values.shape[1] - width, 0) // 2 :][:, :width]
    rows, signs = _predicted(values), _predicted(2 * (values & 1))
    sign = signs.values.astype(np.float32) - 1
    errors = (2 * sign * rows.errors).sum(2)
    likeness = rows.weights * (1 - sign * signs.errors / signs.weights)
    sums = [x.sum((1, 2)) for x in (rows.weights, errors[..., None], likeness, rows.weights**2)]
    return np.array([*sums, (errors**2).sum(1)], float)


def _extent(sums: np.ndarray) -> tuple[int | None, float]:
    """How many of the first rows were changed, unless all were, and the share of their bits.

    The rows in which a change shows best need not be all that were changed: smooth ones, such as
    sky, show it far better than others. So a part is named only if the rest is clearly unchanged.
    """
    first = sums.cumsum(1)
    rest = first[:, -1:] - first
    rates, others = _rate(*first[:4]), _rate(*rest[:4])
    # The split at which the two rates differ most surely.
    row = int(((rates - others) * np.sqrt(first[0] * np.abs(rest[0]))).argmax())
    spread = sum(abs(part[4, row]) / (part[0, row] + 1e-12) ** 2 for part in (first, rest))
    is_step = rest[0, row] > 0 and rates[row] - others[row] > _BY_STEP * np.sqrt(spread)
    if is_step and abs(others[row]) < max(_LEAST_RATE, rates[row] / 10):
        return row + 2, rates[row]
    return None, rates[-1]


def _find(values: np.ndarray, needed: float) -> Outcomes:
    for rows in _ends(values):
        evidence = _by_pixels(rows)
        if evidence.max() < _BY_PIXELS:
            continue
        agreement, rate = _by_levels(_Rows(*(x[: evidence.argmax() + 1] for x in rows)))
        if agreement > needed and rate > _LEAST_RATE:
            sums, height = _row_sums(values), len(values)
            ends = {"top": _extent(sums), "bottom": _extent(sums[:, ::-1])}
            end = min(ends, key=lambda name: ends[name][0] or height)
            count, rate = ends[end][0] or height, float(np.clip(ends[end][1], 0.01, 1))
            where = f" in the {end} {count} rows" if count < height else ""
            detail = f"about {rate:.0%} of the lowest bits{where} have been replaced"
            size = round(rate * count * values[0].size / 8)
            yield Finding(detail, "embedding", size=size, score=float(evidence.max()))
            return


def check(frame: Frame) -> Outcomes | None:
    """A finding's score is its evidence in standard deviations."""
    image = frame.image
    if image.lossy or image.palette or not 8 <= image.bits <= 16 or min(image.shapes[0]) < 3:
        return None
    # So that many frames raise no more false alarms than one does.
    return _find(next(image.colours()), np.sqrt(_BY_LEVELS**2 + 2 * np.log(frame.total)))
