"""Telling, without a key, that a picture is a container. It takes milliseconds at any size."""

import math

import numpy as np

from redjax.hiding.format import header
from redjax.hiding.format.carrier import wrapped
from redjax.hiding.format.layout import SMALLEST_CARRIER, carrier_grid
from redjax.hiding.format.profiles import FINE, PROFILES, ROBUST, Profile

# So many of a large container's repeats are as sure as all of them, unless it is damaged.
_REPEATS = 2
# Format 1's header is looked for in a central square of at most so many blocks a side.
_SEARCHED_BLOCKS = 64
# And first in so many of those blocks, which rules out nearly every other picture.
_GLANCED_BLOCKS = 128


def _header_modes(
    pixels: np.ndarray, profile: Profile, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The header's modes [..., modes] of the blocks at `rows` and `columns`, in units of a chip."""
    h, w, c = pixels.shape
    blocks = pixels[: h // 8 * 8, : w // 8 * 8].reshape(h // 8, 8, w // 8, 8, c)
    samples = blocks[rows, :, columns].astype(np.float32)
    samples = samples if profile.channels == c else np.einsum("...c->...", samples) / c
    count = len(profile.slots)
    values = np.einsum("bs,ms->bm", samples.reshape(rows.size, -1), profile.basis[count:])
    return wrapped(values, profile.periods[count:]).reshape(*rows.shape, -1) / profile.amplitude


def _chips(pixels: np.ndarray, profile: Profile, places: np.ndarray) -> np.ndarray:
    """What the first repeats of some `header.places` hold."""
    blocks, modes = np.divmod(places[0, :_REPEATS], len(profile.header))
    columns = carrier_grid(*pixels.shape[:2])[1]
    values = _header_modes(pixels, profile, *np.divmod(blocks, columns))
    return np.take_along_axis(values, modes[..., None], -1)[..., 0]


def _has_preamble(pixels: np.ndarray, profile: Profile) -> bool:
    places = header.places(profile, carrier_grid(*pixels.shape[:2]))
    if not header.may_start_preamble(_chips(pixels, profile, places[:, :, :1])):
        return False
    return header.read_preamble(_chips(pixels, profile, places), profile) is not None


def _has_format_1_peak(pixels: np.ndarray, profile: Profile) -> bool:
    """With any key, format 1's header sets a known share of its modes to plus or minus one size.

    A photograph's values have no such peak, though a JPEG file's steps can fall on `ROBUST`'s.
    """
    grid = np.array(carrier_grid(*pixels.shape[:2]))
    first = np.maximum(grid - _SEARCHED_BLOCKS, 0) // 2
    rows, columns = np.indices(np.minimum(grid, _SEARCHED_BLOCKS)).reshape(2, -1) + first[:, None]
    count = math.prod(grid.tolist())
    share = header.chip_count(profile, count, parts=1) / (count * len(profile.header))

    def shares(step: int) -> tuple[np.ndarray, np.ndarray]:
        """In two ranges of equal width: on the peak, which rounding blurs, and on its sides."""
        off = np.abs(np.abs(_header_modes(pixels, profile, rows[::step], columns[::step])) - 1)
        return (off < 0.15).mean(0), (np.abs(off - 0.375) < 0.075).mean(0)

    if np.subtract(*shares(len(rows) // _GLANCED_BLOCKS | 1)).mean() < 0.25 * share:
        return False
    on_peak, beside = shares(1)
    return bool(np.all((on_peak - beside > 0.55 * share) & (on_peak > 2 * beside)))


def holds_container(pixels: np.ndarray) -> bool:
    """Whether the stored colour values [H, W, C] of a frame are those of a container."""
    channels, deep = pixels.shape[2], pixels.itemsize > 1
    if channels not in (1, 3) or min(pixels.shape[:2]) < SMALLEST_CARRIER:
        return False
    possible = (p for p in PROFILES if p.deep == deep and p.channels <= channels)
    if any(_has_preamble(pixels, profile) for profile in possible):
        return True
    return channels == 3 and not deep and _has_format_1_peak(pixels, FINE)


def may_hold_secret(pixels: np.ndarray, key: str) -> bool:
    """As `holds_container`, but also true on weaker signs of format 1, and if `key` opens one."""
    if holds_container(pixels):
        return True
    if pixels.shape[2] != 3 or pixels.itemsize > 1:
        return False
    grid = carrier_grid(*pixels.shape[:2])
    return _has_format_1_peak(pixels, ROBUST) or any(
        header.read_header(_chips(pixels, profile, header.places(profile, grid, each, 1)), each, 1)
        for profile in (FINE, ROBUST)
        for each in {key, ""}
    )
