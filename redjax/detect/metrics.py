"""Detection errors from scores. An image is called stego when its score exceeds the threshold."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 1000


def roc(
    covers: np.ndarray, stegos: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false-alarm rates, missed-detection rates and thresholds of every operating point.

    Args:
        covers: Scores [N].
        stegos: Scores [N, draws].
        weights: How often [N] each cover, and its stego images, count.
    """
    from sklearn.metrics import roc_curve

    labels = np.repeat([0, 1], [covers.size, stegos.size])
    if weights is not None:
        weights = np.concatenate([weights, weights.repeat(stegos.shape[1])])
    scores = np.concatenate([covers, stegos.ravel()])
    alarms, hits, lowest = roc_curve(labels, scores, sample_weight=weights, drop_intermediate=False)
    # Each threshold lies midway between the lowest score it flags and the next one down.
    edges = np.concatenate([[lowest[1] + 1], lowest[1:], [lowest[-1] - 1]])
    return alarms, 1 - hits, (edges[:-1] + edges[1:]) / 2


def errors(
    covers: np.ndarray, stegos: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """P_E (equation 12 of the RED-Net paper), its parts and threshold, and the ROC's summaries."""
    alarms, misses, thresholds = roc(covers, stegos, weights)
    total = (alarms + misses) / 2
    ties = np.flatnonzero(total <= total.min() + 1e-12)
    best = ties[len(ties) // 2]
    return {
        "p_e": float(total[best]),
        "p_fa": float(alarms[best]),
        "p_md": float(misses[best]),
        "threshold": float(thresholds[best]),
        "auc": float(np.sum(np.diff(alarms) * (1 - (misses[1:] + misses[:-1]) / 2))),
        "p_md_at_5_percent_fa": float(misses[alarms <= 0.05 + 1e-12].min()),
        "p_md_at_1_percent_fa": float(misses[alarms <= 0.01 + 1e-12].min()),
    }


def summary(
    covers: np.ndarray, stegos: np.ndarray, groups: Sequence[str], threshold: float
) -> dict[str, object]:
    """`errors`, the error at a `threshold` chosen elsewhere, and 95% bootstrap intervals.

    The bootstrap resamples `groups`, such as patients, whose images are not independent.
    """
    names, members = np.unique(groups, return_inverse=True)

    def measure(weights: np.ndarray) -> dict[str, float]:
        alarms = float(np.average(covers > threshold, weights=weights))
        misses = float(np.average((stegos <= threshold).mean(1), weights=weights))
        return {
            **{
                k: value for k, value in errors(covers, stegos, weights).items() if k != "threshold"
            },
            "error_at_val_threshold": (alarms + misses) / 2,
            "p_fa_at_val_threshold": alarms,
            "p_md_at_val_threshold": misses,
        }

    counts = np.random.default_rng(0).multinomial(
        len(names), np.full(len(names), 1 / len(names)), RESAMPLES
    )
    resampled = [measure(row[members]) for row in counts]
    measured = measure(np.ones(len(covers)))
    return {
        **measured,
        "intervals": {
            key: np.percentile([sample[key] for sample in resampled], [2.5, 97.5]).tolist()
            for key in measured
        },
        "val_threshold": threshold,
        "covers": covers.size,
        "stegos": stegos.size,
        "patients": len(names),
    }
