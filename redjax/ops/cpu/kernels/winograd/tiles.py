"""Winograd's transforms of one square of groups, with the elementwise work done on the way.

A square is given by its first group, and the floats from row to row and from column to column.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from redjax.ops.cpu.kernels import elementwise
from redjax.ops.cpu.kernels.elementwise import Terms
from redjax.ops.cpu.kernels.machine.pointers import FLOATS, Pointer, compiled, instruction
from redjax.ops.cpu.kernels.machine.registers import Register
from redjax.ops.cpu.kernels.machine.vectors import LANES, emit_load, emit_store, emit_stream
from redjax.ops.cpu.kernels.winograd import formulas
from redjax.ops.cpu.records import GROUP, TILE, WINDOW

_Formula = Callable[..., tuple[Register, ...]]


class _Code(NamedTuple):
    """The code of one transform, for one register's share of each group.

    Attributes:
        partner: A second square of pixels, with the steps of the first.
        terms, sums: The group's `Terms`, and two groups to add sums to.
    """

    builder: ir.IRBuilder
    pixels: ir.Value
    partner: ir.Value
    planes: ir.Value
    terms: ir.Value
    sums: ir.Value
    down: ir.Value
    across: ir.Value
    plane: ir.Value

    def _at(self, start: ir.Value, *steps: tuple[ir.Value, int]) -> ir.Value:
        for step, times in steps:
            start = self.builder.gep(start, [self.builder.mul(step, step.type(times))])
        return start

    def pixel(self, start: ir.Value, y: int, x: int) -> ir.Value:
        return self._at(start, (self.down, y), (self.across, x))

    def in_plane(self, y: int, x: int) -> ir.Value:
        return self._at(self.planes, (self.plane, WINDOW * y), (self.plane, x))

    def group(self, start: ir.Value, number: int) -> ir.Value:
        return self._at(start, (self.plane.type(GROUP), number))

    def load(self, place: ir.Value) -> Register:
        return Register(self.builder, emit_load(self.builder, place, LANES))

    def load_terms(self) -> Terms:
        return Terms(*(self.load(self.group(self.terms, n)) for n in range(len(Terms._fields))))

    def add_to_sum(self, number: int, values: list[Register]) -> None:
        place = self.group(self.sums, number)
        total = functools.reduce(operator.add, values) + self.load(place)
        emit_store(self.builder, place, total.value)


def _both_axes(along: _Formula, side: int, read: Callable) -> Iterator[tuple[int, int, Register]]:
    """Each row, column and value of the transform of the square that `read(y, x)` gives."""
    columns = [along(*(read(y, x) for y in range(side))) for x in range(side)]
    for y, row in enumerate(zip(*columns, strict=True)):
        for x, value in enumerate(along(*row)):
            yield y, x, value


def _function(write_code: Callable[[_Code], None]) -> Any:
    """A kernel's function, whose arguments are the fields of `_Code` after the first."""

    @instruction(types.void, *[FLOATS] * 5, *[types.int64] * 3)
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> None:
        word = values[-1].type
        with cgutils.for_range_slice(builder, word(0), word(GROUP), word(LANES)) as (lane, _):
            write_code(_Code(builder, *(builder.gep(p, [lane]) for p in values[:5]), *values[5:]))

    @compiled
    def transform(
        pixels: Pointer,
        partner: Pointer,
        planes: Pointer,
        terms: Pointer,
        sums: Pointer,
        down: int,
        across: int,
        plane: int,
    ) -> None:
        emit(pixels, partner, planes, terms, sums, down, across, plane)

    return transform


def _into_planes(code: _Code, along: _Formula, side: int, read: Callable) -> None:
    for y, x, value in _both_axes(along, side, read):
        emit_store(code.builder, code.in_plane(y, x), value.value)


def _of_inputs(along: _Formula, side: int, code: _Code) -> None:
    terms = code.load_terms()

    def read(y: int, x: int) -> Register:
        return elementwise.as_input(terms, code.load(code.pixel(code.pixels, y, x)))

    _into_planes(code, along, side, read)


transform_window = _function(functools.partial(_of_inputs, formulas.of_window, WINDOW))
transform_tile = _function(functools.partial(_of_inputs, formulas.of_tile, TILE))


@_function
def transform_cotangent(code: _Code) -> None:
    """The partner is the output. The first sum is of the window's own tile."""
    terms, column = code.load_terms(), []

    def read(y: int, x: int) -> Register:
        d_y, output = (code.load(code.pixel(start, y, x)) for start in (code.pixels, code.partner))
        column.append(elementwise.as_cotangent(terms, d_y, output))
        if y == TILE and 1 <= x <= TILE:
            code.add_to_sum(0, column[-TILE:])
        return column[-1]

    _into_planes(code, formulas.of_window, WINDOW, read)


def _out_of_planes(code: _Code, along: _Formula) -> Iterator[tuple[int, int, Register]]:
    return _both_axes(along, WINDOW, lambda y, x: code.load(code.in_plane(y, x)))


def _outputs(has_skip: bool, emit_write: Callable, code: _Code) -> None:
    """The sums are of the outputs and of their squares."""
    terms, outputs = code.load_terms(), []
    for y, x, product in _out_of_planes(code, formulas.to_tile):
        skip = code.load(code.pixel(code.partner, y, x)) if has_skip else product.constant(-0.0)
        outputs.append(elementwise.as_output(terms, product, skip))
        emit_write(code.builder, code.pixel(code.pixels, y, x), outputs[-1].value)
    code.add_to_sum(0, outputs)
    code.add_to_sum(1, [y * y for y in outputs])


def _gradients(emit_write: Callable, code: _Code) -> None:
    """The partner is the input. The sums are the gradients of its shift and of its gain."""
    terms, d_shift, d_gain = code.load_terms(), [], []
    for y, x, product in _out_of_planes(code, formulas.to_tile):
        value = code.load(code.pixel(code.partner, y, x))
        d_shift.append(elementwise.as_gradient(terms, product, value))
        d_gain.append(d_shift[-1] * value)
        emit_write(code.builder, code.pixel(code.pixels, y, x), (d_shift[-1] * terms.gain).value)
    code.add_to_sum(0, d_shift)
    code.add_to_sum(1, d_gain)


restore_output = _function(functools.partial(_outputs, False, emit_store))
restore_output_with_skip = _function(functools.partial(_outputs, True, emit_store))
restore_gradient = _function(functools.partial(_gradients, emit_store))
stream_output = _function(functools.partial(_outputs, False, emit_stream))
stream_gradient = _function(functools.partial(_gradients, emit_stream))


@_function
def transform_weights(code: _Code) -> None:
    _into_planes(
        code, formulas.of_weights, 3, lambda y, x: code.load(code.pixel(code.pixels, y, x))
    )


@_function
def restore_weights(code: _Code) -> None:
    for y, x, value in _out_of_planes(code, formulas.to_weights):
        emit_store(code.builder, code.pixel(code.pixels, y, x), value.value)
