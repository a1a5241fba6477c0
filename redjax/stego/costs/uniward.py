"""Costs from Daubechies-8 wavelet residuals: S-UNIWARD, J-UNIWARD and WOW.

Holub, Fridrich and Denemark, "Universal Distortion Function for Steganography in an Arbitrary
Domain", 2014; Holub and Fridrich, "Designing Steganographic Distortion Using Directional
Filters", 2012.
"""

import jax.numpy as jnp
import numpy as np
import pywt
from jax import Array, lax

from redjax.ops import dct
from redjax.ops.filters import correlate, separable
from redjax.stego.cover import WET, Cover

# The low-pass and high-pass filters. The authors' spatial code convolves with them, and their
# JPEG code correlates.
_JPEG_BANK = np.array(pywt.Wavelet("db8").filter_bank[:2])
_SPATIAL_BANK = _JPEG_BANK[:, ::-1]
# The vertical and horizontal filter of each band.
_BANDS = np.array([[0, 1], [1, 0], [1, 1]])
REACH = _JPEG_BANK.shape[1] - 1


def _magnitudes(padded: Array, bank: np.ndarray) -> list[Array]:
    low, high = bank

    def highpass(x: Array, axis: int) -> Array:
        # Differences are exact, so flat areas give 0 and 16-bit values lose nothing.
        return correlate(jnp.diff(x, axis=axis), -np.cumsum(high)[:-1], axis)

    across, down = highpass(padded, 1), highpass(padded, 0)
    residuals = correlate(across, low, 0), correlate(down, low, 1), highpass(across, 0)
    return [jnp.abs(residual) for residual in residuals]


def _gather(fields: list[Array]) -> list[Array]:
    """For each band, sum a field over the coefficients that a pixel moves, by how far it does."""
    return [
        separable(field, np.abs(down[::-1]), np.abs(across[::-1]))
        for field, (down, across) in zip(fields, _SPATIAL_BANK[_BANDS], strict=True)
    ]


def suniward_cost(cover: Cover) -> Array:
    """S-UNIWARD's cost [H, W], with sigma 1."""
    magnitudes = _magnitudes(cover.mirror(cover.values, REACH), _SPATIAL_BANK)
    a, b, c = _gather([1 / (magnitude + 1) for magnitude in magnitudes])
    return a + b + c


def wow_cost(cover: Cover) -> Array:
    """WOW's cost [H, W], with p = -1."""
    a, b, c = _gather(_magnitudes(cover.mirror(cover.values, REACH), _SPATIAL_BANK))
    return jnp.minimum(1 / a + 1 / b + 1 / c, WET)


def _gather_modes(field: Array, taps: np.ndarray) -> Array:
    """Like `_gather` down the rows, for the eight DCT modes of each block. Transposes."""
    impact = np.abs([np.convolve(mode, taps[::-1]) for mode in dct.basis()]).astype(np.float32)
    blocks = field.reshape(-1, 8, field.shape[1])
    windows = jnp.concatenate([blocks[:-2], blocks[1:-1], blocks[2:, :7]], 1)
    modes = jnp.einsum("mt,btw->wbm", impact, windows, precision=lax.Precision.HIGHEST)
    return modes.reshape(field.shape[1], -1)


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
    a, b, c = (
        _gather_modes(_gather_modes(1 / (magnitude + 2**-6), down), across)
        for magnitude, (down, across) in zip(magnitudes, _JPEG_BANK[_BANDS], strict=True)
    )
    return (a + b + c) * dct.tiled(cover.table.astype(jnp.float32), a.shape)
