"""What the kernels need of C: pointers, records at an address, atomic counters and calls."""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

# These are Numba's values inside a kernel, of which Python's types know nothing.
Pointer = Any
Record = Any

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
compiled: Callable[[Callable], Any] = numba.njit(**_OPTIONS)
inlined: Callable[[Callable], Any] = numba.njit(forceinline=True, **_OPTIONS)

_WORD = ir.IntType(64)


def instruction(result: Any, *arguments: Any) -> Callable[[Callable], Any]:
    """Make a kernel's function from `emit(builder, *values)`, which writes its LLVM code."""

    def define(emit: Callable) -> Any:
        def build(context: Any, builder: ir.IRBuilder, _: Any, values: list[ir.Value]) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result == types.void else value

        def name(*_: object) -> None:
            """Stands for the instruction in a kernel's source."""

        signature = result(*arguments)
        type_callable(name)(lambda _: _typer(signature))
        lower_builtin(name, *arguments)(build)
        return name

    return define


def _typer(signature: Any) -> Callable:
    # Numba reads a typer's parameters, and cannot take `*arguments` there.
    return lambda a=None, b=None, c=None, d=None, e=None, f=None, g=None, h=None: signature


FLOATS, WORDS = types.CPointer(types.float32), types.CPointer(types.int64)
floats_at = instruction(FLOATS, types.int64)(
    lambda builder, address: builder.inttoptr(address, ir.FloatType().as_pointer())
)
words_at = instruction(WORDS, types.int64)(
    lambda builder, address: builder.inttoptr(address, _WORD.as_pointer())
)
address_of = instruction(types.int64, FLOATS)(lambda builder, x: builder.ptrtoint(x, _WORD))


@type_callable(operator.add)
def _type_offset(_: Any) -> Callable:
    return lambda a, b: a if isinstance(a, types.CPointer) and b in types.integer_domain else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _offset(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


def records_at(dtype: np.dtype) -> Any:
    """A kernel's function from an address and an index to that record of an array."""

    @intrinsic
    def record(_: Any, address: Any, index: Any) -> Any:
        def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            place = builder.add(values[0], builder.mul(values[1], _WORD(dtype.itemsize)))
            return builder.inttoptr(place, context.get_value_type(signature.return_type))

        return numba.from_dtype(dtype)(types.int64, types.int64), build

    return record


def emit_prefetch(builder: ir.IRBuilder, place: ir.Value, level: int) -> None:
    """Start to bring a place into the cache of this level. Any address is harmless."""
    place, flag = builder.bitcast(place, cgutils.voidptr_t), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [place.type, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [place, flag(0), flag(4 - level), flag(1)])


@instruction(types.void, types.int64)
def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    emit_prefetch(builder, builder.inttoptr(address, cgutils.voidptr_t), level=2)


@instruction(types.int64, WORDS, types.int64)
def fetch_add(builder: ir.IRBuilder, counter: ir.Value, amount: ir.Value) -> ir.Value:
    """Add to a counter that threads share, and return what it held."""
    return builder.atomic_rmw("add", counter, amount, "seq_cst")


@instruction(types.int64, types.int64, types.int64)
def call(builder: ir.IRBuilder, function: ir.Value, argument: ir.Value) -> ir.Value:
    """Call the C function at an address, which takes and returns one word."""
    kind = ir.FunctionType(_WORD, [_WORD])
    return builder.call(builder.inttoptr(function, kind.as_pointer()), [argument])


def on_stack(count: int) -> Any:
    """A kernel's function that gives room for `count` floats, which LLVM keeps in registers."""
    return instruction(FLOATS)(
        lambda builder: builder.bitcast(
            cgutils.alloca_once(builder, ir.ArrayType(ir.FloatType(), count)),
            ir.FloatType().as_pointer(),
        )
    )
