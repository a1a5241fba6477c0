"""Whether a plane is like those that a model was trained on.

A detector's score means nothing on another kind of image. Each plane is described by a few
statistics of its noise and history, and compared with the clusters of the training planes, covers
and stego images alike.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.tiles import network_input, over_tiles
from redjax.ops.filters import correlate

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
    x = network_input(values, table)[..., 0]
    n, side, _ = x.shape

    def difference(field: Array, axis: int) -> Array:
        return correlate(field, [1, -2, 1], axis)

    def energy(field: Array) -> Array:
        """Per 8x8 cell."""
        field = jnp.pad(
            field, ((0, 0), (0, side - field.shape[1]), (0, side - field.shape[2])), "edge"
        )
        return (field**2).reshape(n, side // 8, 8, side // 8, 8).mean((2, 4))

    across, down = difference(x, 2), difference(x, 1)
    finest = energy(difference(across, 1)) / 36
    fine, wide, tall = (jnp.log(e + 0.02) for e in (finest, energy(across) / 6, energy(down) / 6))
    coarse = jnp.log(energy(x[:, 3:, 3:] - x[:, :-3, :-3]) / 2 + 0.02)
    steps = jnp.minimum(jnp.abs(across), 4).mean(1) + jnp.minimum(jnp.abs(down), 4).mean(2) + 0.05
    on_grid = np.isin(np.arange(side - 2) % 8, (6, 7))
    if table is None:
        history = [jnp.zeros(n)] * 2
    else:
        sizes = jnp.abs(values.reshape(n, -1, 8, side // 8, 8)[:, :, :3, :, :3].astype(jnp.int32))
        ones, twos = ((sizes == k).sum((1, 2, 3, 4)) + 30 for k in (1, 2))
        history = [jnp.log(table.astype(jnp.float32)).mean((1, 2)), jnp.log(twos / ones)]
    cells = (1, 2)
    statistics = [
        fine.mean(cells),
        fine.std(cells),
        ((wide + tall) / 2 - fine).mean(cells),
        (coarse - (wide + tall) / 2).mean(cells),
        jnp.abs((wide - tall).mean(cells)),
        (finest < 1e-4).mean(cells) * (table is None),
        jnp.zeros(n),
        jnp.log(steps[:, on_grid].mean(1) / steps[:, ~on_grid].mean(1)),
        *history,
    ]
    return jnp.stack(statistics, -1)


def _histogram_gaps(plane: Plane) -> float:
    """The share of pixels whose next grey level is all but unused: a drawing, or a stretch."""
    if plane.table is not None:
        return 0.0
    counts = np.bincount(plane.values[::2, ::2].ravel(), minlength=plane.peak + 1)
    return float(counts[:-1][counts[1:] * 20 < counts[:-1] - 20].sum() / counts.sum())


def describe(planes: Sequence[Plane]) -> np.ndarray:
    """The statistics [N, 10] of planes. The first is the log energy of the finest noise."""
    statistics = np.array([tiles.mean(0) for tiles in over_tiles(_describe_tiles, planes)])
    statistics[:, 6] = [_histogram_gaps(plane) for plane in planes]
    return statistics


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
