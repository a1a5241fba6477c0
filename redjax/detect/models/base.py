"""What training and scoring ask of a detector."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike


def mean_and_variance(x: Array) -> Array:
    """Of each image of x [N, ...]: [N, 2]."""
    x = x.reshape(len(x), -1)
    return jnp.stack([x.mean(1), x.var(1)], -1)


class Network(nn.Module):
    """Tells cover from stego. A subclass defines `logits`, or `__call__` to use all its arguments.

    Attributes:
        width: A factor on the layers' channels.
        dtype: Of the activations after the first layer. Parameters are always float32.
        smallest: The least side that it takes. Training crops grow to it.
        cpu_batch: The tiles that a CPU scores in one call.
        gives_map: Whether it sows the `changes`, `kinds` and `features` of `REDNetLite`.
    """

    width: float = 1.0
    dtype: DTypeLike = jnp.float32
    smallest: ClassVar[int] = 32
    cpu_batch: ClassVar[int] = 2
    gives_map: ClassVar[bool] = False

    @nn.nowrap
    def scaled(self, channels: int) -> int:
        return max(round(channels * self.width), 8)

    @nn.nowrap
    def classifier(self, classes: int = 2) -> nn.Dense:
        """The last layer."""
        return nn.Dense(classes, kernel_init=nn.initializers.normal(0.01), name="classify")

    def image_stats(self, images: Array, table: Array | None = None) -> Array:
        """The mean and variance [N, 2] of something that a crop must take from its whole image."""
        return jnp.zeros((len(images), 2))

    def logits(self, images: Array, *, train: bool) -> Array:
        """The logits [N, 2] of cover and stego, for float32 images [N, H, W, 1]."""
        raise NotImplementedError

    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        image_stats: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        """Return the logits [N, 2] of cover and stego.

        Args:
            images: [N, H, W, 1], in stored grey levels (0..255 for 8 bits).
            train: Use and update the batch's statistics.
            image_stats: When `images` are crops, the `image_stats` of the whole images.
            table: The quantisation tables [N, 8, 8] of decompressed JPEG images.
        """
        return self.logits(images.astype(jnp.float32), train=train)
