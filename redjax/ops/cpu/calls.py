"""Putting together one call of a kernel."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.core.process import cores
from redjax.ops.cpu import library, records
from redjax.ops.cpu.records import ABSENT, GROUP, Kernel

# A thread that is woken for less work than so many multiplications comes too late to help.
_LEAST_WORK = 2e6
# Several parts for each thread keep all busy to the end, also when one of them is slow.
_PARTS_PER_WORKER = 16


def workers() -> int:
    """The threads for one call: this device's share of the cores."""
    return max(cores() // max(jax.sharding.get_abstract_mesh().size, 1), 1)


def parts_for(work: float) -> int:
    """Into how many parts to cut so many multiplications.

    It depends on nothing but that and the number of cores, so that sums always round alike.
    """
    return int(
        np.clip(work // _LEAST_WORK, 1, _PARTS_PER_WORKER * workers() if workers() > 1 else 4)
    )


class Result:
    """Stands for a result's place among the buffers, until all operands are known."""

    def __init__(self, number: int) -> None:
        self.number = number


class Call:
    """Collects a kernel's operands, tables and results, and then calls it."""

    def __init__(self) -> None:
        self._operands: list[Any] = [None]  # The plan comes first.
        self._results: list[jax.ShapeDtypeStruct] = []

    def operand(self, array: Array | None) -> int:
        """The place of a float32 array."""
        if array is None:
            return ABSENT
        if array.dtype != jnp.float32:
            raise TypeError(f"the kernels take float32, and not {array.dtype}")
        self._operands.append(array)
        return len(self._operands) - 1

    def table(self, dtype: np.dtype, rows: Sequence[Mapping[str, Any]]) -> int:
        """The place of an array of records. Their buffers may be operands or results."""
        self._operands.append((dtype, rows))
        return len(self._operands) - 1

    def extents(self, *sizes: Array | int) -> int:
        """The place of a `records.EXTENTS`."""
        is_static = all(isinstance(size, int) for size in sizes)
        self._operands.append((np if is_static else jnp).array(sizes, np.int32))
        return len(self._operands) - 1

    def result(self, *shape: int) -> Result:
        self._results.append(jax.ShapeDtypeStruct(shape, jnp.float32))
        return Result(len(self._results) - 1)

    def _encode(self, dtype: np.dtype, rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
        def field(value: Any) -> Any:
            return len(self._operands) + value.number if isinstance(value, Result) else value

        values = [tuple(field(row.get(name, ABSENT)) for name in dtype.names or ()) for row in rows]
        return np.array(values, dtype).view(np.int32)

    def run(
        self, kernel: Kernel, parts: int, scratch_size: int, dtype: np.dtype, **plan: Any
    ) -> dict[int, Array]:
        """Call the kernel with a plan of `dtype`. A result is found under its `number`."""
        count, scratch_size = min(workers(), parts), math.ceil(scratch_size / GROUP) * GROUP
        scratch = self.result(count * scratch_size + GROUP)  # The kernel aligns it.
        header = kernel, parts, count, scratch, scratch_size
        self._operands[0] = (
            dtype,
            [dict(zip(records.HEADER.names or (), header, strict=True)) | plan],
        )
        operands = [self._encode(*x) if isinstance(x, tuple) else x for x in self._operands]
        return dict(enumerate(invoke(operands, self._results)))


def invoke(operands: list[Any], results: list[jax.ShapeDtypeStruct]) -> Sequence[Array]:
    loaded = library.native()
    assert loaded is not None
    return jax.ffi.ffi_call(loaded.target, results)(*operands)
