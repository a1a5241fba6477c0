"""The orthonormal two-dimensional Haar transform."""

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_TAPS = np.array([[1, 1], [1, -1]], np.float32)
# Axes: row, column, band. The bands are A, H, V, D, with PyWavelets' order and signs.
_KERNEL = np.einsum("vy,hx->yxhv", _TAPS, _TAPS).reshape(2, 2, 4) / 2


def analyse(images: Array) -> Array:
    """Split float images [N, H, W, C] of even size into bands [N, H/2, W/2, C, 4]."""
    n, h, w, c = images.shape
    chex.assert_is_divisible(h, 2)
    chex.assert_is_divisible(w, 2)
    blocks = images.reshape(n, h // 2, 2, w // 2, 2, c)
    kernel = _KERNEL.astype(images.dtype)
    return jnp.einsum("nhywxc,yxb->nhwcb", blocks, kernel, precision=lax.Precision.HIGHEST)


def synthesise(bands: Array) -> Array:
    """Invert `analyse`: bands [N, H, W, C, 4] to images [N, 2H, 2W, C]."""
    n, h, w, c, _ = bands.shape
    blocks = jnp.einsum("nhwcb,yxb->nhywxc", bands, _KERNEL, precision=lax.Precision.HIGHEST)
    return blocks.reshape(n, 2 * h, 2 * w, c)
