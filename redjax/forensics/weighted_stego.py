"""Finding LSB replacement, which most ready-made tools use. It needs no model or known source.

Replacing a lowest bit raises only even values and lowers only odd ones. So odd pixels end up above
what their neighbours predict, and even ones below. This is the weighted stego-image of Fridrich and
Goljan, 2004, with the predictor of Ker and Böhme, 2008.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from redjax.io.image import Image

# Tools scatter a message, or write it row by row from the top or bottom. So the ends are enough.
_END_PIXELS = 1 << 18
# The evidence that is needed, in standard deviations: from the pixels, and from the grey levels.
_BY_PIXELS, _BY_LEVELS = 6.0, 4.0
# The least share of the lowest bits that must seem replaced.
_LEAST_RATE = 0.05


class _Rows(NamedTuple):
    """Arrays [H, W, C]: each value, how much it counts, and that times its prediction's error."""

    values: np.ndarray
    weights: np.ndarray
    errors: np.ndarray


def _predicted(values: np.ndarray) -> _Rows:
    x = values.astype(np.float32)
    across = 2 * x[:, 1:-1] - x[:, :-2] - x[:, 2:]
    above, below = across[:-2], across[2:]
    # A weight must not depend on its own pixel.
    slopes = (x[:-2, 1:-1] - x[2:, 1:-1]) ** 2 + (x[1:-1, :-2] - x[1:-1, 2:]) ** 2
    weights = 1 / (20 + slopes + above * above + below * below)
    return _Rows(values[1:-1, 1:-1], weights, weights * (2 * across[1:-1] - above - below) / 4)


def _ends(values: np.ndarray) -> Iterator[tuple[str, _Rows]]:
    """The rows from the top down, and from the bottom up."""
    count = max(_END_PIXELS // values.shape[1], 3)
    top = _predicted(values[:count])
    yield "top", top
    bottom = top if len(values) <= count else _predicted(values[-count:])
    yield "bottom", _Rows(*(x[::-1] for x in bottom))


def _by_pixels(rows: _Rows) -> np.ndarray:
    """The evidence [H] in the rows up to each one. Channels move together, so they count as one."""
    signed = np.einsum("hwc,hwc->hw", rows.errors, 2 * (rows.values & 1).astype(np.float32) - 1)
    sums, squares = signed.sum(1), np.einsum("hw,hw->h", signed, signed)
    return np.cumsum(sums, dtype=float) / np.sqrt(np.cumsum(squares, dtype=float) + 1e-12)


def _by_levels(rows: _Rows) -> tuple[float, float]:
    """The evidence with each pair of grey levels as one witness, and the share of bits replaced.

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


def replaced_bits(image: Image) -> tuple[float, str] | None:
    """The evidence for LSB replacement, in standard deviations, and what was found."""
    if image.lossy or image.palette or not 8 <= image.bits <= 16:
        return None
    # So that many frames raise no more false alarms than one does.
    needed = np.sqrt(_BY_LEVELS**2 + 2 * np.log(len(image.frames)))
    for number, values in enumerate(image.colours(), 1):
        for end, rows in _ends(values) if min(values.shape[:2]) >= 3 else ():
            evidence = _by_pixels(rows)
            count = evidence.argmax() + 1
            if evidence.max() < _BY_PIXELS:
                continue
            agreement, rate = _by_levels(_Rows(*(x[:count] for x in rows)))
            if agreement > needed and rate > _LEAST_RATE:
                where = f"the {end} {count + 1} rows" if count < 0.9 * len(evidence) else "it"
                where = where if len(image.frames) == 1 else f"frame {number}"
                share = f"about {min(rate, 1):.0%} of the lowest bits in {where}"
                return float(evidence.max()), f"{share} have been replaced"
    return None
