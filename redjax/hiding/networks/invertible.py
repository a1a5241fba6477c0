"""An invertible network: HiNet (Jing et al. 2021) on Haar bands, ISN (Lu et al. 2021) on pixels."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from redjax.hiding.networks.pixels import PixelSystem, as_pixels, centred
from redjax.nn.modules import Conv
from redjax.ops import haar


class DenseBlock(nn.Module):
    """Five convolutions that each see all earlier ones. It starts near zero."""

    growth: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        seen = [x.astype(self.dtype)]
        for layer in range(1, 5):
            seen.append(Conv(self.growth, name=f"layer{layer}")(*seen))
        return Conv(x.shape[-1], linear=True, gain=0.05, name="out")(*seen).astype(jnp.float32)


class Coupling(nn.Module):
    growth: int
    dtype: DTypeLike

    def setup(self) -> None:
        self.add, self.scale, self.shift = (DenseBlock(self.growth, self.dtype) for _ in range(3))

    def _factor(self, carrier: Array) -> Array:
        return jnp.exp(4 * nn.sigmoid(self.scale(carrier)) - 2)

    def __call__(self, carrier: Array, secret: Array) -> tuple[Array, Array]:
        carrier = carrier + self.add(secret)
        return carrier, secret * self._factor(carrier) + self.shift(carrier)

    def inverse(self, carrier: Array, rest: Array) -> tuple[Array, Array]:
        secret = (rest - self.shift(carrier)) / self._factor(carrier)
        return carrier - self.add(secret), secret


class Invertible(PixelSystem):
    """Hiding runs the blocks and drops their second half. Revealing inverts them, from zeros."""

    width: int = 32
    blocks: int = 16
    wavelet: bool = True
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.couplings = [Coupling(self.width, self.dtype) for _ in range(self.blocks)]

    def _analyse(self, pixels: Array) -> Array:
        x = haar.analyse(centred(pixels)) if self.wavelet else centred(pixels)
        return x.reshape(*x.shape[:3], -1)

    def _synthesise(self, x: Array) -> Array:
        return as_pixels(haar.synthesise(x.reshape(*x.shape[:3], 3, 4)) if self.wavelet else x)

    def embed(self, carrier: Array, secret: Array) -> Array:
        halves = self._analyse(carrier), self._analyse(secret)
        for coupling in self.couplings:
            halves = coupling(*halves)
        return self._synthesise(halves[0])

    def reveal(self, container: Array) -> Array:
        x = self._analyse(container)
        halves = x, jnp.zeros_like(x)
        for coupling in reversed(self.couplings):
            halves = coupling.inverse(*halves)
        return self._synthesise(halves[1])
