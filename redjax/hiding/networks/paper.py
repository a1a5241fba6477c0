"""The hiding and recovery networks of Li et al. 2024. docs/hiding-paper.md has our readings."""

import itertools
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from redjax.hiding.networks.pixels import PixelSystem, as_pixels, centred
from redjax.nn.modules import DRA, Conv, Dense, enlarge, pixel_shuffle
from redjax.ops import haar

LEVELS = 8
Arrangement = Literal["aligned", "mosaic"]
# Untrained branches give noise, which would drown a guide.
_BRANCH_SHARE = 0.25


def pyramid(images: Array) -> list[Array]:
    """The averaging Haar bands [N, h, w, C, 4] of each of eight levels, finest first.

    An image under 256 px has fewer: the levels end when a side is odd.
    """
    levels: list[Array] = []
    while len(levels) < LEVELS and images.shape[1] % 2 == 0 and images.shape[2] % 2 == 0:
        levels.append(haar.analyse(images) / 2)
        images = levels[-1][..., 0]
    return levels


def quadrants(x: Array) -> list[Array]:
    """The four quarters of x [N, H, W, C], by rows."""
    return [part for half in jnp.split(x, 2, 1) for part in jnp.split(half, 2, 2)]


def join(parts: list[Array]) -> Array:
    """Invert `quadrants`."""
    return jnp.concatenate([jnp.concatenate(parts[:2], 2), jnp.concatenate(parts[2:], 2)], 1)


def mosaic(images: Array) -> Array:
    """The bands nested in one picture [N, H, W, C], with the coarsest at the top left."""
    levels = pyramid(images)
    nested = levels[-1][..., 0]
    for bands in reversed(levels):
        nested = join([nested, bands[..., 1], bands[..., 2], bands[..., 3]])
    return nested


def aligned_planes(images: Array, count: int | None = None) -> Array:
    """The first level's details, and every coarser level synthesised to their size.

    Gives [N, H/2, W/2, 11 C] for eight levels. The last eight planes of a colour sum to LL1.
    With a `count`, there are that many levels whatever the size, and those it lacks are zero.
    """
    levels = pyramid(images)
    coarse = [enlarge(bands[..., 0], 2**level) for level, bands in enumerate(levels)]
    coarse = (coarse + coarse[-1:] * LEVELS)[: count or len(levels)]
    steps = [finer - coarser for finer, coarser in itertools.pairwise(coarse)] + coarse[-1:]
    return jnp.concatenate([*(levels[0][..., band] for band in (1, 2, 3)), *steps], -1)


class HidingNetwork(nn.Module):
    """Gives the change to the carrier.

    Attributes:
        outputs, gain: The last layer's channels, and a factor on its first weights.
    """

    width: int
    layout: Arrangement
    outputs: int = 3
    gain: float = 0.5

    @nn.compact
    def __call__(self, carrier: Array, bands: Array) -> Array:
        def layer(name: str, *inputs: Array) -> Array:
            return Conv(self.width, name=name)(*inputs)

        s = layer("s3", layer("s2", layer("s1", bands)))
        if self.layout == "aligned":
            s = join([Conv(self.width, 1, linear=True, name=f"quadrant{i}")(s) for i in range(4)])
        h1 = layer("h1", carrier)
        h2 = layer("h2", h1)
        h3 = layer("h3", h2)
        h6 = layer("h6", layer("h5", layer("h4", h3, s), h1), h1, h2)
        p1 = layer("p1", h6, h1, h2, h3)
        attended = DRA(name="dra")(p1)
        self.sow("intermediates", "features", (p1, attended))
        return Conv(self.outputs, linear=True, gain=self.gain, name="p2")(p1 + attended)


class RecoveryNetwork(nn.Module):
    """One branch per quadrant, each passing features to the next in a ring.

    Attributes:
        outputs, gain: The last layer's channels, and a factor on its first weights.
    """

    width: int
    dense: bool
    dra: bool
    remat: bool
    outputs: int = 3
    gain: float = 0.1

    @nn.compact
    def __call__(self, inputs: list[list[Array]], guide: Array | None = None) -> Array:
        """From each branch's inputs [N, H/2, W/2, C], and a `guide` [N, H, W, C] for the end."""
        width, module = self.width, nn.remat(Dense) if self.remat else Dense

        def stage(name: str, branches: list[Array]) -> tuple[list[Array], list[Array]]:
            """Each branch's dense module, then its convolution and its attention."""
            dense = [module(self.dense, name=f"d{name}_{i}")(x) for i, x in enumerate(branches)]
            attended = [DRA(self.dra, name=f"a{name}_{i}")(x) for i, x in enumerate(dense)]
            self.sow("intermediates", "features", (dense[0], attended[0]))
            return [Conv(width, name=f"c{name}_{i}")(x) for i, x in enumerate(dense)], attended

        branches = [Conv(width, name=f"r1_{i}")(*parts) for i, parts in enumerate(inputs)]
        for name, size, stride in (("r2", 3, 1), ("r3", 3, 1), ("r4", 4, 2)):
            branches = [
                Conv(width, size, stride, name=f"{name}_{i}")(x) for i, x in enumerate(branches)
            ]
        c1, a1 = stage("1", branches)
        ring = [pixel_shuffle(Conv(4 * width, name=f"x_{i}")(a1[i], c1[i - 1])) for i in range(4)]
        c2, a2 = stage("2", ring)
        merged = pixel_shuffle(Conv(4 * width, name="f2")(Conv(width, name="f1")(*c2), *a2))
        if guide is not None:
            merged = _BRANCH_SHARE * merged + Conv(width, name="guide")(guide)
        merged = module(self.dense, name="d3")(merged)
        return Conv(self.outputs, linear=True, gain=self.gain, name="out")(merged)


class PaperSystem(PixelSystem):
    """Both networks as the paper has them: on pixels, and with no linear path.

    Attributes:
        dense, dra: Keep these modules in the recovery network (the paper's Table 4).
        layout: How the secret's wavelet bands meet the carrier.
        remat: Recompute each dense module in the backward pass, to save memory.
    """

    width: int = 32
    dense: bool = True
    dra: bool = True
    layout: Arrangement = "aligned"
    dtype: DTypeLike = jnp.float32
    remat: bool = False

    def setup(self) -> None:
        self.hiding = HidingNetwork(self.width, self.layout)
        self.recovery = RecoveryNetwork(self.width, self.dense, self.dra, self.remat)

    def embed(self, carrier: Array, secret: Array) -> Array:
        if self.layout == "mosaic":
            bands = mosaic(centred(secret))
        else:  # A model that was trained on crops under 256 px knows fewer levels.
            first = self.hiding.variables.get("params", {}).get("s1")
            bands = aligned_planes(centred(secret), first and first["kernel"].shape[2] // 3 - 3)
        change = self.hiding(centred(carrier).astype(self.dtype), bands.astype(self.dtype))
        return carrier + 255 * change.astype(jnp.float32)

    def reveal(self, container: Array) -> Array:
        parts = quadrants(centred(container).astype(self.dtype))
        return as_pixels(self.recovery([[part] for part in parts]))
