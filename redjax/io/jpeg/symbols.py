"""From a scan's coefficients or samples to its Huffman symbols (ITU-T T.81, annexes F, G and H).

Where the standard leaves a choice, this makes libjpeg's.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from redjax.io.jpeg.markers import Frame, Scan

# Tables 0 to 3 are for DC and 4 to 7 for AC. Bits that follow no symbol have a table of no codes.
AC, UNCODED = 4, 8
_SIXTEEN_ZEROS = 0xF0
_LONGEST_EOB_RUN = 0x7FFF
# libjpeg ends a run of blocks once more correction bits than this wait in its buffer.
_MOST_WAITING_BITS = 937
_END_OF_BLOCK = 64
_ZIGZAG = np.array(
    sorted(range(64), key=lambda k: (k // 8 + k % 8, k // 8 if (k // 8 + k % 8) % 2 else k % 8))
)


class Symbols(NamedTuple):
    """Arrays with one entry for each symbol, which is followed by `length` extra `bits`.

    Attributes:
        order: Sorting by it gives the order in the file. See `_symbols`.
        code: 256 times the table, plus the symbol.
    """

    order: np.ndarray
    code: np.ndarray
    bits: np.ndarray
    length: np.ndarray

    @property
    def block(self) -> np.ndarray:
        return self.order >> 16


def _symbols(
    block: np.ndarray,
    position: ArrayLike,
    code: ArrayLike,
    bits: ArrayLike = 0,
    length: ArrayLike = 0,
    within: ArrayLike = 0,
) -> Symbols:
    """Symbols are ordered by block, by the position that they lead up to, and then `within` it."""
    order = (block.astype(np.int64) << 16) + (np.asarray(position, np.int64) << 9) + within
    rest = (np.broadcast_to(np.asarray(x, np.int32), block.shape) for x in (code, bits, length))
    return Symbols(order, *rest)


def _magnitudes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's size in bits, and those bits: the value itself, or one less if negative."""
    size = np.frexp(values.astype(np.float32))[1]
    return size, (values - (values < 0)) & (1 << size) - 1


def _differences(values: np.ndarray, tables: np.ndarray) -> Symbols:
    size, bits = _magnitudes(values)
    length = size % 16  # The one difference of 16 bits needs no extra bits.
    return _symbols(np.arange(len(values)), 0, 256 * tables + size, bits * (length > 0), length)


