"""`ops.pool` by kernels."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from redjax.ops.cpu import records
from redjax.ops.cpu.calls import Call, parts_for
from redjax.ops.cpu.records import Kernel

# Moving a value takes about as long as so many multiplications.
_WORK_PER_VALUE = 8


def _run(call: Call, kernel: Kernel, x: Array, size: Any, **buffers: Any) -> Array:
    halves = [(length + 1) // 2 for length in size]
    shape = dict(zip(("images", "height", "width", "channels"), x.shape, strict=True))
    parts, extents = parts_for(_WORK_PER_VALUE * x.size), call.extents(*size, *halves, *halves)
    return call.run(kernel, parts, 0, records.POOL, extents=extents, **shape, **buffers)[0]


def forward(_: None, x: Array, extent: Array | None) -> tuple[Array, None]:
    call, (n, height, width, channels) = Call(), x.shape
    size = (height, width) if extent is None else jnp.clip(extent, 1, jnp.array([height, width]))
    small = call.result(n, (height + 1) // 2, (width + 1) // 2, channels)
    return _run(call, Kernel.POOL, x, size, large=call.operand(x), small=small), None


def backward(_: None, batched: tuple[Array, Array, Array], __: Any) -> tuple[Array, None]:
    call, (x, _y, cotangent) = Call(), batched
    buffers = {"large": call.result(*x.shape), "small": call.operand(cotangent)}
    return _run(call, Kernel.POOL_GRADIENT, x, x.shape[1:3], **buffers), None
