"""What an embedder sees of an image: one plane, and its limits."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

MAX_COEFFICIENT = 1023
# A cost so high that it is paid only when nothing else can carry the payload.
WET = 1e10


class Cover(NamedTuple):
    """One plane of pixels, or of quantised DCT coefficients (laid out as in `ops.dct`).

    Attributes:
        values: Whole numbers [H, W].
        peak: The largest pixel value, such as 255 or 4095. The smallest is 0.
        table: The quantisation table [8, 8] of coefficients; None for pixels.
        size: The real height and width [2], when `values` is padded below and to the right so
            that planes of many sizes share one compiled function.
    """

    values: Array
    peak: ArrayLike = 255
    table: Array | None = None
    size: Array | None = None

    def inside(self) -> Array:
        """Which positions [H, W] are real."""
        h, w = self.values.shape
        if self.size is None:
            return jnp.ones((h, w), bool)
        return (jnp.arange(h)[:, None] < self.size[0]) & (jnp.arange(w)[None] < self.size[1])

    def nonzero_ac(self) -> Array:
        """Which coefficients [H, W] are non-zero and not DC."""
        h, w = self.values.shape
        dc = (jnp.arange(h)[:, None] % 8 == 0) & (jnp.arange(w)[None] % 8 == 0)
        return (self.values != 0) & ~dc & self.inside()

    def elements(self) -> Array:
        """What a payload is relative to: pixels, or non-zero AC coefficients."""
        return (self.inside() if self.table is None else self.nonzero_ac()).sum()

    def movable(self) -> Array:
        """Where [2, H, W] adding one, and subtracting one, stays in range."""
        low, high = (0, self.peak) if self.table is None else (-MAX_COEFFICIENT, MAX_COEFFICIENT)
        return jnp.stack([self.values < high, self.values > low]) & self.inside()[None]

    def mirror(self, field: Array, margin: int, cell: int = 1) -> Array:
        """Extend `field`, with one value per `cell` positions, by mirroring at the real border."""
        if self.size is None:
            return jnp.pad(field, margin, "symmetric")
        for axis in (0, 1):
            size = self.size[axis] // cell
            index = jnp.arange(-margin, field.shape[axis] + margin) % (2 * size)
            field = field.take(jnp.minimum(index, 2 * size - 1 - index), axis, mode="clip")
        return field
