"""RED-Net (Chen et al. 2023), and SRNet (Boroumand et al. 2019), on which it is built."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from redjax.detect.models.layers import SIDM, ConvNorm, FirstConvNorm, siem
from redjax.ops.norm import EPSILON
from redjax.ops.pool import average_pool


class Pair(nn.Module):
    """Two 3x3 convolutions with batch norm, and a ReLU between them."""

    features: int

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        x = ConvNorm(self.features, relu=True, name="first")(x, train=train)
        return ConvNorm(self.features, name="second")(x, train=train)


class Compression(nn.Module):
    """A residual block that halves the size. The SIDM gates its main path."""

    features: int
    sidm: bool

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        main = average_pool(Pair(self.features, name="main")(x, train=train))
        if self.sidm:
            main = main * SIDM(name="sidm")(main)
        return main + ConvNorm(self.features, size=1, stride=2, name="shortcut")(x, train=train)


class REDNet(nn.Module):
    """Tells cover from stego. With the three switches off it is SRNet.

    Attributes:
        siem: Add the Haar detail bands to the image.
        instance_norm: Bring each image to zero mean and unit variance.
        sidm: Gate the four compression blocks.
        highpass: Start the first layer from residual filters (see `FirstConvNorm`).
        width: A factor on every layer's channels.
        epsilon: What the instance norm adds to each variance, in squared grey levels. A large one
            keeps the size of one grey level nearly the same in every image.
        dtype: Of the activations after the first layer. Parameters are always float32.
    """

    siem: bool = True
    instance_norm: bool = True
    sidm: bool = True
    highpass: bool = False
    width: float = 1.0
    epsilon: float = EPSILON
    dtype: DTypeLike = jnp.float32
    gives_map: ClassVar[bool] = False
    cpu_batch: ClassVar[int] = 2

    def _enhance(self, images: Array) -> Array:
        images = images.astype(jnp.float32)
        return siem(images) if self.siem else images

    def moments(self, images: Array, table: Array | None = None) -> Array:
        """The mean and variance [N, 2] by which the instance norm divides each image."""
        enhanced = self._enhance(images)
        return jnp.stack([enhanced.mean((1, 2, 3)), enhanced.var((1, 2, 3))], -1)

    @nn.compact
    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        moments: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        """Return the logits [N, 2] of cover and stego.

        Args:
            images: [N, H, W, 1], from 32 px, in stored grey levels (0..255 for 8 bits).
            train: Use and update the batch's statistics.
            moments: When `images` are crops, the `moments` of the whole images.
            table: Not used: JPEG images are told apart by their pixels alone.
        """

        def scaled(channels: int) -> int:
            return max(round(channels * self.width), 8)

        x = self._enhance(images)
        if self.instance_norm:
            moments = self.moments(images) if moments is None else moments
            mean, variance = moments.T[:, :, None, None, None]
            x = (x - mean) * lax.rsqrt(variance + self.epsilon)
        first = FirstConvNorm(scaled(64), relu=True, highpass=self.highpass, name="enhance1")
        x = first(x, train=train).astype(self.dtype)
        x = ConvNorm(scaled(16), relu=True, name="enhance2")(x, train=train)
        for block in range(1, 6):
            x = x + Pair(scaled(16), name=f"extract{block}")(x, train=train)
        for block, channels in enumerate((16, 64, 128, 256), 1):
            x = Compression(scaled(channels), self.sidm, name=f"compress{block}")(x, train=train)
        x = Pair(scaled(512), name="summarise")(x, train=train).mean((1, 2), jnp.float32)
        return nn.Dense(2, kernel_init=nn.initializers.normal(0.01), name="classify")(x)
