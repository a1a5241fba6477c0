"""What the engine asks of the thing that it trains."""

from typing import Any, Protocol

from jax import Array

Variables = dict[str, Any]
Batch = dict[str, Any]


class Task(Protocol):
    def init(self, key: Array) -> Variables:
        """Flax variables. The engine updates `params`, and `loss` any other collection."""

    def batch(self, step: int) -> Batch:
        """NumPy arrays, with one row per pair. The same step always gives the same batch."""

    def loss(
        self, variables: Variables, batch: Batch, key: Array
    ) -> tuple[Array, tuple[Variables, dict[str, Array]]]:
        """The loss, with the changed collections and scalar metrics. It runs under `jit`."""

    def validate(self, variables: Variables) -> dict[str, float]:
        """Metrics on the validation images. The lowest `objective` marks the best model."""

    def describe(self) -> dict[str, Any]:
        """What a model file records beside its weights: no paths and no identifiers."""

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        """Called once on the best model: its final variables, and more to record beside them."""
