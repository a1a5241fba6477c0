"""How a convolution is cut into parts for threads, and into blocks that fit a core's cache."""

import itertools
from typing import NamedTuple

from redjax.ops.cpu.calls import WORK_PER_VALUE, parts_for
from redjax.ops.cpu.records import GROUP, PLANES, TERMS

# The most blocks of 16x16 packed weights to hold at once: 0.6 MB of a second-level cache.
_RESIDENT_BLOCKS = 576
# Each part along the grid has its own gradient of the weights. Together they stay under this size,
# in floats, unless there is only one.
_GRADIENTS_SIZE = 1 << 20


class Blocking(NamedTuple):
    """The fields of `records.CONVOLUTION` of these names."""

    parts: int
    grid_parts: int
    block: int
    source_chunk: int
    target_chunk: int
    resident: bool


def whole(count: int, unit: int) -> int:
    """How many units it takes to hold `count`."""
    return -(-count // unit)


def choose(positions: int, sources: int, targets: int, winograd: bool, gradient: int) -> Blocking:
    """For so many positions, groups of sources and of targets, and floats of weights' gradient."""
    planes = PLANES if winograd else 1
    resident = planes * sources * targets <= _RESIDENT_BLOCKS
    if resident:
        chunks = sources, targets
        block = 64 if not winograd else 32 if sources + targets <= 2 else 16
    else:  # Weights are packed again for each block, so a block must be worth that.
        most, block = ((4, 2), 64) if winograd else ((32, 8), 128)
        chunks = min(sources, most[0]), min(targets, most[1])
    block = min(block, whole(positions, GROUP) * GROUP)
    wanted = parts_for(planes * positions * sources * targets * GROUP**2)
    grid_parts = min(wanted, whole(positions, block), max(_GRADIENTS_SIZE // max(gradient, 1), 1))
    # Parts of the targets each gather all the sources, so they are the last resort.
    target_parts = 1 if resident else max(min(wanted // (2 * grid_parts), targets // 4), 1)
    return Blocking(grid_parts * target_parts, grid_parts, block, *chunks, resident)


def without_weights(positions: int, groups: int) -> Blocking:
    """For the elementwise work alone. In short blocks, reading and writing memory overlap."""
    block = GROUP
    parts = min(parts_for(WORK_PER_VALUE * positions * groups * GROUP), whole(positions, block))
    return Blocking(parts, parts, block, 0, groups, True)


def scratch_layout(
    cut: Blocking, sources: int, targets: int, winograd: bool, streams: int, learning: bool
) -> tuple[dict[str, int], int]:
    """The `..._at` and `..._plane` fields of a plan, and the size of the scratch space, in floats.

    Where it can, a product overwrites what has just been read and so is in the nearest cache: the
    inputs of its own plane, or the sources of the plane before.
    """
    planes = PLANES if winograd else 1
    # The extra line spreads the planes over the cache's sets.
    source, target, weight = (
        (rows + 1) * GROUP
        for rows in (
            sources * cut.block,
            cut.target_chunk * cut.block,
            cut.source_chunk * cut.target_chunk * GROUP,
        )
    )
    over_sources = cut.resident and winograd and not learning
    if over_sources:
        source = target = max(source, target)
    sizes = {
        "terms_at": (1 + sources + targets) * TERMS,
        "spare_at": sources * GROUP,
        "window_at": 9 * GROUP * GROUP,  # Nine blocks of weights are more than a window.
        "input_at": planes * target * (learning and not cut.resident),
        "target_at": target if over_sources else planes * target,
        "source_at": planes * source,
        "packed_at": planes * weight,
        "gradient_at": planes * weight * learning,
    }
    cursors = whole(2 + 4 * streams, GROUP) * GROUP
    *starts, size = itertools.accumulate(sizes.values(), initial=cursors)
    steps = {"source_plane": source, "target_plane": target, "weight_plane": weight}
    return dict(zip(sizes, starts, strict=True)) | steps, size
