"""Hiding systems that are two networks and nothing else: no header, no key and one size."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from redjax.nn.modules import Channel


class Direct(nn.Module):
    """Images are float32 [N, H, W, 3] on 0..255, with sides a multiple of 4."""

    def hide(self, carrier: Array, secret: Array) -> Array:
        """The container, rounded to 8 bits."""
        raise NotImplementedError

    def reveal(self, container: Array) -> Array:
        """The secret, neither rounded nor clipped."""
        raise NotImplementedError

    def __call__(
        self, carrier: Array, secret: Array, channel: Channel = jnp.asarray
    ) -> tuple[Array, Array]:
        """The container, and what is revealed from it after `channel` has damaged it."""
        container = self.hide(carrier, secret)
        return container, self.reveal(channel(container))


def centred(pixels: Array) -> Array:
    """From 0..255 to -0.5..0.5."""
    return pixels / 255 - 0.5


def as_pixels(x: Array) -> Array:
    """Invert `centred`, in float32."""
    return 255 * (x.astype(jnp.float32) + 0.5)
