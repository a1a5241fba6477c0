"""Blocks of 16x16 weights, between a layer's kernel and the layout that `multiply` takes.

They are transformed where they are used, so the 36 planes of a wide layer are never in memory.
"""

from redjax.ops.cpu.kernels.machine.pointers import (
    Pointer,
    Record,
    address_of,
    compiled,
    inlined,
    prefetch,
)
from redjax.ops.cpu.kernels.machine.vectors import (
    load,
    load_first,
    splat,
    store,
    store_first,
    transpose,
)
from redjax.ops.cpu.kernels.winograd import tiles
from redjax.ops.cpu.records import ABSENT, GROUP

BLOCK = GROUP * GROUP


@inlined
def _shape(plan: Record, source: Record, target: Record) -> tuple[int, int]:
    """How many of the layer's inputs and outputs the block between two groups has."""
    return (target.count, source.count) if plan.backward else (source.count, target.count)


@inlined
def _tap(plan: Record, source: Record, target: Record, number: int) -> int:
    """Where a tap's block starts. Backward, Winograd's nine taps are in reverse."""
    number = 8 - number if plan.backward and plan.winograd else number
    return source.weight + target.weight + number * plan.inputs * plan.outputs


@compiled
def pack(
    plan: Record,
    weights: Pointer,
    gradient: Pointer,
    source: Record,
    target: Record,
    packed: Pointer,
    plane: int,
    staging: Pointer,
) -> None:
    """Write the block [source channels, target channels] of each plane.

    It prefetches the same block of the next chunk of sources, and this block of the gradient.
    """
    (rows, columns), pitch = _shape(plan, source, target), plan.outputs
    ahead = plan.source_chunk * GROUP * (1 if plan.backward else pitch)
    to_gradient = (
        address_of(gradient) - address_of(weights) if plan.weight_gradient != ABSENT else 0
    )
    blocks = staging if plan.winograd else packed
    for tap in range(9 if plan.winograd else 1):
        start, block = weights + _tap(plan, source, target, tap), blocks + tap * BLOCK
        for row in range(rows):
            store(block + row * GROUP, load_first(start + row * pitch, columns))
            prefetch(address_of(start + (row * pitch + ahead)))
            prefetch(address_of(start + row * pitch) + to_gradient)
        for row in range(rows, GROUP):
            store(block + row * GROUP, splat(0))
        if plan.backward:
            transpose(block)
    for row in range(GROUP if plan.winograd else 0):
        taps, planes = staging + row * GROUP, packed + row * GROUP
        tiles.transform_weights(taps, taps, planes, taps, taps, 3 * BLOCK, BLOCK, plane)


@compiled
def unpack_gradient(
    plan: Record,
    gradient: Pointer,
    source: Record,
    target: Record,
    packed: Pointer,
    plane: int,
    staging: Pointer,
    accumulate: bool,
) -> None:
    """Write, or add, a block [inputs, outputs] of each plane to the kernel's gradient."""
    (rows, columns), pitch = _shape(plan, source, target), plan.outputs
    for row in range(rows if plan.winograd else 0):
        taps, planes = staging + row * GROUP, packed + row * GROUP
        tiles.restore_weights(taps, taps, planes, taps, taps, 3 * BLOCK, BLOCK, plane)
    blocks = staging if plan.winograd else packed
    for tap in range(9 if plan.winograd else 1):
        start, block = gradient + _tap(plan, source, target, tap), blocks + tap * BLOCK
        for row in range(rows):
            value = load(block + row * GROUP)
            if accumulate:
                value += load_first(start + row * pitch, columns)
            store_first(start + row * pitch, value, columns)
