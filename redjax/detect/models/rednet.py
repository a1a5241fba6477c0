"""RED-Net (Chen et al. 2023), and SRNet (Boroumand et al. 2019), on which it is built."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from redjax.detect.models.base import Network, mean_and_variance
from redjax.detect.models.layers import SIDM, ConvNorm, FirstConvNorm, Weights, siem
from redjax.ops.norm import EPSILON

_COMPRESSION_CHANNELS = 16, 64, 128, 256


class Pair(nn.Module):
    """Two 3x3 `ConvNorm` layers, with a ReLU between them."""

    features: int
    average: Literal["pool", "mean"] | None = None

    @nn.compact
    def __call__(
        self, x: Array, train: bool, extent: Array | None = None, weights: Weights | None = None
    ) -> Array:
        x = ConvNorm(self.features, relu=True, name="first")(x, train=train, extent=extent)
        second = ConvNorm(self.features, average=self.average, name="second")
        return second(x, train=train, extent=extent, weights=weights)


class Compression(nn.Module):
    """A residual block that halves the size. If `gated`, the SIDM gates its main path."""

    features: int
    gated: bool

    def setup(self) -> None:
        self.main = Pair(self.features, "pool")
        self.shortcut = ConvNorm(self.features, size=1, stride=2)
        self.sidm = SIDM()

    def paths(self, x: Array, train: bool, extent: Array | None = None) -> tuple[Array, Array]:
        return self.main(x, train, extent), self.shortcut(x, train=train)

    def merge(self, main: Array, shortcut: Array, means: Array) -> Array:
        gates = self.sidm(means)[:, None, None].astype(main.dtype) if self.gated else 1
        return main * gates + shortcut

    def __call__(self, x: Array, train: bool) -> Array:
        main, shortcut = self.paths(x, train)
        return self.merge(main, shortcut, main.mean((1, 2), jnp.float32))


class REDNet(Network):
    """Tells cover from stego. With the three switches off it is SRNet.

    Attributes:
        siem: Add the Haar detail bands to the image.
        instance_norm: Bring each image to zero mean and unit variance.
        sidm: Gate the four compression blocks.
        highpass: Start the first layer from residual filters (see `FirstConvNorm`).
        epsilon: What the instance norm adds to each variance, in squared grey levels. A large one
            keeps the size of one grey level nearly the same in every image.
        remat: Recompute each block in the backward pass, to save memory.
    """

    siem: bool = True
    instance_norm: bool = True
    sidm: bool = True
    highpass: bool = False
    epsilon: float = EPSILON
    remat: bool = False

    def setup(self) -> None:
        def block(kind: type, name: str, *fields: object) -> nn.Module:
            return (nn.remat(kind, static_argnums=2) if self.remat else kind)(*fields, name=name)

        self.enhance1 = FirstConvNorm(self.scaled(64), relu=True, highpass=self.highpass)
        self.enhance2 = ConvNorm(self.scaled(16), relu=True)
        self.extractions = [block(Pair, f"extract{n}", self.scaled(16)) for n in range(1, 6)]
        self.compressions = [
            block(Compression, f"compress{n}", self.scaled(channels), self.sidm)
            for n, channels in enumerate(_COMPRESSION_CHANNELS, 1)
        ]
        self.summarise = Pair(self.scaled(512), "mean")
        self.classify = self.classifier()

    def enhance(self, images: Array) -> Array:
        images = images.astype(jnp.float32)
        return siem(images) if self.siem else images

    def image_stats(self, images: Array, table: Array | None = None) -> Array:
        """The mean and variance [N, 2] by which the instance norm divides each image."""
        return mean_and_variance(self.enhance(images))

    def extract(
        self, x: Array, image_stats: Array, train: bool, extent: Array | None = None
    ) -> Array:
        """The layers at full size, on enhanced images."""
        if self.instance_norm:
            mean, variance = image_stats.T[:, :, None, None, None]
            x = (x - mean) * lax.rsqrt(variance + self.epsilon)
        x = self.enhance1(x, train=train, extent=extent).astype(self.dtype)
        x = self.enhance2(x, train=train, extent=extent)
        for extraction in self.extractions:
            x = x + extraction(x, train, extent)
        return x

    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        image_stats: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        """See `Network`. JPEG images are told apart by their pixels alone."""
        image_stats = self.image_stats(images) if image_stats is None else image_stats
        x = self.extract(self.enhance(images), image_stats, train)
        for compression in self.compressions:
            x = compression(x, train)
        return self.classify(self.summarise(x, train))
