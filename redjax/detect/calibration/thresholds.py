"""From a model's validation scores to a threshold, and to what it can honestly claim."""

import collections
import math
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from redjax.detect.calibration.record import CalibrationRecord

# What a model finds in a file is judged on the validation images nearest to it in noise: a share
# small enough to be alike, and a number that fixes a detection rate to about a tenth.
_SIMILAR_SHARE, _SIMILAR_AT_LEAST = 0.2, 30
# Smooth, middling and noisy images. A band needs a hundred images to set a 1% threshold.
_MOST_BANDS, _BAND_AT_LEAST = 3, 100


class Calibration:
    """A model's operating point at a rate of false alarms per file.

    The threshold is the k-th highest of n clean scores, with k = floor(rate (n + 1)). A new clean
    file from the same source then exceeds it with probability k / (n + 1) on average, and that
    probability follows a Beta(k, n + 1 - k) distribution.

    Noisy images stray furthest, so one threshold would give them all of the false alarms. Where
    there are enough images, each band of noise has its own.
    """

    def __init__(self, stored: CalibrationRecord, rate: float, name: str) -> None:
        if not 0 < rate < 1:
            raise ValueError(
                f"the false-alarm rate {rate:g} must be a fraction, such as 0.01 for 1%"
            )
        self.stored, self._noise = stored, np.array(stored["noise"])
        count, needed = len(self._noise), math.ceil(1 / rate - 1 - 1e-9)
        if count < needed:
            raise ValueError(
                f"a false-alarm rate of {rate:g} needs at least {needed} clean validation images, "
                f"and the model {name} has {count}. Ask for a rate of "
                f"{math.ceil(1e4 / (count + 1)) / 1e4:g} or more, or train the site preset on "
                "more images"
            )
        band_count = np.clip(count // max(needed, _BAND_AT_LEAST), 1, _MOST_BANDS)
        bands, size = (
            np.array_split(self._noise.argsort(kind="stable"), band_count),
            count // band_count,
        )
        rank = math.floor(rate * (size + 1) + 1e-9)
        self._edges = self._noise[[band[-1] for band in bands[:-1]]]
        self._thresholds = np.array([np.sort(np.take(stored["covers"], b))[-rank] for b in bands])
        # Embedding adds noise, which can move an image into the next band.
        self._found = np.array(
            [
                recipe["scores"] > self.threshold(recipe.get("noise", self._noise))
                for recipe in stored["stegos"]
            ]
        )
        self.detection_rate = float(self._found.mean())
        low, high = scipy.special.betaincinv(rank, size + 1 - rank, [0.025, 0.975])
        listed = ", ".join(f"{threshold:.2f}" for threshold in self._thresholds)
        thresholds, each = (
            (f"thresholds {listed}, from smooth images to noisy ones,", " in each band")
            if band_count > 1
            else (f"threshold {listed}", "")
        )
        self.statement = (
            f"model {name} has the {thresholds} for {100 * rate:g}% false alarms. Its {count} "
            f"clean validation images put the true rate{each} at {low:.2%} to {high:.2%} (95% "
            f"interval). It finds {self.detection_rate:.0%} of its validation stego images"
        )

    def threshold(self, noise: ArrayLike) -> Any:
        """The score above which an image with this much noise is stego."""
        return self._thresholds[np.searchsorted(self._edges, noise)]

    def reach(self, noise: float) -> str | None:
        """Name the embeddings that the model finds more often than not at this noise, if any."""
        count = max(round(_SIMILAR_SHARE * len(self._noise)), _SIMILAR_AT_LEAST)
        similar = np.argsort(np.abs(self._noise - noise), kind="stable")[:count]
        smallest: dict[str, float] = {}
        for recipe, rate in zip(
            self.stored["stegos"], self._found[:, similar].mean(1), strict=True
        ):
            payload = recipe["payload"] if rate > 0.5 else math.inf
            smallest[recipe["method"]] = min(smallest.get(recipe["method"], math.inf), payload)
        by_payload = collections.defaultdict(list)
        for method, payload in smallest.items():
            by_payload[payload].append(method)
        missed = by_payload.pop(math.inf, [])
        unit = "bpp" if self.stored["domain"] == "spatial" else "bpnzAC"
        seen = [
            ", ".join(methods) + (f" from {payload:g} {unit}" if payload else "")
            for payload, methods in sorted(by_payload.items())
        ]
        return (
            "; ".join(seen) + (f"; but not {', '.join(missed)}" if missed else "") if seen else None
        )
