"""The transforms of Winograd's F(4x4, 3x3), which needs a quarter of the multiplications.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016. With the points
0, ±1, ±2 and infinity, the error is about 1e-5 of the outputs' spread. Each transform works on
groups of 16 channels, and its 36 values lie `plane` floats apart.
"""

from collections.abc import Callable
from typing import Any

from redjax.ops.cpu.kernels.pointers import Pointer, inlined, on_stack
from redjax.ops.cpu.kernels.vectors import LANES, Vector, load_lanes, store_lanes
from redjax.ops.cpu.records import GROUP, PLANES, TILE, WINDOW

_room = on_stack(PLANES * LANES)


@inlined
def _of_window(x: Pointer, step: int) -> tuple[Vector, ...]:
    """The paper's B transposed, along one axis."""
    a, b, c = load_lanes(x), load_lanes(x + step), load_lanes(x + 2 * step)
    d, e, f = load_lanes(x + 3 * step), load_lanes(x + 4 * step), load_lanes(x + 5 * step)
    p, q, r, s = e - 4 * c, d - 4 * b, e - c, d - b
    return 4 * a + (e - 5 * c), p + q, p - q, r + 2 * s, r - 2 * s, 4 * b + (f - 5 * d)


@inlined
def _to_tile(x: Pointer, step: int) -> tuple[Vector, ...]:
    """A transposed."""
    b, c = load_lanes(x + step), load_lanes(x + 2 * step)
    d, e = load_lanes(x + 3 * step), load_lanes(x + 4 * step)
    p, q, r, s = b + c, b - c, d + e, d - e
    return load_lanes(x) + p + r, q + 2 * s, p + 4 * r, q + 8 * s + load_lanes(x + 5 * step)


@inlined
def _of_tile(x: Pointer, step: int) -> tuple[Vector, ...]:
    """A."""
    a, b = load_lanes(x), load_lanes(x + step)
    c, d = load_lanes(x + 2 * step), load_lanes(x + 3 * step)
    p, q, r, s = a + c, b + d, a + 4 * c, b + 4 * d
    return a, p + q, p - q, r + 2 * s, r - 2 * s, d


@inlined
def _of_weights(x: Pointer, step: int) -> tuple[Vector, ...]:
    """G."""
    a, b, c = load_lanes(x), load_lanes(x + step), load_lanes(x + 2 * step)
    p, q = (-1 / 6) * (a + c), (1 / 24) * a + (1 / 6) * c
    return 0.25 * a, p - (1 / 6) * b, p + (1 / 6) * b, q + (1 / 12) * b, q - (1 / 12) * b, c


@inlined
def _to_weights(x: Pointer, step: int) -> tuple[Vector, ...]:
    """G transposed."""
    b, c = load_lanes(x + step), load_lanes(x + 2 * step)
    d, e = load_lanes(x + 3 * step), load_lanes(x + 4 * step)
    p, r = (-1 / 6) * (b + c), d + e
    first, last = (
        p + 0.25 * load_lanes(x) + (1 / 24) * r,
        p + (1 / 6) * r + load_lanes(x + 5 * step),
    )
    return first, (1 / 6) * (c - b) + (1 / 12) * (d - e), last


def _both_axes(along: Callable, inputs: int, outputs: int) -> Any:
    """The two-dimensional transform from squares of side `inputs` to squares of side `outputs`."""

    @inlined
    def transform(
        source: Pointer, down: int, across: int, target: Pointer, rows: int, columns: int
    ) -> None:
        """`down` and `across` are the source's steps, and `rows` and `columns` the target's."""
        between = _room()
        for lane in range(0, GROUP, LANES):
            for x in range(inputs):
                values = along(source + (lane + x * across), down)
                for y in range(outputs):
                    store_lanes(between + (y * inputs + x) * LANES, values[y])
            for y in range(outputs):
                values = along(between + y * inputs * LANES, LANES)
                for x in range(outputs):
                    store_lanes(target + (lane + y * rows + x * columns), values[x])

    return transform


transform_window = _both_axes(_of_window, WINDOW, WINDOW)
transform_tile = _both_axes(_of_tile, TILE, WINDOW)
transform_weights = _both_axes(_of_weights, 3, WINDOW)
restore_tile = _both_axes(_to_tile, WINDOW, TILE)
restore_weights = _both_axes(_to_weights, WINDOW, 3)
