"""Describing a convolution's arrays to the kernels, and reading the sums that they give back."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.conv_arguments import Settings
from redjax.ops.cpu import records
from redjax.ops.cpu.calls import Call, Fields, Result
from redjax.ops.cpu.records import ABSENT, GROUP

# A result of so many floats, 12 MB, would leave the cache before the next layer reads it.
_STREAMED = 3 << 20


def groups(
    shape: tuple[int, ...], weight: int = 0, weight_step: int = 0, **fields: Any
) -> Iterator[Fields]:
    """An array's `records.CHANNELS`. `weight` grows by `weight_step` with each channel."""
    _, height, width, channels = shape
    array = {
        "height": height,
        "width": width,
        "channels": channels,
        "step": 1,
        "down": 0,
        "across": 0,
    }
    for first in range(0, channels, GROUP):
        own = {"first": first, "count": min(channels - first, GROUP)}
        yield array | own | {"weight": weight + first * weight_step} | fields


def cotangent(call: Call, settings: Settings, y: Array, d_y: Array, d_sums: Array | None) -> Fields:
    """The fields by which a kernel reads the cotangent of a convolution's bare product."""
    fields = {"buffer": call.operand(d_y)}
    if d_sums is not None:
        fields |= {"shift": call.operand(d_sums[0]), "gain": call.operand(2 * d_sums[1])}
    if d_sums is not None or settings.slope != 1:
        fields |= {"partner": call.operand(y)}
    return fields


def _streams(fetched: list[Fields], tile: int) -> list[Fields]:
    """A `records.STREAM` for each array that the groups name."""
    arrays = {group.get(role, ABSENT): group for group in fetched for role in ("buffer", "partner")}
    return [
        {
            "buffer": buffer,
            "image_size": group["height"] * group["width"] * group["channels"],
            "row_size": tile * group["step"] * group["width"] * group["channels"],
        }
        for buffer, group in arrays.items()
        if buffer != ABSENT
    ]


def plan(
    call: Call,
    settings: Settings,
    kernel: Array | None,
    images: int,
    sources: list[Fields],
    targets: list[Fields],
    fetched: list[Fields],
    tile: int = 1,
) -> Fields:
    """The fields of `records.CONVOLUTION` that say what to compute.

    Args:
        fetched: The groups whose arrays are prefetched.
        tile: The side, in pixels, of a position of the grid.
    """
    size = images * targets[0]["height"] * targets[0]["width"] * targets[0]["channels"]
    streaming = size >= _STREAMED
    streams = [
        s for s in _streams(fetched, tile) if not (streaming and isinstance(s["buffer"], Result))
    ]
    shape = (0,) * 4 if kernel is None else kernel.shape
    return {
        "sources": call.table(records.CHANNELS, sources),
        "source_count": len(sources),
        "targets": call.table(records.CHANNELS, targets),
        "target_count": len(targets),
        "streams": call.table(records.STREAM, streams),
        "stream_count": len(streams),
        "streaming": streaming,
        "lead": int(shape[0] > 1 and fetched is not targets),
        "weights": call.operand(kernel),
        "inputs": shape[2],
        "outputs": shape[3],
        "weight_count": np.prod(shape),
        "images": images,
        "floor": 0 if settings.input_relu else -np.inf,
        "slope": settings.slope,
    }


def total(parts: Array) -> Array:
    """The sum over the first axis. XLA does it faster as a matrix product."""
    if len(parts) == 1:
        return parts[0]
    return (jnp.ones(len(parts), parts.dtype) @ parts.reshape(len(parts), -1)).reshape(
        parts.shape[1:]
    )


def channel_sums(sums: Array, channels: int) -> Array:
    """From the kernels' [parts, groups, K, 16] to [K, channels]."""
    return total(sums).swapaxes(0, 1).reshape(sums.shape[2], -1)[:, :channels]
