"""`ops.conv` by kernels: which sources and targets make a convolution, and which its gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.conv_arguments import Inputs, Settings, Weights
from redjax.ops.cpu import blocking, records, stem, tables
from redjax.ops.cpu.blocking import whole
from redjax.ops.cpu.calls import Call, Fields, Size
from redjax.ops.cpu.records import ABSENT, GROUP, TILE, Kernel


class _Product(NamedTuple):
    """What `Kernel.CONVOLUTION` is to compute.

    Attributes:
        extents: Of the sources, of the targets, and of the grid, in pixels.
        grid: The last of those at its largest.
        learning: Also give the kernel's gradient, and if `bias` the sums of the sources.
    """

    kernel: Array | None
    images: int
    sources: list[Fields]
    targets: list[Fields]
    extents: tuple[Size, Size, Size]
    grid: tuple[int, int]
    backward: bool = False
    learning: bool = False
    bias: bool = False


def _is_winograd(kernel: Array | None, settings: Settings) -> bool:
    return kernel is not None and len(kernel) == 3 and settings.stride == 1


def _run(call: Call, settings: Settings, work: _Product) -> dict[str, Array]:
    """Return each part's `target_sums`, and if asked its `source_sums` and `weight_gradient`."""
    kernel, sources, targets = work.kernel, len(work.sources), len(work.targets)
    tile = TILE if (winograd := _is_winograd(kernel, settings)) else 1
    positions = work.images * whole(work.grid[0], tile) * whole(work.grid[1], tile)
    weighted = sum(target["weight"] != ABSENT for target in work.targets)
    if kernel is None:
        cut = blocking.without_weights(positions, sources)
    else:
        cut = blocking.choose(positions, sources, weighted, winograd, kernel.size * work.learning)
    # Where parts divide the targets, each reads all the sources, and mostly from the cache.
    fetched = work.sources + work.targets if cut.parts == cut.grid_parts else []
    plan = tables.plan(
        call, settings, kernel, work.images, work.sources, work.targets, fetched, tile
    )
    layout, size = blocking.scratch_layout(
        cut, sources, targets, winograd, plan["stream_count"], work.learning
    )
    if kernel is None:
        layout["target_at"] = layout["source_at"]
    results = {"target_sums": call.result(cut.grid_parts, targets, 2, GROUP)}
    if work.bias:
        results["source_sums"] = call.result(cut.parts, sources, 1, GROUP)
    if work.learning and kernel is not None:
        results["weight_gradient"] = call.result(cut.grid_parts, *kernel.shape)
    source_size, target_size, grid = work.extents
    plan["extents"] = call.extents(*source_size, *target_size, *(whole(n, tile) for n in grid))
    plan |= {"winograd": winograd, "backward": work.backward, "weighted_targets": weighted}
    plan |= cut._asdict() | layout | results
    call.run(Kernel.CONVOLUTION, cut.parts, size, records.CONVOLUTION, plan)
    return {name: result.array[: cut.grid_parts] for name, result in results.items()}


def _input_terms(call: Call, weights: Weights) -> Fields:
    return {"gain": call.operand(weights.input_gain), "shift": call.operand(weights.input_shift)}


def forward(settings: Settings, inputs: Inputs, weights: Weights) -> tuple[Array, Array | None]:
    call, kernel, first = Call(), weights.kernel, inputs.arrays[0]
    side, _, channels, outputs = weights.shape(inputs)
    size: Size = first.shape[1:3]
    grid = settings.output_size(first.shape[1], side), settings.output_size(first.shape[2], side)
    if weights.extent is not None:
        size = list(jnp.clip(weights.extent, side - 2 * settings.margin(side), np.array(size)))
    extent = [settings.output_size(length, side) for length in size]
    y = call.result(*(shape := (len(first), *grid, outputs)))
    terms = {"gain": call.operand(weights.gain), "shift": call.operand(weights.bias)}
    targets = list(tables.groups(shape, 0, 1, buffer=y, partner=call.operand(inputs.skip), **terms))
    if stem.suits(settings, inputs, kernel):
        sums, _ = stem.run(call, settings, first, weights, targets, extent, backward=False)
        return y.array, sums if settings.sums else None
    sources: list[Fields] = []
    terms, margin, start = _input_terms(call, weights), settings.margin(side), 0
    for x in inputs.arrays:
        own: Fields = terms | {"buffer": call.operand(x), "step": settings.stride}
        for down, across in [(0, 0)] if _is_winograd(kernel, settings) else np.ndindex(side, side):
            row = (down * side + across) * channels + start
            offsets = {"down": down - margin, "across": across - margin}
            sources += tables.groups(x.shape, row * outputs, outputs, **own, **offsets)
        start += x.shape[-1]
    work = _Product(kernel, len(first), sources, targets, (size, extent, extent), grid)
    sums = _run(call, settings, work)["target_sums"]
    return y.array, tables.channel_sums(sums, outputs) if settings.sums else None


