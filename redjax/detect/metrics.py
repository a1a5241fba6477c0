"""Detection errors from scores. An image is called stego when its score exceeds the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from redjax.report.intervals import bootstrap

# Rates that differ by less than this differ only by rounding.
_TIE = 1e-12


class Roc(NamedTuple):
    """Every operating point, from flagging nothing to flagging everything."""

    false_alarms: np.ndarray
    misses: np.ndarray
    thresholds: np.ndarray


class _Ranking:
    """Scores that are sorted once, so that they can be weighted many times."""

    def __init__(self, covers: np.ndarray, stegos: np.ndarray) -> None:
        levels, ranks = np.unique(-np.concatenate([covers, stegos]), return_inverse=True)
        self._covers, self._stegos = np.split(ranks + 1, [len(covers)])
        # Each threshold lies midway between the lowest score it flags and the next one down.
        edges = -np.concatenate([[levels[0] - 1], levels, [levels[-1] + 1]])
        self._thresholds = (edges[:-1] + edges[1:]) / 2

    def roc(self, covers: np.ndarray | None = None, stegos: np.ndarray | None = None) -> Roc:
        """The curve when the covers and stego images have these weights."""
        alarms = np.bincount(self._covers, covers, len(self._thresholds)).cumsum()
        hits = np.bincount(self._stegos, stegos, len(self._thresholds)).cumsum()
        return Roc(alarms / alarms[-1], 1 - hits / hits[-1], self._thresholds)


def roc(covers: np.ndarray, stegos: np.ndarray) -> Roc:
    """Return the ROC curve of the scores of covers and of stego images, of any shapes."""
    return _Ranking(covers.ravel(), stegos.ravel()).roc()


def _figures(curve: Roc) -> dict[str, float]:
    alarms, misses, thresholds = curve
    total = (alarms + misses) / 2
    ties = np.flatnonzero(total <= total.min() + _TIE)
    best = ties[len(ties) // 2]
    return {
        "p_e": float(total[best]),
        "p_fa": float(alarms[best]),
        "p_md": float(misses[best]),
        "threshold": float(thresholds[best]),
        "auc": float(np.sum(np.diff(alarms) * (1 - (misses[1:] + misses[:-1]) / 2))),
        "p_md_at_5_percent_fa": float(misses[alarms <= 0.05 + _TIE].min()),
        "p_md_at_1_percent_fa": float(misses[alarms <= 0.01 + _TIE].min()),
    }


def errors(covers: np.ndarray, stegos: np.ndarray) -> dict[str, float]:
    """Return P_E (equation 12 of the RED-Net paper), its parts and threshold, and ROC summaries."""
    return _figures(roc(covers, stegos))


def summary(
    covers: np.ndarray,
    stegos: Sequence[np.ndarray] | np.ndarray,
    groups: Sequence[str],
    threshold: float,
    seed: int = 0,
) -> dict[str, object]:
    """Return `errors`, the errors at a threshold that was chosen elsewhere, and 95% intervals.

    Args:
        covers: Scores [N].
        stegos: For each cover, the scores of its stego images.
        groups: For each cover, its patient or whatever else it is not independent of.
        threshold: From the validation images.
        seed: Of the bootstrap.
    """
    counts, flat = [len(scores) for scores in stegos], np.concatenate(list(stegos))
    # The bootstrap's two extremes: a pair that is told apart best, and one that is told worst.
    everything = np.concatenate([covers, flat, [threshold]])
    extremes = np.array([everything.min() - 1, everything.max() + 1])
    cover_scores, stego_scores = np.append(covers, extremes), np.append(flat, extremes[::-1])
    ranking = _Ranking(cover_scores, stego_scores)

    def measure(weights: np.ndarray) -> dict[str, float]:
        stego_weights = np.append(weights[:-2].repeat(counts), weights[-2:] * np.mean(counts))
        figures = _figures(ranking.roc(weights, stego_weights))
        del figures["threshold"]
        alarms = float(weights[cover_scores > threshold].sum() / weights.sum())
        misses = float(stego_weights[stego_scores <= threshold].sum() / stego_weights.sum())
        return figures | {
            "error_at_val_threshold": (alarms + misses) / 2,
            "p_fa_at_val_threshold": alarms,
            "p_md_at_val_threshold": misses,
        }

    measured = measure(np.append(np.ones(len(covers)), [0, 0]))
    limits = bootstrap(lambda weights: list(measure(weights).values()), groups, seed)
    return {
        **measured,
        "intervals": dict(zip(measured, limits.T.clip(0, 1).tolist(), strict=True)),
        "val_threshold": threshold,
        "covers": len(covers),
        "stegos": len(flat),
        "patients": len(set(groups)),
    }
