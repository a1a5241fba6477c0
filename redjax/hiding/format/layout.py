"""Where, under a key, each value goes in a carrier.

All randomness comes from SHAKE-256 and all orders from whole numbers, so a layout is the same on
every machine and with every version of every library.

Blocks are taken in fours: the blocks at the same place in each quadrant. A value that is copied
over such a four survives the loss of any three quadrants, or of the centre.
"""

import functools
import hashlib
import unicodedata
from typing import NamedTuple

import numpy as np

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import COLOUR, IS_MEAN, MODES
from redjax.hiding.format.profiles import Profile

Grid = tuple[int, int]
HEADER_BYTES = 8
_BLOCKS_AT_256_PX = 1024
# How many times lower a colour axis's frequency must be to matter as much as brightness.
_COLOUR_RANK = np.array([1, 3, 6])


class Layout(NamedTuple):
    """For each of the carrier's blocks and slots [blocks, slots]: what it holds.

    Attributes:
        source: An index into the secret's flattened modes [rows, columns, 192].
        weight: Twice the factor on that value: ±2, ±1 for one of four copies, or 0 if unused.
    """

    source: np.ndarray
    weight: np.ndarray


def carrier_grid(height: int, width: int) -> Grid:
    """The rows and columns of blocks in use. Up to 15 px at the bottom and right are not."""
    return height // 16 * 2, width // 16 * 2


def secret_grid(height: int, width: int) -> Grid:
    return -(-height // 8), -(-width // 8)


def keyed_bytes(key: str, purpose: str, count: int) -> np.ndarray:
    text = f"redjax {purpose}\0{unicodedata.normalize('NFC', key)}"
    stream = hashlib.shake_256(text.encode(errors="surrogateescape")).digest(count)
    return np.frombuffer(stream, np.uint8)


def keyed_signs(key: str, purpose: str, count: int) -> np.ndarray:
    bits = np.unpackbits(keyed_bytes(key, purpose, -(-count // 8)), count=count)
    return 1 - 2 * bits.astype(np.int8)


def _block_order(grid: Grid, key: str, mode: int) -> np.ndarray:
    """Every block's index once, four by four, shuffled differently for each mode."""
    rows, columns = grid[0] // 2, grid[1] // 2
    draws = keyed_bytes(key, f"order {mode}", 4 * rows * columns).view("<u4")
    # Each draw carries its own index, so that no two are equal and any sort agrees.
    fours = np.sort(draws.astype(np.int64) << 31 | np.arange(len(draws))) & 2**31 - 1
    first = fours // columns * grid[1] + fours % columns
    quadrants = np.array([0, columns, rows * grid[1], rows * grid[1] + columns])
    return (first[:, None] + quadrants[(draws[:, None] + np.arange(4)) % 4]).ravel()


def header_size(profile: Profile, block_count: int) -> int:
    """The number of the header's chips. A larger carrier repeats them, and so keeps its share."""
    return max(block_count // _BLOCKS_AT_256_PX, 1) * HEADER_BYTES * profile.chips


@functools.lru_cache(maxsize=2)
def header_places(profile: Profile, grid: Grid, key: str) -> np.ndarray:
    """Indices [repeats, bytes, chips] into the header's flattened slots [blocks, modes]."""
    modes = len(profile.header)
    count, shape = (
        header_size(profile, grid[0] * grid[1]) // modes,
        (-1, HEADER_BYTES, profile.chips // modes),
    )
    places = [
        (_block_order(grid, key, mode)[:count] * modes + slot).reshape(shape)
        for slot, mode in enumerate(profile.header)
    ]
    return np.concatenate(places, -1)


def _by_importance(grid: Grid, limit: int) -> np.ndarray:
    """Indices into the secret's flattened modes, coarsest first: at least `limit`, or all."""
    of_modes, of_means = blocks.frequencies(*grid)
    starts = np.arange(grid[0] * grid[1], dtype=np.int32) * MODES
    mean_ranks = ((of_means.reshape(-1, 1) + 1) * _COLOUR_RANK).ravel()
    order = np.argsort(mean_ranks, kind="stable")
    means = (starts[:, None] + np.flatnonzero(IS_MEAN).astype(np.int32)).ravel()[order]
    ranks = (of_modes + 1) * _COLOUR_RANK[COLOUR]
    parts, taken, total = [], 0, 0
    for mode in np.argsort(ranks, kind="stable"):
        if not IS_MEAN[mode] and total < limit:
            before = int(np.searchsorted(mean_ranks[order], ranks[mode]))
            parts += [means[taken:before], starts + np.int32(mode)]
            total, taken = total + before - taken + len(starts), before
    return np.concatenate([*parts, means[taken:]])


def lay_out(profile: Profile, carrier: Grid, secret: Grid, key: str) -> Layout:
    """Fill the slots, in their order, with as many of the secret's coefficients as fit."""
    count = carrier[0] * carrier[1]
    room = count * len(profile.slots)
    copied = profile.copied * secret[0] * secret[1] // 16
    order = _by_importance(secret, room - 3 * copied)
    stream = np.concatenate([order[:copied].repeat(4), order[copied:]])[:room]
    weights = keyed_signs(key, "signs", len(stream))
    weights[4 * copied :] *= 2
    shape = len(profile.slots), count
    source, weight = np.zeros(shape, np.int32), np.zeros(shape, np.int8)
    for slot, start in enumerate(range(0, len(stream), count)):
        places = _block_order(carrier, key, profile.slots[slot])[: len(stream) - start]
        source[slot, places] = stream[start : start + count]
        weight[slot, places] = weights[start : start + count]
    return Layout(source.T.copy(), weight.T.copy())
