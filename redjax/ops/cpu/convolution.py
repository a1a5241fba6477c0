"""`ops.conv` by kernels: the tables that describe a convolution, or its gradient, to them."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.conv_arguments import Inputs, Settings, Weights
from redjax.ops.cpu import blocking, records
from redjax.ops.cpu.blocking import whole
from redjax.ops.cpu.calls import Call, parts_for
from redjax.ops.cpu.records import ABSENT, GROUP, TILE, Kernel

# One `records.CHANNELS`, or a part of its fields.
Group = dict[str, Any]
# With up to so many input channels, the vectors run along the rows.
_STEM_CHANNELS = 4
_STEM_BLOCK = 64


def _groups(
    shape: tuple[int, ...], weight: int, weight_step: int, **fields: Any
) -> Iterator[Group]:
    """The groups of an array. `weight` is for its first channel, and grows by `weight_step`."""
    _, height, width, channels = shape
    sizes = {
        "height": height,
        "width": width,
        "channels": channels,
        "step": 1,
        "down": 0,
        "across": 0,
    }
    for first in range(0, channels, GROUP):
        own = {"first": first, "count": min(channels - first, GROUP)}
        yield sizes | own | {"weight": weight + first * weight_step} | fields


def _is_winograd(kernel: Array, settings: Settings) -> bool:
    return len(kernel) == 3 and settings.stride == 1


def _is_stem(inputs: Inputs, kernel: Array, settings: Settings) -> bool:
    return len(inputs.arrays) == 1 and kernel.shape[2] <= _STEM_CHANNELS and settings.stride == 1


def _shared_fields(call: Call, kernel: Array, settings: Settings, images: int) -> dict[str, Any]:
    return {
        "weights": call.operand(kernel),
        "inputs": kernel.shape[2],
        "outputs": kernel.shape[3],
        "weight_count": kernel.size,
        "images": images,
        "floor": 0 if settings.input_relu else -np.inf,
        "slope": settings.slope,
    }


def _tables(call: Call, sources: list[Group], targets: list[Group]) -> dict[str, int]:
    return {
        "sources": call.table(records.CHANNELS, sources),
        "source_count": len(sources),
        "targets": call.table(records.CHANNELS, targets),
        "target_count": len(targets),
    }


def _streams(groups: list[Group], rows_per_step: int) -> list[Group]:
    """Each array that the groups name, once."""
    arrays = {group.get(role, ABSENT): group for group in groups for role in ("buffer", "partner")}
    return [
        {
            "buffer": buffer,
            "image_size": group["height"] * group["width"] * group["channels"],
            "row_size": rows_per_step * group["step"] * group["width"] * group["channels"],
        }
        for buffer, group in arrays.items()
        if buffer != ABSENT
    ]


def _per_channel(sums: Array, channels: int) -> Array:
    """From the kernels' [parts, groups, K, 16] to [K, channels]."""
    return sums.sum(0).swapaxes(0, 1).reshape(sums.shape[2], -1)[:, :channels]


def _multiply(
    call: Call,
    sources: list[Group],
    targets: list[Group],
    sizes: tuple[Any, Any, Any],
    grid: tuple[int, int],
    plan: dict[str, Any],
    gradient: tuple[int, ...] | None = None,
    source_sums: bool = False,
) -> tuple[dict[int, Array], Array, Array | None, Array | None]:
    """Run `Kernel.CONVOLUTION`.

    Args:
        sizes: The extents of the sources, of the targets, and of the grid in pixels.
        grid: The last of those at its largest.
        gradient: The shape of the weights, to get their gradient.

    Returns:
        The results so far, the targets' and the sources' sums of each part, and the gradient.
    """
    winograd, tile = plan["winograd"], TILE if plan["winograd"] else 1
    positions = plan["images"] * whole(grid[0], tile) * whole(grid[1], tile)
    learnt = plan["weight_count"] if gradient else 0
    cut = blocking.choose(positions, len(sources), len(targets), winograd, learnt)
    streams = _streams(sources + targets, tile)
    layout, size = blocking.scratch_layout(
        cut, len(sources), winograd, len(streams), bool(gradient)
    )
    optional = {"target_sums": call.result(cut.grid_parts, len(targets), 2, GROUP)}
    if source_sums:
        optional["source_sums"] = call.result(cut.parts, len(sources), 1, GROUP)
    if gradient:
        optional["weight_gradient"] = call.result(cut.grid_parts, *gradient)
    plan |= _tables(call, sources, targets) | cut._asdict() | layout | optional
    plan["extents"] = call.extents(*sizes[0], *sizes[1], *(whole(n, tile) for n in sizes[2]))
    plan["streams"] = call.table(records.STREAM, streams)
    plan["stream_count"] = (
        len(streams) if cut.parts == cut.grid_parts and not os.environ.get("NOPF") else 0
    )
    results = call.run(Kernel.CONVOLUTION, plan.pop("parts"), size, records.CONVOLUTION, **plan)
    found = {name: results[result.number] for name, result in optional.items()}
    return (
        results,
        found["target_sums"],
        found["source_sums"][: cut.grid_parts] if source_sums else None,
        found["weight_gradient"].sum(0) if gradient else None,
    )


