"""The elementwise work on either side of a convolution, and its gradient.

It is done on the way from an array into a product, or out of one. Each group of channels has
`TERMS` groups of numbers for it in the scratch space: see `Terms`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from redjax.ops.cpu.kernels.machine.pointers import (
    Pointer,
    Record,
    compiled,
    floats_at,
    instruction,
)
from redjax.ops.cpu.kernels.machine.registers import Register
from redjax.ops.cpu.kernels.machine.vectors import VECTOR, load_first, splat, store
from redjax.ops.cpu.records import ABSENT, GROUP


class Terms(NamedTuple):
    gain: Register
    shift: Register
    floor: Register
    slope: Register


def as_input(terms: Terms, x: Register) -> Register:
    """The batch norm and the ReLU of the layer before."""
    x = x * terms.gain + terms.shift
    return terms.floor.if_above(x, terms.floor, x)


def as_output(terms: Terms, product: Register, skip: Register) -> Register:
    y = product * terms.gain + terms.shift + skip
    return y.if_above(y.constant(0), y, y * terms.slope)


def as_cotangent(terms: Terms, d_y: Register, y: Register) -> Register:
    """`as_output` backwards. The gain and the shift bring in the cotangents of the sums of y."""
    d_y = y * terms.gain + (d_y + terms.shift)
    return y.if_above(y.constant(0), d_y, d_y * terms.slope)


def as_gradient(terms: Terms, product: Register, x: Register) -> Register:
    """`as_input` backwards, but for the last factor, its gain."""
    return (x * terms.gain + terms.shift).if_above(terms.floor, product, x.constant(0))


def on_vectors(formula: Callable[..., Register], count: int) -> Any:
    """A formula as a kernel's function of the four terms and `count` more vectors."""

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        gain, shift, floor, slope, *others = (Register(builder, value) for value in values)
        return formula(Terms(gain, shift, floor, slope), *others).value

    return instruction(VECTOR, *[VECTOR] * (len(Terms._fields) + count))(emit)


@compiled
def set_terms(terms: Pointer, gain: float, floor: float, slope: float) -> None:
    store(terms, splat(gain))
    store(terms + GROUP, splat(0))
    store(terms + 2 * GROUP, splat(floor))
    store(terms + 3 * GROUP, splat(slope))


@compiled
def load_terms(
    buffers: Pointer, plan: Record, group: Record, is_cotangent: bool, terms: Pointer
) -> None:
    set_terms(terms, 0.0 if is_cotangent else 1.0, plan.floor, plan.slope)
    if group.gain != ABSENT:
        store(terms, load_first(floats_at(buffers[group.gain]) + group.first, group.count))
    if group.shift != ABSENT:
        store(terms + GROUP, load_first(floats_at(buffers[group.shift]) + group.first, group.count))
