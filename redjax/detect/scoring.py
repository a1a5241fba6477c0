"""Running a detector on planes of any size, with bounded memory and few compilations."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.models import Network
from redjax.engine.task import Variables
from redjax.ops import dct

TILE = 256
BATCH = 8
_PIXELS_AT_ONCE = 64 * TILE * TILE


def _spans(side: int) -> list[slice]:
    """Equal spans that cover a side, overlapping if need be, and starting on the JPEG grid."""
    if side <= TILE and side % 32 == 0:
        return [slice(0, side)]
    length = min(TILE, side // 32 * 32, -(-side // 64) * 32)
    starts = np.linspace(0, side - length, -(-side // length)).astype(int) // 8 * 8
    return [slice(start, start + length) for start in np.unique(starts)]


def network_input(values: Array, table: Array | None) -> Array:
    """Planes [N, H, W], with their tables [N, 8, 8] if any, to float32 images [N, H, W, 1]."""
    pixels = values.astype("float32") if table is None else jax.vmap(dct.decompress)(values, table)
    return pixels[..., None]


@functools.partial(jax.jit, static_argnums=0)
def _moments(network: Network, values: Array, table: Array | None, _: Array) -> Array:
    return network.moments(network_input(values, table), table)


@functools.partial(jax.jit, static_argnums=0)
def tile_scores(
    network: Network, variables: Variables, values: Array, table: Array | None, moments: Array
) -> Array:
    """The log odds [N] that each of a batch of tiles is stego."""
    logits = jax.numpy.asarray(
        network.apply(variables, network_input(values, table), moments=moments, table=table)
    )
    return logits[:, 1] - logits[:, 0]


def _over_tiles(
    function: Callable, planes: Sequence[Plane], extras: np.ndarray
) -> list[np.ndarray]:
    """For each plane, `function` of its tiles, their tables and the plane's row of `extras`."""
    by_shape = collections.defaultdict(list)
    for number, plane in enumerate(planes):
        for rows, columns in itertools.product(*map(_spans, plane.values.shape)):
            tile = plane.values[rows, columns]
            by_shape[tile.shape, tile.dtype, plane.table is None].append((number, tile))
    results: list[list[np.ndarray]] = [[] for _ in planes]
    for (_, _, spatial), tiles in by_shape.items():
        for start in range(0, len(tiles), BATCH):
            real = tiles[start : start + BATCH]
            numbers, values = zip(*real, *real[:1] * (BATCH - len(real)), strict=True)
            tables = None if spatial else np.array([planes[number].table for number in numbers])
            outputs = np.asarray(function(np.stack(values), tables, extras[list(numbers)]))
            for (number, _), output in zip(real, outputs, strict=False):
                results[number].append(output)
    return [np.array(rows) for rows in results]


def plane_moments(network: Network, planes: Sequence[Plane]) -> np.ndarray:
    """The network's `moments` [N, 2] of each whole plane."""
    tiles = _over_tiles(functools.partial(_moments, network), planes, np.zeros(len(planes)))
    pooled = [(m[:, 0].mean(), m[:, 1].mean() + m[:, 0].var()) for m in tiles]
    return np.array(pooled, np.float32)


def _chunks(images: Iterable[Sequence[Plane]]) -> Iterator[list[Sequence[Plane]]]:
    chunk, pixels = [], 0
    for planes in images:
        chunk.append(planes)
        pixels += sum(plane.values.size for plane in planes)
        if pixels >= _PIXELS_AT_ONCE:
            yield chunk
            chunk, pixels = [], 0
    if chunk:
        yield chunk


def score_images(
    network: Network, variables: Variables, images: Iterable[Sequence[Plane]]
) -> np.ndarray:
    """The log odds that each image, given as its planes, is stego.

    A plane's log odds are the mean of its tiles'. An image's odds are the mean of its planes'.
    """
    function = functools.partial(tile_scores, network, variables)
    scores = []
    for chunk in _chunks(images):
        planes = [plane for image in chunk for plane in image]
        tiles = iter(_over_tiles(function, planes, plane_moments(network, planes)))
        for image in chunk:
            odds = [next(tiles).mean() for _ in image]
            scores.append(np.logaddexp.reduce(odds) - np.log(len(odds)))
    return np.array(scores)
