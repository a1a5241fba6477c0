"""One kernel for convolutions and their gradients.

It takes the positions of a grid in blocks. For each block it gathers the sources into a matrix,
multiplies that by the weights, and writes the product to the targets. With Winograd's method a
position is a tile of 4x4 pixels, and there are 36 such products. Otherwise it is one pixel, and
each tap of the kernel is a source of its own.

The gradient of the inputs is the same work, with the cotangent as the source. The gradient of the
weights is one more product: of the inputs, at the targets' places, with the gathered cotangent.
"""

from redjax.ops.cpu import records
from redjax.ops.cpu.kernels import winograd
from redjax.ops.cpu.kernels.pointers import (
    Pointer,
    Record,
    address_of,
    compiled,
    floats_at,
    inlined,
    records_at,
    words_at,
)
from redjax.ops.cpu.kernels.products import blocks_in_product, multiply
from redjax.ops.cpu.kernels.weights import BLOCK, pack, unpack_gradient
from redjax.ops.cpu.kernels.windows import add_up, clear, read_window, write_window
from redjax.ops.cpu.records import ABSENT, GROUP, PLANES, RUN, TILE, WINDOW

plan_at, channels_at = records_at(records.CONVOLUTION), records_at(records.CHANNELS)
extents_at, _stream_at = records_at(records.EXTENTS), records_at(records.STREAM)

_PITCH = (TILE * RUN + 2) * GROUP
# The start and the end of a range of positions, or of groups.
Span = tuple[int, int]


@inlined
def share(count: int, part: int, parts: int) -> Span:
    return count * part // parts, count * (part + 1) // parts


@inlined
def _plane(size: int) -> int:
    """The floats from one plane to the next. The extra line spreads them over the cache's sets."""
    return size + GROUP


@inlined
def _run(plan: Record, extents: Record, position: int, stop: int) -> tuple[int, int, int, int]:
    """The image, row and column of a position, and how many from it on can be taken together."""
    line, column = divmod(position, extents.columns)
    image, row = divmod(line, extents.rows)
    count = min(stop - position, extents.columns - column)
    return image, row, column, min(count, RUN) if plan.winograd else count


@compiled
def _gather(
    buffers: Pointer,
    plan: Record,
    scratch: Pointer,
    positions: Span,
    groups: Span,
    of_targets: bool,
    sums: Pointer,
) -> None:
    """Fill a matrix [planes, groups, positions, 16]: with sources, or with the targets' inputs."""
    extents, window = extents_at(buffers[plan.extents], 0), scratch + plan.window_at
    if of_targets:
        table, extent = buffers[plan.targets], (extents.target_height, extents.target_width)
        matrix, plane = scratch + plan.target_at, _plane(plan.target_chunk * plan.block * GROUP)
    else:
        table, extent = buffers[plan.sources], (extents.source_height, extents.source_width)
        matrix, plane = scratch + plan.source_at, _plane(plan.source_count * plan.block * GROUP)
    is_cotangent = plan.backward != 0 and not of_targets
    summed, halo = is_cotangent and plan.source_sums != ABSENT, 0 if of_targets else 2
    position = positions[0]
    while position < positions[1]:
        image, row, column, count = _run(plan, extents, position, positions[1])
        for number in range(groups[0], groups[1]):
            group = channels_at(table, number)
            out = matrix + ((number - groups[0]) * plan.block + position - positions[0]) * GROUP
            if plan.winograd:
                place, shape = (
                    (image, TILE * row, TILE * column),
                    (TILE + halo, TILE * count + halo),
                )
            else:
                place, shape = (image, row, column), (1, count)
            into = window if plan.winograd else out
            read_window(
                buffers, plan, group, is_cotangent, of_targets, place, shape, extent, into, _PITCH
            )
            if not plan.winograd:
                if summed:
                    add_up(sums + number * GROUP, out, count)
                continue
            for y in range(1, 1 + TILE if summed else 1):
                add_up(sums + number * GROUP, window + (y * _PITCH + GROUP), TILE * count)
            for tile in range(count):
                pixels, planes = window + tile * TILE * GROUP, out + tile * GROUP
                if of_targets:
                    winograd.transform_tile(pixels, _PITCH, GROUP, planes, WINDOW * plane, plane)
                else:
                    winograd.transform_window(pixels, _PITCH, GROUP, planes, WINDOW * plane, plane)
        position += count


