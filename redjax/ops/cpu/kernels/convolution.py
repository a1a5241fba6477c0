"""One kernel for convolutions and their gradients.

It takes the positions of a grid in blocks. For each block it gathers the sources into a matrix,
multiplies that by the weights, and writes the product to the targets. With Winograd's method a
position is a tile of 4x4 pixels, and there are 36 such products. Otherwise it is one pixel, and
each tap of the kernel is a source of its own.

The gradient of the inputs is the same work, with the cotangent as the source. The gradient of the
weights is one more product: of the inputs, at the targets' places, with the gathered cotangent.
"""

from redjax.ops.cpu.kernels.gathering import gather, prepare_terms, scatter
from redjax.ops.cpu.kernels.machine.pointers import (
    Pointer,
    Record,
    address_of,
    compiled,
    floats_at,
    words_at,
)
from redjax.ops.cpu.kernels.machine.products import blocks_in_product, multiply, prefetch_some
from redjax.ops.cpu.kernels.plans import Span, aim, channels_at, extents_at, plan_at, share
from redjax.ops.cpu.kernels.weights import BLOCK, pack, unpack_gradient
from redjax.ops.cpu.kernels.windows import clear
from redjax.ops.cpu.records import ABSENT, GROUP, PLANES


@compiled
def _move_weights(
    buffers: Pointer,
    plan: Record,
    scratch: Pointer,
    sources: Span,
    targets: Span,
    gradient: Pointer,
    packing: bool,
    accumulate: bool,
) -> None:
    """Pack the weights between some groups, or else unpack their gradient."""
    weights, staging = floats_at(buffers[plan.weights]), scratch + plan.window_at
    plane = plan.weight_plane
    for s in range(sources[1] - sources[0]):
        source = channels_at(buffers[plan.sources], sources[0] + s)
        for t in range(targets[1] - targets[0]):
            target = channels_at(buffers[plan.targets], targets[0] + t)
            if packing:
                packed = scratch + (plan.packed_at + (t * plan.source_chunk + s) * BLOCK)
                pack(plan, weights, gradient, source, target, packed, plane, staging)
            else:
                packed = scratch + (plan.gradient_at + (s * plan.target_chunk + t) * BLOCK)
                unpack_gradient(plan, gradient, source, target, packed, plane, staging, accumulate)


@compiled
def _multiply_planes(
    buffers: Pointer,
    plan: Record,
    scratch: Pointer,
    count: int,
    sources: Span,
    targets: int,
    learning: bool,
    first_block: bool,
) -> None:
    """The products of a block of `count` positions, for some of the sources."""
    rows = plan.block * GROUP
    depth = sources[1] - sources[0]
    cursors = words_at(address_of(scratch))
    # The last source may have fewer channels than a group.
    columns = (depth - 1) * GROUP + channels_at(buffers[plan.sources], sources[1] - 1).count
    for p in range(PLANES if plan.winograd else 1):
        source = scratch + (plan.source_at + p * plan.source_plane + sources[0] * rows)
        if learning:
            inputs = scratch + (plan.input_at + p * plan.target_plane)
            gradient = scratch + (plan.gradient_at + p * plan.weight_plane)
            matrices = inputs, rows, source, rows, gradient, plan.target_chunk * BLOCK
            accumulate = plan.resident != 0 and not first_block
            multiply(*matrices, targets * GROUP, depth, count, True, accumulate, cursors)
        packed = scratch + (plan.packed_at + p * plan.weight_plane)
        target = scratch + (plan.target_at + p * plan.target_plane)
        matrices = source, rows, packed, plan.source_chunk * BLOCK, target, rows
        multiply(*matrices, count, targets, columns, False, sources[0] > 0, cursors)


@compiled
def _multiply_chunks(
    buffers: Pointer,
    plan: Record,
    scratch: Pointer,
    count: int,
    targets: Span,
    gradient: Pointer,
    first_block: bool,
) -> None:
    """`_multiply_planes` over all the sources, with the weights moved in and out as it goes."""
    start, width, learning = 0, targets[1] - targets[0], plan.weight_gradient != ABSENT
    while start < plan.source_count:
        sources = start, min(start + plan.source_chunk, plan.source_count)
        weights = buffers, plan, scratch, sources, targets, gradient
        if not plan.resident:
            _move_weights(*weights, True, False)
        _multiply_planes(buffers, plan, scratch, count, sources, width, learning, first_block)
        if learning and not plan.resident:
            _move_weights(*weights, False, not first_block)
        start = sources[1]


@compiled
def convolve(buffers: Pointer, part: int, scratch: Pointer, fresh: bool) -> None:
    plan = plan_at(buffers[0], 0)
    extents, cursors = extents_at(buffers[plan.extents], 0), words_at(address_of(scratch))
    target_part, grid_part = divmod(part, plan.grid_parts)
    own = share(plan.target_count, target_part, plan.parts // plan.grid_parts)
    total = plan.images * extents.rows * extents.columns
    blocks = share((total + plan.block - 1) // plan.block, grid_part, plan.grid_parts)

    sums = floats_at(buffers[plan.target_sums]) + grid_part * plan.target_count * 2 * GROUP
    clear(sums + own[0] * 2 * GROUP, 2 * (own[1] - own[0]))
    source_sums, gradient = scratch + plan.spare_at, scratch
    if plan.source_sums != ABSENT:
        source_sums = floats_at(buffers[plan.source_sums]) + part * plan.source_count * GROUP
        clear(source_sums, plan.source_count)
    learning = plan.weight_gradient != ABSENT
    if learning:
        gradient = floats_at(buffers[plan.weight_gradient]) + grid_part * plan.weight_count

    prepare_terms(buffers, plan, scratch, own)
    weighted = own[0], min(own[1], plan.weighted_targets)
    if fresh and plan.resident and plan.weights != ABSENT:
        _move_weights(
            buffers, plan, scratch, (0, plan.source_count), weighted, gradient, True, False
        )
    chunks = (plan.source_count - 1) // max(plan.source_chunk, 1) + 1
    for block in range(blocks[0], blocks[1]):
        positions = block * plan.block, min((block + 1) * plan.block, total)
        count, first = positions[1] - positions[0], block == blocks[0]
        turns = chunks * blocks_in_product(count, weighted[1] - own[0])
        turns += (
            blocks_in_product((weighted[1] - own[0]) * GROUP, plan.source_count) if learning else 0
        )
        if plan.weights == ABSENT:  # With no product to wait for, it is all asked for at once.
            aim(buffers, plan, cursors, (positions[1], positions[1] + count), 1)
            prefetch_some(cursors)
        else:
            aim(buffers, plan, cursors, positions, turns * (PLANES if plan.winograd else 1))
        gather(buffers, plan, scratch, positions, (0, plan.source_count), False, source_sums)
        start = own[0]
        while start < own[1]:
            targets = (
                start,
                min(start + plan.target_chunk, weighted[1] if start < weighted[1] else own[1]),
            )
            if start >= weighted[1]:
                clear(scratch + plan.target_at, plan.target_chunk * plan.block)
            elif plan.weights != ABSENT:
                if learning:
                    gather(buffers, plan, scratch, positions, targets, True, source_sums)
                _multiply_chunks(buffers, plan, scratch, count, targets, gradient, first)
            scatter(buffers, plan, scratch, positions, targets, sums)
            start = targets[1]
    if learning and plan.resident:
        _move_weights(
            buffers, plan, scratch, (0, plan.source_count), weighted, gradient, False, False
        )
