"""The steps that every embedder shares."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from redjax.stego import sender
from redjax.stego.cover import Cover

Domain = Literal["spatial", "jpeg"]


@dataclasses.dataclass(frozen=True)
class Embedder:
    """Simulates an optimally coded embedding. Every method works under `jit` and `vmap`.

    Attributes:
        cost: The cost [H, W] of changing each element, or [2, H, W] for +1 and -1.
        margin: How far from an element the values that decide its cost can lie.
        domain: Whether it changes pixels or DCT coefficients.
        movable: The changes [2, H, W] that it may make.
        context: A statistic of the whole plane, passed to `cost` after the cover.
        exponent: From lambda times the cost to the log odds against a change.
        capacity: The largest payload.
    """

    cost: Callable[..., Array]
    margin: int
    domain: Domain = "spatial"
    movable: Callable[[Cover], Array] = Cover.movable
    context: Callable[[Cover], Array] | None = None
    exponent: sender.Exponent = jnp.asarray
    capacity: float = math.log2(3)

    def _costs(self, cover: Cover, context: Array) -> Array:
        cover = cover._replace(values=cover.values.astype(jnp.float32))
        cost = self.cost(cover, context) if self.context else self.cost(cover)
        return cost.reshape(-1, *cover.values.shape)

    def solve(self, cover: Cover, payload: ArrayLike) -> Array:
        """The two numbers [2] that tie any crop of `cover` to a payload in the whole of it."""
        context = self.context(cover) if self.context else jnp.float32(0)
        bits = cover.elements() * jnp.float32(payload)
        costs = self._costs(cover, context)
        return jnp.stack([context, sender.solve(costs, self.movable(cover), bits, self.exponent)])

    def probabilities(self, cover: Cover, solution: Array) -> Array:
        """The probabilities [2, H, W] of +1 and -1, in a plane or in a crop of it."""
        costs = self._costs(cover, solution[0])
        return sender.probabilities(costs, self.movable(cover), solution[1], self.exponent)

    def __call__(self, key: Array, cover: Cover, payload: ArrayLike) -> Array:
        """The stego values [H, W], in the cover's dtype, at a payload in bpp or bpnzAC."""
        changes = sender.draw(key, self.probabilities(cover, self.solve(cover, payload)))
        return (cover.values.astype(jnp.int32) + changes).astype(cover.values.dtype)
