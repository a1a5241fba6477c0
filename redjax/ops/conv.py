"""Convolution, with the elementwise work before and after it: the plain definition."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops import backend
from redjax.ops.conv_arguments import Inputs, Settings, Weights
from redjax.ops.cpu import convolution as kernels
from redjax.ops.features import Features, inside, per_channel

_AXES = "NHWC", "HWIO", "NHWC"


def plain_conv(x: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    """Correlate x [N, H, W, I] with kernel [K, K, I, O], `padded` by (K - 1) // 2 zeros a side."""
    margin = (kernel.shape[0] - 1) // 2 * padded
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=(stride, stride),
        padding=[(margin, margin)] * 2,
        dimension_numbers=_AXES,
        feature_group_count=x.shape[-1] // kernel.shape[2],
        # On one channel the signal is a single grey level, which a GPU's TF32 would lose.
        precision=lax.Precision.HIGHEST if x.shape[-1] == 1 else None,
    )


def _finish(settings: Settings, y: Array, skip: Array | None, weights: Weights) -> tuple:
    dtype = y.dtype
    y = y if weights.gain is None else y * per_channel(weights.gain)
    y = y if weights.bias is None else y + per_channel(weights.bias)
    y = (y if skip is None else y + skip).astype(dtype)
    y = y if settings.slope == 1 else jnp.where(y > 0, y, settings.slope * y)
    if not settings.sums:
        return y, None
    wide = y.astype(jnp.float32)
    return y, jnp.stack([wide.sum((0, 1, 2)), (wide * wide).sum((0, 1, 2))])


def _plain(settings: Settings, inputs: Inputs, weights: Weights) -> tuple:
    x = weights.features(jnp.concatenate(inputs.arrays, -1), settings).array()
    if weights.kernel is not None:
        x = plain_conv(x, weights.kernel, settings.stride, settings.padded)
    return _finish(settings, x, inputs.skip, weights)


_CONVOLUTION = backend.Operation(_plain, kernels.forward, kernels.backward)
# A part of an array is only ever scored, so its gradient is left to the definition.
_CONVOLUTION_OF_A_PART = _CONVOLUTION._replace(backward=None)


