"""Between the arrays and the matrices [planes, groups, positions, 16] of a block of positions.

A tile that lies wholly inside its array is transformed where it lies. One at a border, or of fewer
than 16 channels, goes through a window in the scratch space.
"""

import numpy as np

from redjax.ops.cpu.kernels.elementwise import load_terms, set_terms
from redjax.ops.cpu.kernels.machine.pointers import Pointer, Record, compiled, inlined
from redjax.ops.cpu.kernels.plans import Span, channels_at, extents_at
from redjax.ops.cpu.kernels.windows import (
    add_up,
    arrays,
    is_streamed,
    offset,
    read_window,
    write_window,
)
from redjax.ops.cpu.kernels.winograd import tiles
from redjax.ops.cpu.records import ABSENT, GROUP, RUN, TERMS, TILE, WINDOW


@inlined
def _terms(plan: Record, scratch: Pointer, number: int, of_target: bool) -> Pointer:
    """Before those of the sources and of the targets, as number -1, come terms that do nothing."""
    return scratch + (
        plan.terms_at + (1 + number + (plan.source_count if of_target else 0)) * TERMS
    )


@compiled
def prepare_terms(buffers: Pointer, plan: Record, scratch: Pointer, targets: Span) -> None:
    set_terms(_terms(plan, scratch, -1, False), 1.0, -np.inf, 1.0)
    for number in range(plan.source_count):
        group = channels_at(buffers[plan.sources], number)
        terms = _terms(plan, scratch, number, False)
        load_terms(buffers, plan, group, plan.backward != 0, terms)
    for number in range(targets[0], targets[1]):
        group = channels_at(buffers[plan.targets], number)
        terms = _terms(plan, scratch, number, True)
        load_terms(buffers, plan, group, False, terms)


@inlined
def _run(plan: Record, extents: Record, position: int, stop: int) -> tuple[int, int, int, int]:
    """The image, row and column of a position, and how many from it on to take together."""
    line, column = divmod(position, extents.columns)
    image, row = divmod(line, extents.rows)
    count = min(stop - position, extents.columns - column)
    return image, row, column, min(count, RUN) if plan.winograd else count


@inlined
def _is_inside(group: Record, y: int, x: int, side: int, extent: tuple[int, int]) -> bool:
    return group.count == GROUP and 0 <= y <= extent[0] - side and 0 <= x <= extent[1] - side


@compiled
def gather(
    buffers: Pointer,
    plan: Record,
    scratch: Pointer,
    positions: Span,
    groups: Span,
    of_targets: bool,
    sums: Pointer,
) -> None:
    """Fill the sources' matrix, adding a cotangent to `sums`; or that of the targets' inputs."""
    extents, window = extents_at(buffers[plan.extents], 0), scratch + plan.window_at
    if of_targets:
        table, extent = buffers[plan.targets], (extents.target_height, extents.target_width)
        matrix, plane, side = scratch + plan.input_at, plan.target_plane, TILE
    else:
        table, extent = buffers[plan.sources], (extents.source_height, extents.source_width)
        matrix, plane, side = scratch + plan.source_at, plan.source_plane, WINDOW
    is_cotangent = plan.backward != 0 and not of_targets
    summed, nothing = is_cotangent and plan.source_sums != ABSENT, _terms(plan, scratch, -1, False)
    position = positions[0]
    while position < positions[1]:
        image, row, column, count = _run(plan, extents, position, positions[1])
        for number in range(groups[0], groups[1]):
            group, terms = channels_at(table, number), _terms(plan, scratch, number, of_targets)
            out = matrix + ((number - groups[0]) * plan.block + position - positions[0]) * GROUP
            how, total = (buffers, group, terms, is_cotangent, of_targets), sums + number * GROUP
            if not plan.winograd:
                read_window(*how, (image, row, column), (1, count), extent, out)
                if summed:
                    add_up(total, out, count)
                continue
            own, partner = arrays(buffers, group)
            down, across = group.width * group.channels, group.channels
            for tile in range(count):
                y, x, planes = TILE * row, TILE * (column + tile), out + tile * GROUP
                direct = _is_inside(group, y + group.down, x + group.across, side, extent)
                if direct:
                    at = offset(group, image, y + group.down, x + group.across)
                    pixels = (partner if of_targets else own) + at
                    square = pixels, partner + at, planes, terms, total, down, across, plane
                else:
                    read_window(*how, (image, y, x), (side, side), extent, window)
                    for line in range(1, 1 + TILE if summed else 1):
                        add_up(total, window + (line * WINDOW + 1) * GROUP, TILE)
                    square = window, window, planes, nothing, total, side * GROUP, GROUP, plane
                if of_targets:
                    tiles.transform_tile(*square)
                elif is_cotangent and direct:
                    tiles.transform_cotangent(*square)
                else:
                    tiles.transform_window(*square)
        position += count


@compiled
def scatter(
    buffers: Pointer, plan: Record, scratch: Pointer, positions: Span, groups: Span, sums: Pointer
) -> None:
    """Write the products to the targets."""
    extents, window = extents_at(buffers[plan.extents], 0), scratch + plan.window_at
    extent = (extents.target_height, extents.target_width)
    nothing = _terms(plan, scratch, -1, False)
    matrix, plane = scratch + plan.target_at, plan.target_plane
    position = positions[0]
    while position < positions[1]:
        image, row, column, count = _run(plan, extents, position, positions[1])
        for number in range(groups[0], groups[1]):
            group = channels_at(buffers[plan.targets], number)
            terms = _terms(plan, scratch, number, True)
            products = (
                matrix + ((number - groups[0]) * plan.block + position - positions[0]) * GROUP
            )
            how, total = (buffers, plan, group, terms), sums + 2 * GROUP * number
            if not plan.winograd:
                write_window(*how, (image, row, column), (1, count), extent, products, total)
                continue
            (own, partner), streamed = arrays(buffers, group), is_streamed(buffers, plan, group)
            down, across = group.width * group.channels, group.channels
            for tile in range(count):
                y, x, planes = TILE * row, TILE * (column + tile), products + tile * GROUP
                if not _is_inside(group, y, x, TILE, extent):
                    unused = window + TILE * TILE * GROUP
                    tiles.restore_output(
                        window, window, planes, nothing, unused, TILE * GROUP, GROUP, plane
                    )
                    write_window(*how, (image, y, x), (TILE, TILE), extent, window, total)
                    continue
                at = offset(group, image, y, x)
                square = own + at, partner + at, planes, terms, total, down, across, plane
                if plan.backward and streamed:
                    tiles.stream_gradient(*square)
                elif plan.backward:
                    tiles.restore_gradient(*square)
                elif group.partner != ABSENT:
                    tiles.restore_output_with_skip(*square)
                elif streamed:
                    tiles.stream_output(*square)
                else:
                    tiles.restore_output(*square)
        position += count
