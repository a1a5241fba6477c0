"""A convolution of a few input channels, such as a network's first, and its weights' gradient.

A group of 16 channels would be mostly empty, so the vectors run along the rows. The input is padded
already, and has its channels apart: [N, C, H, W]. Each source is one tap of one channel.
"""

from redjax.ops.cpu.kernels.elementwise import load_terms
from redjax.ops.cpu.kernels.machine.pointers import (
    Pointer,
    Record,
    address_of,
    compiled,
    floats_at,
    inlined,
    words_at,
)
from redjax.ops.cpu.kernels.machine.products import blocks_in_product, multiply
from redjax.ops.cpu.kernels.machine.vectors import load, load_first, store, store_first
from redjax.ops.cpu.kernels.plans import aim, channels_at, extents_at, plan_at, share
from redjax.ops.cpu.kernels.windows import add_up, clear, read_window, write_window
from redjax.ops.cpu.records import GROUP, TERMS


@inlined
def _whole_groups(count: int) -> int:
    return (count + GROUP - 1) // GROUP


@compiled
def _patches(
    buffers: Pointer,
    plan: Record,
    place: tuple[int, int, int],
    count: int,
    out: Pointer,
    pitch: int,
) -> None:
    """For `count` pixels of a row, fill a matrix [groups of pixels, sources, 16]."""
    for number in range(plan.source_count):
        tap = channels_at(buffers[plan.sources], number)
        row = (place[0] * tap.channels + tap.first) * tap.height + place[1] + tap.down
        pixels = floats_at(buffers[tap.buffer]) + (row * tap.width + place[2] + tap.across)
        for n in range(_whole_groups(count)):
            values = load_first(pixels + n * GROUP, count - n * GROUP)
            store(out + (n * pitch + number * GROUP), values)


@compiled
def convolve(buffers: Pointer, part: int, scratch: Pointer) -> None:
    """Write the targets or, backward, read them as cotangents for the weights' gradient."""
    plan = plan_at(buffers[0], 0)
    extents, cursors = extents_at(buffers[plan.extents], 0), words_at(address_of(scratch))
    extent, taps, groups = (extents.rows, extents.columns), plan.source_count, plan.target_count
    patches = scratch + plan.source_at
    matrix = scratch + plan.target_at
    terms = scratch + plan.terms_at
    packed, pitch, rows = scratch + plan.packed_at, plan.source_chunk * GROUP, plan.block * GROUP
    sums = floats_at(buffers[plan.target_sums]) + part * groups * 2 * GROUP
    clear(sums, 2 * groups)
    clear(packed, groups * plan.source_chunk)
    for number in range(groups):
        group = channels_at(buffers[plan.targets], number)
        load_terms(buffers, plan, group, plan.backward != 0, terms + number * TERMS)
        weights = floats_at(buffers[plan.weights]) + group.first
        for tap in range(0 if plan.backward else taps):
            values = load_first(weights + tap * plan.outputs, group.count)
            store(packed + (number * pitch + tap * GROUP), values)

    lines = share(plan.images * extents.rows, part, plan.parts)
    for line in range(lines[0], lines[1]):
        for block in range((extents.columns + plan.block - 1) // plan.block):
            place = line // extents.rows, line % extents.rows, block * plan.block
            count = min(plan.block, extents.columns - place[2])
            first = line * extents.columns + place[2]
            turns = blocks_in_product(taps if plan.backward else count, groups)
            aim(buffers, plan, cursors, (first, first + count), turns)
            _patches(buffers, plan, place, count, patches, pitch)
            if not plan.backward:
                shape = count, groups, taps
                multiply(patches, pitch, packed, pitch, matrix, rows, *shape, True, False, cursors)
            depth = _whole_groups(count)
            for number in range(groups):
                group, values = channels_at(buffers[plan.targets], number), matrix + number * rows
                total, own = sums + number * 2 * GROUP, terms + number * TERMS
                if plan.backward:
                    line_shape = 1, depth * GROUP
                    read_window(buffers, group, own, True, False, place, line_shape, extent, values)
                    add_up(total, values, count)
                else:
                    write_window(
                        buffers, plan, group, own, place, (1, count), extent, values, total
                    )
            if plan.backward:
                shape = taps, groups, count
                multiply(patches, pitch, matrix, rows, packed, pitch, *shape, False, True, cursors)

    for number in range(groups if plan.backward else 0):
        group = channels_at(buffers[plan.targets], number)
        gradient = floats_at(buffers[plan.weight_gradient]) + (
            part * plan.weight_count + group.first
        )
        for tap in range(taps):
            values = load(packed + (number * pitch + tap * GROUP))
            store_first(gradient + tap * plan.outputs, values, group.count)