def _grouped_for_cpu(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    """XLA's own grouped convolution is slow on a CPU, above all backwards."""
    size, _, inputs, outputs = kernel.shape
    groups = x.shape[-1] // inputs
    if size == stride == 1:
        parts, weights = x.reshape(-1, groups, inputs), kernel.reshape(inputs, groups, -1)
        y = jnp.einsum("pgi,igo->pgo", parts, weights.astype(x.dtype))
        return y.reshape(*x.shape[:3], outputs)
    own = np.eye(groups, dtype=bool).repeat(inputs, 0).repeat(outputs // groups, 1)
    dense = jnp.where(own[None, None], jnp.tile(kernel, (1, 1, groups, 1)), 0)
    return conv(x, dense, stride, padded)


def _check(settings: Settings, inputs: Inputs, weights: Weights) -> None:
    shapes, kernel = [x.shape for x in inputs.arrays], weights.shape(inputs)
    if any(len(shape) != 4 or shape[:3] != shapes[0][:3] for shape in shapes):
        raise ValueError(f"a convolution takes arrays [N, H, W, C] of one size, and not {shapes}")
    channels = sum(shape[-1] for shape in shapes)
    if len(kernel) != 4 or kernel[0] != kernel[1] or channels % kernel[2]:
        raise ValueError(f"a kernel of shape {kernel} does not fit {channels} channels")
    if any(
        not jnp.issubdtype(x.dtype, jnp.floating) for x in jax.tree.leaves((inputs, weights[:-1]))
    ):
        raise TypeError("a convolution takes floating-point arrays")
    output = shapes[0][0], *(settings.output_size(n, kernel[0]) for n in shapes[0][1:3]), kernel[3]
    if settings.stride < 1 or not 0 <= settings.slope <= 1 or min(output[1:3]) < 1:
        raise ValueError(
            f"a {kernel[0]} px kernel cannot be applied to {shapes[0]} with {settings}"
        )
    wanted = {
        "skip": (inputs.skip, output),
        "gain": (weights.gain, kernel[3:]),
        "bias": (weights.bias, kernel[3:]),
        "input's gain": (weights.input_gain, (channels,)),
        "input's shift": (weights.input_shift, (channels,)),
        "extent": (weights.extent, (2,)),
    }
    for name, (array, shape) in wanted.items():
        if array is not None and array.shape != shape:
            raise ValueError(
                f"the {name} of a convolution has shape {array.shape}, and not {shape}"
            )


def _apply(settings: Settings, inputs: Inputs, weights: Weights) -> tuple[Array, Array | None]:
    _check(settings, inputs, weights)
    operation = _CONVOLUTION if weights.extent is None else _CONVOLUTION_OF_A_PART
    return backend.apply(operation, settings, inputs, weights)


def fused_conv(
    x: Features | Sequence[Array],
    kernel: Array,
    settings: Settings,
    gain: Array | None = None,
    bias: Array | None = None,
    skip: Array | None = None,
) -> tuple[Features, Array | None]:
    """y = `plain_conv(x, kernel) * gain + bias + skip`, times `settings.slope` where negative.

    Args:
        x: Features, or arrays [N, H, W, C] that are joined along their channels.
        kernel: [K, K, I, O]. If I only divides the channels, each group of outputs has its own.

    Returns:
        y, in the dtype of x; and if `settings.sums`, the float32 sums [2, O] of y and its square.
    """
    first = x if isinstance(x, Features) else Features(x[0])
    inputs = Inputs((x.values,) if isinstance(x, Features) else tuple(x), skip)
    weights = Weights(kernel, gain, bias, first.gain, first.shift, first.extent)
    settings = settings._replace(input_relu=first.relu)
    if first.extent is not None and settings.sums:
        raise ValueError("batch statistics are taken of whole arrays, and not of an extent")
    if kernel.ndim == 4 and sum(array.shape[-1] for array in inputs.arrays) > kernel.shape[2]:
        _check(settings, inputs, weights)
        joined = weights.features(jnp.concatenate(inputs.arrays, -1), settings).array()
        options: dict[str, Any] = {"stride": settings.stride, "padded": settings.padded}
        ways = (functools.partial(way, **options) for way in (_grouped_for_cpu, plain_conv))
        y, sums = _finish(settings, backend.for_each_platform(*ways, joined, kernel), skip, weights)
    else:
        y, sums = _apply(settings, inputs, weights)
    extent = None if first.extent is None else settings.output_size(first.extent, len(kernel))
    return Features(y, extent=extent), sums


def applied(x: Features, skip: Array | None = None) -> Features:
    """`x.array() + skip`, in one pass whose gradient also takes one."""
    if x.gain is None and not x.relu and skip is None:
        return x
    inputs = Inputs((x.values,), skip)
    weights = Weights(None, None, None, x.gain, x.shift, x.extent)
    return x.holding(_apply(Settings(input_relu=x.relu), inputs, weights)[0])


def conv(
    x: Array | Sequence[Array],
    kernel: Array,
    stride: int = 1,
    padded: bool = True,
    *,
    bias: Array | None = None,
    skip: Array | None = None,
    slope: float = 1.0,
) -> Array:
    """`fused_conv` on arrays. A `slope` of 0 is a ReLU."""
    arrays = list(map(jnp.asarray, x if isinstance(x, Sequence) else [x]))
    return fused_conv(arrays, kernel, Settings(stride, padded, slope), None, bias, skip)[0].values


def residuals(x: Array | np.ndarray, kernel: Array | np.ndarray) -> Array:
    """Correlate x [N, H, W, 1] with kernel [K, K, 1, O] in true float32, keeping the valid part."""
    return conv(jnp.asarray(x, jnp.float32), jnp.asarray(kernel, jnp.float32), padded=False)


def _mean_after(x: Features, kernel: Array) -> Array:
    return fused_conv(x, kernel, Settings())[0].mean()


def _mean_before(x: Features, kernel: Array) -> Array:
    """Each tap sees the whole image but for a strip along one or two edges."""
    size = len(kernel)

    def shifted(length: int, extent: Array | int) -> Array:
        weights = jnp.pad(inside(length, extent) / extent, size // 2)
        return jnp.stack([weights[size - 1 - tap :][:length] for tap in range(size)])

    rows, columns = map(shifted, x.values.shape[1:3], x.size)
    means = jnp.einsum("kh,nhwc,lw->nklc", rows, x.array().astype(jnp.float32), columns)
    return means.reshape(len(means), -1) @ kernel.reshape(-1, kernel.shape[-1])


def mean_conv(x: Features, kernel: Array) -> Array:
    """The float32 mean [N, O] over each image of a convolution that keeps the size."""
    return backend.for_each_platform(_mean_before, _mean_after, x, kernel)
