"""Running a detector on whole planes."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from redjax.core.parallel import prefetch
from redjax.data.planes import Plane
from redjax.detect.features.detectors import FeatureDetector
from redjax.detect.inference.tiles import TILE, is_one_tile, network_input, over_tiles, places
from redjax.detect.inference.tiling import staged_logits
from redjax.detect.models.base import Network
from redjax.detect.models.rednet import REDNet
from redjax.engine.task import Variables

# A map has one value per square of this many pixels.
MAP_CELL = 4


def batch_size(network: Network) -> int:
    """On a CPU a small network is fastest when one tile's activations stay in the cache."""
    return network.cpu_batch if jax.default_backend() == "cpu" else 8


@functools.partial(jax.jit, static_argnums=0)
def _image_stats(network: Network, values: Array, table: Array | None) -> Array:
    return network.image_stats(network_input(values, table), table)


@functools.partial(jax.jit, static_argnums=(0, 1))
def tile_outputs(
    network: Network,
    output: str,
    variables: Variables,
    values: Array,
    table: Array | None,
    image_stats: Array | None = None,
) -> Array:
    """For a batch of tiles: the log `odds` [N] of stego, the `features` [N, C], or the `map`."""
    images = network_input(values, table)
    if isinstance(network, FeatureDetector):
        return network.extract(images, table)
    result: Any = network.apply(
        variables, images, image_stats=image_stats, table=table, mutable="intermediates"
    )
    logits, sown = result[0], result[1].get("intermediates")
    if output == "odds":
        return logits[:, 1] - logits[:, 0]
    if output == "features":
        return sown["features"][0]
    changed = 1 - jax.nn.softmax(sown["changes"][0])[..., 1]
    n, side, _ = changed.shape
    cell = MAP_CELL if table is None else 8
    means = changed.reshape(n, side // cell, cell, side // cell, cell).mean((2, 4))
    return means.repeat(cell // MAP_CELL, 1).repeat(cell // MAP_CELL, 2)


def plane_image_stats(network: Network, planes: Sequence[Plane]) -> np.ndarray:
    """The network's `image_stats` [N, 2] of each whole plane."""
    if type(network).image_stats is Network.image_stats:
        return np.zeros((len(planes), 2), np.float32)
    tiles = over_tiles(functools.partial(_image_stats, network), planes)
    pooled = [(m[:, 0].mean(), m[:, 1].mean() + m[:, 0].var()) for m in tiles]
    return np.array(pooled, np.float32)


def run_network(
    network: Network, variables: Variables, planes: Sequence[Plane], output: str
) -> list[np.ndarray]:
    """Each plane's `tile_outputs`."""
    function = functools.partial(tile_outputs, network, output, variables)
    # A plane of one tile gives the network its own image_stats.
    whole = all(map(is_one_tile, planes))
    image_stats = [] if whole else [plane_image_stats(network, planes)]
    return over_tiles(
        function, planes, *image_stats, batch=batch_size(network), smallest=network.smallest
    )


def plane_features(network: Network, variables: Variables, planes: Sequence[Plane]) -> np.ndarray:
    """The mean [N, C] of each plane's tiles' features."""
    return np.array(
        [tiles.mean(0) for tiles in run_network(network, variables, planes, "features")]
    )


def _log_odds(network: Network, variables: Variables, planes: Sequence[Plane]) -> Any:
    if isinstance(network, FeatureDetector):
        return network.vote(variables, plane_features(network, {}, planes))
    if isinstance(network, REDNet) and not all(map(is_one_tile, planes)):
        return [np.diff(staged_logits(network, variables, plane))[0] for plane in planes]
    return [odds.mean() for odds in run_network(network, variables, planes, "odds")]


def plane_scores(network: Network, variables: Variables, planes: Sequence[Plane]) -> np.ndarray:
    """The log odds [N] that each plane is stego.

    RED-Net and the feature detectors judge a plane as a whole; the other networks give the mean
    of its tiles'. Either strays no further than one tile does, so one threshold holds for any
    larger plane. A plane under one full tile strays further, and is scaled down by as much.
    """
    sizes = np.array([plane.values.size for plane in planes])
    return np.array(_log_odds(network, variables, planes)) * np.sqrt(np.minimum(sizes / TILE**2, 1))


def pooled(scores: np.ndarray) -> float:
    """An image's log odds from its planes'. The odds are averaged.

    One stego plane among many still shows, and many clean ones do not add up to an alarm.
    """
    return float(np.logaddexp.reduce(scores) - np.log(len(scores)))


def change_map(network: Network, variables: Variables, plane: Plane) -> np.ndarray:
    """The probability [H/4, W/4] that an element was changed, for a network that gives it."""
    result = np.zeros(np.array(plane.values.shape) // MAP_CELL, np.float32)
    (maps,) = run_network(network, variables, [plane], "map")
    for (rows, columns), tile in zip(places(plane.values.shape), maps, strict=True):
        result[rows.start // MAP_CELL :, columns.start // MAP_CELL :][: len(tile), : len(tile)] = (
            tile
        )
    return result


def _chunks(images: Iterable[Sequence[Plane]], budget: int) -> Iterator[list[Sequence[Plane]]]:
    chunk, pixels = [], 0
    for planes in images:
        chunk.append(planes)
        pixels += sum(plane.values.size for plane in planes)
        if pixels >= budget:
            yield chunk
            chunk, pixels = [], 0
    if chunk:
        yield chunk


def score_images(
    network: Network, variables: Variables, images: Iterable[Sequence[Plane]]
) -> np.ndarray:
    """The log odds that each image, given as its planes, is stego."""

    def score(chunk: list[Sequence[Plane]]) -> list[float]:
        scores = plane_scores(network, variables, [plane for image in chunk for plane in image])
        return [pooled(part) for part in np.split(scores, np.cumsum([len(i) for i in chunk])[:-1])]

    chunks = _chunks(images, batch_size(network) * TILE**2)
    return np.concatenate(list(prefetch(score, chunks, workers=2)))
