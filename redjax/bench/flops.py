"""Counting a function's arithmetic from its definition, whatever the device."""

import math
from collections.abc import Callable

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from redjax.ops.backend import plain_definitions


def _inner(equation: JaxprEqn) -> list[Jaxpr | ClosedJaxpr]:
    """The programs that an operation calls: a jitted function, a loop's body, or its branches."""
    found = jax.tree.leaves(list(equation.params.values()))
    return [x for x in found if isinstance(x, Jaxpr | ClosedJaxpr)]


def _multiply_adds(equation: JaxprEqn) -> float:
    name, settings = equation.primitive.name, equation.params
    if name not in ("dot_general", "conv_general_dilated"):
        counts = [sum(map(_multiply_adds, program.eqns)) for program in _inner(equation)]
        return max(counts) if name == "cond" else settings.get("length", 1) * sum(counts)
    left, right, result = (getattr(v.aval, "shape", ()) for v in equation.invars + equation.outvars)
    if name == "dot_general":
        (contracted, _), _ = settings["dimension_numbers"]
        return math.prod(result) * math.prod(left[axis] for axis in contracted)
    taps = math.prod(right) / right[settings["dimension_numbers"].rhs_spec[0]]
    # A transposed convolution spreads its input out with zeros, which nothing has to multiply.
    return math.prod(result) * taps / math.prod(settings["lhs_dilation"])


def gigaflops(function: Callable[..., object], *arguments: object) -> float:
    """The operations in convolutions and matrix products, of which a multiply-add is two.

    It counts the plain definition: a kernel that needs fewer multiplications does not change it.
    """
    with plain_definitions():
        program = jax.make_jaxpr(function)(*arguments)
    return 2 * sum(map(_multiply_adds, program.eqns)) / 1e9
