"""A 3x3 convolution and the average that follows it, with the average taken first.

Both are linear, so they can change places, and the convolution then has fewer positions to visit.
An `extent` is the real height and width [2] of arrays that are zero below and right of it.
"""

import jax.numpy as jnp
from jax import Array, lax

from redjax.ops.conv import conv, is_plain
from redjax.ops.filters import correlate
from redjax.ops.pool import average_pool


def masked(x: Array, extent: Array | None) -> Array:
    """x [N, H, W, C], with zeros outside `extent`."""
    if extent is None:
        return x
    rows, columns = (jnp.arange(x.shape[axis + 1]) < extent[axis] for axis in (0, 1))
    return jnp.where(rows[:, None, None] & columns[:, None], x, 0)


def _spill(x: Array, kernel: Array, height: Array | int, width: Array | int | None) -> Array:
    """What the pool would take from the convolution's rows just outside the image.

    Given a `width`, the corners are left out.
    """
    places = jnp.arange(-1, x.shape[2] + 1)[:, None]
    inside = 1 if width is None else (places >= 0) & (places < width)

    def row(pixels: Array, taps: Array) -> Array:
        outside = lax.conv_general_dilated(
            pixels, taps, (1,), [(2, 2)], dimension_numbers=("NWC", "WIO", "NWC")
        )
        return correlate(outside * inside, [1, 1, 1], 1)[:, None, ::2]

    rows = jnp.arange((x.shape[1] + 1) // 2)[:, None, None]
    above, below = row(x[:, 0], kernel[2]), row(x[:, height - 1], kernel[0])
    return (rows == 0) * above + (2 * rows + 1 == height) * below


def _inside(side: int, length: Array | int) -> Array:
    """How many of its three rows each of the pool's windows [side / 2, 1] has in the image."""
    rows = jnp.arange(0, side, 2)[:, None] + jnp.arange(-1, 2)
    return ((rows >= 0) & (rows < length)).sum(1, keepdims=True)


def pooled_conv(x: Array, kernel: Array, bias: Array, extent: Array | None = None) -> Array:
    """`average_pool(conv(x, kernel) + bias)`, with a quarter of the multiplications."""
    if is_plain():
        return average_pool(masked(conv(x, kernel) + bias, extent))
    _, h, w, _ = x.shape
    height, width = (h, w) if extent is None else extent
    padded = jnp.pad(x, ((0, 0), (2, 1 + h % 2), (2, 1 + w % 2), (0, 0)))
    boxes = correlate(correlate(padded, [1, 1, 1], 1), [1, 1, 1], 2)
    total = conv(boxes, kernel, stride=2, padded=False)
    total -= _spill(x, kernel, height, None)
    total -= _spill(x.swapaxes(1, 2), kernel.swapaxes(0, 1), width, height).swapaxes(1, 2)
    return (total + bias * _inside(h, height)[:, None] * _inside(w, width)) / 9


def mean_conv(x: Array, kernel: Array, bias: Array, rows: Array, columns: Array) -> Array:
    """The sum [N, O] of `conv(x, kernel) + bias`, weighted by `rows` [H] times `columns` [W]."""

    def shifts(weights: Array) -> Array:
        return jnp.stack([jnp.pad(weights, 1)[2 - k :][: len(weights)] for k in range(3)])

    if is_plain():
        return jnp.einsum("h,nhwc,w->nc", rows, conv(x, kernel) + bias, columns)
    means = jnp.einsum("kh,nhwc,lw->nklc", shifts(rows), x.astype(jnp.float32), shifts(columns))
    weight = rows.sum() * columns.sum()
    return means.reshape(len(x), -1) @ kernel.reshape(-1, kernel.shape[-1]) + weight * bias
