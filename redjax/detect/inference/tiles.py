"""Covering planes of any size with squares of a few sizes, so that few programs are compiled."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.inference.batching import Row, run_alone, run_together
from redjax.ops import dct
from redjax.ops.programs import current_device

# The side of the images that the shipped models were trained and calibrated on.
TILE = 256
# 160 is Ye-Net's smallest, and covers a 299 px photograph in four tiles with little overlap.
_SIDES = (32, 64, 128, 160, TILE)
# A network sees less near a tile's border, so a tile costs as much as if it were this much larger.
_BORDER = 24
# Tiles in one call on an accelerator: the paper's batch, which any card holds.
_ACCELERATOR_BATCH = 16
# On a CPU, calling costs as much as scoring one tile of this side, so several share a call.
_SMALL_SIDE, _SMALL_TILES = 64, 4


@functools.lru_cache(maxsize=64)
def places(shape: tuple[int, ...], smallest: int = 0) -> list[tuple[slice, slice]]:
    """Return the cheapest equal squares on the JPEG grid that cover a plane. They may overlap."""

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


def tiles_at_once(device: Any, side: int = TILE) -> int:
    """A CPU is fastest when one tile's activations stay in its cache, and a GPU when it is full."""
    if device.platform != "cpu":
        return _ACCELERATOR_BATCH
    return _SMALL_TILES if side <= _SMALL_SIDE else 1


def over_tiles(
    program: Callable[..., Array],
    constants: tuple[object, ...],
    planes: Sequence[Plane],
    *extras: np.ndarray,
    batch: int | None = None,
    smallest: int = 0,
) -> list[np.ndarray]:
    """Return, for each plane, the results [tiles, ...] of a program on its tiles.

    Args:
        program: Takes the constants, tiles [N, S, S] of stored values, their JPEG tables or None,
            and the extras.
        constants: The arguments that are the same for every tile.
        planes: Of any sizes.
        extras: Arrays with one row for each plane, of which each tile gets its plane's.
        batch: N, if not `tiles_at_once`.
        smallest: The least side of a tile.
    """
    device = current_device()
    alike: dict[tuple, list[tuple[int, Row]]] = collections.defaultdict(list)
    for number, plane in enumerate(planes):
        for place in places(plane.values.shape, smallest):
            tile = plane.values[place]
            row = tile, plane.table, *(extra[number] for extra in extras)
            alike[tile.shape, tile.dtype, plane.table is None].append((number, row))

    def run(rows: Sequence[Row]) -> np.ndarray:
        columns = [None if c[0] is None else np.stack(c) for c in zip(*rows, strict=True)]
        with jax.default_device(device):
            return np.asarray(program(*constants, *columns))

    results: list[list[np.ndarray]] = [[] for _ in planes]
    for kind, tiles in alike.items():
        numbers, rows = zip(*tiles, strict=True)
        count = batch or tiles_at_once(device, side=kind[0][0])
        if device.platform == "cpu":
            outputs = run_alone(run, rows, count)
        else:
            key = program, *map(id, constants), *kind, len(extras), count, device
            outputs = run_together(run, rows, count, key)
        for number, output in zip(numbers, outputs, strict=True):
            results[number].append(output)
    return [np.array(outputs) for outputs in results]
