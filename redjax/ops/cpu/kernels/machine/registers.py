"""Arithmetic that writes LLVM code, for work that must stay in registers.

Python's loops over these values leave no trace in the code, and one formula serves any width.
"""

from collections.abc import Callable

from llvmlite import ir


class Register:
    """A vector of floats, in the function that `builder` is writing."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self._builder, self.value = builder, value

    def constant(self, number: float) -> "Register":
        return Register(
            self._builder, ir.Constant(self.value.type, [number] * self.value.type.count)
        )

    def _with(self, operation: Callable, other: "Register") -> "Register":
        return Register(self._builder, operation(self.value, other.value, flags=["contract"]))

    def __add__(self, other: "Register") -> "Register":
        return self._with(self._builder.fadd, other)

    def __sub__(self, other: "Register") -> "Register":
        return self._with(self._builder.fsub, other)

    def __mul__(self, other: "Register") -> "Register":
        return self._with(self._builder.fmul, other)

    def __rmul__(self, factor: float) -> "Register":
        return self * self.constant(factor)

    def if_above(self, limit: "Register", then: "Register", otherwise: "Register") -> "Register":
        above = self._builder.fcmp_ordered(">", self.value, limit.value)
        return Register(self._builder, self._builder.select(above, then.value, otherwise.value))
