"""The learned half of our decoder, built from the paper's Haar, dense and DRA modules.

Every network starts by changing nothing, and changes a mode in proportion to its uncertainty.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from redjax.hiding.format import blocks
from redjax.hiding.format.blocks import MODES
from redjax.nn.modules import DRA, Conv, Dense, pixel_shuffle
from redjax.ops import haar


class ChannelEstimator(nn.Module):
    """Estimates the damage to each slot: it differs by attack, and is worst in busy blocks."""

    width: int
    slots: int

    @nn.compact
    def __call__(self, whole: Array, modes: Array, lost: Array) -> list[Array]:
        """Changes [N, blocks, slots] to the log gain and the log noise.

        Args:
            whole: Statistics [N, 1, 195] of the whole container.
            modes, lost: Each block's modes [N, blocks, 192], and lost share [N, blocks, 1].
        """
        local = jnp.concatenate([jnp.log1p(modes**2 / 16) / 8, 5 * lost], 2)
        x = nn.gelu(
            nn.Dense(self.width, name="whole")(whole) + nn.Dense(self.width, name="local")(local)
        )
        x = x + nn.gelu(nn.Dense(self.width, name="mix")(x))
        changes = nn.Dense(2 * self.slots, kernel_init=nn.initializers.zeros, name="out")(x)
        return jnp.split(4 * jnp.tanh(changes / 4), 2, 2)


class Shrinker(nn.Module):
    """Judges from a block and its neighbours how much of each mode is signal."""

    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, units: Array, noise: Array, variance: Array) -> tuple[Array, Array, Array]:
        """Changes [N, rows, columns, 192] to the log variance and log scale, and features."""
        clues = jnp.log1p(units**2 / (noise + 0.02)) / 2, jnp.log(noise + 1e-3) / 6
        summary = jnp.log(variance[..., [1, 63, 65]] + 1e-3)
        x = jnp.concatenate([*clues, summary], -1).astype(self.dtype)
        x = Conv(self.width, 1, gain=0.5, name="gather")(x)
        x = x + Conv(self.width, gain=0.5, name="near")(x)
        x = x + Conv(self.width, gain=0.5, name="far")(x)
        changes = Conv(2 * MODES, 1, linear=True, gain=0, name="out")(x).astype(jnp.float32)
        return changes[..., :MODES], changes[..., MODES:], x


class Refiner(nn.Module):
    """Looks at the picture through two Haar levels, and predicts the error of each mode."""

    width: int
    dense: bool
    dra: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, modes: Array, features: Array) -> Array:
        """The correction [N, rows, columns, 192], in standard deviations of each mode's error."""
        x = blocks.synthesise(modes)
        for _ in range(2):
            x = haar.analyse(x)
            x = x.reshape(*x.shape[:3], -1)
        # Every 16th band is a colour's local mean, which is far larger than the details.
        x = jnp.where(jnp.arange(48).reshape(1, 1, 1, 48) % 16 == 0, x / 128, jnp.arcsinh(x / 12))
        context = pixel_shuffle(Conv(64, 1, gain=0.5, name="context")(features))
        x = Conv(self.width, linear=True, name="in")(x.astype(self.dtype), context)
        x = Dense(self.dense, name="dense")(x)
        attended = DRA(self.dra, name="dra")(x)
        self.sow("intermediates", "features", (x, attended))
        x = x + attended
        x = Conv(48, linear=True, gain=0, name="out")(x).astype(jnp.float32)
        for _ in range(2):
            x = haar.synthesise(x.reshape(*x.shape[:3], -1, 4))
        return blocks.analyse(x)