def _stem(
    call: Call,
    x: Array,
    weights: Weights,
    settings: Settings,
    targets: list[Group],
    size: Any,
    backward: bool,
) -> tuple[dict[int, Array], Array, Array | None]:
    """Run `Kernel.STEM`, for outputs of extent `size`. Gives the results, the sums and the gradient."""
    kernel, margin = weights.kernel, (settings.margin(len(weights.kernel)),) * 2
    planes = weights.features(x, settings).array().transpose(0, 3, 1, 2)
    planes = jnp.pad(planes, ((0, 0), (0, 0), margin, margin))
    shape = dict(zip(("channels", "height", "width"), planes.shape[1:], strict=True))
    shape["buffer"] = call.operand(planes)
    taps = [
        shape | {"down": y, "across": x, "first": c} for y, x, c in np.ndindex(kernel.shape[:3])
    ]
    depth = whole(len(taps), GROUP) * GROUP
    parts = parts_for(len(x) * targets[0]["height"] * targets[0]["width"] * depth * kernel.shape[3])
    sizes = (
        GROUP,
        depth * _STEM_BLOCK,
        len(targets) * _STEM_BLOCK * GROUP,
        len(targets) * depth * GROUP,
    )
    *starts, total = itertools.accumulate(sizes)
    plan = _shared_fields(call, kernel, settings, len(x)) | _tables(call, taps, targets)
    plan |= dict(zip(("source_at", "target_at", "packed_at"), starts, strict=True))
    plan |= {"block": _STEM_BLOCK, "source_chunk": depth, "backward": backward}
    plan |= {"extents": call.extents(*size, *size, *size)}
    plan["target_sums"] = sums = call.result(parts, len(targets), 2, GROUP)
    plan["weight_gradient"] = gradient = call.result(parts, *kernel.shape)
    results = call.run(Kernel.STEM, parts, total, records.CONVOLUTION, **plan)
    return results, results[sums.number], results[gradient.number].sum(0) if backward else None


def forward(settings: Settings, inputs: Inputs, weights: Weights) -> tuple[Array, Array | None]:
    call, kernel, first = Call(), weights.kernel, inputs.arrays[0]
    side, _, channels, outputs = kernel.shape
    size: Any = first.shape[1:3]
    grid = settings.output_size(size[0], side), settings.output_size(size[1], side)
    if weights.extent is not None:
        least = max(side - 2 * settings.margin(side), 1)
        size = jnp.clip(weights.extent, least, jnp.array(size))
    extent = [settings.output_size(length, side) for length in size]
    shape = len(first), *grid, outputs
    after = {"gain": call.operand(weights.gain), "shift": call.operand(weights.bias)}
    y = call.result(*shape)
    targets = list(_groups(shape, 0, 1, buffer=y, partner=call.operand(inputs.skip), **after))
    if _is_stem(inputs, kernel, settings):
        results, sums, _ = _stem(call, first, weights, settings, targets, extent, backward=False)
    else:
        winograd, margin = _is_winograd(kernel, settings), settings.margin(side)
        before = {
            "gain": call.operand(weights.input_gain),
            "shift": call.operand(weights.input_shift),
        }
        sources, start = [], 0
        for x in inputs.arrays:
            own = before | {"buffer": call.operand(x), "step": settings.stride}
            for down, across in [(0, 0)] if winograd else np.ndindex(side, side):
                row = (down * side + across) * channels + start
                offsets = {"down": down - margin, "across": across - margin}
                sources += _groups(x.shape, row * outputs, outputs, **own, **offsets)
            start += x.shape[-1]
        plan = _shared_fields(call, kernel, settings, len(first))
        plan |= {"winograd": winograd, "backward": False}
        results, sums, _, _ = _multiply(call, sources, targets, (size, extent, extent), grid, plan)
    return results[y.number], _per_channel(sums, outputs) if settings.sums else None


