"""Which modes of a carrier's blocks are written, for each kind of model and of carrier.

These tables are part of the container format: a released one never changes.
"""

import dataclasses
import functools

import numpy as np

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import ACROSS, COLOUR, DOWN, IS_MEAN, MODES


@dataclasses.dataclass(frozen=True)
class Profile:
    """Where a container's values lie, and how they are written.

    Attributes:
        header: The modes that hold the header.
        slots: The modes that hold the secret. Its coarsest parts take the first.
        chips: The header's values per byte, in a 256 px carrier.
        amplitude: Their size.
        copied: How many coefficients, per 16 blocks of the secret, go in all four quadrants.
        step: How many of the last slots each step of a header's `dropped_modes` leaves out.
        removed: The share of the carrier's content that is taken out of a mode. The rest is noise.
        channels: Of the carrier: 1 or 3.
        deep: The carrier has more than 8 bits.
        periods: One for each of `modes`, or none. A mode with a period holds its value modulo
            that period, so it moves by at most half of it, whatever the carrier had there.
    """

    header: tuple[int, ...]
    slots: tuple[int, ...]
    chips: int
    amplitude: float
    copied: int
    step: int = 0
    removed: float = 1
    channels: int = 3
    deep: bool = False
    periods: tuple[int, ...] = ()

    @property
    def modes(self) -> tuple[int, ...]:
        """Every mode that is written: the slots, and then the header's."""
        return self.slots + self.header

    @functools.cached_property
    def basis(self) -> np.ndarray:
        """The patterns [modes, samples] of `modes`."""
        return blocks.BASES[self.channels][list(self.modes)]


def _modes(colour: int, *places: tuple[int, int]) -> tuple[int, ...]:
    return tuple(64 * colour + 8 * u + v for u, v in places)


def _periods(slots: int, header: int) -> tuple[int, ...]:
    """The first slots hold the largest values. A header's two chips lie half a period apart."""
    return (*[600] * 6, *[128] * 6, *[48] * slots)[:slots] + (14,) * header


# Photographs have least in their finest colour detail, so overwriting it costs least.
_BY_WEAKNESS = np.lexsort((np.arange(MODES), DOWN * ACROSS, -(DOWN + ACROSS + 2 * COLOUR)))
_WEAK_COLOUR = tuple(int(mode) for mode in _BY_WEAKNESS if COLOUR[mode] and not IS_MEAN[mode])
_WEAK_GREY = tuple(int(mode) for mode in _BY_WEAKNESS if not COLOUR[mode] and not IS_MEAN[mode])

# JPEG removes that detail, and PCA whatever is fine in both directions. These survive both, and
# are still weak enough to overwrite.
_STURDY = (
    *_modes(0, (0, 5), (2, 4), (0, 7), (1, 7), (1, 6), (7, 0)),
    *_modes(2, (0, 1), (1, 0)),
    *_modes(0, (2, 7), (7, 1), (3, 7), (7, 2)),
)

# The header outlasts noise of 5 grey levels, by when the secret is little but a blur.
FINE = Profile(_WEAK_COLOUR[:4], _WEAK_COLOUR[4:104], 128, amplitude=3.5, copied=12, step=6)
# The chips are about half a step of JPEG at quality 75, so most keep their sign.
ROBUST = Profile(
    _modes(0, (0, 6), (5, 1)), _STURDY + _WEAK_COLOUR[:14], 64, 24, copied=1, removed=0.85
)
_FINE_GREY = Profile(_WEAK_GREY[:2], _WEAK_GREY[2:50], 64, 3.5, copied=4, step=6, channels=1)
# A brightness mode of a colour block is the root of 3 times that of the same block in grey.
_ROBUST_GREY = dataclasses.replace(
    ROBUST, slots=tuple(mode for mode in _STURDY if mode < 64), amplitude=14, channels=1
)
# A CT slice has detail of tens of units in every mode, which periods leave in place.
_DEEP = dataclasses.replace(FINE, copied=1, step=0, deep=True, periods=_periods(100, 4))
_DEEP_GREY = dataclasses.replace(
    _FINE_GREY, slots=_WEAK_GREY[2:], copied=1, step=0, deep=True, periods=_periods(61, 2)
)
# A network that writes pixels uses every mode, so only the header is added, by a small change.
PIXELS = dataclasses.replace(FINE, slots=(), copied=0, step=0, periods=_periods(0, 4))

# A container names its profile by its place here. Format 1 has the first two.
PROFILES = FINE, ROBUST, _FINE_GREY, _ROBUST_GREY, _DEEP, _DEEP_GREY, PIXELS


def for_carrier(profile: Profile, channels: int, deep: bool) -> Profile:
    """What a model that was trained with `FINE` or `ROBUST` uses in a carrier of this kind."""
    if deep:
        return _DEEP if channels == 3 else _DEEP_GREY
    return profile if channels == 3 else {FINE: _FINE_GREY, ROBUST: _ROBUST_GREY}[profile]
