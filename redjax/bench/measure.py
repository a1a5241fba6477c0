"""Timing and counting."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax

from redjax.ops.conv import plain_convolutions


def median_seconds(function: Callable[[], object], budget: float) -> float:
    """The median time of a call, over at least three calls and `budget` seconds, once warm."""
    jax.block_until_ready(function())
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times)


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
