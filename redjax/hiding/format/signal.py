"""How strongly a secret's values are written: the error budget of a container, and its gain.

Arrays have a first axis that counts pictures.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.hiding.format.header import chip_count
from redjax.hiding.format.profiles import Profile

ROUNDING_VARIANCE = 1 / 12
# As many as the header's three bits can name.
_DROP_STEPS = 8
# However much overwriting the carrier costs, the secret gets this share of the allowed error.
_SMALLEST_SHARE = 0.45
# A small secret in a large carrier gets at most this many times the power it would in its own size.
_SPARE_POWER = 3
# No value is larger than this many times the allowed error's root: it would show as a speck.
_PEAK = 130
# A deep carrier gets the signal that an 8-bit one gets at about 41 dB, in its own stored units.
_DEEP_ERROR = 5
# A value stays this far from half its period, so that rounding does not wrap it round.
_WRAP_MARGIN = 2


class Signal(NamedTuple):
    """The two fields [N] of a header that say how the values were written."""

    gain: Array
    dropped_modes: Array

    def factor(self) -> Array:
        """The gain [N, 1, 1] that the code stands for: 16 codes to an octave, from 1/8 up."""
        return 2 ** (self.gain[:, None, None] / 16 - 3)


class Budget(NamedTuple):
    """How many steps of slots to leave out [N], and the energy [N] left for the secret."""

    dropped_modes: Array
    energy: Array


def in_use(profile: Profile, dropped_modes: Array) -> Array:
    """Which of the slots [N, 1, slots] are written."""
    count = len(profile.slots)
    return jnp.arange(count)[None, None] < count - profile.step * dropped_modes[:, None, None]


def _allowed_error(profile: Profile, psnr: float) -> float:
    return _DEEP_ERROR if profile.deep else 255**2 / 10 ** (psnr / 10)


def budget(
    profile: Profile, psnr: float, content: Array, used: Array, samples: int, secret_samples: int
) -> Budget:
    """Share out the error that `psnr` allows: to rounding, the header, removal, and the secret.

    Args:
        content: What the carriers have in the profile's modes [N, blocks, modes].
        used: The slots [blocks, slots] that the secret would take.
        samples, secret_samples: The sizes of a carrier and of a secret.
    """
    count, error = len(profile.slots), _allowed_error(profile, psnr)
    squares = (profile.removed * content * (not profile.deep)) ** 2
    chip_cost = squares[..., count:].mean((1, 2)) + profile.amplitude**2
    header_cost = chip_count(profile, len(used)) * chip_cost
    slot_costs = (squares[..., :count] * used[None]).sum(1)
    removal = (in_use(profile, jnp.arange(_DROP_STEPS)) * slot_costs[None]).sum(2)
    total = error * samples
    left = total - ROUNDING_VARIANCE * samples - header_cost[None] - removal
    dropped = (left[:-1] < _SMALLEST_SHARE * total).sum(0)
    energy = (left * (jnp.arange(_DROP_STEPS)[:, None] == dropped[None])).sum(0)
    return Budget(
        dropped,
        energy.clip(_SMALLEST_SHARE * total).clip(max=_SPARE_POWER * error * secret_samples),
    )


def amplify(profile: Profile, psnr: float, values: Array, allowed: Budget) -> tuple[Array, Signal]:
    """The slots' values [N, blocks, slots], made as strong as is allowed, and the code for that."""
    largest = np.full(len(profile.slots), _PEAK * _allowed_error(profile, psnr) ** 0.5)
    if profile.periods:
        largest = np.minimum(largest, np.array(profile.periods[: len(largest)]) / 2 - _WRAP_MARGIN)
    gain = jnp.minimum(
        jnp.sqrt(allowed.energy / ((values**2).sum((1, 2)) + 1e-9)),
        1 / (jnp.abs(values / largest[None, None]).max((1, 2)) + 1e-9),
    )
    code = (16 * (jnp.log2(gain) + 3)).clip(0, 127)
    signal = Signal(code + lax.stop_gradient(code.round() - code), allowed.dropped_modes)
    return values * signal.factor(), signal
