"""A staged network on a plane of any size, with the logits that the whole plane would give.

One program serves all planes that round up to the same size. Within it, a stage whose input is
large runs on overlapping tiles, which bounds the memory.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.data.planes import Plane
from redjax.detect.inference.tiles import network_input
from redjax.detect.models.base import StagedNetwork, mean_and_variance
from redjax.engine.task import Variables
from redjax.ops.features import Features
from redjax.ops.programs import stored_jit

# RED-Net's first stage takes 320 bytes a pixel, so a tile of this side takes a third of a gigabyte.
LARGEST_TILE = 1024

Stage = Callable[[tuple[Features, ...]], tuple[Features, ...]]


def _rounded_up(side: int) -> int:
    """To a multiple of 64, and beyond 512 px to one of four sizes in each octave."""
    step = max(1 << (side - 1).bit_length() >> 3, 64)
    return -(-side // step) * step


def _tile_side(length: int, halo: int, largest: int) -> int:
    """The least even side with which the fewest tiles cover a length."""
    if length <= largest:
        return length
    count = math.ceil((length - 2 * halo) / (largest - 2 * halo))
    return 2 * math.ceil((length - 2 * halo) / count / 2) + 2 * halo


def _by_tiles(stage: Stage, inputs: tuple[Features, ...], reach: int, largest: int) -> Any:
    """Return `stage(inputs)`. Each tile overwrites the spoilt far edge of the one before it."""
    shape, extent, halo = inputs[0].values.shape[1:3], inputs[0].extent, reach + reach % 2
    sides = np.array([_tile_side(length, halo, largest) for length in shape])
    if tuple(sides) == shape:
        return stage(inputs)
    assert extent is not None
    steps = np.where(sides == shape, sides, sides - 2 * halo)
    counts = jnp.maximum(extent - sides + steps - 1, 0) // steps + 1

    def tile_at(corner: Array) -> tuple[Features, ...]:
        def cut(x: Features) -> Features:
            size = 1, *sides, x.values.shape[-1]
            values = lax.dynamic_slice(x.values, (0, *corner, 0), size)
            return Features(values, x.gain, x.shift, x.relu, jnp.minimum(extent - corner, sides))

        return stage(tuple(map(cut, inputs)))

    def add_tile(number: Array, outputs: list[Array]) -> list[Array]:
        corner = jnp.minimum(jnp.stack(jnp.divmod(number, counts[1])) * steps, shape - sides)
        rows, columns = (
            2 * jnp.arange(s // 2) >= halo * (c > 0) for s, c in zip(sides, corner, strict=True)
        )
        own, start = rows[None, :, None, None] & columns[None, None, :, None], (0, *corner // 2, 0)

        def paste(whole: Array, part: Features) -> Array:
            old = lax.dynamic_slice(whole, start, part.values.shape)
            return lax.dynamic_update_slice(whole, jnp.where(own, part.array(), old), start)

        return list(map(paste, outputs, tile_at(corner)))

    kinds = [part.values for part in jax.eval_shape(tile_at, np.zeros(2, np.int32))]
    empty = [jnp.zeros((1, shape[0] // 2, shape[1] // 2, x.shape[-1]), x.dtype) for x in kinds]
    outputs = lax.fori_loop(0, counts.prod(), add_tile, empty)
    return tuple(Features(values, extent=(extent + 1) // 2) for values in outputs)


@stored_jit(static=2)
def _logits(
    network: StagedNetwork,
    largest: int,
    variables: Variables,
    values: Array,
    table: Array | None,
    extent: Array,
) -> Any:
    x = (Features(network.prepare(network_input(values, table)), extent=extent),)
    means = mean_and_variance(x[0])
    for number, reach in enumerate(network.reaches):
        options: dict[str, Any] = {"means": means, "train": False, "method": "stage"}
        stage: Any = functools.partial(network.apply, variables, number, **options)
        # Later stages have more channels, so their tiles shrink with the image.
        x = _by_tiles(stage, x, reach, largest >> min(number, 1))
        means = x[0].mean()
    return network.apply(variables, x, means, False, method="head")


def whole_plane_logits(
    network: Any, variables: Variables, plane: Plane, largest_tile: int = LARGEST_TILE
) -> np.ndarray:
    """Return the logits [2] of a `StagedNetwork` on the whole of `plane`."""
    shape = plane.values.shape
    # SIEM completes a plane of odd size with a copy of its edge.
    values = np.pad(plane.values, [(0, _rounded_up(side) - side) for side in shape], "edge")
    table = None if plane.table is None else plane.table[None]
    extent = np.array(shape, np.int32)
    return np.asarray(_logits(network, largest_tile, variables, values[None], table, extent))[0]
