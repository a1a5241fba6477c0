"""Costs from Daubechies-8 wavelet residuals: S-UNIWARD, J-UNIWARD and WOW.

Holub, Fridrich and Denemark, "Universal Distortion Function for Steganography in an Arbitrary
Domain", 2014; Holub and Fridrich, "Designing Steganographic Distortion Using Directional
Filters", 2012.
"""

import functools
import operator
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import pywt
from jax import Array, lax

from redjax.ops import dct
from redjax.ops.filters import correlate
from redjax.stego.cover import WET, Cover

# The low-pass and high-pass filters. The authors' spatial code convolves with them, and their
# JPEG code correlates.
_JPEG_BANK = np.array(pywt.Wavelet("db8").filter_bank[:2])
_SPATIAL_BANK = _JPEG_BANK[:, ::-1]
# The vertical and horizontal filter of each band.
_BANDS = np.array([[0, 1], [1, 0], [1, 1]])
REACH = _JPEG_BANK.shape[1] - 1
_Gather = Callable[[Array, np.ndarray, int], Array]


def _magnitudes(padded: Array, bank: np.ndarray) -> list[Array]:
    low, high = bank

    def highpass(x: Array, axis: int) -> Array:
        # Differences are exact, so flat areas give 0 and 16-bit values lose nothing.
        return correlate(jnp.diff(x, axis=axis), -np.cumsum(high)[:-1], axis)

    across, down = highpass(padded, 1), highpass(padded, 0)
    residuals = correlate(across, low, 0), correlate(down, low, 1), highpass(across, 0)
    return [jnp.abs(residual) for residual in residuals]


def _gather_pixels(field: Array, taps: np.ndarray, axis: int) -> Array:
    """Along one axis, sum a field over the residuals that a pixel moves, by how far it does."""
    return correlate(field, np.abs(taps[::-1]), axis)


def _gather_modes(field: Array, taps: np.ndarray, axis: int) -> Array:
    """As `_gather_pixels`, for the eight DCT modes of each block."""
    impact = np.abs([np.convolve(mode, taps[::-1]) for mode in dct.basis()]).astype(np.float32)
    # The 23 residuals that a block moves lie in three blocks.
    parts = np.pad(impact, ((0, 0), (0, 1))).reshape(8, 3, 8)
    height, width = field.shape
    if axis == 0:
        blocks = field.reshape(-1, 8, width)
        count = len(blocks) - 2
        terms = (
            parts[None, :, t // 8, t % 8, None] * blocks[t // 8 :, t % 8, None][:count]
            for t in range(impact.shape[1])
        )
        return jnp.reshape(functools.reduce(operator.add, terms), (-1, width))
    sums = [
        jnp.dot(field.reshape(-1, 8), part.T, precision=lax.Precision.HIGHEST).reshape(
            height, width
        )
        for part in parts.swapaxes(0, 1)
    ]
    return sums[0][:, :-16] + sums[1][:, 8:-8] + sums[2][:, 16:]


def _gather_sum(fields: list[Array], bank: np.ndarray, gather: _Gather) -> Array:
    """The sum over the bands of a field gathered down and across. Two bands share a filter."""
    low, high = bank
    a, b, c = (
        gather(field, bank[down], 0) for field, (down, _) in zip(fields, _BANDS, strict=True)
    )
    return gather(a + c, high, 1) + gather(b, low, 1)


def suniward_cost(cover: Cover) -> Array:
    """S-UNIWARD's cost [H, W], with sigma 1."""
    magnitudes = _magnitudes(cover.mirror(cover.values, REACH), _SPATIAL_BANK)
    return _gather_sum(
        [1 / (magnitude + 1) for magnitude in magnitudes], _SPATIAL_BANK, _gather_pixels
    )


def wow_cost(cover: Cover) -> Array:
    """WOW's cost [H, W], with p = -1."""
    magnitudes = _magnitudes(cover.mirror(cover.values, REACH), _SPATIAL_BANK)
    a, b, c = (
        _gather_pixels(_gather_pixels(field, down, 0), across, 1)
        for field, (down, across) in zip(magnitudes, _SPATIAL_BANK[_BANDS], strict=True)
    )
    return jnp.minimum(1 / a + 1 / b + 1 / c, WET)


def juniward_cost(cover: Cover, fix_off_by_one: bool = False) -> Array:
    """J-UNIWARD's cost [H, W], with sigma 2^-6, from the rounded pixels as in the authors' code.

    That code reads each block's residuals one pixel too far down and right (Lorch, "Off-
    by-One Implementation Error in J-UNIWARD", 2023). Published results have that shift.
    """
    assert cover.table is not None
    pixels = dct.decode(cover.values, cover.table).astype(jnp.float32)
    return cost_of_modes(cover, pixels, fix_off_by_one)


def cost_of_modes(cover: Cover, pixels: Array, fix_off_by_one: bool = False) -> Array:
    """`juniward_cost`, given the cover's decompressed `pixels` [H, W]."""
    assert cover.table is not None
    padded = cover.mirror(pixels, REACH + 2)
    padded = padded[2:-1, 2:-1] if fix_off_by_one else padded[3:, 3:]
    magnitudes = _magnitudes(padded, _JPEG_BANK)
    cost = _gather_sum([1 / (each + 2**-6) for each in magnitudes], _JPEG_BANK, _gather_modes)
    return cost * dct.tiled(cover.table.astype(jnp.float32), cost.shape)
