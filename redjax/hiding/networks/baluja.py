"""The three networks of Baluja, "Hiding Images in Plain Sight", 2017: a reconstruction."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from redjax.hiding.networks.pixels import PixelSystem, as_pixels, centred
from redjax.nn.modules import Conv


class Stack(nn.Module):
    """Layers of `width` kernels each of 3x3, 4x4 and 5x5, then a linear layer."""

    width: int
    depth: int
    outputs: int

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        x = jnp.concatenate(inputs, -1)
        for layer in range(self.depth):
            wider = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))  # An even kernel loses a pixel.
            sizes = [
                Conv(self.width, size, name=f"layer{layer}_{size}")(x if size % 2 else wider)
                for size in (3, 4, 5)
            ]
            x = jnp.concatenate(sizes, -1)
        return Conv(self.outputs, linear=True, gain=0.3, name="out")(x)


class Baluja(PixelSystem):
    """One network prepares the secret as seven channels, one hides them and one reveals."""

    width: int = 50
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.preparation = Stack(self.width, 2, 7)
        self.hiding = Stack(self.width, 5, 3)
        self.recovery = Stack(self.width, 5, 3)

    def embed(self, carrier: Array, secret: Array) -> Array:
        prepared = self.preparation(centred(secret).astype(self.dtype))
        container = self.hiding(centred(carrier).astype(self.dtype), prepared)
        return as_pixels(container)

    def reveal(self, container: Array) -> Array:
        return as_pixels(self.recovery(centred(container).astype(self.dtype)))
