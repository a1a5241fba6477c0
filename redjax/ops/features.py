"""A layer's output, with the elementwise work that the next layer can do as it reads it."""

import dataclasses
from typing import Self

import flax.struct
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike


def per_channel(values: Array) -> Array:
    """Values [C] or [N, C], shaped to apply to an array [N, H, W, C]."""
    return values[None, None, None] if values.ndim == 1 else values[:, None, None]


def inside(length: int, extent: Array | int) -> Array:
    return jnp.arange(length) < extent


@flax.struct.dataclass
class Features:
    """Stands for `values * gain + shift`, through a ReLU if `relu`.

    Attributes:
        values: [N, H, W, C].
        gain, shift: Float32 [C]; or both None.
        extent: The height and width [2] that count, where the arrays are larger only so that one
            compiled program serves many sizes. What lies beyond them stands for zeros.
    """

    values: Array
    gain: Array | None = None
    shift: Array | None = None
    relu: bool = flax.struct.field(pytree_node=False, default=False)
    extent: Array | None = None

    @classmethod
    def of(cls, x: "Array | Self") -> Self:
        return x if isinstance(x, cls) else cls(jnp.asarray(x))

    @property
    def size(self) -> tuple[Array | int, Array | int]:
        """The height and the width that count."""
        if self.extent is None:
            return self.values.shape[1], self.values.shape[2]
        return self.extent[0], self.extent[1]

    def holding(self, values: Array) -> "Features":
        """Other values of the same extent, with nothing left to apply."""
        return Features(values, extent=self.extent)

    def array(self) -> Array:
        """What it stands for, in the dtype of `values`."""
        x = self.values
        if self.gain is not None and self.shift is not None:
            x = (x * per_channel(self.gain) + per_channel(self.shift)).astype(x.dtype)
        if self.relu:
            x = jnp.where(x <= 0, 0, x)
        if self.extent is not None:
            rows, columns = map(inside, x.shape[1:3], self.size)
            x = jnp.where(rows[None, :, None, None] & columns[None, None, :, None], x, 0)
        return x

    def mean(self) -> Array:
        """Over each image: float32 [N, C]."""
        height, width = self.size
        return self.array().sum(1, jnp.float32).sum(1) / (height * width)

    def mirrored(self) -> "Features":
        """With one more ring of pixels, which mirror those inside."""
        x = jnp.pad(self.array(), ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
        if self.extent is None:
            return Features(x)
        for axis, length in enumerate(self.size, 1):
            line = lax.dynamic_slice_in_dim(x, length - 1, 1, axis)
            x = lax.dynamic_update_slice_in_dim(x, line, length + 1, axis)
        return Features(x, extent=self.extent + 2)

    def astype(self, dtype: DTypeLike) -> "Features":
        return dataclasses.replace(self, values=self.values.astype(dtype))
