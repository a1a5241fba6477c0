"""Convolution: the plain definition, and the tuned path that the models use."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops import strips, winograd

_AXES = "NHWC", "HWIO", "NHWC"
# Below this width, Winograd's transforms cost more than the multiplications they save.
_WINOGRAD_CHANNELS = 128
# XLA's fast CPU convolution needs more channels than this, so neighbours are packed into them.
_NARROW_CHANNELS = 16
# With fewer multiplications, a hand-written gradient saves less time than it takes to compile.
_LEAST_PRODUCTS = 3e7

_tuned = contextvars.ContextVar("tuned", default=True)


@contextlib.contextmanager
def plain_convolutions() -> Iterator[None]:
    """Make `conv` take the plain path in whatever is traced inside, to count or check it."""
    token = _tuned.set(False)
    try:
        yield
    finally:
        _tuned.reset(token)


def is_plain() -> bool:
    """Whether `plain_convolutions` is in force."""
    return not _tuned.get()


def plain_conv(x: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    """Correlate x [N, H, W, I] with kernel [K, K, I, O], `padded` by (K - 1) // 2 zeros a side."""
    margin = (kernel.shape[0] - 1) // 2 * padded
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(margin, margin)] * 2,
        dimension_numbers=_AXES,
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def residuals(x: Array | np.ndarray, kernel: Array) -> Array:
    """Correlate x [N, H, W, 1] with kernel [K, K, 1, O] in true float32, keeping the valid part."""
    n, h, w, _ = x.shape
    size, _, _, outputs = kernel.shape
    pack = (8 if outputs <= 4 else 4) if outputs <= _NARROW_CHANNELS and on_tuned_path() else 1
    width, extra = w - size + 1, -(size + pack - 1) % pack
    shifted = [
        jnp.pad(kernel, ((0, 0), (k, pack - 1 - k + extra), (0, 0), (0, 0))) for k in range(pack)
    ]
    packed = lax.conv_general_dilated(
        jnp.pad(x, ((0, 0), (0, 0), (0, -width % pack + extra), (0, 0))).reshape(n, h, -1, pack),
        jnp.concatenate(shifted, -1).reshape(size, -1, pack, pack * outputs),
        window_strides=(1, 1),
        padding="VALID",
        dimension_numbers=_AXES,
        precision=lax.Precision.HIGHEST,
    )
    return packed.reshape(n, h - size + 1, -1, outputs)[:, :, :width]


def conv(x: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    """`plain_conv`, by the fastest route for this shape and backend."""
    size, _, inputs, _ = kernel.shape
    if not on_tuned_path():
        return plain_conv(x, kernel, stride, padded)
    if size == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if size == stride == 2:
        return _halving(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)
    # XLA's CPU convolution is slower in bfloat16 than in float32.
    operands = x.astype(jnp.float32), kernel.astype(jnp.float32)
    if stride == 1 and size % 2 and x.size // inputs * kernel.size >= _LEAST_PRODUCTS:
        y, margin = _on_each_shard(*operands).astype(x.dtype), 0 if padded else size // 2
        return y[:, margin : y.shape[1] - margin, margin : y.shape[2] - margin]
    return _direct(*operands, stride, padded).astype(x.dtype)


def grouped_conv(x: Array, kernel: Array, stride: int = 1) -> Array:
    """`conv` with a kernel [K, K, I / groups, O], each group of outputs seeing its own inputs."""
    size, _, inputs, outputs = kernel.shape
    groups = x.shape[-1] // inputs
    if groups == 1:
        return conv(x, kernel, stride)
    if not on_tuned_path():
        return plain_conv(x, kernel, stride)
    # XLA's own grouped convolution is far slower on a CPU, above all backwards.
    if size == stride == 1:
        parts, weights = x.reshape(-1, groups, inputs), kernel.reshape(inputs, groups, -1)
        return jnp.einsum("pgi,igo->pgo", parts, weights).reshape(*x.shape[:3], outputs)
    own = np.eye(groups, dtype=bool).repeat(inputs, 0).repeat(outputs // groups, 1)
    return conv(x, jnp.where(own, jnp.tile(kernel, (1, 1, groups, 1)), 0), stride)


def _halving_product(x: Array, kernel: Array) -> Array:
    n, h, w, inputs = x.shape
    rows = x[:, : h // 2 * 2, : w // 2 * 2].reshape(n, h // 2, 2, w // 2, 2 * inputs)
    return rows.swapaxes(2, 3).reshape(n, h // 2, w // 2, -1) @ kernel.reshape(4 * inputs, -1)


@jax.custom_jvp
def _halving(x: Array, kernel: Array) -> Array:
    """A 2x2 convolution at stride 2. As a matrix product it has the faster gradient."""
    return plain_conv(x, kernel, 2)


_halving.defjvp(functools.partial(jax.jvp, _halving_product))


def on_tuned_path() -> bool:
    return not is_plain() and jax.default_backend() == "cpu"


def _on_each_shard(x: Array, kernel: Array) -> Array:
    """Tiles and strips merge the batch axis into others, which would gather a sharded batch."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1 or mesh.manual_axes:
        return _same_size(x, kernel)
    if len(x) % mesh.size or mesh.explicit_axes:
        return plain_conv(x, kernel)
    batch, whole = jax.P(mesh.axis_names), jax.P()
    sharded = jax.shard_map(_same_size, in_specs=(batch, whole), out_specs=batch, check_vma=False)
    return sharded(x, kernel)


def _direct(x: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    """`plain_conv`. In a narrow layer, two neighbouring pixels count as one of twice the width."""
    if max(kernel.shape[2:]) > _NARROW_CHANNELS:
        return plain_conv(x, kernel, stride, padded)
    margin = (len(kernel) - 1) // 2 * padded
    width = (x.shape[2] + 2 * margin - len(kernel)) // stride + 1
    both = [jnp.pad(kernel, ((0, 0), (k, stride - k), (0, 0), (0, 0))) for k in (0, stride)]
    padding = (margin, margin), (margin, margin + width % 2 * stride)
    pairs = lax.conv_general_dilated(
        x, jnp.concatenate(both, -1), (stride, 2 * stride), padding, dimension_numbers=_AXES
    )
    return pairs.reshape(*pairs.shape[:2], -1, kernel.shape[-1])[:, :, :width]


def _suits_winograd(kernel: Array) -> bool:
    return len(kernel) == 3 and min(kernel.shape[2:]) >= _WINOGRAD_CHANNELS


def _forward(x: Array, kernel: Array) -> Array:
    return winograd.convolve(x, kernel) if _suits_winograd(kernel) else _direct(x, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    x_gradient = _forward(cotangent, kernel[::-1, ::-1].swapaxes(2, 3))
    if _suits_winograd(kernel):
        return x_gradient, winograd.kernel_gradient(x, cotangent)
    return x_gradient, strips.kernel_gradient(x, cotangent, len(kernel))


_same_size = jax.custom_vjp(_forward)
_same_size.defvjp(lambda x, kernel: (_forward(x, kernel), (x, kernel)), _backward)
