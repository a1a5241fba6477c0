"""Embedding in planes of any size on the host, tile by tile.

Compiling a program for each size would take far longer than embedding does. So costs are computed
on tiles of three fixed sizes, and one lambda is then found for all the tiles of a plane together.
"""

import functools
import hashlib
import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.data.planes import Plane
from redjax.stego import sender
from redjax.stego.costs.uniform import Uniform
from redjax.stego.cover import Cover
from redjax.stego.embedder import Embedder

# The sides of tiles. Large ones need fewer calls, and small ones waste less at a plane's edges.
_SIDES = 512, 256, 128
# Starting on a tile costs about as much as this many more elements.
_CALL_COST = 20_000
# A sample of this many elements puts the first guess at lambda within two of Newton's steps.
_SAMPLE = 4096
# XLA keeps to 256-bit vectors unless it is told. Other processors and back ends ignore this.
_jit = functools.partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


class _Tile(NamedTuple):
    """A square part of a plane, with what `Cover` and `Embedder` say of it."""

    values: Array
    costs: Array
    movable: Array
    counted: Array


def _padded(array: np.ndarray, height: int, width: int) -> np.ndarray:
    if array.shape[-2:] == (height, width):
        return array
    padded = np.zeros((*array.shape[:-2], height, width), array.dtype)
    padded[..., : array.shape[-2], : array.shape[-1]] = array
    return padded


def _cover(
    plane: Plane, allowed: np.ndarray | None, top: int, left: int, shape: tuple[int, int]
) -> Cover:
    """The window of `shape` at (top, left), padded where the plane ends before it does."""
    window = np.s_[..., top : top + shape[0], left : left + shape[1]]
    values = plane.values[window]
    size = None if plane.values.shape == shape else np.array(values.shape, np.int32)
    allowed = None if allowed is None else _padded(allowed[window], *shape)
    return Cover(_padded(values, *shape), plane.peak, plane.table, size, allowed)  # type: ignore[arg-type]


def _context(embedder: Embedder, plane: Plane) -> Array | np.float32:
    if embedder.context is None:
        return np.float32(0)
    # This needs the whole plane. Sides that are powers of two, and mostly equal, make few programs.
    height, width = (max(1 << (side - 1).bit_length(), 256) for side in plane.values.shape)
    if max(height, width) <= 2 * min(height, width):
        height = width = max(height, width)
    return _whole_context(embedder, _cover(plane, None, 0, 0, (height, width)))


@functools.partial(_jit, static_argnums=0)
def _whole_context(embedder: Embedder, cover: Cover) -> Array:
    assert embedder.context is not None
    return embedder.context(cover)


@functools.partial(_jit, static_argnums=0)
def _tile(embedder: Embedder, window: Cover, context: Array) -> _Tile:
    movable = embedder.movable(window)
    return _Tile(window.values, embedder.costs(window, context), movable, window.counted())


@functools.partial(_jit, static_argnums=0)
def _cut(side: int, window: _Tile, corner: Array) -> _Tile:
    """The tile at `corner` of a window, without the margin that its costs depend on."""

    def cut(x: Array) -> Array:
        for axis in -2, -1:
            x = lax.dynamic_slice_in_dim(x, corner[axis], side, x.ndim + axis)
        return x

    return jax.tree.map(cut, window)


_entropy = _jit(sender.entropy, static_argnums=3)
_newton = _jit(sender.newton, static_argnums=3)


@functools.partial(_jit, static_argnums=0)
def _at_rate(embedder: Uniform, rate: Array) -> Array:
    return embedder.at_rate(rate)


@functools.partial(_jit, static_argnums=0)
def _changed(
    embedder: Embedder, tile: _Tile, log_lambda: Array, seed: Array, numbering: Array
) -> Array:
    """A tile's stego values. `numbering` is its first element's position, and the step to a row."""
    index = jnp.arange(len(tile.values), dtype=jnp.uint32)
    positions = numbering[0] + numbering[1] * index[:, None] + index[None]
    chances = embedder.probabilities_at(tile.costs, tile.movable, log_lambda)
    changes = sender.draw(jax.random.wrap_key_data(seed, impl="threefry2x32"), chances, positions)
    return (tile.values.astype(jnp.int32) + changes).astype(tile.values.dtype)


