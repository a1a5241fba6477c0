"""Moving a rectangle of one group of channels between an array and the scratch space.

All the elementwise work around a convolution happens here, on the way. In the scratch space a
rectangle is [rows, columns, 16], with `pitch` floats from row to row.
"""

from redjax.ops.cpu.kernels.pointers import Pointer, Record, compiled, floats_at, inlined
from redjax.ops.cpu.kernels.vectors import (
    Vector,
    if_above,
    load,
    load_first,
    splat,
    store,
    store_first,
)
from redjax.ops.cpu.records import ABSENT, GROUP


@inlined
def _for_each_channel(buffers: Pointer, buffer: int, group: Record, default: float) -> Vector:
    if buffer == ABSENT:
        return splat(default)
    return load_first(floats_at(buffers[buffer]) + group.first, group.count)


@inlined
def _inside(first: int, step: int, count: int, size: int) -> tuple[int, int]:
    """The range of n below `count` for which first + n step lies in 0 .. size - 1."""
    if step == 1:
        start, stop = -first, size - first
    else:
        start, stop = (step - 1 - first) // step, (size - first + step - 1) // step
    start = min(max(start, 0), count)
    return start, max(min(stop, count), start)


@inlined
def _offset(group: Record, image: int, y: int, x: int) -> int:
    return ((image * group.height + y) * group.width + x) * group.channels + group.first


@inlined
def clear(target: Pointer, count: int) -> None:
    for n in range(count):
        store(target + n * GROUP, splat(0))


@inlined
def add_up(total: Pointer, values: Pointer, count: int) -> None:
    """Add `count` groups to one."""
    result = splat(0)
    for n in range(count):
        result += load(values + n * GROUP)
    store(total, load(total) + result)


@compiled
def read_window(
    buffers: Pointer,
    plan: Record,
    group: Record,
    is_cotangent: bool,
    of_partner: bool,
    place: tuple[int, int, int],
    shape: tuple[int, int],
    extent: tuple[int, int],
    window: Pointer,
    pitch: int,
) -> None:
    """Read the rectangle of `shape` that starts at `place` (image, row, column) of the grid.

    An input x becomes max(x gain + shift, floor). The cotangent d of an output y is taken back
    through the slope, and gets gain y + shift, which is the cotangent of the output's sums.
    Whatever lies outside `extent` is zero.
    """
    gain = _for_each_channel(buffers, group.gain, group, 0 if is_cotangent else 1)
    shift = _for_each_channel(buffers, group.shift, group, 0)
    floor, slope, zero = splat(plan.floor), splat(plan.slope), splat(0)
    values = floats_at(buffers[group.partner if of_partner else group.buffer])
    outputs = floats_at(buffers[group.buffer if group.partner == ABSENT else group.partner])
    step, count, stride = group.step, group.count, group.step * group.channels
    top, left = place[1] * step + group.down, place[2] * step + group.across
    start, stop = _inside(left, step, shape[1], extent[1])
    for row in range(shape[0]):
        y, line = top + row * step, window + row * pitch
        if not 0 <= y < extent[0]:
            clear(line, shape[1])
            continue
        at = _offset(group, place[0], y, left)
        if is_cotangent:
            for n in range(start, stop):
                d = load_first(values + (at + n * stride), count)
                output = load_first(outputs + (at + n * stride), count)
                d = if_above(output, zero, d, slope * d)
                store(line + n * GROUP, d + (output * gain + shift))
        else:
            for n in range(start, stop):
                x = load_first(values + (at + n * stride), count) * gain + shift
                store(line + n * GROUP, if_above(floor, x, floor, x))
        clear(line, start)
        clear(line + stop * GROUP, shape[1] - stop)


@compiled
def write_window(
    buffers: Pointer,
    plan: Record,
    group: Record,
    place: tuple[int, int, int],
    shape: tuple[int, int],
    extent: tuple[int, int],
    window: Pointer,
    pitch: int,
    sums: Pointer,
) -> None:
    """Write what lies inside `extent` of a rectangle, and add to two groups of `sums`.

    Forward, a value v becomes v gain + shift + partner, times the slope where that is negative.
    The sums are of the results and of their squares. Backward, v is the gradient of an input as
    `read_window` gave it, and is taken back through that. The sums are the gradients of the shift
    and of the gain.
    """
    gain = _for_each_channel(buffers, group.gain, group, 1)
    shift = _for_each_channel(buffers, group.shift, group, 0)
    floor, slope, zero = splat(plan.floor), splat(plan.slope), splat(0)
    target, has_partner = floats_at(buffers[group.buffer]), group.partner != ABSENT
    partner = floats_at(buffers[group.partner]) if has_partner else target
    step, count, stride = group.step, group.count, group.step * group.channels
    top, left = place[1] * step + group.down, place[2] * step + group.across
    start, stop = _inside(left, step, shape[1], extent[1])
    first = second = zero
    for row in range(shape[0]):
        y, line = top + row * step, window + row * pitch
        if not 0 <= y < extent[0]:
            continue
        at = _offset(group, place[0], y, left)
        if plan.backward:
            for n in range(start, stop):
                x = load_first(partner + (at + n * stride), count)
                v = if_above(x * gain + shift, floor, load(line + n * GROUP), zero)
                store_first(target + (at + n * stride), v * gain, count)
                first, second = first + v, second + v * x
        else:
            for n in range(start, stop):
                v = load(line + n * GROUP) * gain + shift
                if has_partner:
                    v += load_first(partner + (at + n * stride), count)
                v = if_above(v, zero, v, slope * v)
                store_first(target + (at + n * stride), v, count)
                first, second = first + v, second + v * v
    store(sums, load(sums) + first)
    store(sums + GROUP, load(sums + GROUP) + second)
