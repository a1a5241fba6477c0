"""Cover-source mismatch: whether a plane is unlike those that a model was trained on.

A detector's score means nothing on another kind of image. Each plane is described by a few
statistics of its noise and history, and compared with the clusters of the training planes, covers
and stego images alike.
"""

from collections.abc import Sequence

import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.calibration.record import KnownSources
from redjax.detect.inference.tiles import network_input, over_tiles
from redjax.detect.models import texture
from redjax.ops.programs import stored_jit

_NOISE = "its noise or sharpness is unlike the training images' (another source or processing)"
_COMPRESSION = "its compression history is unlike the training images'"
_SYNTHETIC = "it looks synthetic, with flat areas or few grey levels"
# What it means when each statistic is the one that stands out, and the least spread it is given.
# Without that floor, a statistic that hardly varies in training would make any change a mismatch.
_STATISTICS = [
    *[(_NOISE, 0.15)] * 5,
    (_SYNTHETIC, 0.1),
    (_SYNTHETIC, 0.15),
    (_COMPRESSION, 0.04),
    *[(_COMPRESSION, 0.15)] * 2,
]
# Enough for the shipped models' mix of sources, sizes, qualities and payloads, with so many planes
# to each cluster that its centre is steady.
_MOST_CLUSTERS, _PLANES_PER_CLUSTER = 48, 20
# A plane matches up to this factor beyond the distance that holds 99% of the validation planes.
# A hundred or so planes fix that percentile only roughly, and a mismatch withholds a verdict.
_SLACK = 1.2
# A grey level is all but unused if the one below is this many times as common. Neighbours in a
# natural histogram differ far less, once a count of the same size is allowed for chance.
_GAP = 20


@stored_jit()
def _describe_tiles(values: Array, table: Array | None) -> Array:
    return texture.statistics(network_input(values, table), table)


def _histogram_gaps(plane: Plane) -> float:
    """The share of pixels whose next grey level is all but unused: a drawing, or a stretch."""
    if plane.table is not None:
        return 0.0
    counts = np.bincount(plane.values[::2, ::2].ravel(), minlength=plane.peak + 1)
    return float(counts[:-1][counts[1:] * _GAP < counts[:-1] - _GAP].sum() / counts.sum())


def describe(planes: Sequence[Plane]) -> np.ndarray:
    """Return the statistics [N, 10] of planes. The first is the log energy of the finest noise."""
    statistics = np.array([tiles.mean(0) for tiles in over_tiles(_describe_tiles, (), planes)])
    return np.insert(statistics, 6, [_histogram_gaps(plane) for plane in planes], 1)


def _offsets(statistics: np.ndarray, known: KnownSources) -> np.ndarray:
    """From the nearest cluster to each plane, in units of each statistic's spread."""
    offsets = statistics[:, None] / np.array(known["spreads"]) - np.array(known["centres"])
    return offsets[np.arange(len(offsets)), (offsets**2).sum(-1).argmin(1)]


def fit(training: np.ndarray, validation: np.ndarray) -> KnownSources:
    """Cluster the training planes' statistics, and set the limit by the validation planes'."""
    from sklearn.cluster import KMeans

    spreads = np.maximum(training.std(0), [least for _, least in _STATISTICS])
    count = int(np.clip(len(np.unique(training, axis=0)) // _PLANES_PER_CLUSTER, 1, _MOST_CLUSTERS))
    centres = KMeans(count, random_state=0).fit(training / spreads).cluster_centers_
    known = KnownSources(spreads=spreads.tolist(), centres=centres.round(3).tolist(), limit=0)
    distances = np.linalg.norm(_offsets(validation, known), axis=1)
    known["limit"] = _SLACK * float(np.percentile(distances, 99))
    return known


def doubts(statistics: np.ndarray, known: KnownSources) -> list[str | None]:
    """Return for each plane why it seems to be from another source, or None."""
    return [
        _STATISTICS[np.abs(offset).argmax()][0] if np.linalg.norm(offset) > known["limit"] else None
        for offset in _offsets(statistics, known)
    ]
