"""Covering planes of any size with squares of a few sizes, so that few programs are compiled."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array

from redjax.core.parallel import prefetch
from redjax.data.planes import Plane
from redjax.ops import dct

TILE = 256
_SIDES = (32, 64, 128, 160, TILE)
# Tiles waste their borders, as if they were this much larger.
_BORDER = 24
_MOST_SMALL_TILES = 8


@functools.lru_cache(maxsize=64)
def places(shape: tuple[int, ...], smallest: int = 0) -> list[tuple[slice, slice]]:
    """The cheapest equal squares on the JPEG grid that cover a plane. They may overlap."""

    def starts(length: int, side: int) -> np.ndarray:
        last = (length - side) // 8
        return np.linspace(0, last, -(-8 * last // side) + 1).round().astype(int) * 8

    def cost(side: int) -> int:
        return len(starts(shape[0], side)) * len(starts(shape[1], side)) * (side + _BORDER) ** 2

    # Large planes all take the largest tile.
    fitting = [side for side in _SIDES if smallest <= side <= min(shape)]
    side = TILE if min(shape) >= 2 * TILE else min(fitting[-3:], key=cost)
    corners = itertools.product(starts(shape[0], side), starts(shape[1], side))
    return [(slice(top, top + side), slice(left, left + side)) for top, left in corners]


def is_one_tile(plane: Plane) -> bool:
    height, width = plane.values.shape
    return height == width and height in _SIDES


def network_input(values: Array, table: Array | None) -> Array:
    """Planes [N, H, W], with their tables [N, 8, 8] if any, to float32 images [N, H, W, 1]."""
    pixels = values.astype("float32") if table is None else jax.vmap(dct.decompress)(values, table)
    return pixels[..., None]


def over_tiles(
    function: Callable,
    planes: Sequence[Plane],
    *extras: np.ndarray,
    batch: int = 1,
    smallest: int = 0,
) -> list[np.ndarray]:
    """For each plane, the results [tiles, ...] of `function` on its tiles.

    `function` takes tiles [N, S, S], their tables or None, and their planes' rows of `extras`.
    N is `batch`, or more for small tiles, or 1 for the tiles that are left over.
    """
    alike = collections.defaultdict(list)
    for number, plane in enumerate(planes):
        for place in places(plane.values.shape, smallest):
            tile = plane.values[place]
            alike[tile.shape, tile.dtype, plane.table is None].append((number, tile))
    groups = []
    for (shape, _, _), tiles in alike.items():
        count = batch * min((TILE // shape[0]) ** 2, _MOST_SMALL_TILES)
        whole = len(tiles) // count * count
        groups += [tiles[at : at + count] for at in range(0, whole, count)]
        groups += [[tile] for tile in tiles[whole:]]
    device = jax.default_device.value

    def run(group: list[tuple[int, np.ndarray]]) -> np.ndarray:
        numbers = [number for number, _ in group]
        tables = [planes[number].table for number in numbers]
        values, table = (
            np.stack([tile for _, tile in group]),
            None if tables[0] is None else np.array(tables),
        )
        with jax.default_device(device):
            return np.asarray(function(values, table, *(extra[numbers] for extra in extras)))

    results: list[list[np.ndarray]] = [[] for _ in planes]
    outputs = prefetch(run, groups, workers=3) if len(groups) > 1 else map(run, groups)
    for group, output in zip(groups, outputs, strict=True):
        for (number, _), row in zip(group, output, strict=True):
            results[number].append(row)
    return [np.array(rows) for rows in results]
