"""Average pooling."""

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.custom_vjp
def average_pool(x: Array) -> Array:
    """3x3 means at stride 2 of x [N, H, W, C], counting one ring of zero padding."""
    window, strides = (1, 3, 3, 1), (1, 2, 2, 1)
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return lax.reduce_window(x, jnp.zeros((), x.dtype), lax.add, window, strides, padding) / 9


def _spread(x: Array, axis: int, size: int) -> Array:
    """The pool's transpose along one axis: even outputs lie in one window, odd ones in two."""
    shift = [(0, 0, 0)] * x.ndim
    shift[axis] = (-1, 1, 0)
    odd = x + lax.pad(x, jnp.zeros((), x.dtype), shift)
    both = lax.collapse(jnp.stack([x, odd], axis + 1), axis, axis + 2)
    return lax.slice_in_dim(both, 0, size, axis=axis)


def _backward(x: Array, cotangent: Array) -> tuple[Array]:
    # XLA's own gradient is a dilated window sum, which it does not vectorise on a CPU.
    return (_spread(_spread(cotangent / 9, 2, x.shape[2]), 1, x.shape[1]),)


average_pool.defvjp(lambda x: (average_pool(x), x), _backward)