@compiled
def _scatter(
    buffers: Pointer, plan: Record, scratch: Pointer, positions: Span, groups: Span, sums: Pointer
) -> None:
    """Write the product [planes, groups, positions, 16] to the targets."""
    extents, window = extents_at(buffers[plan.extents], 0), scratch + plan.window_at
    extent = extents.target_height, extents.target_width
    matrix, plane = scratch + plan.target_at, _plane(plan.target_chunk * plan.block * GROUP)
    position = positions[0]
    while position < positions[1]:
        image, row, column, count = _run(plan, extents, position, positions[1])
        for number in range(groups[0], groups[1]):
            values = matrix + ((number - groups[0]) * plan.block + position - positions[0]) * GROUP
            place, shape = (image, row, column), (1, count)
            if plan.winograd:
                for tile in range(count):
                    planes, pixels = values + tile * GROUP, window + tile * TILE * GROUP
                    winograd.restore_tile(planes, WINDOW * plane, plane, pixels, _PITCH, GROUP)
                place, shape = (image, TILE * row, TILE * column), (TILE, TILE * count)
                values = window
            group, total = channels_at(buffers[plan.targets], number), sums + 2 * GROUP * number
            write_window(buffers, plan, group, place, shape, extent, values, _PITCH, total)
        position += count


@compiled
def _aim(buffers: Pointer, plan: Record, cursors: Pointer, positions: Span, turns: int) -> None:
    """Set the prefetching to cover, in so many `turns`, what the next block will first touch."""
    extents = extents_at(buffers[plan.extents], 0)
    # Windows reach into the next row of the grid.
    ahead = positions[1] + extents.columns // 2
    image, position = divmod(ahead, extents.rows * extents.columns)
    cursors[0] = plan.stream_count
    for number in range(plan.stream_count):
        stream = _stream_at(buffers[plan.streams], number)
        offset = image * stream.image_size + position * stream.row_size // extents.columns
        lines = (positions[1] - positions[0]) * stream.row_size // (extents.columns * GROUP)
        cursors[1 + 2 * number] = buffers[stream.buffer] + 4 * offset
        cursors[2 + 2 * number] = (lines + turns - 1) // turns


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
    plane = _plane(plan.source_chunk * plan.target_chunk * BLOCK)
    for s in range(sources[1] - sources[0]):
        source = channels_at(buffers[plan.sources], sources[0] + s)
        for t in range(targets[1] - targets[0]):
            target = channels_at(buffers[plan.targets], targets[0] + t)
            if packing:
                packed = scratch + (plan.packed_at + (t * plan.source_chunk + s) * BLOCK)
                pack(plan, weights, source, target, packed, plane, staging)
            else:
                packed = scratch + (plan.gradient_at + (s * plan.target_chunk + t) * BLOCK)
                unpack_gradient(plan, gradient, source, target, packed, plane, staging, accumulate)


