"""The loops that `codes` runs. As a program, this compiles them. Nothing else imports it."""

from typing import Any

import numba
import numpy as np
from numba import carray

from redjax.io.structure.codes import DISTANCES, LIMITS, PROGRESSIVE, SEQUENTIAL, SYMBOLS
from redjax.ops.cpu import object_code

_compiled = numba.njit(error_model="numpy")
_inlined = numba.njit(inline="always")


@_compiled
def fill_table(definition: np.ndarray, table: np.ndarray) -> int:
    """Fill a zeroed table from JPEG's definition: 16 counts of codes, and at most 256 symbols."""
    code = index = 0
    for length in range(1, 17):
        table[DISTANCES + length] = index - code
        for _ in range(definition[length - 1]):
            table[SYMBOLS + index] = definition[16 + index]
            if length <= 9:
                for prefix in range(code << (9 - length), min((code + 1) << (9 - length), 512)):
                    table[prefix] = length << 8 | definition[16 + index]
            code, index = code + 1, index + 1
        table[LIMITS + length] = code
        code <<= 1
    return index


@_inlined
def _peek(data: np.ndarray, bit: int) -> Any:
    """The 16 bits at a position, most significant first."""
    at = bit >> 3
    return (np.int64(data[at]) << 16 | np.int64(data[at + 1]) << 8 | np.int64(data[at + 2])) >> (
        8 - (bit & 7)
    ) & 0xFFFF


@_inlined
def _symbol(data: np.ndarray, bit: int, tables: np.ndarray, table: int) -> tuple[int, int]:
    """The position after the next Huffman code, and its symbol: 0 if invalid, as in libjpeg."""
    code = _peek(data, bit)
    entry, length = tables[table + (code >> 7)], 10
    while entry == 0 and length <= 16:
        if code >> (16 - length) < tables[table + LIMITS + length]:
            index = tables[table + DISTANCES + length] + (code >> (16 - length))
            entry = length << 8 | tables[table + SYMBOLS + (index & 255)]
        length += 1
    return bit + (entry >> 8 if entry else 16), entry & 255


@_inlined
def _band(
    data: np.ndarray,
    bit: int,
    tables: np.ndarray,
    table: int,
    scan: np.ndarray,
    known: int,
    run: int,
) -> tuple[int, int, int]:
    """Step over one block's AC band in a progressive scan (T.81, G.1.2).

    `known` has a bit for each coefficient that is not zero so far, and `run` counts the blocks that
    an end-of-band code still covers. Return the new position, `known` and `run`.
    """
    index, last, refining = scan[1], scan[2], scan[3]
    while run == 0 and index <= last:
        bit, symbol = _symbol(data, bit, tables, table)
        zeros, size = symbol >> 4, symbol & 15
        if size == 0 and zeros < 15:
            run = (1 << zeros) + (_peek(data, bit) >> (16 - zeros))
            bit += zeros
            break
        bit += size
        # A refining scan spends one bit on each known coefficient that it passes.
        while refining and index <= last and (zeros or known >> index & 1):
            bit, zeros = (bit + 1, zeros) if known >> index & 1 else (bit, zeros - 1)
            index += 1
        index += zeros
        if size and index < 64:
            known |= 1 << index
        index += 1
    if run and refining and known:
        for rest in range(index, last + 1):
            bit += known >> rest & 1
    return bit, known, max(run - 1, 0)


@_compiled
def walk_scan(
    data: np.ndarray,
    buffer: np.ndarray,
    tables: np.ndarray,
    blocks: np.ndarray,
    history: np.ndarray,
    scan: np.ndarray,
) -> int:
    """Step through a JPEG scan until it is complete, or meets bytes that it does not need.

    Args:
        data: The file.
        buffer: Scratch space, `OVERRUN` bytes longer.
        tables: Huffman tables, end to end.
        blocks: For each block of a unit (MCU), where its DC and its AC table start.
        history: For an AC scan, which coefficients of each block are not zero. It is updated.
        scan: The mode, the first and last coefficient, whether it refines, the units between
            restarts and in all, the position, and the units done. The last two are updated.

    Returns:
        The position of the next marker.
    """
    mode, first, refining, interval, units = scan[0], scan[1], scan[3], scan[4], scan[5]
    while True:
        at, size = scan[6], 0
        while at < len(data) and (data[at] != 255 or (at + 1 < len(data) and data[at + 1] == 0)):
            buffer[size] = data[at]
            at, size = at + 1 + (data[at] == 255), size + 1
        bit = run = 0
        for unit in range(scan[7], min(scan[7] + interval, units)):
            for block in range(0, len(blocks), 2):
                if mode == PROGRESSIVE and first > 0:
                    table = blocks[block + 1]
                    bit, known, run = _band(buffer, bit, tables, table, scan, history[unit], run)
                    history[unit] = known
                elif mode == PROGRESSIVE and refining:
                    bit += 1
                else:
                    bit, symbol = _symbol(buffer, bit, tables, blocks[block])
                    bit += symbol & 15  # The lossless mode's size 16 has no bits.
                index = 1 if mode == SEQUENTIAL else 64
                while index < 64:
                    bit, symbol = _symbol(buffer, bit, tables, blocks[block + 1])
                    bit += symbol & 15
                    index += (symbol >> 4) + 1 if symbol & 15 or symbol == 0xF0 else 64
                if bit > 8 * size:
                    scan[6] = at
                    return at
            scan[7] = unit + 1
        scan[6] = at
        for spare in range((bit + 7) >> 3, size):
            scan[6] -= 1 + (buffer[spare] == 255)
        restarts = at + 1 < len(data) and data[at + 1] & 0xF8 == 0xD0
        if scan[7] == units or scan[6] < at or not restarts:
            return at
        scan[6] = at + 2


