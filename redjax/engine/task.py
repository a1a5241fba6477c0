"""What the engine asks of the thing that it trains."""

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

import numpy as np
from jax import Array

Variables = dict[str, Any]
Batch = dict[str, Any]


def stacked(rows: Iterable[Batch]) -> Batch:
    """Pairs as one batch."""
    rows = list(rows)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


class Learner(Protocol):
    def validate(self, variables: Variables) -> dict[str, float]:
        """Metrics on the validation images. The lowest `objective` marks the best model."""

    def describe(self) -> dict[str, Any]:
        """What a model file records beside its weights: no paths and no identifiers."""

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        """Called once on the best model: its final variables, and more to record beside them."""


@runtime_checkable
class OneShot(Learner, Protocol):
    def solve(self) -> Variables:
        """Fit the whole model at once."""


class Task(Learner, Protocol):
    """A model that learns by steps."""

    def init(self, key: Array) -> Variables:
        """Flax variables. The engine updates `params`, and `loss` any other collection."""

    def batch(self, step: int, rows: range) -> Batch:
        """NumPy arrays for these of a step's pairs. A row depends on nothing but its place."""

    def loss(
        self, variables: Variables, batch: Batch, key: Array
    ) -> tuple[Array, tuple[Variables, dict[str, Array]]]:
        """The loss, with the changed collections and scalar metrics. It runs under `jit`."""
