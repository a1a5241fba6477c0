"""RED-Net on a plane of any size, tile by tile, with the logits that the whole plane would give.

The instance norm and each SIDM need a mean over the whole plane. So the network runs in stages
that end where one is needed, and each stage runs on overlapping tiles of a few sizes.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from redjax.core.parallel import prefetch
from redjax.data.planes import Plane
from redjax.detect.inference.tiles import network_input
from redjax.detect.models.rednet import REDNet
from redjax.engine.task import Variables
from redjax.ops.reduced import masked

# A plane that fits in one tile is padded to a multiple of this. It halves with each stage.
_STEP = 32
# The sides of a longer plane's tiles, and by how much each stage divides them.
_LONG_SIDES = np.array([320, 384, 448, 544])
_DIVISORS = 1, 2, 2, 4, 4
# How far each stage's output reaches into its input, rounded up to an even number.
_HALOS = 16, 4, 4, 4, 2


class _Span(NamedTuple):
    """A tile along one axis: where it lies, and the part whose outputs are taken from it."""

    start: int
    side: int
    own: slice


def _spans(length: int, halo: int, level: int) -> list[_Span]:
    sides = (_LONG_SIDES // _DIVISORS[level]).tolist()
    if length <= sides[-1]:
        return [_Span(0, length + -length % (_STEP >> level), slice(0, length))]

    def count(side: int) -> int:
        return -(-(length - 2 * halo) // (side - 2 * halo))

    side = min(sides, key=lambda side: side * count(side))
    starts = [number * (side - 2 * halo) for number in range(count(side))]
    cuts = [0, *(start + halo for start in starts[1:]), length]
    return [_Span(s, side, slice(a, b)) for s, a, b in zip(starts, cuts, cuts[1:], strict=False)]


def _tiles(
    function: Callable, arrays: list[np.ndarray], halo: int, level: int, mode: Any
) -> Iterator[tuple[tuple[_Span, ...], Any]]:
    """`function` of each tile of `arrays` [H, W, C], its extent if cut, and its mean's weights."""
    shape = arrays[0].shape[:2]

    def run(spans: tuple[_Span, ...]) -> tuple[tuple[_Span, ...], Any]:
        parts = [x[tuple(slice(s.start, s.start + s.side) for s in spans)] for x in arrays]
        extent = np.array(parts[0].shape[:2])
        padding = [(0, span.side - real) for span, real in zip(spans, extent, strict=True)]
        tiles = [np.pad(part, [*padding, (0, 0)], mode)[None] for part in parts]
        weights = tuple(
            np.isin(s.start + np.arange(s.side), np.r_[s.own]).astype(np.float32) / length
            for s, length in zip(spans, shape, strict=True)
        )
        return spans, jax.device_get(function(tiles, extent if np.any(padding) else None, weights))

    return prefetch(run, itertools.product(*(_spans(n, halo, level) for n in shape)), workers=3)


def _joined(tiles: Iterator[tuple[tuple[_Span, ...], Any]], shape: Any, step: int) -> list[Any]:
    """The arrays [H / step, W / step, C] of which each tile gave a part."""
    arrays: list[np.ndarray] = []
    for spans, outputs in tiles:
        size = [-(-length // step) for length in shape[:2]]
        arrays = arrays or [np.empty((*size, x.shape[-1]), x.dtype) for x in outputs]
        into = [slice(s.own.start // step, -(-s.own.stop // step)) for s in spans]
        out_of = [
            slice(part.start - s.start // step, part.stop - s.start // step)
            for part, s in zip(into, spans, strict=True)
        ]
        for array, output in zip(arrays, outputs, strict=True):
            array[*into] = output[0, *out_of]
    return arrays


@functools.partial(jax.jit, static_argnums=0)
def _enhanced(network: REDNet, table: Array | None, tiles: list[Array], *_: object) -> list[Array]:
    return [network.enhance(network_input(tiles[0][..., 0], table))]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _stage(
    network: REDNet,
    level: int,
    variables: Variables,
    means: Array,
    tiles: list[Array],
    extent: Array | None,
    weights: tuple[Array, Array],
) -> Any:
    def run(bound: REDNet) -> Any:
        if level == 0:
            x = bound.extract(tiles[0], means, False, extent)
        else:
            x = masked(bound.compressions[level - 1].merge(*tiles, means), extent)
        if level == len(bound.compressions):
            return bound.summarise(x, False, extent, weights)
        return bound.compressions[level].paths(x, False, extent)

    return network.apply(variables, method=run)


@functools.partial(jax.jit, static_argnums=0)
def _classify(network: REDNet, variables: Variables, features: Array) -> Array:
    return network.apply(variables, method=lambda bound: bound.classify(features))  # type: ignore[return-value]


def staged_logits(network: REDNet, variables: Variables, plane: Plane) -> np.ndarray:
    """The logits [2] of `network` on the whole of `plane`."""
    enhance = functools.partial(
        _enhanced, network, None if plane.table is None else plane.table[None]
    )
    shape = plane.values.shape
    arrays = _joined(_tiles(enhance, [plane.values[..., None]], 0, 0, "edge"), shape, 1)
    means = np.array([[arrays[0].mean(dtype=float), arrays[0].var(dtype=float)]], np.float32)
    for level, halo in enumerate(_HALOS):
        stage = functools.partial(_stage, network, level, variables, means)
        tiles = _tiles(stage, arrays, halo, level, "constant" if level else "reflect")
        if level < len(_HALOS) - 1:
            arrays = _joined(tiles, arrays[0].shape, 2)
            rows = arrays[0].sum(0, np.float32) / len(arrays[0])
            means = rows.mean(0, np.float32)[None]
    features = sum(part for _, part in tiles)
    return np.asarray(_classify(network, variables, features))[0]