def _transposed(
    settings: Settings, inputs: Inputs, weights: Weights, outputs: tuple, learning: bool
) -> tuple[tuple[Array, ...], Weights]:
    """Return the gradients of the inputs and the weights; of the kernel and bias if `learning`.

    At a stride s, each of the s x s phases of the input is a target of its own, whose gradient is
    a convolution of the cotangent with every s-th tap.
    """
    call, y, stride, kernel = Call(), outputs[0], settings.stride, weights.kernel
    side, _, channels, count = weights.shape(inputs)
    winograd = _is_winograd(kernel, settings)
    margin = settings.margin(side)
    reach = whole(side, stride)
    span, shift = side if reach == 1 else reach * stride, 0 if winograd else margin
    if kernel is not None:
        kernel = jnp.pad(kernel, ((0, span - side), (0, span - side), (0, 0), (0, 0)))
    sources: list[Fields] = []
    targets: list[Fields] = []
    cotangent: Fields = tables.cotangent(call, settings, *outputs)
    for down, across in [(2 - margin,) * 2] if winograd else np.ndindex(reach, reach):
        tap = 0 if winograd else stride * (down * span + across) * channels * count
        sources += tables.groups(y.shape, tap, 1, **cotangent, down=-down, across=-across)
    terms = _input_terms(call, weights)
    gradients = [call.result(*x.shape) for x in inputs.arrays]
    start = 0
    for x, gradient in zip(inputs.arrays, gradients, strict=True):
        own: Fields = terms | {"buffer": gradient, "partner": call.operand(x), "step": stride}
        for down, across in np.ndindex(stride, stride):
            row = (down * span + across) * channels + start
            weight = (row * count, count) if max(down, across) < span else (ABSENT, 0)
            targets += tables.groups(
                x.shape, *weight, **own, down=down - shift, across=across - shift
            )
        start += x.shape[-1]
    # The kernel skips the phases beyond its last tap, which come last.
    order = np.argsort([target["weight"] == ABSENT for target in targets], kind="stable")
    targets = [targets[number] for number in order]
    size = inputs.arrays[0].shape[1:3]
    grid = whole(size[0] + shift, stride), whole(size[1] + shift, stride)
    asked = {"backward": True, "learning": learning, "bias": learning and weights.bias is not None}
    found = _run(
        call,
        settings,
        _Product(kernel, len(y), sources, targets, (y.shape[1:3], size, grid), grid, **asked),
    )

    d_kernel = d_bias = d_gain = d_shift = None
    if "weight_gradient" in found:
        d_kernel = tables.total(found["weight_gradient"])[:side, :side]
    if "source_sums" in found:  # The first tap sees the whole cotangent.
        d_bias = tables.channel_sums(found["source_sums"], count)[0]
    if weights.input_gain is not None:
        phases = found["target_sums"].reshape(-1, whole(channels, GROUP), 2, GROUP)
        d_shift, d_gain = tables.channel_sums(phases, channels)
    return tuple(d.array for d in gradients), Weights(d_kernel, None, d_bias, d_gain, d_shift, None)


def _with_gain(kernel: Array | None, gain: Array | None) -> Array | None:
    return kernel if gain is None or kernel is None else kernel * gain[None, None, None]


def backward(settings: Settings, batched: tuple, shared: tuple) -> tuple[Inputs, Weights]:
    (inputs, y, d_y), (weights, d_sums) = batched, shared
    kernel, without_gain = jax.vjp(_with_gain, weights.kernel, weights.gain)
    weights, is_stem = weights._replace(kernel=kernel), stem.suits(settings, inputs, kernel)
    d_arrays, d = _transposed(settings, inputs, weights, (y, d_y, d_sums), not is_stem)
    if is_stem:  # XLA drops the call above unless the image itself needs a gradient.
        call = Call()
        targets = list(tables.groups(y.shape, **tables.cotangent(call, settings, y, d_y, d_sums)))
        sums, d_kernel = stem.run(
            call, settings, inputs.arrays[0], weights, targets, y.shape[1:3], True
        )
        d = d._replace(kernel=d_kernel, bias=None if weights.bias is None else sums[0])
    d_skip = None
    if inputs.skip is not None:
        d_skip = (
            d_y if d_sums is None else d_y + d_sums[None, None, :1] + 2 * y * d_sums[None, None, 1:]
        )
        d_skip = (
            d_skip if settings.slope == 1 else jnp.where(y > 0, d_skip, settings.slope * d_skip)
        )
    d_kernel, d_gain = without_gain(d.kernel)
    return Inputs(d_arrays, d_skip), d._replace(kernel=d_kernel, gain=d_gain)
