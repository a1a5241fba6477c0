"""Which modes of the carrier's blocks each of our models writes to.

These tables are part of the container format: a released one never changes.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from redjax.hiding.format.blocks import ACROSS, COLOUR, DOWN, IS_MEAN, MODES


@dataclasses.dataclass(frozen=True)
class Profile:
    """Where one model writes, and how.

    Attributes:
        header: The modes that hold the header.
        slots: The modes that hold the secret. Its coarsest parts take the first.
        chips: The header's values per byte, in a 256 px carrier.
        amplitude: Their size.
        copied: How many coefficients, per 16 blocks of the secret, go in all four quadrants.
        step: How many of the last slots each step of a header's `dropped_modes` leaves out.
        removed: The share of the carrier's content that is taken out of a mode. The rest is noise.
    """

    header: tuple[int, ...]
    slots: tuple[int, ...]
    chips: int
    amplitude: float
    copied: int
    step: int
    removed: float

    def in_use(self, dropped_modes: ArrayLike) -> Array:
        """Which of the slots [..., slots] are written at each `dropped_modes` [...]."""
        return (
            jnp.arange(len(self.slots))
            < len(self.slots) - self.step * jnp.asarray(dropped_modes)[..., None]
        )


def _modes(colour: int, *places: tuple[int, int]) -> tuple[int, ...]:
    return tuple(64 * colour + 8 * u + v for u, v in places)


# Photographs have least in their finest colour detail, so overwriting it costs least.
_BY_WEAKNESS = np.lexsort((np.arange(MODES), DOWN * ACROSS, -(DOWN + ACROSS + 2 * COLOUR)))
_WEAK_COLOUR = tuple(int(mode) for mode in _BY_WEAKNESS if COLOUR[mode] and not IS_MEAN[mode])

# JPEG removes that detail, and PCA whatever is fine in both directions. These survive both, and
# are still weak enough to overwrite.
_STURDY = (
    *_modes(0, (0, 5), (2, 4), (0, 7), (1, 7), (1, 6), (7, 0)),
    *_modes(2, (0, 1), (1, 0)),
    *_modes(0, (2, 7), (7, 1), (3, 7), (7, 2)),
)

PROFILES = {
    "dra": Profile(
        header=_WEAK_COLOUR[:4],
        slots=_WEAK_COLOUR[4:104],
        chips=128,
        amplitude=3.5,
        copied=12,
        step=6,
        removed=1,
    ),
    "dra_robust": Profile(
        header=_modes(0, (0, 6), (5, 1)),
        slots=_STURDY + _WEAK_COLOUR[:14],
        chips=64,
        amplitude=24,
        copied=1,
        step=0,
        removed=0.85,
    ),
}
