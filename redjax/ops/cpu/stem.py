"""A convolution of a few input channels, by `Kernel.STEM`."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.conv_arguments import Inputs, Settings, Weights
from redjax.ops.cpu import records, tables
from redjax.ops.cpu.blocking import whole
from redjax.ops.cpu.calls import Call, Fields, Size, parts_for
from redjax.ops.cpu.records import GROUP, TERMS, Kernel

# With more, groups of 16 channels waste less than taking the channels apart costs.
_MOST_CHANNELS = 4
# The floats of output to take at a time. With more, prefetching comes in bursts that are dropped.
_BLOCK_SIZE = 2048


def suits(settings: Settings, inputs: Inputs, kernel: Array | None) -> bool:
    few = kernel is not None and kernel.shape[2] <= _MOST_CHANNELS
    return few and len(inputs.arrays) == 1 and settings.stride == 1


def run(
    call: Call,
    settings: Settings,
    x: Array,
    weights: Weights,
    targets: list[Fields],
    size: Size,
    backward: bool,
) -> tuple[Array, Array]:
    """Write the targets, of extent `size`; or backward, read them as cotangents.

    Returns:
        The sums [2, O] of the targets and their squares; or backward, those of the cotangents and
        the gradient of the kernel.
    """
    kernel = weights.kernel
    assert kernel is not None
    margin = (settings.margin(len(kernel)),) * 2
    planes = weights.features(x, settings).array().transpose(0, 3, 1, 2)
    planes = jnp.pad(planes, ((0, 0), (0, 0), margin, margin))
    array = dict(zip(("channels", "height", "width"), planes.shape[1:], strict=True))
    array["buffer"] = call.operand(planes)
    taps = [
        array | {"down": y, "across": x, "first": c} for y, x, c in np.ndindex(kernel.shape[:3])
    ]
    depth, width = whole(len(taps), GROUP) * GROUP, len(targets) * GROUP
    parts = parts_for(len(x) * targets[0]["height"] * targets[0]["width"] * depth * width)
    block = max(_BLOCK_SIZE // width // GROUP, 1) * GROUP
    sizes = {
        "terms_at": len(targets) * TERMS,
        "source_at": depth * block,
        "target_at": width * block,
        "packed_at": width * depth,
    }
    *starts, end = itertools.accumulate(sizes.values(), initial=GROUP)
    sums, gradient = call.result(parts, len(targets), 2, GROUP), call.result(parts, *kernel.shape)
    plan = tables.plan(call, settings, kernel, len(x), taps, targets, fetched=targets)
    plan |= dict(zip(sizes, starts, strict=True))
    plan |= {"block": block, "source_chunk": depth, "backward": backward}
    plan |= {"target_sums": sums, "weight_gradient": gradient}
    plan |= {"extents": call.extents(*size, *size, *size)}
    call.run(Kernel.STEM, parts, end, records.CONVOLUTION, plan)
    return tables.channel_sums(sums.array, kernel.shape[3]), tables.total(gradient.array)
