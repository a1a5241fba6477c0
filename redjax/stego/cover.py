"""What an embedder sees of an image: one plane, and its limits."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

# An 8-bit JPEG codes an AC coefficient's magnitude in at most ten bits.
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
        allowed: Where [2, H, W] the file allows adding and subtracting one, if not everywhere.
    """

    values: Array
    peak: ArrayLike = 255
    table: Array | None = None
    size: Array | None = None
    allowed: Array | None = None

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

    def counted(self) -> Array:
        """What [H, W] a payload is relative to: the pixels, or the non-zero AC coefficients."""
        return self.inside() if self.table is None else self.nonzero_ac()

    def elements(self) -> Array:
        """How many elements are `counted`."""
        return self.counted().sum()

    def movable(self) -> Array:
        """Where [2, H, W] adding one, and subtracting one, stays in range and is allowed."""
        low, high = (0, self.peak) if self.table is None else (-MAX_COEFFICIENT, MAX_COEFFICIENT)
        movable = jnp.stack([self.values < high, self.values > low]) & self.inside()[None]
        return movable if self.allowed is None else movable & self.allowed

    def mirror(self, field: Array, margin: int, cell: int = 1) -> Array:
        """Extend `field`, with one value per `cell` positions, by mirroring at the real border."""
        if not margin:
            return field
        sizes = field.shape if self.size is None else self.size // cell

        def fill(side: Array, padded: Array) -> Array:
            padded = lax.dynamic_update_slice(padded, field, (margin, margin))
            for axis in 1, 0:
                start, period = side * (sizes[axis] + margin), 2 * sizes[axis]
                index = (start - margin + jnp.arange(margin)) % period
                source = margin + jnp.minimum(index, period - 1 - index)
                border = padded.take(source, axis, mode="clip")
                padded = lax.dynamic_update_slice_in_dim(padded, border, start, axis)
            return padded

        # A loop over the two sides makes XLA store the result. It would otherwise compute the
        # field and its mirroring again for each tap of the filter that follows.
        return lax.fori_loop(0, 2, fill, jnp.zeros(np.add(field.shape, 2 * margin), field.dtype))