def _end_runs(
    ends: np.ndarray, fresh: np.ndarray, waiting: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first block and the length of each run of blocks that share one end-of-block symbol.

    Args:
        ends: Which blocks end early.
        fresh: Which blocks cannot join the run before them.
        waiting: Each block's correction bits after its last symbol.
    """
    joins = ends & ~fresh & np.append(False, ends[:-1])
    starts = np.flatnonzero(ends & ~joins)
    stops = np.flatnonzero(ends & ~np.append(joins[1:], False)) + 1
    total = np.append(0, waiting.cumsum())
    long = (stops - starts > _LONGEST_EOB_RUN) | (total[stops] - total[starts] > _MOST_WAITING_BITS)
    cuts = []
    for start, stop in zip(starts[long].tolist(), stops[long].tolist(), strict=True):
        while start < stop:
            full = np.searchsorted(total, total[start] + _MOST_WAITING_BITS, "right")
            start = min(int(full), start + _LONGEST_EOB_RUN)
            cuts += [start] if start < stop else []
    starts, stops = (np.sort(np.append(x, np.array(cuts, int))) for x in (starts, stops))
    return starts, stops - starts


def _alternating(
    band: np.ndarray, tables: np.ndarray, scan: Scan, alone: np.ndarray
) -> Iterator[Symbols]:
    """The symbols of AC coefficients [blocks, band]. A block that is `alone` starts a new run."""
    magnitudes = np.abs(band) >> scan.shift
    is_new = magnitudes == 1 if scan.refines else magnitudes > 0
    block, position = np.divmod(np.flatnonzero(is_new), band.shape[1])
    # The zeros before each new coefficient. A refinement passes over those that are known.
    zeros_so_far = np.cumsum(magnitudes == 0, 1, np.int8) if scan.refines else None
    zeros = position + 1 if zeros_so_far is None else zeros_so_far[block, position].astype(int)
    earlier = np.where(np.diff(block, prepend=-1) == 0, np.roll(zeros, 1), 0)
    run = zeros - earlier - (zeros_so_far is None)
    base = 256 * (AC + tables)
    size, bits = _magnitudes(np.sign(band[block, position]) * magnitudes[block, position])
    yield _symbols(
        block, position, base[block] + 16 * (run % 16) + size, bits, size, run // 16 << 7
    )
    for number in range(3):
        long = np.flatnonzero(run // 16 > number)
        code = base[block[long]] + _SIXTEEN_ZEROS
        yield _symbols(block[long], position[long], code, within=number << 7)

    waiting = np.zeros(len(band), int)
    if zeros_so_far is not None:
        # A known coefficient's next bit follows the symbol whose run of zeros passes over it.
        known = np.flatnonzero(magnitudes > 1)
        at_block, at = np.divmod(known, band.shape[1])
        following = np.searchsorted(np.flatnonzero(is_new), known)
        in_tail = np.append(block, -1)[following] != at_block
        leads_to = np.where(in_tail, _END_OF_BLOCK, np.append(position, 0)[following])
        passed = zeros_so_far[at_block, at] - np.append(earlier, 0)[following]
        within = (np.where(in_tail, 0, passed // 16) << 7) + at + 1
        yield _symbols(at_block, leads_to, 256 * UNCODED, magnitudes[at_block, at] & 1, 1, within)
        waiting = np.bincount(at_block[in_tail], minlength=len(band))

    starts, lengths = _end_runs(~is_new[:, -1], alone | is_new.any(1), waiting)
    size = _magnitudes(lengths)[0] - 1
    yield _symbols(starts, _END_OF_BLOCK, base[starts] + 16 * size, lengths - (1 << size), size)


def _in_order(parts: Sequence[Symbols]) -> Symbols:
    joined = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    return Symbols(*(array[order] for array in joined))


def _fill_mcus(blocks: np.ndarray, rows: int, columns: int, down: int, across: int) -> np.ndarray:
    """Blocks [R, C, 64] as whole MCUs [rows * columns, down * across, 64].

    A block that only fills an MCU is flat, at the level of the block before it.
    """
    padding = (0, rows * down - blocks.shape[0]), (0, columns * across - blocks.shape[1])

    def grouped(x: np.ndarray) -> np.ndarray:
        x = np.pad(x, (*padding, (0, 0))).reshape(rows, down, columns, across, -1)
        return x.swapaxes(1, 2).reshape(rows * columns, down * across, -1)

    mcus, real = grouped(blocks), grouped(np.ones((*blocks.shape[:2], 1), bool))[..., 0]
    for number in range(1, down * across):
        mcus[:, number, 0] = np.where(real[:, number], mcus[:, number, 0], mcus[:, number - 1, 0])
    return mcus


def as_mcus(blocks: np.ndarray, frame: Frame, scan: Scan, component: int) -> np.ndarray:
    """A component's blocks [R, C, 8, 8] in the order of a scan: [MCUs, blocks in one, 64]."""
    rows, columns = scan.units(frame)
    down, across = frame.sampling[component] if len(scan.components) > 1 else (1, 1)
    blocks = blocks[: rows * down, : columns * across]
    return _fill_mcus(blocks.reshape(*blocks.shape[:2], 64), rows, columns, down, across)


def of_blocks(blocks: Sequence[np.ndarray], frame: Frame, scan: Scan) -> tuple[Symbols, np.ndarray]:
    """A DCT scan's symbols in order, and each one's restart interval. See `as_mcus`."""
    mcus = [as_mcus(blocks[component], frame, scan, component) for component in scan.components]
    count, sizes = len(mcus[0]), [each.shape[1] for each in mcus]
    interval = scan.interval or count
    dc_tables, ac_tables = np.tile(np.repeat(scan.tables, sizes, 0), (count, 1)).T
    parts = []
    if scan.first == 0:
        levels = [each[..., 0].astype(np.int32) >> scan.shift for each in mcus]
        if scan.refines:
            bits = np.hstack(levels).ravel() & 1
            parts.append(_symbols(np.arange(len(bits)), 0, 256 * UNCODED, bits, 1))
        else:
            steps = [np.diff(each.ravel(), prepend=0).reshape(each.shape) for each in levels]
            for step, level in zip(steps, levels, strict=True):
                step[::interval, 0] = level[::interval, 0]
            parts.append(_differences(np.hstack(steps).ravel(), dc_tables))
    if scan.last > 0:
        positions = _ZIGZAG[max(scan.first, 1) : scan.last + 1]
        band = np.hstack([each.take(positions, 2) for each in mcus]).reshape(-1, len(positions))
        alone = np.arange(len(band)) % (interval if frame.progressive else 1) == 0
        parts += _alternating(band, ac_tables, scan, alone)
    symbols = _in_order(parts)
    return symbols, symbols.block // (interval * sum(sizes))


def _predicted(x: np.ndarray, predictor: int, bits: int) -> np.ndarray:
    """The prediction of each sample [H, W, C] of one restart interval from its neighbours."""
    left, up, corner = x[1:, :-1], x[:-1, 1:], x[:-1, :-1]
    rules = (
        lambda: left,
        lambda: up,
        lambda: corner,
        lambda: left + up - corner,
        lambda: left + (up - corner >> 1),
        lambda: up + (left - corner >> 1),
        lambda: left + up >> 1,
    )
    guess = np.full_like(x, 1 << bits - 1)
    guess[0, 1:], guess[1:, 0], guess[1:, 1:] = x[0, :-1], x[:-1, 0], rules[predictor - 1]()
    return guess


def of_samples(samples: np.ndarray, frame: Frame, scan: Scan) -> tuple[Symbols, np.ndarray]:
    """As `of_blocks`, for a lossless scan of `samples` [H, W, C]."""
    x = samples[..., scan.components].astype(np.int32) >> scan.shift
    height, width, channels = x.shape
    interval = scan.interval or height * width
    edges = [*range(0, height, interval // width), height]
    bits = frame.bits - scan.shift
    guess = np.vstack([_predicted(x[a:b], scan.first, bits) for a, b in itertools.pairwise(edges)])
    steps = (x - guess).astype(np.int16).astype(np.int32)  # Modulo 2^16.
    symbols = _differences(steps.ravel(), np.tile([dc for dc, _ in scan.tables], height * width))
    return symbols, symbols.block // (interval * channels)
