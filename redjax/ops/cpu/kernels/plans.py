"""Reading a plan: its records, a part's share of the work, and what to prefetch."""

from redjax.ops.cpu import records
from redjax.ops.cpu.kernels.machine.pointers import Pointer, Record, compiled, inlined, records_at
from redjax.ops.cpu.records import GROUP

plan_at, channels_at = records_at(records.CONVOLUTION), records_at(records.CHANNELS)
extents_at, _stream_at = records_at(records.EXTENTS), records_at(records.STREAM)

# The start and the end of a range of positions, or of groups.
Span = tuple[int, int]


@inlined
def share(count: int, part: int, parts: int) -> Span:
    return count * part // parts, count * (part + 1) // parts


@compiled
def aim(buffers: Pointer, plan: Record, cursors: Pointer, positions: Span, turns: int) -> None:
    """Set the prefetching to cover, in so many `turns`, what the next block will first touch."""
    extents = extents_at(buffers[plan.extents], 0)
    ahead = positions[1] + plan.lead * extents.columns
    image, position = divmod(ahead, extents.rows * extents.columns)
    cursors[0] = plan.stream_count
    for number in range(plan.stream_count):
        stream = _stream_at(buffers[plan.streams], number)
        offset = image * stream.image_size + position * stream.row_size // extents.columns
        lines = (positions[1] - positions[0]) * stream.row_size // (extents.columns * GROUP)
        cursors[1 + 2 * number] = buffers[stream.buffer] + 4 * offset
        cursors[2 + 2 * number] = (lines + turns - 1) // turns
