"""Vectors of float32 for Numba. LLVM turns them into AVX-512, AVX2 or NEON instructions.

A `Group` always has 16 channels. `Lanes` fill one register, for code that holds many at once.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from redjax.ops.cpu.kernels.pointers import FLOATS, instruction
from redjax.ops.cpu.records import GROUP

# The floats in one of the processor's registers. `library.py` sets it for the compiling process.
LANES = int(os.environ["REDJAX_LANES"])

Vector = Any
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector{size}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.size))


_GROUP, _LANES = _VectorType(GROUP), _VectorType(LANES)
GROUP_IR = ir.VectorType(ir.FloatType(), GROUP)
_ZERO = ir.Constant(GROUP_IR, None)


def _indices(values: Any) -> ir.Constant:
    return ir.Constant(ir.VectorType(_INDEX, len(values)), list(values))


def emit_splat(builder: ir.IRBuilder, value: ir.Value, size: int = GROUP) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, size), None)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, _indices([0] * size))


def emit_load(builder: ir.IRBuilder, place: ir.Value, size: int = GROUP) -> ir.Value:
    kind = ir.VectorType(ir.FloatType(), size)
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=4)


def emit_store(builder: ir.IRBuilder, place: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=4)


def _define_operator(function: Callable, name: str) -> None:
    """Between two vectors, or between a number and a vector."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (left, right), kind = values, signature.args[0]
        if not isinstance(kind, _VectorType):
            number = context.cast(builder, left, kind, types.float32)
            left = emit_splat(builder, number, signature.return_type.size)
        return getattr(builder, name)(left, right, flags=("contract",))

    type_callable(function)(lambda _: lambda a, b: b if isinstance(b, _VectorType) else None)
    lower_builtin(function, _VectorType, _VectorType)(build)
    lower_builtin(function, types.Number, _VectorType)(build)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")

splat = instruction(_GROUP, types.float32)(emit_splat)
load = instruction(_GROUP, FLOATS)(emit_load)
store = instruction(types.void, FLOATS, _GROUP)(emit_store)
load_lanes = instruction(_LANES, FLOATS)(lambda builder, place: emit_load(builder, place, LANES))
store_lanes = instruction(types.void, FLOATS, _LANES)(emit_store)


@instruction(_GROUP, _GROUP, _GROUP, _GROUP, _GROUP)
def if_above(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if a > b, and else `otherwise`."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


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


@instruction(_GROUP, FLOATS, types.int64)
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


@instruction(types.void, FLOATS, _GROUP, types.int64)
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
