"""Matrix products, with the sums held in registers.

A matrix is stored as [groups, rows, 16]: its columns in groups of 16, with `..._group` floats from
one group to the next. So every address in the innermost loop is a constant away from a pointer.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from redjax.ops.cpu.kernels.machine.pointers import (
    FLOATS,
    Pointer,
    compiled,
    emit_prefetch,
    inlined,
    instruction,
    prefetch,
)
from redjax.ops.cpu.kernels.machine.vectors import (
    GROUP_IR,
    LANES,
    emit_load,
    emit_splat,
    emit_store,
)
from redjax.ops.cpu.records import GROUP

# The groups of sums that fit in registers beside the operands: 16 of AVX-512's 32 registers, 8 of
# AVX2's 16, and 16 of NEON's 32.
_SUMS = 16 if LANES == GROUP else 4
# Two groups of columns at once halve the loads, where there are enough registers.
_PAIRED = LANES == GROUP
# With more steps in a turn, LLVM moves loads so far ahead that the sums leave their registers.
_UNROLL = 2


def _block_product(groups: int, transposed: bool) -> Any:
    """A kernel's function for one block of `multiply`: `_SUMS / groups` rows of so many groups."""
    rows = _SUMS // groups
    lines = max(rows * _UNROLL // GROUP, 1)  # To prefetch in each turn.
    cells = list(itertools.product(range(rows), range(groups)))
    matrix = FLOATS, types.int64

    @instruction(types.void, *matrix, *matrix, *matrix, types.int64, types.boolean)
    def product(builder: ir.IRBuilder, *values: ir.Value) -> None:
        a, a_group, b, b_group, c, c_group, depth, accumulate = values
        word = depth.type

        def at(base: ir.Value, step: ir.Value | int, times: ir.Value | int = 1) -> ir.Value:
            factors = (word(x) if isinstance(x, int) else x for x in (step, times))
            return builder.gep(base, [builder.mul(*factors)])

        places = [at(at(c, c_group, group), GROUP, row) for row, group in cells]
        sums = [cgutils.alloca_once_value(builder, ir.Constant(GROUP_IR, None)) for _ in cells]
        with builder.if_then(accumulate):
            for total, place in zip(sums, places, strict=True):
                builder.store(emit_load(builder, place), total)

        def add_terms(left: ir.Value, right: ir.Value) -> None:
            rights = [emit_load(builder, at(right, b_group, group)) for group in range(groups)]
            for total, (row, group) in zip(sums, cells, strict=True):
                factor = emit_splat(
                    builder, builder.load(at(left, row, 1 if transposed else GROUP))
                )
                term = builder.fmul(factor, rights[group], flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

        def add_group(start: ir.Value, number: ir.Value) -> None:
            left, right = at(a, a_group, number), at(b, GROUP, start)
            rest = builder.sub(depth, start)
            is_last = builder.icmp_signed("<=", rest, word(GROUP))
            # The first step needs a line of each row at once, so those are fetched in advance.
            coming = builder.select(is_last, at(a, GROUP, rows), at(left, a_group))
            stop = builder.select(is_last, rest, word(GROUP))
            with cgutils.for_range_slice(builder, word(0), stop, word(_UNROLL)) as (first, turn):
                for line in range(lines):
                    emit_prefetch(builder, at(at(coming, GROUP * lines, turn), GROUP, line), 1)
                for step in range(_UNROLL):
                    column = builder.add(first, word(step))
                    add_terms(at(left, column), at(right, GROUP, column))

        step = word(1 if transposed else GROUP)
        with cgutils.for_range_slice(builder, word(0), depth, step) as (start, number):
            if transposed:
                add_terms(at(a, GROUP, start), at(b, GROUP, start))
            else:
                add_group(start, number)
        for total, place in zip(sums, places, strict=True):
            emit_store(builder, place, builder.load(total))

    return product


_single, _double = (_block_product(groups, transposed=False) for groups in (1, 2))
_single_transposed, _double_transposed = (_block_product(n, transposed=True) for n in (1, 2))


@inlined
def blocks_in_product(rows: int, groups: int) -> int:
    """How many blocks `multiply` computes, and so how often it prefetches."""
    return max(rows * groups // _SUMS, 1)


@inlined
def prefetch_some(cursors: Pointer) -> None:
    """`cursors` holds a count, and then for each stream its next address and its lines a turn."""
    for stream in range(cursors[0]):
        address, lines = cursors[1 + 2 * stream], cursors[2 + 2 * stream]
        for line in range(lines):
            prefetch(address + 64 * line)
        cursors[1 + 2 * stream] = address + 64 * lines


@compiled
def multiply(
    a: Pointer,
    a_group: int,
    b: Pointer,
    b_group: int,
    c: Pointer,
    c_group: int,
    rows: int,
    groups: int,
    depth: int,
    transposed: bool,
    accumulate: bool,
    cursors: Pointer,
) -> None:
    """Set c, of `rows` and `groups`, to the product of a (or its transpose) and b; or add that.

    `depth` counts the columns of a or, if it is `transposed`, its rows. Rows of c are computed up
    to the next multiple of 16. Memory is idle meanwhile, so what `cursors` point to is fetched.
    """
    group = 0
    while group < groups:
        double = _PAIRED and group + 1 < groups
        right, row = b + group * b_group, 0
        while row < rows:
            prefetch_some(cursors)
            out = c + (group * c_group + row * GROUP)
            left = a + (row // GROUP * a_group + row % GROUP if transposed else row * GROUP)
            if transposed and double:
                _double_transposed(left, a_group, right, b_group, out, c_group, depth, accumulate)
            elif transposed:
                _single_transposed(left, a_group, right, b_group, out, c_group, depth, accumulate)
            elif double:
                _double(left, a_group, right, b_group, out, c_group, depth, accumulate)
            else:
                _single(left, a_group, right, b_group, out, c_group, depth, accumulate)
            row += _SUMS // 2 if double else _SUMS
        group += 2 if double else 1
