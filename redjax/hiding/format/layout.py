"""Where, under a key, each value goes in a carrier.

All orders come from whole numbers, so a layout is the same on every machine.

Blocks are taken in fours: the blocks at the same place in each quadrant. A value that is copied
over such a four survives the loss of any three quadrants, or of the centre.
"""

from typing import NamedTuple

import numpy as np

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import COLOUR, IS_MEAN, MODES
from redjax.hiding.format.keys import keyed_bytes, keyed_signs
from redjax.hiding.format.profiles import Profile

Grid = tuple[int, int]
# A smaller carrier has too few blocks for a header.
SMALLEST_CARRIER = 128
# How many times lower a colour axis's frequency must be to matter as much as brightness.
_COLOUR_RANK = np.array([1, 3, 6])


class Layout(NamedTuple):
    """What each of the carrier's blocks and slots holds.

    Attributes:
        source: Indices [blocks, slots] into the secret's flattened values.
        weight: Twice the factor on that value: ±2, ±1 for one of four copies, or 0 if unused.
        copies: Indices [fours, 4] into the flattened slots, of those that hold the same value.
    """

    source: np.ndarray
    weight: np.ndarray
    copies: np.ndarray


def carrier_grid(height: int, width: int) -> Grid:
    """The rows and columns of blocks in use. Up to 15 px at the bottom and right are not."""
    return height // 16 * 2, width // 16 * 2


def secret_grid(height: int, width: int) -> Grid:
    """The rows and columns of blocks that cover a secret."""
    return -(-height // 8), -(-width // 8)


def block_order(grid: Grid, key: str, mode: int, turned: bool = True) -> np.ndarray:
    """Every block's index once, four by four, shuffled differently for each mode.

    Each four runs through the quadrants by rows: from a random one if `turned`, else the first.
    """
    rows, columns = grid[0] // 2, grid[1] // 2
    draws = keyed_bytes(key, f"order {mode}", 4 * rows * columns).view("<u4")
    # Each draw carries its own index, so that no two are equal and any sort agrees.
    fours = np.sort(draws.astype(np.int64) << 31 | np.arange(len(draws))) & 2**31 - 1
    first = fours // columns * grid[1] + fours % columns
    quadrants = np.array([0, columns, rows * grid[1], rows * grid[1] + columns])
    return (first[:, None] + quadrants[(turned * draws[:, None] + np.arange(4)) % 4]).ravel()


def fill_slots(
    profile: Profile,
    grid: Grid,
    key: str,
    stream: np.ndarray,
    copied: int,
    copy_weight: int,
    turned: bool,
) -> Layout:
    """Fill the slots, in their order, with as much of a stream of values as fits.

    Args:
        stream: Indices of the secret's values, the most important first.
        copied: How many fours at the start of the stream are copies of one value.
        copy_weight: The `Layout.weight` of those.
        turned: As in `block_order`.
    """
    count, slots = grid[0] * grid[1], len(profile.slots)
    stream = stream[: count * slots]
    weights = keyed_signs(key, "signs", len(stream))
    weights[: 4 * copied] *= copy_weight
    weights[4 * copied :] *= 2
    source, weight = np.zeros((slots, count), np.int32), np.zeros((slots, count), np.int8)
    copies = []
    for slot, start in enumerate(range(0, len(stream), count)):
        places = block_order(grid, key, profile.slots[slot], turned)[: len(stream) - start]
        source[slot, places] = stream[start : start + count]
        weight[slot, places] = weights[start : start + count]
        copies.append(places[: max(4 * copied - start, 0)] * slots + slot)
    return Layout(source.T.copy(), weight.T.copy(), np.concatenate(copies).reshape(-1, 4))


def _by_importance(grid: Grid, limit: int, colours: int) -> np.ndarray:
    """Indices into the secret's flattened modes, coarsest first: at least `limit`, or all."""
    of_modes, of_means = blocks.frequencies(*grid)
    starts = np.arange(grid[0] * grid[1], dtype=np.int32) * MODES
    mean_ranks = ((of_means.reshape(-1, 1) + 1) * _COLOUR_RANK[:colours]).ravel()
    order = np.argsort(mean_ranks, kind="stable")
    means = (starts[:, None] + 64 * np.arange(colours, dtype=np.int32)).ravel()[order]
    ranks = (of_modes + 1) * _COLOUR_RANK[COLOUR]
    parts, taken, total = [], 0, 0
    for mode in np.argsort(ranks[: 64 * colours], kind="stable"):
        if not IS_MEAN[mode] and total < limit:
            before = int(np.searchsorted(mean_ranks[order], ranks[mode]))
            parts += [means[taken:before], starts + np.int32(mode)]
            total, taken = total + before - taken + len(starts), before
    return np.concatenate([*parts, means[taken:]])


def lay_out(profile: Profile, carrier: Grid, secret: Grid, key: str, colours: int = 3) -> Layout:
    """The layout of `dra` and `dra_robust`, for the modes of a secret's first `colours` axes."""
    room = carrier[0] * carrier[1] * len(profile.slots)
    copied = profile.copied * secret[0] * secret[1] // 16
    order = _by_importance(secret, room - 3 * copied, colours)
    stream = np.concatenate([order[:copied].repeat(4), order[copied:]])
    return fill_slots(profile, carrier, key, stream, copied, copy_weight=1, turned=True)
