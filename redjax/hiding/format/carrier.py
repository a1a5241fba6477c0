"""Writing values into modes of a carrier's blocks, and reading them back after damage.

Pictures are [H, W, 1 or 3], on 0..peak. An 8-bit container never holds 0 or 255 where it carries
data, so those two values mark what is lost.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import product
from redjax.hiding.format.layout import carrier_grid
from redjax.hiding.format.profiles import Profile
from redjax.ops.filters import Values, box_mean

# Enough for the worst case, a white carrier, whose every block clips.
_ROUNDS = 14
# Steps of conjugate gradients. They start from the neighbours' guess, and so few are needed.
_MENDING_STEPS = 8
_BLOCKS_AT_ONCE = 4096
# A 0 or 255 that is closer than this to what its neighbours predict is clipped noise.
_IMPULSE = 10


class Reading(NamedTuple):
    """Every mode [..., blocks, 64 C] of a container, and each block's lost share [..., blocks]."""

    modes: Array
    lost: Array

    def trust(self) -> Array:
        """Weights [..., blocks, 1] that pick the least damaged blocks, for statistics."""
        return (1 - self.lost[..., None]) ** 8 + 1e-9

    def energies(self) -> Array:
        """The mean square [..., 1, 64 C] of each mode."""
        trust = self.trust()
        return (self.modes**2 * trust).sum(-2, keepdims=True) / trust.sum(-2, keepdims=True)


def used_blocks(image: Array) -> Array:
    """The blocks [blocks, 64 C] of an image that can carry data, in its own dtype."""
    rows, columns = carrier_grid(*image.shape[:2])
    return blocks.split(image[: 8 * rows, : 8 * columns]).reshape(rows * columns, -1)


def content(profile: Profile, carrier: Array) -> Array:
    """What a carrier has in the profile's modes [blocks, modes]."""
    return product(used_blocks(carrier).astype(jnp.float32), profile.basis.T)


def wrapped(values: Values, periods: tuple[int, ...]) -> Values:
    """Values [..., modes], each brought within half its period of zero, if there are any."""
    if not periods:
        return values
    period = np.array(periods, np.float32).reshape(*[1] * (values.ndim - 1), -1)
    return values - period * (values / period).round()


def slot_values(profile: Profile, modes: Values) -> Values:
    """What the slots [..., slots] hold, from all of a block's modes."""
    return wrapped(modes[..., list(profile.slots)], profile.periods[: len(profile.slots)])


def header_values(profile: Profile, modes: Values) -> Values:
    """What the header's modes hold, from all of a block's."""
    return wrapped(modes[..., list(profile.header)], profile.periods[len(profile.slots) :])


