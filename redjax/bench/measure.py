"""Timing."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

# The heap grows in a few of a large program's first calls, and page faults can double their time.
STEADY_CALLS = 9


class Compilation(NamedTuple):
    """The seconds to trace and compile a program, and the megabytes that its buffers need."""

    seconds: float
    megabytes: float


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


def compilation(lower: Callable[[], jax.stages.Lowered]) -> Compilation:
    """Compile the program that `lower` traces."""
    start = time.perf_counter()
    memory: Any = lower().compile().memory_analysis()
    seconds = time.perf_counter() - start
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return Compilation(seconds, (held + memory.temp_size_in_bytes) / 1e6)
