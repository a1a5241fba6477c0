"""Timing and counting."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from redjax.ops.conv import plain_convolutions

# The heap grows in a few of a large program's first calls, and page faults can double their time.
STEADY_CALLS = 9


def median_seconds(
    function: Callable[[], object], budget: float, warm: bool = False, least: int = 3
) -> float:
    """The median time of a call, over `least` calls and `budget` seconds or more, once warm."""
    if not warm:
        jax.block_until_ready(function())
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@functools.cache
def matrix_rate(precision: str) -> float:
    """The GFLOP/s of one device on a large matrix product."""
    side = 1536 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((side, side), precision)
    product = jax.jit(functools.partial(jnp.dot, preferred_element_type=jnp.float32))
    return 2 * side**3 / 1e9 / median_seconds(lambda: product(matrix, matrix), 0.2)


def gigaflops(function: Callable, *arguments: Any) -> float:
    """XLA's count for the plain definition. A multiply-add is two operations."""
    with plain_convolutions():
        # A new function object, so that no trace of the tuned path is reused.
        lowered: Any = jax.jit(lambda *values: function(*values)).lower(*arguments)
    return lowered.cost_analysis()["flops"] / 1e9


def compilation(jitted: Any, *arguments: Any) -> dict[str, float]:
    """The time to trace and compile, and the most memory that the program's buffers need."""
    start = time.perf_counter()
    memory = jitted.lower(*arguments).compile().memory_analysis()
    seconds = time.perf_counter() - start
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {"compile_s": seconds, "peak_memory_mb": (held + memory.temp_size_in_bytes) / 1e6}
