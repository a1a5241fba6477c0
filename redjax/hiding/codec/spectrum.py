"""From a secret to the values that are sent, and back.

An analogue link loses least when each value's power goes as the square root of its variance. The
variance has a fixed part, which falls with frequency, and a local part, which the energy of a
group of modes in a block shows. Scaling a group by a power of its own energy can be undone from
the result alone, so no side information is sent.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import ACROSS, COLOUR, DOWN, MODES, product
from redjax.ops import dct

IS_MEAN = blocks.IS_MEAN.reshape(1, 1, 1, MODES)
# Coarse brightness, fine brightness, and colour. The block means are in no group.
_GROUP = np.where(COLOUR > 0, 2, DOWN + ACROSS > 4)
_MEMBERS = (np.eye(3)[_GROUP] * ~blocks.IS_MEAN[:, None]).astype(np.float32)
_MODE_SIZE = blocks.typical_size(DOWN + ACROSS + 0.5, COLOUR).reshape(IS_MEAN.shape)
# No coefficient of the block means is sent much larger than this: it would show as a speck.
_LARGEST_MEAN = 200
# These few parameters are logarithms, and need larger steps than the kernels.
_PACE = 4
# The variance of a value that was not received.
UNKNOWN = 1e4


def _mean_sizes(rows: int, columns: int) -> np.ndarray:
    down, across, colour = np.ogrid[:rows, :columns, :3]
    colour = colour[None]
    return blocks.typical_size(down / rows + across / columns + 1 / max(rows, columns), colour)


def _transform_means(means: Array, inverse: bool = False) -> Array:
    """The DCT of the whole picture of block means [N, rows, columns, 3]."""
    down, across = (dct.basis(side).astype(np.float32) for side in means.shape[1:3])
    down, across = (down.T, across.T) if inverse else (down, across)
    # Colour goes first. With it between the two sides, XLA's GPU compiler finds no tiling.
    means = product(jnp.moveaxis(means, -1, 1), across.T)
    return product(means.swapaxes(2, 3), down.T).transpose(0, 3, 2, 1)


def with_means(modes: Array, means: Array) -> Array:
    """Modes [N, rows, columns, 192], with the three means replaced."""
    return jnp.where(IS_MEAN, means.repeat(64, -1), modes)


def _group_mean(values: Array, weights: Array) -> Array:
    """Each mode's weighted mean over its group, or 1 if the group has no weight."""
    mean = (product(values * weights, _MEMBERS) + 1e-6) / (product(weights, _MEMBERS) + 1e-6)
    return product(mean, _MEMBERS.T) + IS_MEAN


class Spectrum(nn.Module):
    """The linear path's scaling. Arrays are [N, rows, columns, 192].

    A unit value is a coefficient over its typical size, after its group's energy is flattened.
    """

    def setup(self) -> None:
        self.log_power = self.param("log_power", nn.initializers.zeros, (MODES,))
        self.log_floor = self.param("log_floor", nn.initializers.zeros, (3,))
        self.log_prior = self.param("log_prior", nn.initializers.zeros, (3,))

    def _floor(self) -> Array:
        """The group energy below which no more is gained by amplifying."""
        return 0.02 * jnp.exp(_PACE * self.log_floor)[_GROUP].reshape(IS_MEAN.shape)

    def amplitudes(self, rows: int, columns: int) -> Array:
        """The factor from unit values to sent values."""
        means = np.minimum(np.sqrt(_mean_sizes(rows, columns)), _LARGEST_MEAN)
        return with_means(jnp.sqrt(_MODE_SIZE), jnp.asarray(means)) * jnp.exp(
            _PACE * self.log_power.reshape(IS_MEAN.shape)
        )

    def to_units(self, secret: Array, sent: Array) -> Array:
        """Secrets [N, H, W, 3] on 0..255 to unit values, given which of them will be `sent`."""
        modes = blocks.analyse(secret.astype(jnp.float32) - 128)
        means = _transform_means(modes[..., ::64]) / _mean_sizes(*modes.shape[1:3])
        relative = modes / _MODE_SIZE
        energy = _group_mean(relative**2, sent.astype(jnp.float32))
        return with_means(relative * lax.rsqrt(jnp.sqrt(energy + self._floor())), means)

    def restore_means(self, units: Array, noise: Array) -> tuple[Array, Array]:
        """The block means, from their Wiener-filtered DCT, and their error's variance."""
        units, noise = units[..., ::64], noise[..., ::64]
        prior, sizes = (
            2 * jnp.exp(_PACE * self.log_prior[None, None, None]),
            _mean_sizes(*units.shape[1:3]),
        )
        trust = prior / (prior + noise)
        variance = (trust * noise * sizes**2).mean((1, 2), keepdims=True)
        means = _transform_means(units * trust * sizes, inverse=True)
        return means, jnp.broadcast_to(variance, means.shape)

    def unflatten(self, units: Array, noise: Array) -> tuple[Array, Array]:
        """From received unit values and their noise's variance: their own, and their scale."""
        weights = 1 / (1 + noise) ** 2 * (noise < UNKNOWN / 2)
        excess, level = _group_mean(units**2 - noise, weights), _group_mean(noise, weights)
        # A soft maximum with zero: an energy that the noise hides is small, but not nothing.
        variance = (excess + jnp.sqrt(excess**2 + (0.25 * level / (1 + level)) ** 2 + 1e-12)) / 2
        variance = jnp.maximum(variance, 1e-6)
        root = (variance + jnp.sqrt(variance**2 + 4 * self._floor())) / 2
        return variance, jnp.sqrt(root) * _MODE_SIZE
