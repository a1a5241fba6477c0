"""PSRM (Holub and Fridrich, 2013): histograms of random projections of SRM's residuals.

It is a reconstruction, with kernels of its own: compare its errors with others', not its features.
"""

import functools
import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array, lax

from redjax.detect.features.submodels import TWELFTHS, groups, residual_planes, scans
from redjax.ops.conv import residuals

PROJECTIONS = 55
_SIDE = 8
# Six counts are summed in five bits each of one integer, over a strip of so many rows.
_BINS, _ROWS = 6, 16


def _kernel(group: int, number: int) -> np.ndarray:
    """[8, 8, 4]: a kernel of a random size and its three flips. No library's random stream."""
    data = hashlib.shake_128(f"psrm {group} {number}".encode()).digest(2 * (2 + _SIDE**2))
    draws = (np.frombuffer(data, "<u2") + 0.5) / 2**16
    h, w = (draws[:2] * _SIDE).astype(int) + 1
    kernel = scipy.special.ndtri(draws[2 : 2 + h * w]).reshape(h, w)
    flips = np.stack([kernel, kernel[::-1], kernel[:, ::-1], kernel[::-1, ::-1]], -1)
    return np.pad(flips / np.linalg.norm(kernel), ((0, _SIDE - h), (0, _SIDE - w), (0, 0)))


def kernels(count: int) -> np.ndarray:
    """[groups, 8, 8, count, 4]."""
    banks = [[_kernel(group, n) for n in range(count)] for group in range(len(groups()))]
    return np.moveaxis(np.array(banks, np.float32), 1, 3)


def _histograms(residual: Array, bank: Array, absolute: Array) -> Array:
    """The shares [6, kernels] of the projections that lie in each unit from -3 to 3."""
    h, w = (side - _SIDE + 1 for side in residual.shape)
    padded = jnp.pad(residual, ((0, -h % _ROWS), (0, 0)))
    shifts = 5 * np.arange(_BINS, dtype=np.int32)[:, None, None]

    def count(top: Array) -> Array:
        strip = lax.dynamic_slice_in_dim(padded, top, _ROWS + _SIDE - 1)
        packed = jnp.int32(0)
        for row, values in enumerate(residuals(strip[None, ..., None], bank)[0]):
            bins = jnp.floor(jnp.where(absolute, jnp.abs(values), values)).astype(jnp.int32) + 3
            packed += jnp.where((bins >= 0) & (bins < _BINS) & (top + row < h), 1 << 5 * bins, 0)
        return packed

    packed = lax.map(count, np.arange(0, h, _ROWS))
    return (packed[:, None] >> shifts[None] & 31).sum(0).sum(1) / (h * w)


@functools.partial(jax.jit, static_argnames="projections")
def features(image: Array, projections: int = PROJECTIONS) -> Array:
    """For an image [H, W], 234 features for each projection: 12,870 in all."""
    planes = residual_planes(image) / TWELFTHS
    planes, bank = jnp.concatenate([planes, -planes]), jnp.asarray(kernels(projections))

    linear = np.array([group.is_linear for group in groups()])

    def add(axis: int, border: int, totals: Array, scan: tuple[Array, Array]) -> tuple[Array, None]:
        least = planes[scan[1]].min(0)[border:-border, border:-border]
        own = bank[scan[0]].reshape(_SIDE, _SIDE, 1, -1)
        own, absolute = own if axis else own.swapaxes(0, 1), jnp.asarray(linear)[scan[0]]
        shares = _histograms(least, own, absolute).reshape(_BINS, -1, 4).mean(-1)
        return totals.at[scan[0]].add(shares.T), None

    totals = jnp.zeros((len(groups()), projections, _BINS))
    for axis, border in np.ndindex(2, 2):
        step = functools.partial(add, axis, border + 1)
        totals, _ = lax.scan(step, totals, scans(axis, border + 1))
    return jnp.concatenate([totals[~linear].ravel(), totals[linear, :, _BINS // 2 :].ravel()])
