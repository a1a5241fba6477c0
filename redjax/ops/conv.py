"""Convolution: the plain definition, and the tuned path that the models use."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops import winograd

# Below these widths, Winograd's transforms cost more than the multiplications they save.
_FORWARD_CHANNELS = 128
_GRADIENT_CHANNELS = 64

_tuned = contextvars.ContextVar("tuned", default=True)


@contextlib.contextmanager
def plain_convolutions() -> Iterator[None]:
    """Make `conv` take the plain path in whatever is traced inside, to count or check it."""
    token = _tuned.set(False)
    try:
        yield
    finally:
        _tuned.reset(token)


def plain_conv(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Correlate x [N, H, W, I] with kernel [K, K, I, O], with (K - 1) // 2 zeros on each side."""
    margin = (kernel.shape[0] - 1) // 2
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(margin, margin)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def residuals(x: Array | np.ndarray, kernel: Array) -> Array:
    """Correlate x [N, H, W, 1] with kernel [K, K, 1, O] in true float32, keeping the valid part."""
    n, h, w, _ = x.shape
    size, _, _, outputs = kernel.shape
    # XLA's fast CPU convolution needs more than 16 channels, so neighbours are packed into them.
    pack = 4 if outputs <= 16 and _on_tuned_path() else 1
    width, extra = w - size + 1, -(size + pack - 1) % pack
    shifted = [
        jnp.pad(kernel, ((0, 0), (k, pack - 1 - k + extra), (0, 0), (0, 0))) for k in range(pack)
    ]
    packed = lax.conv_general_dilated(
        jnp.pad(x, ((0, 0), (0, 0), (0, -width % pack + extra), (0, 0))).reshape(n, h, -1, pack),
        jnp.concatenate(shifted, -1).reshape(size, -1, pack, pack * outputs),
        window_strides=(1, 1),
        padding="VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=lax.Precision.HIGHEST,
    )
    return packed.reshape(n, h - size + 1, -1, outputs)[:, :, :width]


def conv(x: Array, kernel: Array, stride: int = 1) -> Array:
    """`plain_conv`, by the fastest route for this shape and backend."""
    size, _, inputs, outputs = kernel.shape
    if not _on_tuned_path():
        return plain_conv(x, kernel, stride)
    if size == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if size == stride == 2:
        n, h, w, _ = x.shape
        rows = x[:, : h // 2 * 2, : w // 2 * 2].reshape(n, h // 2, 2, w // 2, 2 * inputs)
        return rows.swapaxes(2, 3).reshape(n, h // 2, w // 2, -1) @ kernel.reshape(-1, outputs)
    # XLA's CPU convolution is slower in bfloat16 than in float32.
    operands = x.astype(jnp.float32), kernel.astype(jnp.float32)
    if size == 3 and stride == 1 and min(inputs, outputs) >= _GRADIENT_CHANNELS and _one_shard():
        return _wide_conv(*operands).astype(x.dtype)
    return plain_conv(*operands, stride).astype(x.dtype)


def _on_tuned_path() -> bool:
    return _tuned.get() and jax.default_backend() == "cpu"


def _one_shard() -> bool:
    """Winograd's tiles merge the batch axis into others, which would gather a sharded batch."""
    return jax.sharding.get_abstract_mesh().size <= 1


def _wide_forward(x: Array, kernel: Array) -> Array:
    if min(kernel.shape[2:]) >= _FORWARD_CHANNELS:
        return winograd.convolve(x, kernel)
    return plain_conv(x, kernel)


def _wide_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    adjoint = kernel[::-1, ::-1].swapaxes(2, 3)
    return _wide_forward(cotangent, adjoint), winograd.kernel_gradient(x, cotangent)


_wide_conv = jax.custom_vjp(_wide_forward)
_wide_conv.defvjp(lambda x, kernel: (_wide_forward(x, kernel), (x, kernel)), _wide_backward)
