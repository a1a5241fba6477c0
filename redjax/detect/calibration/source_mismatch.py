"""Whether a plane is like those that a model was trained on.

A detector's score means nothing on another kind of image. Each plane is described by a few
statistics of its noise and history, and compared with the clusters of the training planes, covers
and stego images alike.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.inference.tiles import network_input, over_tiles
from redjax.detect.models import texture

_NOISE = "its noise or sharpness is unlike the training images' (another source or processing)"
_COMPRESSION = "its compression history is unlike the training images'"
_SYNTHETIC = "it looks synthetic, with flat areas or few grey levels"
# What it means when each statistic is the one that stands out, and the least spread it is given.
_STATISTICS = [
    *[(_NOISE, 0.15)] * 5,
    (_SYNTHETIC, 0.1),
    (_SYNTHETIC, 0.15),
    (_COMPRESSION, 0.04),
    *[(_COMPRESSION, 0.15)] * 2,
]
_CLUSTERS = 48
# A plane is familiar up to this factor beyond the distance that holds 99% of validation planes.
_SLACK = 1.2


@jax.jit
def _describe_tiles(values: Array, table: Array | None) -> Array:
    return texture.statistics(network_input(values, table), table)


def _histogram_gaps(plane: Plane) -> float:
    """The share of pixels whose next grey level is all but unused: a drawing, or a stretch."""
    if plane.table is not None:
        return 0.0
    counts = np.bincount(plane.values[::2, ::2].ravel(), minlength=plane.peak + 1)
    return float(counts[:-1][counts[1:] * 20 < counts[:-1] - 20].sum() / counts.sum())


def describe(planes: Sequence[Plane]) -> np.ndarray:
    """The statistics [N, 10] of planes. The first is the log energy of the finest noise."""
    statistics = np.array([tiles.mean(0) for tiles in over_tiles(_describe_tiles, planes)])
    return np.insert(statistics, 6, [_histogram_gaps(plane) for plane in planes], 1)


def _offsets(statistics: np.ndarray, familiar: dict[str, Any]) -> np.ndarray:
    """From the nearest cluster to each plane, in units of each statistic's spread."""
    offsets = statistics[:, None] / np.array(familiar["spreads"]) - np.array(familiar["centres"])
    return offsets[np.arange(len(offsets)), (offsets**2).sum(-1).argmin(1)]


def fit(training: np.ndarray, validation: np.ndarray) -> dict[str, Any]:
    """What a model file stores of the statistics of its training and validation planes."""
    from sklearn.cluster import KMeans

    spreads = np.maximum(training.std(0), [least for _, least in _STATISTICS])
    count = int(np.clip(len(np.unique(training, axis=0)) // 20, 1, _CLUSTERS))
    centres = KMeans(count, random_state=0).fit(training / spreads).cluster_centers_
    familiar = {"spreads": spreads.tolist(), "centres": centres.round(3).tolist()}
    distances = np.linalg.norm(_offsets(validation, familiar), axis=1)
    return {**familiar, "limit": _SLACK * float(np.percentile(distances, 99))}


def doubts(statistics: np.ndarray, familiar: dict[str, Any]) -> list[str | None]:
    """For each plane, why it is unfamiliar, or None."""
    return [
        _STATISTICS[np.abs(offset).argmax()][0]
        if np.linalg.norm(offset) > familiar["limit"]
        else None
        for offset in _offsets(statistics, familiar)
    ]
