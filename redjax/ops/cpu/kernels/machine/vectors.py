"""Vectors of float32 for Numba. LLVM turns them into AVX-512, AVX2 or NEON instructions.

A vector holds one group of 16 channels, in as many registers as that takes.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from redjax.ops.cpu.kernels.machine.pointers import FLOATS, instruction
from redjax.ops.cpu.records import GROUP

# The floats in one of the processor's registers. `library.py` sets it for the compiling process.
LANES = int(os.environ["REDJAX_LANES"])

Vector = Any
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    pass


VECTOR = _VectorType("Vector")
GROUP_IR = ir.VectorType(ir.FloatType(), GROUP)
_ZERO = ir.Constant(GROUP_IR, None)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, GROUP_IR)


def _indices(values: Any) -> ir.Constant:
    return ir.Constant(ir.VectorType(_INDEX, len(values)), list(values))


def emit_splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, GROUP), None)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, _indices([0] * GROUP))


def emit_load(builder: ir.IRBuilder, place: ir.Value, size: int = GROUP) -> ir.Value:
    kind = ir.VectorType(ir.FloatType(), size)
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=4)


def emit_store(builder: ir.IRBuilder, place: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=4)


def emit_stream(builder: ir.IRBuilder, place: ir.Value, vector: ir.Value) -> None:
    """Write to memory, at an aligned place, without reading its line into the cache first."""
    target = builder.bitcast(place, vector.type.as_pointer())
    written = builder.store(vector, target, align=4 * vector.type.count)
    written.set_metadata("nontemporal", builder.module.add_metadata([_INDEX(1)]))


def _define_operator(function: Callable, name: str) -> None:
    """Between two vectors, or between a number and a vector."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (left, right), kind = values, signature.args[0]
        if not isinstance(kind, _VectorType):
            number = context.cast(builder, left, kind, types.float32)
            left = emit_splat(builder, number)
        return getattr(builder, name)(left, right, flags=("contract",))

    type_callable(function)(lambda _: lambda a, b: b if isinstance(b, _VectorType) else None)
    lower_builtin(function, _VectorType, _VectorType)(build)
    lower_builtin(function, types.Number, _VectorType)(build)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.mul, "fmul")

splat = instruction(VECTOR, types.float32)(emit_splat)
load = instruction(VECTOR, FLOATS)(emit_load)
store = instruction(types.void, FLOATS, VECTOR)(emit_store)


stream = instruction(types.void, FLOATS, VECTOR)(emit_stream)


def _mask(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    limit = emit_splat(builder, builder.trunc(count, _INDEX))
    return builder.icmp_signed("<", _indices(range(GROUP)), limit)


def _is_whole(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """Whether to do without a mask. Only AVX-512 has masks that cost nothing."""
    return (
        builder.icmp_signed(">=", count, count.type(GROUP)) if LANES < GROUP else cgutils.false_bit
    )


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@instruction(VECTOR, FLOATS, types.int64)
def load_first(builder: ir.IRBuilder, place: ir.Value, count: ir.Value) -> ir.Value:
    """`count` floats and then zeros. It reads nothing beyond them."""
    result = cgutils.alloca_once(builder, GROUP_IR)
    with builder.if_else(_is_whole(builder, count), likely=True) as (whole, partial):
        with whole:
            builder.store(emit_load(builder, place), result)
        with partial:
            arguments = place, _INDEX(4), _mask(builder, count), _ZERO
            name = "llvm.masked.load.v16f32.p0"
            builder.store(_call(builder, name, GROUP_IR, *arguments), result)
    return builder.load(result)


@instruction(types.void, FLOATS, VECTOR, types.int64)
def store_first(builder: ir.IRBuilder, place: ir.Value, vector: ir.Value, count: ir.Value) -> None:
    """Write only the first `count` floats."""
    with builder.if_else(_is_whole(builder, count), likely=True) as (whole, partial):
        with whole:
            emit_store(builder, place, vector)
        with partial:
            arguments = vector, place, _INDEX(4), _mask(builder, count)
            _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *arguments)


@instruction(types.void, FLOATS)
def transpose(builder: ir.IRBuilder, block: ir.Value) -> None:
    """Transpose a block [16, 16] in place, by interleaving its two halves four times."""
    places = [builder.gep(block, [_INDEX(GROUP * row)]) for row in range(GROUP)]
    rows, half = [emit_load(builder, place) for place in places], GROUP // 2
    orders = [_indices([s + n // 2 + n % 2 * GROUP for n in range(GROUP)]) for s in (0, half)]
    for _ in range(4):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in orders]
    for place, row in zip(places, rows, strict=True):
        emit_store(builder, place, row)