@compiled
def _multiply_planes(
    plan: Record,
    scratch: Pointer,
    count: int,
    sources: Span,
    targets: int,
    for_weights: bool,
    accumulate: bool,
) -> None:
    """The products of a block of `count` positions: for the targets, or the weights' gradient."""
    rows, depth = plan.block * GROUP, sources[1] - sources[0]
    cursors = words_at(address_of(scratch))
    for p in range(PLANES if plan.winograd else 1):
        source = scratch + (
            plan.source_at + p * _plane(plan.source_count * rows) + sources[0] * rows
        )
        target = scratch + (plan.target_at + p * _plane(plan.target_chunk * rows))
        weights = scratch + p * _plane(plan.source_chunk * plan.target_chunk * BLOCK)
        if for_weights:
            out, group = weights + plan.gradient_at, plan.target_chunk * BLOCK
            shape = targets * GROUP, depth, count
            multiply(target, rows, source, rows, out, group, *shape, True, accumulate, cursors)
        else:
            packed, group = weights + plan.packed_at, plan.source_chunk * BLOCK
            shape = count, targets, depth
            multiply(source, rows, packed, group, target, rows, *shape, False, accumulate, cursors)


@compiled
def _chunk(
    buffers: Pointer,
    plan: Record,
    scratch: Pointer,
    count: int,
    targets: Span,
    gradient: Pointer,
    for_weights: bool,
    first_block: bool,
) -> None:
    """`_multiply_planes` over all the sources, with the weights moved in or out as it goes."""
    start, width = 0, targets[1] - targets[0]
    while start < plan.source_count:
        sources = start, min(start + plan.source_chunk, plan.source_count)
        if not for_weights and (first_block or not plan.resident):
            _move_weights(buffers, plan, scratch, sources, targets, gradient, True, False)
        accumulate = plan.resident != 0 and not first_block if for_weights else start > 0
        _multiply_planes(plan, scratch, count, sources, width, for_weights, accumulate)
        if for_weights and not plan.resident:
            _move_weights(
                buffers, plan, scratch, sources, targets, gradient, False, not first_block
            )
        start = sources[1]


@compiled
def convolve(buffers: Pointer, part: int, scratch: Pointer) -> None:
    plan = plan_at(buffers[0], 0)
    extents, cursors = extents_at(buffers[plan.extents], 0), words_at(address_of(scratch))
    target_part, grid_part = divmod(part, plan.grid_parts)
    own = share(plan.target_count, target_part, plan.parts // plan.grid_parts)
    total = plan.images * extents.rows * extents.columns
    blocks = share((total + plan.block - 1) // plan.block, grid_part, plan.grid_parts)

    sums = floats_at(buffers[plan.target_sums]) + grid_part * plan.target_count * 2 * GROUP
    clear(sums + own[0] * 2 * GROUP, 2 * (own[1] - own[0]))
    source_sums = gradient = scratch
    if plan.source_sums != ABSENT:
        source_sums = floats_at(buffers[plan.source_sums]) + part * plan.source_count * GROUP
        clear(source_sums, plan.source_count)
    learning = plan.weight_gradient != ABSENT
    if learning:
        gradient = floats_at(buffers[plan.weight_gradient]) + grid_part * plan.weight_count

    chunks = (plan.source_count + plan.source_chunk - 1) // plan.source_chunk
    for block in range(blocks[0], blocks[1]):
        positions = block * plan.block, min((block + 1) * plan.block, total)
        count, first = positions[1] - positions[0], block == blocks[0]
        turns = chunks * blocks_in_product(count, own[1] - own[0])
        turns += blocks_in_product((own[1] - own[0]) * GROUP, plan.source_count) if learning else 0
        _aim(buffers, plan, cursors, positions, turns * (PLANES if plan.winograd else 1))
        _gather(buffers, plan, scratch, positions, (0, plan.source_count), False, source_sums)
        start = own[0]
        while start < own[1]:
            targets = start, min(start + plan.target_chunk, own[1])
            if learning:
                _gather(buffers, plan, scratch, positions, targets, True, source_sums)
                _chunk(buffers, plan, scratch, count, targets, gradient, True, first)
            _chunk(buffers, plan, scratch, count, targets, gradient, False, first)
            _scatter(buffers, plan, scratch, positions, targets, sums)
            start = targets[1]
    if learning and plan.resident:
        _move_weights(buffers, plan, scratch, (0, plan.source_count), own, gradient, False, False)
