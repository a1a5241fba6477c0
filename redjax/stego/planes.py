"""Embedding in planes of any size on the host, tile by tile.

Compiling a program for each size would take far longer than embedding does. So costs are computed
on tiles of two fixed sizes, and one lambda is then found for all the tiles of a plane together.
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

# The larger tile's arrays stay in a core's own cache. The smaller wastes less on a small plane.
_SMALL, _LARGE = 128, 256
# A sample of this many elements puts the first guess at lambda within two of Newton's steps.
_SAMPLE = 4096


class _Tile(NamedTuple):
    """A square part of a plane.

    Attributes:
        counts: Its elements that a payload is relative to, those that can move, and those that
            can move both ways.
    """

    values: Array
    costs: Array
    movable: Array
    counts: Array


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
    height, width = (max(1 << (side - 1).bit_length(), _LARGE) for side in plane.values.shape)
    if max(height, width) <= 2 * min(height, width):
        height = width = max(height, width)
    return _whole_context(embedder, _cover(plane, None, 0, 0, (height, width)))


@functools.partial(jax.jit, static_argnums=0)
def _whole_context(embedder: Embedder, cover: Cover) -> Array:
    assert embedder.context is not None
    return embedder.context(cover)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _tile(embedder: Embedder, side: int, window: Cover, corner: Array, context: Array) -> _Tile:
    """The tile at `corner` of a window, which holds it and the margin that its costs depend on."""

    def cut(x: Array) -> Array:
        return lax.dynamic_slice(x, (0, corner[0], corner[1]), (len(x), side, side))

    movable, counted = cut(embedder.movable(window)), cut(window.counted()[None])[0]
    counts = [counted, movable[0] | movable[1], movable[0] & movable[1]]
    # Padding may make a cost infinite or NaN.
    costs = jnp.where(counts[1][None], cut(embedder.costs(window, context)), 0)
    totals = jnp.stack([each.astype(jnp.float32).sum() for each in counts])
    return _Tile(cut(window.values[None])[0], costs, movable, totals)


_entropy = jax.jit(sender.entropy, static_argnums=3)
_newton = jax.jit(sender.newton, static_argnums=3)
_advance = jax.jit(sender.advance)


@functools.partial(jax.jit, static_argnums=0)
def _at_rate(embedder: Uniform, rate: Array) -> Array:
    return embedder.at_rate(rate)


@functools.partial(jax.jit, static_argnums=0)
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


class _TiledPlane:
    """A plane's costs, held as tiles."""

    def __init__(self, embedder: Embedder, plane: Plane, allowed: np.ndarray | None = None) -> None:
        self._embedder, self._shape, self.context = (
            embedder,
            plane.values.shape,
            _context(embedder, plane),
        )
        # Whole blocks keep a window on the JPEG grid. The field's usual size needs no margin.
        margin = 0 if self._shape == (_LARGE, _LARGE) else -(-embedder.margin // 8) * 8

        def corners(side: int) -> list[tuple[int, ...]]:
            return list(itertools.product(*(range(0, length, side) for length in self._shape)))

        # Starting on a tile costs about as much as 16 more pixels of its side.
        self._side = side = min(
            _LARGE, _SMALL, key=lambda s: len(corners(s)) * (s + 2 * margin + 16) ** 2
        )
        self._corners, self._tiles = corners(side), []
        for top, left in self._corners:
            above, before = min(top, margin), min(left, margin)
            window = _cover(plane, allowed, top - above, left - before, (side + 2 * margin,) * 2)
            self._tiles.append(
                _tile(embedder, side, window, np.array([above, before], np.int32), self.context)
            )
        counts = np.array([tile.counts for tile in self._tiles], np.float64).sum(0)
        self._elements, self._usable, self._both_ways = counts.tolist()

    def room(self) -> float:
        """The largest payload: a bit where an element can move, and log2(3) where both ways."""
        more = min(self._embedder.capacity, math.log2(3)) - 1
        return (
            (self._usable + max(more, 0) * self._both_ways) / self._elements
            if self._elements
            else 0.0
        )

    def _first_guess(self, bits: float) -> Array:
        # An odd stride meets every DCT mode, and every column.
        stride = len(self._tiles) * self._side**2 // (_SAMPLE - len(self._tiles) % _SAMPLE) + 1 | 1
        costs, movable = (
            np.hstack(
                [
                    np.asarray(x).reshape(len(x), -1)[:, n * 97 % stride :: stride]
                    for n, x in enumerate(arrays)
                ]
            )
            for arrays in ([t.costs for t in self._tiles], [t.movable for t in self._tiles])
        )
        costs, movable = (_padded(x[:, :_SAMPLE], len(x), _SAMPLE) for x in (costs, movable))
        share = movable.any(0).sum() / max(self._usable, 1)
        return _newton(costs, movable, np.float32(bits * share), self._embedder.exponent)

    def log_lambda(self, payload: float) -> Array:
        embedder, bits = self._embedder, payload * self._elements
        if isinstance(embedder, Uniform):
            return _at_rate(embedder, np.float32(bits / max(self._usable, 1)))
        search = sender.Search(self._first_guess(bits))
        while not search.done:
            parts = [
                _entropy(t.costs, t.movable, search.guess, embedder.exponent) for t in self._tiles
            ]
            search = _advance(
                search, np.sum(parts, 0, np.float64).astype(np.float32), np.float32(bits)
            )
        return search.guess  # type: ignore[return-value]

    def stego(self, payload: float, seed: np.ndarray) -> np.ndarray:
        log_lambda, step = self.log_lambda(payload), _row_step(self._shape[1])
        parts = [
            _changed(
                self._embedder,
                tile,
                log_lambda,
                seed,
                np.array([top * step + left, step], np.uint32),
            )
            for (top, left), tile in zip(self._corners, self._tiles, strict=True)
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
