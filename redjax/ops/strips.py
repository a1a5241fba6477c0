"""A convolution's kernel gradient, as matrix products over strips that fit a core's cache."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The most values in a strip's patches.
_PATCH_VALUES = 300_000


def _largest_divisor(number: int, limit: int) -> int:
    return max(k for k in range(1, max(min(limit, number), 1) + 1) if number % k == 0)


def kernel_gradient(x: Array, cotangent: Array, size: int) -> Array:
    """The gradient [K, K, I, O] of a same-size convolution of x [N, H, W, I], for an odd K."""
    n, h, w, inputs = x.shape
    outputs = cotangent.shape[-1]
    if outputs < inputs:  # Patches are cut from the narrower of the two.
        return kernel_gradient(cotangent, x, size)[::-1, ::-1].swapaxes(2, 3)
    pixels = max(_PATCH_VALUES // (size * size * inputs), 1024)
    images, rows = _largest_divisor(n, pixels // (h * w)), _largest_divisor(h, pixels // w)
    # With each row's channels apart, a patch matrix is made of whole rows, which copy quickly.
    margin = size // 2, size // 2
    planes = jnp.pad(x.swapaxes(2, 3), [(0, 0), margin, (0, 0), margin])

    def add_strip(total: Array, start: Array) -> tuple[Array, None]:
        image, row = start
        band = lax.dynamic_slice(
            planes, (image, row, 0, 0), (images, rows + size - 1, *planes.shape[2:])
        ).transpose(2, 0, 1, 3)
        patches = [band[:, :, i : i + rows, j : j + w] for i, j in np.ndindex(size, size)]
        strip = lax.dynamic_slice(cotangent, (image, row, 0, 0), (images, rows, w, outputs))
        product = jnp.concatenate(patches).reshape(len(total), -1) @ strip.reshape(-1, outputs)
        return total + product, None

    starts = jnp.asarray(np.mgrid[:n:images, :h:rows].reshape(2, -1).T)
    total, _ = lax.scan(add_strip, jnp.zeros((size * size * inputs, outputs)), starts)
    return total.reshape(size, size, inputs, outputs)