def _cotangent(call: Call, settings: Settings, y: Array, d_y: Array, d_sums: Array | None) -> Group:
    """The fields by which a kernel reads the cotangent of a convolution's bare product."""
    fields = {"buffer": call.operand(d_y)}
    if d_sums is not None:
        fields |= {"shift": call.operand(d_sums[0]), "gain": call.operand(2 * d_sums[1])}
    return fields | (
        {"partner": call.operand(y)} if d_sums is not None or settings.slope != 1 else {}
    )


def _transposed(
    settings: Settings, inputs: Inputs, weights: Weights, outputs: tuple, learning: bool
) -> tuple[tuple[Array, ...], Array, Array | None, Array | None]:
    """The gradients of the inputs, of their shift and gain [2, I], of the bias and of the kernel.

    At a stride s, each of the s x s phases of the input is a target of its own, whose gradient is
    a convolution of the cotangent with every s-th tap.
    """
    call, y, stride = Call(), outputs[0], settings.stride
    side, _, channels, count = weights.kernel.shape
    winograd, margin = _is_winograd(weights.kernel, settings), settings.margin(side)
    reach = whole(side, stride)
    span = reach * stride
    kernel = jnp.pad(weights.kernel, ((0, span - side), (0, span - side), (0, 0), (0, 0)))
    cotangent, sources = _cotangent(call, settings, *outputs), []
    for down, across in [(0, 0)] if winograd else np.ndindex(reach, reach):
        offsets = (
            {"down": margin - 2, "across": margin - 2}
            if winograd
            else {"down": -down, "across": -across}
        )
        tap = stride * (down * span + across) * channels * count
        sources += _groups(y.shape, tap, 1, **cotangent, **offsets)
    before = {"gain": call.operand(weights.input_gain), "shift": call.operand(weights.input_shift)}
    gradients, targets, start = [call.result(*x.shape) for x in inputs.arrays], [], 0
    shift = 0 if winograd else margin
    for x, gradient in zip(inputs.arrays, gradients, strict=True):
        own = before | {"buffer": gradient, "partner": call.operand(x), "step": stride}
        for down, across in np.ndindex(stride, stride):
            row = (down * span + across) * channels + start
            targets += _groups(
                x.shape, row * count, count, **own, down=down - shift, across=across - shift
            )
        start += x.shape[-1]
    size = inputs.arrays[0].shape[1:3]
    grid = whole(size[0] + shift, stride), whole(size[1] + shift, stride)
    plan = _shared_fields(call, kernel, settings, len(y)) | {"winograd": winograd, "backward": True}
    with_bias = learning and weights.bias is not None
    results, sums, source_sums, d_kernel = _multiply(
        call,
        sources,
        targets,
        (y.shape[1:3], size, grid),
        grid,
        plan,
        kernel.shape if learning else None,
        with_bias,
    )
    if weights.input_gain is not None:
        sums = sums.reshape(-1, whole(channels, GROUP), 2, GROUP)
    return (
        tuple(results[gradient.number] for gradient in gradients),
        _per_channel(sums, channels),
        None if source_sums is None else _per_channel(source_sums, count)[0],
        None if d_kernel is None else d_kernel[:side, :side],
    )


def backward(settings: Settings, batched: tuple, shared: tuple) -> tuple[Inputs, Weights]:
    (inputs, y, d_y), (weights, d_sums) = batched, shared
    # The kernels know no gain here, so it goes into the weights.
    gain = weights.gain
    kernel, unfold = jax.vjp(
        lambda kernel, gain: kernel if gain is None else kernel * gain[None, None, None],
        weights.kernel,
        gain,
    )
    folded, is_stem = weights._replace(kernel=kernel), _is_stem(inputs, kernel, settings)
    outputs = y, d_y, d_sums
    d_arrays, d_input, d_bias, d_kernel = _transposed(
        settings, inputs, folded, outputs, not is_stem
    )
    if is_stem:  # XLA drops the call above unless the image itself needs a gradient.
        call = Call()
        targets = list(_groups(y.shape, 0, 1, **_cotangent(call, settings, *outputs)))
        _, sums, d_kernel = _stem(
            call, inputs.arrays[0], folded, settings, targets, y.shape[1:3], True
        )
        d_bias = None if weights.bias is None else _per_channel(sums, y.shape[-1])[0]
    d_skip = None
    if inputs.skip is not None:
        d_skip = d_y if settings.slope == 1 else jnp.where(y > 0, d_y, settings.slope * d_y)
    d_shift, d_gain = (None, None) if weights.input_gain is None else d_input
    return Inputs(d_arrays, d_skip), Weights(*unfold(d_kernel), d_bias, d_gain, d_shift, None)
