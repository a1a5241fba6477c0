"""The steps that every embedder shares."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal, final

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

    def costs(self, cover: Cover, context: Array) -> Array:
        """The costs [1, H, W], or [2, H, W] where +1 and -1 differ."""
        cover = cover._replace(values=cover.values.astype(jnp.float32))
        cost = self.cost(cover, context) if self.context else self.cost(cover)
        return cost.reshape(-1, *cover.values.shape)

    def log_lambda(self, costs: Array, movable: Array, bits: Array) -> Array:
        """The log lambda at which the changes carry `bits`."""
        return sender.solve(costs, movable, bits, self.exponent)

    def probabilities_at(self, costs: Array, movable: Array, log_lambda: Array) -> Array:
        """The probabilities [2, H, W] of +1 and -1."""
        return sender.probabilities(costs, movable, log_lambda, self.exponent)

    @final
    def solve(self, cover: Cover, payload: ArrayLike) -> Array:
        """Return [context, log lambda], solved on the whole plane and reused for its crops."""
        context = self.context(cover) if self.context else jnp.float32(0)
        bits = cover.elements() * jnp.float32(payload)
        costs = self.costs(cover, context)
        return jnp.stack([context, self.log_lambda(costs, self.movable(cover), bits)])

    @final
    def probabilities(self, cover: Cover, solution: Array) -> Array:
        """The probabilities [2, H, W] of +1 and -1 in a plane or crop, from `solve`'s result."""
        costs = self.costs(cover, solution[0])
        return self.probabilities_at(costs, self.movable(cover), solution[1])

    def __call__(self, key: Array, cover: Cover, payload: ArrayLike) -> Array:
        """The stego values [H, W], in the cover's dtype, at a payload in bpp or bpnzAC."""
        changes = sender.draw(key, self.probabilities(cover, self.solve(cover, payload)))
        return (cover.values.astype(jnp.int32) + changes).astype(cover.values.dtype)
