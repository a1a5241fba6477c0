"""A convolutional vision transformer, reconstructed from the outline of Luo et al. 2022."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from redjax.detect.models.base import Network
from redjax.detect.models.layers import ConvNorm, filter_bank
from redjax.detect.models.rednet import Compression
from redjax.ops.filters import srm_kernels

_HEADS = 4


class Transformer(nn.Module):
    """A pre-norm layer whose queries, keys and values are 3x3 depthwise, then 1x1, convolutions."""

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        n, _, _, width = x.shape
        normed = nn.LayerNorm(dtype=x.dtype, name="norm1")(x)

        def projection(name: str) -> Array:
            local = ConvNorm(width, groups=width, name=f"{name}_local")(normed, train=train).array()
            return nn.Dense(width, dtype=x.dtype, name=name)(local).reshape(
                n, -1, _HEADS, width // _HEADS
            )

        mixed = nn.dot_product_attention(
            projection("query"), projection("key"), projection("value")
        )
        x += nn.Dense(width, dtype=x.dtype, name="merge")(mixed.reshape(x.shape))
        normed = nn.LayerNorm(dtype=x.dtype, name="norm2")(x)
        hidden = nn.gelu(nn.Dense(2 * width, dtype=x.dtype, name="expand")(normed))
        return x + nn.Dense(width, dtype=x.dtype, name="contract")(hidden)


class CVT(Network):
    """A noise extractor with channel attention makes one token of each 16 px square."""

    @nn.compact
    def logits(self, images: Array, *, train: bool) -> Array:
        noise = (3 * jnp.tanh(filter_bank(images, srm_kernels()))).astype(self.dtype)
        maps = ConvNorm(self.scaled(32), relu=True, name="noise")(noise, train=train)
        for number, features in enumerate((32, 32, 64, 128), 1):
            features = self.scaled(features) // _HEADS * _HEADS
            maps = Compression(features, gated=True, name=f"reduce{number}")(maps, train)
        # Positions are encoded by a convolution, so that any size of image will do.
        positions = ConvNorm(features, groups=features, name="positions")
        x = positions(maps, train=train, skip=maps).array()
        for number in (1, 2):
            x = Transformer(name=f"transformer{number}")(x, train)
        return self.classifier()(nn.LayerNorm(name="norm")(x).mean((1, 2), jnp.float32))
