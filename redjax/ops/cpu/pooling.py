"""`ops.pool` by kernels."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.cpu import records
from redjax.ops.cpu.calls import WORK_PER_VALUE, Call, Fields, Size, parts_for
from redjax.ops.cpu.records import Kernel


def _run(call: Call, kernel: Kernel, x: Array, size: Size, buffers: Fields) -> None:
    halves = [(length + 1) // 2 for length in size]
    plan = dict(zip(("images", "height", "width", "channels"), x.shape, strict=True))
    plan["extents"] = call.extents(*size, *halves, *halves)
    call.run(kernel, parts_for(WORK_PER_VALUE * x.size), 0, records.POOL, plan | buffers)


def forward(_: None, x: Array, extent: Array | None) -> tuple[Array, None]:
    call, (n, height, width, channels) = Call(), x.shape
    size: Size = height, width
    if extent is not None:
        size = list(jnp.clip(extent, 1, np.array(size)))
    y = call.result(n, (height + 1) // 2, (width + 1) // 2, channels)
    _run(call, Kernel.POOL, x, size, {"large": call.operand(x), "small": y})
    return y.array, None


def backward(_: None, batched: tuple[Array, Array, Array], __: object) -> tuple[Array, None]:
    call, (x, _y, d_y) = Call(), batched
    d_x = call.result(*x.shape)
    _run(call, Kernel.POOL_GRADIENT, x, x.shape[1:3], {"large": d_x, "small": call.operand(d_y)})
    return d_x.array, None
