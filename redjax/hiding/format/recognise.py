"""Telling, without a key, that a picture is a container."""

import math

import numpy as np

from redjax.hiding.format import blocks
from redjax.hiding.format.layout import carrier_grid, header_size
from redjax.hiding.format.profiles import PROFILES

# The header is looked for in a central square of at most so many blocks a side.
_HEADER_BLOCKS = 64


def holds_container(pixels: np.ndarray) -> bool:
    """Whether the stored colour values [H, W, C] of a frame hold the header of a container."""
    profile = PROFILES["dra"]
    if pixels.dtype != np.uint8 or pixels.shape[2] != 3 or min(pixels.shape[:2]) < 128:
        return False
    grid = np.array(pixels.shape[:2]) // 8
    rows, columns = 8 * np.minimum(grid, _HEADER_BLOCKS)
    top, left = 8 * (np.maximum(grid - _HEADER_BLOCKS, 0) // 2)
    square = pixels[top : top + rows, left : left + columns].astype(np.float32)
    samples = blocks.split(square).reshape(-1, blocks.MODES)  # type: ignore[arg-type]
    values = samples @ blocks.BASIS[list(profile.header)].T / profile.amplitude
    off_size = np.abs(np.abs(values) - 1)
    on_peak, beside = (off_size < 0.15).mean(0), (np.abs(off_size - 0.375) < 0.075).mean(0)
    count = math.prod(carrier_grid(*pixels.shape[:2]))
    chips = header_size(profile, count) / (count * len(profile.header))
    return bool(np.all((on_peak - beside > 0.55 * chips) & (on_peak > 2 * beside)))
