"""Hiding systems that are two networks on pixels, and nothing else."""

import jax.numpy as jnp
from jax import Array

from redjax.hiding.system import HidingSystem
from redjax.hiding.training.losses import Errors
from redjax.nn.modules import Channel, round_to_8_bits

# The container's loss comes in over this share of the steps. Otherwise the networks learn to hide
# nothing before they have learnt to reveal anything.
_RAMP = 0.5


class PixelSystem(HidingSystem):
    """Pictures are float32 [N, H, W, 3] on 0..255, with sides a multiple of 4."""

    def embed(self, carrier: Array, secret: Array) -> Array:
        """The container, neither rounded nor clipped."""
        raise NotImplementedError

    def hide(self, carrier: Array, secret: Array) -> Array:
        """The container, rounded to 8 bits."""
        return round_to_8_bits(self.embed(carrier, secret))

    def reveal(self, container: Array) -> Array:
        """The secret, neither rounded nor clipped."""
        raise NotImplementedError

    def __call__(
        self, carrier: Array, secret: Array, channel: Channel = jnp.asarray
    ) -> tuple[Array, Array]:
        container = self.hide(carrier, secret)
        return container, self.reveal(channel(container))

    def objective(self, container: Errors, secret: Errors, progress: Array) -> Array:
        """The paper's equation 6."""
        return jnp.minimum(progress / _RAMP, 1) ** 2 * container.loss + secret.loss


def centred(pixels: Array) -> Array:
    """From 0..255 to -0.5..0.5."""
    return pixels / 255 - 0.5


def as_pixels(x: Array) -> Array:
    """Invert `centred`, in float32."""
    return 255 * (x.astype(jnp.float32) + 0.5)
