"""Average pooling."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops import backend
from redjax.ops.cpu import pooling as kernels
from redjax.ops.features import Features, per_channel


def _plain(_: None, x: Array, extent: Array | None) -> tuple[Array, None]:
    window, strides, padding = (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
    x = Features(x, extent=extent).array()
    return lax.reduce_window(x, 0.0, lax.add, window, strides, padding) / 9, None


_POOL = backend.Operation(_plain, kernels.forward, kernels.backward)
_POOL_OF_A_PART = _POOL._replace(backward=None)


def _share_inside(length: int, extent: Array | int) -> Array:
    """For each window along an axis, the share of it that lies in the image."""
    centres = jnp.arange(0, length, 2)
    return (1 + (centres > 0).astype(int) + (centres + 1 < extent).astype(int)) / 3


def average_pool(x: Features) -> Features:
    """3x3 means at stride 2, counting one ring of zero padding."""
    if x.values.ndim != 4 or not jnp.issubdtype(x.values.dtype, jnp.floating):
        raise ValueError(
            f"a pool takes floats [N, H, W, C], and not {x.values.dtype} {x.values.shape}"
        )
    x = x.holding(x.array()) if x.relu else x
    operation = _POOL if x.extent is None else _POOL_OF_A_PART
    y = backend.apply(operation, None, x.values, x.extent)[0]
    if x.gain is not None and x.shift is not None:
        # The pool is linear, so these can wait until there are a quarter as many values.
        rows, columns = map(_share_inside, x.values.shape[1:3], x.size)
        shares = jnp.outer(rows, columns)[None, :, :, None]
        y = (y * per_channel(x.gain) + shares * per_channel(x.shift)).astype(y.dtype)
    return Features(y, extent=None if x.extent is None else (x.extent + 1) // 2)


def _squares(x: Array, side: int) -> Array:
    n, h, w, c = x.shape
    return x.reshape(n, h // side, side, w // side, side, c)


def square_means(x: Array, side: int) -> Array:
    """The means of x [N, H, W, C] over squares of `side`."""
    return _squares(x, side).mean((2, 4))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def energies(x: Array, side: int) -> Array:
    """`square_means(x * x, side)`. As a sum of slices it is one pass, with nothing stored."""
    parts = (_squares(x, side)[:, :, i, :, j] for i, j in np.ndindex(side, side))
    return jnp.asarray(sum(part * part for part in parts)) / side**2


energies.defjvp(
    lambda side, x, tangent: (energies(*x, side), square_means(2 * x[0] * tangent[0], side))
)
