"""From a model's validation scores to a threshold, and to what it can honestly claim."""

import collections
import math
from typing import Any

import numpy as np
import scipy.special

CONTAINERS = "redjax containers"
READY_MADE = "stego images like its ready-made ones"
# A model is judged on the validation images that are nearest to a file in noise: this share.
_SIMILAR_SHARE, _SIMILAR_AT_LEAST = 0.2, 30


class Calibration:
    """A model's operating point at a rate of false alarms per file.

    The threshold is the k-th highest of n clean scores, with k = floor(rate (n + 1)). A new clean
    file from the same source then exceeds it with probability k / (n + 1) on average, and that
    probability follows a Beta(k, n + 1 - k) distribution.
    """

    def __init__(self, stored: dict[str, Any], rate: float, name: str) -> None:
        if not 0 < rate < 1:
            raise ValueError(
                f"the false-alarm rate {rate:g} must be a fraction, such as 0.01 for 1%"
            )
        self.stored, covers = stored, sorted(stored["covers"], reverse=True)
        count = len(covers)
        rank = math.floor(rate * (count + 1) + 1e-9)
        if rank < 1:
            needed, lowest = math.ceil(1 / rate - 1 - 1e-9), math.ceil(1e4 / (count + 1)) / 1e4
            raise ValueError(
                f"a false-alarm rate of {rate:g} needs at least {needed} clean validation images, "
                f"and the model {name} has {count}. Ask for a rate of {lowest:g} or more, or "
                "train the site preset on more images"
            )
        self.threshold: float = covers[rank - 1]
        self._found = np.array([recipe["scores"] for recipe in stored["stegos"]]) > self.threshold
        self._noise = np.array(stored["noise"])
        self.detection_rate = float(self._found.mean())
        low, high = scipy.special.betaincinv(rank, count + 1 - rank, [0.025, 0.975])
        self.statement = (
            f"model {name} has the threshold {self.threshold:.2f} for {100 * rate:g}% false "
            f"alarms. Its {count} clean validation images put the true rate at {low:.2%} to "
            f"{high:.2%} (95% interval). It finds {self.detection_rate:.0%} of its validation "
            "stego images"
        )

    def reach(self, noise: float) -> str | None:
        """What the model finds more often than not in images with this much noise, if anything."""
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
