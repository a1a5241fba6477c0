"""Means of 3x3 pixels at stride 2, counting one ring of zeros, and their gradient."""

from redjax.ops.cpu import records
from redjax.ops.cpu.kernels.machine.pointers import (
    Pointer,
    compiled,
    floats_at,
    inlined,
    records_at,
)
from redjax.ops.cpu.kernels.machine.vectors import Vector, load_first, splat, store_first
from redjax.ops.cpu.kernels.plans import extents_at, share
from redjax.ops.cpu.records import GROUP

_plan_at = records_at(records.POOL)


@inlined
def _column(top: Pointer, pitch: int, rows: int, count: int) -> Vector:
    """The sum of one, two or three pixels below each other."""
    total = load_first(top, count)
    if rows > 1:
        total += load_first(top + pitch, count)
    if rows > 2:
        total += load_first(top + 2 * pitch, count)
    return total


@compiled
def pool(buffers: Pointer, part: int) -> None:
    plan = _plan_at(buffers[0], 0)
    extents, channels = extents_at(buffers[plan.extents], 0), plan.channels
    height, width, pitch = extents.source_height, extents.source_width, plan.width * channels
    lines = share(plan.images * extents.rows, part, plan.parts)
    for line in range(lines[0], lines[1]):
        image, y = divmod(line, extents.rows)
        top = max(2 * y - 1, 0)
        rows = min(2 * y + 2, height) - top
        large = floats_at(buffers[plan.large]) + (image * plan.height + top) * pitch
        small_row = (image * ((plan.height + 1) // 2) + y) * ((plan.width + 1) // 2)
        small = floats_at(buffers[plan.small]) + small_row * channels
        for x in range(extents.columns):
            for group in range((channels + GROUP - 1) // GROUP):
                at, count = 2 * x * channels + group * GROUP, channels - group * GROUP
                total = _column(large + at, pitch, rows, count)
                if x > 0:
                    total += _column(large + (at - channels), pitch, rows, count)
                if 2 * x + 1 < width:
                    total += _column(large + (at + channels), pitch, rows, count)
                store_first(small + (x * channels + group * GROUP), (1 / 9) * total, count)


@compiled
def pool_gradient(buffers: Pointer, part: int) -> None:
    """Along each axis an even pixel lies in one window, and an odd one in two."""
    plan = _plan_at(buffers[0], 0)
    extents, channels = extents_at(buffers[plan.extents], 0), plan.channels
    pitch, lines = extents.columns * channels, share(plan.images * plan.height, part, plan.parts)
    for line in range(lines[0], lines[1]):
        image, y = divmod(line, plan.height)
        rows = min((y + 1) // 2 + 1, extents.rows) - y // 2
        small = floats_at(buffers[plan.small]) + (image * extents.rows + y // 2) * pitch
        large = floats_at(buffers[plan.large]) + line * plan.width * channels
        for x in range(extents.columns):
            for group in range((channels + GROUP - 1) // GROUP):
                at, count = x * channels + group * GROUP, channels - group * GROUP
                own, right = (1 / 9) * _column(small + at, pitch, rows, count), splat(0)
                store_first(large + (at + x * channels), own, count)
                if x + 1 < extents.columns:
                    right = _column(small + (at + channels), pitch, rows, count)
                if 2 * x + 1 < plan.width:
                    store_first(large + (at + (x + 1) * channels), own + (1 / 9) * right, count)
