"""Putting together one call of a kernel."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.core.process import cores
from redjax.ops.cpu import library, records
from redjax.ops.cpu.records import ABSENT, GROUP, Kernel

# A record's values by name. A field that is left out is `ABSENT`.
Fields = dict[str, Any]
# A height and a width, which may only be known when the program runs.
Size = Sequence[Any]

# A thread that is woken for less work than so many multiplications comes too late to help.
_LEAST_WORK = 2e6
# Moving a value takes about as long as so many multiplications.
WORK_PER_VALUE = 16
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
    """An array that a kernel writes. In a table, it stands for its place among the buffers."""

    array: Array  # Once the kernel has been called.

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.kind = jax.ShapeDtypeStruct(shape, jnp.float32)


class Call:
    """Collects a kernel's operands, tables and results, and then calls it."""

    def __init__(self) -> None:
        self._operands: list[Any] = [None]  # The plan comes first.
        self._results: list[Result] = []

    def operand(self, array: Array | None) -> int:
        """The place of a float32 array."""
        if array is None:
            return ABSENT
        if array.dtype != jnp.float32:
            raise TypeError(f"the kernels take float32, and not {array.dtype}")
        self._operands.append(array)
        return len(self._operands) - 1

    def table(self, dtype: np.dtype, rows: Sequence[Fields]) -> int:
        """The place of an array of records. Their buffers may be operands or results."""
        self._operands.append((dtype, rows))
        return len(self._operands) - 1

    def extents(self, *sizes: Array | int) -> int:
        """The place of a `records.EXTENTS`."""
        is_static = all(isinstance(size, int) for size in sizes)
        self._operands.append((np if is_static else jnp).array(sizes, np.int32))
        return len(self._operands) - 1

    def result(self, *shape: int) -> Result:
        self._results.append(Result(shape))
        return self._results[-1]

    def _encode(self, dtype: np.dtype, rows: Sequence[Fields]) -> np.ndarray:
        def field(value: Any) -> Any:
            return (
                len(self._operands) + self._results.index(value)
                if isinstance(value, Result)
                else value
            )

        values = [tuple(field(row.get(name, ABSENT)) for name in dtype.names or ()) for row in rows]
        return np.array(values or [(ABSENT,) * len(dtype.names or ())], dtype).view(np.int32)

    def run(
        self, kernel: Kernel, parts: int, scratch_size: int, dtype: np.dtype, plan: Fields
    ) -> None:
        """Call the kernel with a plan of `dtype`, which sets each result's `array`."""
        count, scratch_size = min(workers(), parts), math.ceil(scratch_size / GROUP) * GROUP
        scratch = self.result(count * scratch_size + GROUP)  # The kernel aligns it.
        header = kernel, parts, count, scratch, scratch_size
        self._operands[0] = (
            dtype,
            [plan | dict(zip(records.HEADER.names or (), header, strict=True))],
        )
        operands = [self._encode(*x) if isinstance(x, tuple) else x for x in self._operands]
        arrays = invoke(operands, [result.kind for result in self._results])
        for result, array in zip(self._results, arrays, strict=True):
            result.array = array


def invoke(operands: list[Any], results: list[jax.ShapeDtypeStruct]) -> Sequence[Array]:
    loaded = library.native()
    assert loaded is not None
    return jax.ffi.ffi_call(loaded.target, results)(*operands)
