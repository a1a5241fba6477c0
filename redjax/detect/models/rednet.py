"""RED-Net (Chen et al. 2023), and SRNet (Boroumand et al. 2019), on which it is built."""

from typing import ClassVar

import flax.linen as nn
from jax import Array, lax

from redjax.detect.models.base import StagedNetwork
from redjax.detect.models.layers import SIDM, ConvNorm, HighpassConvNorm, siem, stem_layers
from redjax.ops.features import Features, per_channel
from redjax.ops.norm import EPSILON
from redjax.ops.pool import average_pool

_COMPRESSION_CHANNELS = 16, 64, 128, 256


class Pair(nn.Module):
    """Two 3x3 `ConvNorm` layers, with a ReLU between them.

    Attributes:
        residual: Add the input to the output.
        averaged: As in `ConvNorm`.
    """

    features: int
    residual: bool = False
    averaged: bool = False

    @nn.compact
    def __call__(self, x: Features, train: bool) -> Features:
        inner = ConvNorm(self.features, relu=True, name="first")(x, train=train)
        second = ConvNorm(self.features, averaged=self.averaged, name="second")
        return second(inner, train=train, skip=x if self.residual else None)


class Compression(nn.Module):
    """A residual block that halves the size. If `gated`, the SIDM gates its main path."""

    features: int
    gated: bool

    def setup(self) -> None:
        self.main = Pair(self.features)
        self.shortcut = ConvNorm(self.features, size=1, stride=2)
        self.sidm = SIDM()

    def paths(self, x: Features, train: bool) -> tuple[Features, Features]:
        return average_pool(self.main(x, train)), self.shortcut(x, train=train)

    def merge(self, paths: tuple[Features, ...], means: Array) -> Features:
        """`means` [N, C] are the main path's, over the whole image."""
        main, shortcut = paths
        gates = per_channel(self.sidm(means)).astype(main.values.dtype) if self.gated else 1
        return main.holding(main.array() * gates + shortcut.array())

    def __call__(self, x: Features, train: bool) -> Features:
        paths = self.paths(x, train)
        return self.merge(paths, paths[0].mean())


class REDNet(StagedNetwork):
    """Tells cover from stego. With the three switches off it is SRNet.

    Attributes:
        siem: Add the Haar detail bands to the image.
        instance_norm: Bring each image to zero mean and unit variance.
        sidm: Gate the four compression blocks.
        highpass: Start the first layer from residual filters (see `HighpassConvNorm`), and mirror
            the border.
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
    # The first stage has 14 convolutions of 3x3 and a pool; each other one has two and a pool.
    reaches: ClassVar[tuple[int, ...]] = 15, 3, 3, 3

    def setup(self) -> None:
        pair, compression = Pair, Compression
        if self.remat:
            pair = nn.remat(Pair, static_argnums=2)
            compression = nn.remat(Compression, static_argnums=2, methods=["paths"])
        first = HighpassConvNorm if self.highpass else ConvNorm
        self.enhance1 = first(self.scaled(64), relu=True, padded=not self.highpass)
        self.enhance2 = ConvNorm(self.scaled(16), relu=True)
        self.extractions = [
            pair(self.scaled(16), residual=True, name=f"extract{n}") for n in range(1, 6)
        ]
        self.compressions = [
            compression(self.scaled(channels), self.sidm, name=f"compress{n}")
            for n, channels in enumerate(_COMPRESSION_CHANNELS, 1)
        ]
        self.summarise = Pair(self.scaled(512), averaged=True)
        self.classify = self.classifier()

    def prepare(self, images: Array) -> Array:
        return siem(images) if self.siem else images

    def _extract(self, image: Features, image_stats: Array, train: bool) -> Features:
        """The layers at full size. The first is in true float32: the signal is one grey level."""
        if self.instance_norm:
            mean, variance = image_stats.T[:, :, None, None, None]
            image = image.holding((image.values - mean) * lax.rsqrt(variance + self.epsilon))
        image = image.mirrored() if self.highpass else image
        x = stem_layers(self.enhance1, self.enhance2, image, self.dtype, train)
        for extraction in self.extractions:
            x = extraction(x, train)
        return x

    def stage(
        self, number: int, inputs: tuple[Features, ...], means: Array, train: bool
    ) -> tuple[Features, ...]:
        """Up to the next SIDM, which needs the means of the whole image."""
        if number == 0:
            x = self._extract(inputs[0], means, train)
        else:
            x = self.compressions[number - 1].merge(inputs, means)
        return self.compressions[number].paths(x, train)

    def head(self, inputs: tuple[Features, ...], means: Array, train: bool) -> Array:
        x = self.compressions[-1].merge(inputs, means)
        return self.classify(self.summarise(x, train).mean())