@_compiled
def walk_lzw(data: np.ndarray, table: np.ndarray, output: np.ndarray, state: np.ndarray) -> int:
    """Step through LZW codes, and return how many bytes they take.

    Args:
        data: The codes.
        table: Scratch space for 2 x 4096 numbers.
        output: Receives the values, as far as it reaches.
        state: The bits of a value (at most 8), and 1 for TIFF's variant or 0 for GIF's. A third
            number receives the count of values.
    """
    clear, tiff = 1 << state[0], state[1]
    width, free, previous = state[0] + 1, clear + 2, 0
    at = word = held = count = 0
    while True:
        while held < width and at < len(data):
            word = (word << 8 | data[at]) & 0xFFFFFF if tiff else word | data[at] << held
            at, held = at + 1, held + 8
        if held < width:
            break
        held -= width
        code = (word >> held if tiff else word) & (1 << width) - 1
        word = word if tiff else word >> width
        if code == clear:
            width, free, previous = state[0] + 1, clear + 2, 0
            continue
        # An entry is the last string and one more value, so it can be found in the output.
        if previous and free < 4096:
            table[2 * free], table[2 * free + 1] = count - previous, previous + 1
            free += 1
        if code == clear + 1 or code >= free:
            break
        previous = 1 if code < clear else table[2 * code + 1]
        for step in range(min(previous, len(output) - count)):
            output[count + step] = code if code < clear else output[table[2 * code] + step]
        count += previous
        width += free + tiff >= 1 << width and width < 12
    state[2] = count
    return at


@_compiled
def walk_packbits(data: np.ndarray, state: np.ndarray) -> int:
    """How many bytes of PackBits runs give `state[0]` values."""
    at = count = 0
    while at < len(data) and count < state[0]:
        code = data[at]
        count += code + 1 if code < 128 else 257 - code if code > 128 else 0
        at += code + 2 if code < 128 else 2 if code > 128 else 1
    return min(at, len(data))


# Each takes its arrays' addresses, and their lengths.
_exported = numba.cfunc("int64(CPointer(voidptr), CPointer(int64))", error_model="numpy")
_Pointer = np.ndarray


@_exported
def redjax_fill_table(at: _Pointer, size: _Pointer) -> int:
    return fill_table(carray(at[0], size[0], np.uint8), carray(at[1], size[1], np.int32))


@_exported
def redjax_walk_scan(at: _Pointer, size: _Pointer) -> int:
    data, buffer = carray(at[0], size[0], np.uint8), carray(at[1], size[1], np.uint8)
    tables, blocks = carray(at[2], size[2], np.int32), carray(at[3], size[3], np.int64)
    history, scan = carray(at[4], size[4], np.int64), carray(at[5], size[5], np.int64)
    return walk_scan(data, buffer, tables, blocks, history, scan)


@_exported
def redjax_walk_lzw(at: _Pointer, size: _Pointer) -> int:
    data, table = carray(at[0], size[0], np.uint8), carray(at[1], size[1], np.int64)
    return walk_lzw(data, table, carray(at[2], size[2], np.uint8), carray(at[3], size[3], np.int64))


@_exported
def redjax_walk_packbits(at: _Pointer, size: _Pointer) -> int:
    return walk_packbits(carray(at[0], size[0], np.uint8), carray(at[1], size[1], np.int64))


if __name__ == "__main__":
    functions = redjax_fill_table, redjax_walk_scan, redjax_walk_lzw, redjax_walk_packbits
    object_code.write({function.__name__: function for function in functions})
