"""Writing values into modes of a carrier's blocks, and reading them back after damage.

A container never holds 0 or 255 where it carries data, so those two values mark what is lost.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import product
from redjax.hiding.format.layout import carrier_grid
from redjax.ops.filters import box_mean

_ROUNDS = 14
_BLOCKS_AT_ONCE = 4096
# A 0 or 255 that is closer than this to what its neighbours predict is clipped noise.
_IMPULSE = 10


def used_blocks(image: Array) -> Array:
    """The blocks [blocks, 192] of an RGB image that can carry data, in its own dtype."""
    rows, columns = carrier_grid(*image.shape[:2])
    return blocks.split(image[: 8 * rows, : 8 * columns]).reshape(-1, blocks.MODES)


def _nearest_block(basis: np.ndarray, samples: Array, values: Array, used: Array) -> Array:
    """The samples nearest to a block's that lie in 1..254 and whose used modes are `values`.

    This is accelerated gradient ascent on the dual problem. Without clipping, one round is exact.
    """
    start = samples.astype(jnp.float32)

    def attempt(change: Array) -> Array:
        return (start + product(change, basis)).clip(1, 254)

    def improve(round_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        change, previous = state
        ahead = change + round_ / (round_ + 3) * (change - previous)
        return ahead + used * (values - product(attempt(ahead), basis.T)), change

    first = used * (values - product(start, basis.T))
    change, _ = lax.fori_loop(0, _ROUNDS, improve, (first, first))
    return attempt(change).round().astype(jnp.uint8)


def write(carrier: Array, modes: tuple[int, ...], values: Array, used: Array) -> Array:
    """The uint8 container [H, W, 3] whose `modes` hold `values` [blocks, modes] where `used`."""
    basis = blocks.BASIS[list(modes)]
    written = lax.map(
        lambda block: _nearest_block(basis, *block),
        (used_blocks(carrier), values, used),
        batch_size=_BLOCKS_AT_ONCE,
    )
    area = blocks.join(written.reshape(*carrier_grid(*carrier.shape[:2]), -1))
    return lax.dynamic_update_slice(carrier.astype(jnp.uint8), area, (0, 0, 0))


def _repair(strip: Array) -> tuple[Array, Array]:
    """Fill the lost samples of one row of blocks [10, W + 2, 3], which has a margin of one.

    Returns its blocks [W/8, 192], and the share [W/8] of each that was lost.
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
    guess = around + ((x - around) * known).sum(0) / jnp.maximum(known.sum(0), 1)
    lost = ~known & (jnp.abs(x - guess) > _IMPULSE)
    repaired = jnp.moveaxis(jnp.where(lost, guess, x), 0, -1)
    return blocks.split(repaired)[0], lost.reshape(3, 8, -1, 8).mean((0, 1, 3))


def read(container: Array) -> tuple[Array, Array]:
    """Every mode [blocks, 192] of a container [H, W, 3], and each block's lost share [blocks]."""
    rows, columns = carrier_grid(*container.shape[:2])
    padded = jnp.pad(container[: 8 * rows, : 8 * columns], ((1, 1), (1, 1), (0, 0)))

    def strip(row: Array) -> tuple[Array, Array]:
        samples, lost = _repair(lax.dynamic_slice_in_dim(padded, 8 * row, 10))
        return product(samples, blocks.BASIS.T), lost

    modes, lost = lax.map(strip, jnp.arange(rows), batch_size=max(_BLOCKS_AT_ONCE // columns, 1))
    return modes.reshape(-1, blocks.MODES), lost.ravel()
