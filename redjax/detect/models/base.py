"""What training and scoring ask of a detector."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from redjax.ops.features import Features, per_channel


def mean_and_variance(x: Features) -> Array:
    """Return them [N, 2] for each image of one channel."""
    mean = x.mean()
    return jnp.concatenate([mean, x.holding((x.values - per_channel(mean)) ** 2).mean()], -1)


def as_planes(images: Array) -> Array:
    """Return images [N, H, W, 1] as float32, or say what is wrong with their shape."""
    if images.ndim != 4 or images.shape[-1] != 1:
        raise ValueError(
            f"a detector takes images [N, H, W, 1], and not {list(images.shape)}. "
            "Give it each colour channel as an image of its own"
        )
    return jnp.asarray(images).astype(jnp.float32)


class Network(nn.Module):
    """Tells cover from stego. A subclass defines `logits`, or `__call__` to use all its arguments.

    Attributes:
        width: A factor on the layers' channels.
        dtype: Of the activations after the first layer. Parameters are always float32.
        smallest: The least side that it takes. Training crops grow to it.
        gives_map: Whether it sows the `changes`, `kinds` and `features` of `REDNetLite`.
        judges_whole_plane: Whether it is a `StagedNetwork`, and so needs no mean over tiles.
    """

    width: float = 1.0
    dtype: DTypeLike = jnp.float32
    smallest: ClassVar[int] = 32
    gives_map: ClassVar[bool] = False
    judges_whole_plane: ClassVar[bool] = False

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
        return self.logits(as_planes(images), train=train)


class StagedNetwork(Network):
    """A network whose layers look only near each pixel, but for a few means over the whole image.

    It runs in stages that end where such a mean is needed, so that each stage can run tile by tile
    and the logits are still those of the whole image.

    Attributes:
        reaches: For each stage, how many pixels of its inputs lie between an output and the
            furthest one that it sees. A stage halves the size.
    """

    reaches: ClassVar[tuple[int, ...]]
    judges_whole_plane: ClassVar[bool] = True

    def prepare(self, images: Array) -> Array:
        """Return the first stage's input [N, H, W, 1]. It has no parameters."""
        raise NotImplementedError

    def stage(
        self, number: int, inputs: tuple[Features, ...], means: Array, train: bool
    ) -> tuple[Features, ...]:
        """`means` are the `image_stats` at first, and later the means of `inputs[0]`."""
        raise NotImplementedError

    def head(self, inputs: tuple[Features, ...], means: Array, train: bool) -> Array:
        """Return the logits, from what the last stage gave."""
        raise NotImplementedError

    def image_stats(self, images: Array, table: Array | None = None) -> Array:
        return mean_and_variance(Features(self.prepare(as_planes(images))))

    def __call__(
        self,
        images: Array,
        *,
        train: bool = False,
        image_stats: Array | None = None,
        table: Array | None = None,
    ) -> Array:
        """See `Network`. JPEG images are told apart by their pixels alone."""
        x: tuple[Features, ...] = (Features(self.prepare(as_planes(images))),)
        means = mean_and_variance(x[0]) if image_stats is None else image_stats
        for number in range(len(self.reaches)):
            x = self.stage(number, x, means, train)
            means = x[0].mean()
        return self.head(x, means, train)
