"""Moving a rectangle of one group of channels between an array and the scratch space.

The elementwise work is done on the way. In the scratch space a rectangle is [rows, columns, 16].
"""

from redjax.ops.cpu.kernels import elementwise
from redjax.ops.cpu.kernels.machine.pointers import Pointer, Record, compiled, floats_at, inlined
from redjax.ops.cpu.kernels.machine.vectors import (
    Vector,
    load,
    load_first,
    splat,
    store,
    store_first,
    stream,
)
from redjax.ops.cpu.records import ABSENT, GROUP

_as_input = elementwise.on_vectors(elementwise.as_input, 1)
_as_output = elementwise.on_vectors(elementwise.as_output, 2)
_as_cotangent = elementwise.on_vectors(elementwise.as_cotangent, 2)
_as_gradient = elementwise.on_vectors(elementwise.as_gradient, 2)


@inlined
def _load_terms(terms: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    return load(terms), load(terms + GROUP), load(terms + 2 * GROUP), load(terms + 3 * GROUP)


@inlined
def arrays(buffers: Pointer, group: Record) -> tuple[Pointer, Pointer]:
    """A group's array and its partner, or without one the array again."""
    partner = group.buffer if group.partner == ABSENT else group.partner
    return floats_at(buffers[group.buffer]), floats_at(buffers[partner])


@inlined
def is_streamed(buffers: Pointer, plan: Record, group: Record) -> bool:
    """Only whole, aligned lines can be written past the cache."""
    return plan.streaming != 0 and (buffers[group.buffer] | 4 * group.channels) % 64 == 0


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
def offset(group: Record, image: int, y: int, x: int) -> int:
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


@inlined
def _write(place: Pointer, value: Vector, count: int, streaming: bool) -> None:
    if streaming:
        stream(place, value)
    else:
        store_first(place, value, count)


@compiled
def read_window(
    buffers: Pointer,
    group: Record,
    terms: Pointer,
    is_cotangent: bool,
    of_partner: bool,
    place: tuple[int, int, int],
    shape: tuple[int, int],
    extent: tuple[int, int],
    window: Pointer,
) -> None:
    """Read the rectangle of `shape` that starts at `place` (image, row, column) of the grid.

    Whatever lies outside `extent` is zero.
    """
    own, partner = arrays(buffers, group)
    factors, array = _load_terms(terms), partner if of_partner else own
    step, count, stride = group.step, group.count, group.step * group.channels
    top, left = place[1] * step + group.down, place[2] * step + group.across
    start, stop = _inside(left, step, shape[1], extent[1])
    for row in range(shape[0]):
        y, line = top + row * step, window + row * shape[1] * GROUP
        if not 0 <= y < extent[0]:
            clear(line, shape[1])
            continue
        clear(line, start)
        clear(line + stop * GROUP, shape[1] - stop)
        at = offset(group, place[0], y, left + start * step)
        for n in range(start, stop):
            value = load_first(array + at, count)
            if is_cotangent:
                value = _as_cotangent(*factors, value, load_first(partner + at, count))
            else:
                value = _as_input(*factors, value)
            store(line + n * GROUP, value)
            at += stride


@compiled
def write_window(
    buffers: Pointer,
    plan: Record,
    group: Record,
    terms: Pointer,
    place: tuple[int, int, int],
    shape: tuple[int, int],
    extent: tuple[int, int],
    window: Pointer,
    sums: Pointer,
) -> None:
    """Write what lies inside `extent` of a rectangle of products, and add to two groups of `sums`.

    Those are the sums of the outputs and of their squares; or backward, the gradients of the
    input's shift and of its gain.
    """
    (target, partner), factors = arrays(buffers, group), _load_terms(terms)
    step, count, stride = group.step, group.count, group.step * group.channels
    top, left = place[1] * step + group.down, place[2] * step + group.across
    start, stop = _inside(left, step, shape[1], extent[1])
    streaming, has_partner = is_streamed(buffers, plan, group), group.partner != ABSENT
    first = second = splat(0)
    for row in range(shape[0]):
        y, line = top + row * step, window + row * shape[1] * GROUP
        if not 0 <= y < extent[0]:
            continue
        at = offset(group, place[0], y, left + start * step)
        if plan.backward:
            for n in range(start, stop):
                x = load_first(partner + at, count)
                value = _as_gradient(*factors, load(line + n * GROUP), x)
                _write(target + at, value * factors[0], count, streaming)
                first, second, at = first + value, second + value * x, at + stride
        else:
            for n in range(start, stop):
                skip = load_first(partner + at, count) if has_partner else splat(0)
                value = _as_output(*factors, load(line + n * GROUP), skip)
                _write(target + at, value, count, streaming)
                first, second, at = first + value, second + value * value, at + stride
    store(sums, load(sums) + first)
    store(sums + GROUP, load(sums + GROUP) + second)