def _nearest_block(
    profile: Profile, peak: ArrayLike, samples: Array, values: Array, used: Array
) -> Array:
    """The samples nearest to a block's that lie in the range and whose used modes hold `values`.

    This is accelerated gradient ascent on the dual problem. Without clipping, one round is exact.
    """
    start, basis = samples.astype(jnp.float32), profile.basis
    low, high = (0, peak) if profile.deep else (1, 254)
    own = product(start, basis.T)
    first = used * wrapped(values - profile.removed * own, profile.periods)
    if profile.deep:  # Nearly every mode is in use, so the mean must do most of the moving.
        free = start + product(first, basis)
        start += jnp.maximum(low - free.min(), 0) - jnp.maximum(free.max() - high, 0)

    def attempt(change: Array) -> Array:
        return (start + product(change, basis)).clip(low, high)

    def improve(round_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        change, previous = state
        ahead = change + round_ / (round_ + 3) * (change - previous)
        return ahead + used * (own + first - product(attempt(ahead), basis.T)), change

    change, _ = lax.fori_loop(0, _ROUNDS, improve, (first, first))
    return attempt(change).round().astype(jnp.uint16 if profile.deep else jnp.uint8)


def write(
    profile: Profile, carrier: Array, values: Array, used: Array, peak: ArrayLike = 255
) -> Array:
    """The container whose modes hold `values` [blocks, modes] where `used`: uint8, or uint16."""
    written = lax.map(
        lambda block: _nearest_block(profile, peak, *block),
        (used_blocks(carrier), values, used),
        batch_size=_BLOCKS_AT_ONCE,
    )
    area = blocks.join(written.reshape(*carrier_grid(*carrier.shape[:2]), -1))
    return lax.dynamic_update_slice(carrier.astype(area.dtype), area, (0, 0, 0))


def _repair(strip: Array) -> tuple[Array, Array]:
    """Fill the lost samples of one row of blocks [10, W + 2, C], which has a margin of one.

    Returns its blocks [W/8, 64 C], and which of their samples were lost.
    """
    planes = jnp.moveaxis(strip.astype(jnp.float32), -1, 0)
    intact = (planes > 0) & (planes < 255)
    whole = intact.all(0, keepdims=True).astype(jnp.float32)
    x, known = planes[:, 1:-1, 1:-1], intact[:, 1:-1, 1:-1]

    def local_sum(field: Array) -> Array:
        """Over the 3x3 neighbours and, weakly, the block: for pixels whose neighbours are lost."""
        per_block = field[:, 1:-1, 1:-1].reshape(len(field), 8, -1, 8).mean((1, 3))
        return box_mean(field, 3) + 0.01 * per_block.repeat(8, -1)[:, None]

    around = (local_sum(planes * whole) + 128e-6) / (local_sum(whole) + 1e-6)
    # The channels that are left say how far the pixel's brightness is from its neighbours'.
    guess = around + (((x - around) * known).sum(0) / jnp.maximum(known.sum(0), 1))[None]
    lost = ~known & (jnp.abs(x - guess) > _IMPULSE)
    repaired, marks = (jnp.moveaxis(y, 0, -1) for y in (jnp.where(lost, guess, x), lost))
    return blocks.split(repaired)[0], blocks.split(marks)[0]


def _likeliest(modes: Array, lost: Array, basis: np.ndarray, energies: Array) -> Array:
    """Change the `lost` samples so that modes [blocks, 64 C] are likeliest, by their energies."""

    def pull(x: Array) -> Array:
        return lost * product(x / energies, basis)

    def descend(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        modes, residual, direction = state
        change, size = product(direction, basis.T), (residual**2).sum(1, keepdims=True) + 1e-12
        step = size / ((change**2 / energies).sum(1, keepdims=True) + 1e-9)
        residual -= step * pull(change)
        turn = (residual**2).sum(1, keepdims=True) / size
        return modes + step * change, residual, residual + turn * direction

    first = -pull(modes)
    return lax.fori_loop(0, _MENDING_STEPS, descend, (modes, first, first))[0]


def read(container: Array, energies: Array | None = None) -> Reading:
    """The modes of a container. Lost samples are guessed from their neighbours.

    Given the `energies` [1, 64 C] of a first reading, they then move to their likeliest values.
    """
    rows, columns = carrier_grid(*container.shape[:2])
    basis = blocks.BASES[container.shape[2]]
    if container.dtype == jnp.uint16:
        modes = product(used_blocks(container).astype(jnp.float32), basis.T)
        return Reading(modes, jnp.zeros(len(modes)))
    padded = jnp.pad(container[: 8 * rows, : 8 * columns], ((1, 1), (1, 1), (0, 0)))

    def strip(row: Array) -> tuple[Array, Array]:
        samples, lost = _repair(lax.dynamic_slice_in_dim(padded, 8 * row, 10))
        modes = product(samples, basis.T)
        return modes if energies is None else _likeliest(modes, lost, basis, energies), lost.mean(1)

    modes, lost = lax.map(strip, jnp.arange(rows), batch_size=max(_BLOCKS_AT_ONCE // columns, 1))
    return Reading(modes.reshape(rows * columns, -1), lost.ravel())