def _row_step(width: int) -> int:
    """How far apart rows lie in the random stream. Any change would change every seed's stego.

    It is the next of 128, 192, 256, 384, 512, ...; from 1024 on, in four steps to the octave.
    """
    step = max(1 << max(width - 1, 64).bit_length() - (3 if width > 1024 else 2), 64)
    return max(-(-width // step) * step, 128)


def _counts(tile: _Tile) -> list[int]:
    """How many elements a payload is relative to, can move, and can move both ways."""
    up, down = np.asarray(tile.movable)
    kinds = np.asarray(tile.counted), up | down, up & down
    return [int(np.count_nonzero(each)) for each in kinds]


class _TiledPlane:
    """A plane's costs, held as tiles."""

    def __init__(self, embedder: Embedder, plane: Plane, allowed: np.ndarray | None = None) -> None:
        self._embedder, self._shape = embedder, plane.values.shape
        self.context = _context(embedder, plane)
        # Whole blocks keep a window on the JPEG grid. A plane that is one tile needs no margin.
        is_tile = self._shape in [(side, side) for side in _SIDES]
        margin = 0 if is_tile else -(-embedder.margin // 8) * 8

        def corners(side: int) -> list[tuple[int, ...]]:
            return list(itertools.product(*(range(0, length, side) for length in self._shape)))

        def work(side: int) -> int:
            return len(corners(side)) * ((side + 2 * margin) ** 2 + _CALL_COST)

        self._side = side = min(_SIDES, key=work)
        self._corners, self._tiles = corners(side), []
        for top, left in self._corners:
            above, before = min(top, margin), min(left, margin)
            window = _cover(plane, allowed, top - above, left - before, (side + 2 * margin,) * 2)
            tile, corner = _tile(embedder, window, self.context), np.array([above, before], "i4")
            self._tiles.append(_cut(side, tile, corner) if margin else tile)
        totals = np.sum([*map(_counts, self._tiles)], 0)
        self._elements, self._usable, self._both_ways = totals.tolist()

    def room(self) -> float:
        """The largest payload: a bit where an element can move, and log2(3) where both ways."""
        more = max(min(self._embedder.capacity, math.log2(3)) - 1, 0)
        return (self._usable + more * self._both_ways) / self._elements if self._elements else 0.0

    def _first_guess(self, bits: float) -> Array:
        # An odd stride meets every DCT mode and every column.
        each = max(_SAMPLE // len(self._tiles), 1)
        stride = -(-(self._side**2) // each) | 1

        def sample(arrays: list[Array]) -> np.ndarray:
            parts = np.hstack([np.asarray(x).reshape(len(x), -1)[:, ::stride] for x in arrays])
            return _padded(parts[:, :_SAMPLE], len(parts), _SAMPLE)

        costs = sample([tile.costs for tile in self._tiles])
        movable = sample([tile.movable for tile in self._tiles])
        share = movable.any(0).sum() / max(self._usable, 1)
        return _newton(costs, movable, np.float32(bits * share), self._embedder.exponent)

    def log_lambda(self, payload: float) -> Array:
        embedder, bits = self._embedder, payload * self._elements
        if isinstance(embedder, Uniform):
            return _at_rate(embedder, np.float32(bits / max(self._usable, 1)))
        search = sender.Search(np.asarray(self._first_guess(bits)))
        while not search.done:
            parts = [
                _entropy(t.costs, t.movable, search.guess, embedder.exponent) for t in self._tiles
            ]
            with np.errstate(all="ignore"):  # Where a step is NaN, the search bisects.
                search = sender.advance(search, np.sum(parts, 0), np.float32(bits))
        return search.guess  # type: ignore[return-value]

    def stego(self, payload: float, seed: np.ndarray) -> np.ndarray:
        log_lambda, step = self.log_lambda(payload), _row_step(self._shape[1])
        numberings = [np.array([top * step + left, step], np.uint32) for top, left in self._corners]
        parts = [
            _changed(self._embedder, tile, log_lambda, seed, numbering)
            for tile, numbering in zip(self._tiles, numberings, strict=True)
        ]
        values = np.empty(self._shape, parts[0].dtype)
        for (top, left), part in zip(self._corners, parts, strict=True):
            target = values[top : top + self._side, left : left + self._side]
            target[...] = np.asarray(part)[: target.shape[0], : target.shape[1]]
        return values


def solve_plane(embedder: Embedder, plane: Plane, payloads: list[float]) -> np.ndarray:
    """`Embedder.solve` for each payload: [payloads, 2]."""
    tiled = _TiledPlane(embedder, plane)
    return np.array(
        [(tiled.context, tiled.log_lambda(payload)) for payload in payloads], np.float32
    )


def embed_plane(
    embedder: Embedder,
    plane: Plane,
    payload: float,
    *identity: object,
    allowed: np.ndarray | None = None,
) -> tuple[Plane, float]:
    """A stego plane, and the largest payload that the plane has room for.

    The changes depend on `identity` (a seed, a name, ...) and on no other plane. They are made
    only where `allowed` [2, H, W] lets a value rise and fall.
    """
    seed = np.frombuffer(hashlib.blake2b(ascii(identity).encode(), digest_size=8).digest(), "<u4")
    tiled = _TiledPlane(embedder, plane, allowed)
    return plane._replace(values=tiled.stego(payload, seed)), tiled.room()
