"""What the engine asks of the thing that it trains."""

from collections.abc import Iterable
from typing import Any, Protocol, TypeVar, runtime_checkable

import jax
import numpy as np
from jax import Array

# Flax's collections, such as `params` and `batch_stats`, each a tree of arrays.
Variables = dict[str, Any]
Metrics = dict[str, Array]
# A task's own record of arrays, usually a NamedTuple. Axis 0 of each array counts the pairs.
Batch = TypeVar("Batch")


def stacked(records: Iterable[Batch]) -> Batch:
    """Records of NumPy arrays as one record, whose arrays have a new first axis."""
    return jax.tree.map(lambda *arrays: np.array(arrays), *records)


class DivergedError(ValueError):
    """Training has left the finite numbers, and more steps would not bring it back."""

    def __init__(self, step: int, evidence: str) -> None:
        super().__init__(
            f"training diverged by step {step}: {evidence}. Start a new run, in another out=, "
            "with a lower optimizer.learning_rate, or with optimizer.warmup or optimizer.clip"
        )


class Learner(Protocol):
    """Anything that the engine can fit, validate and store."""

    def validate(self, variables: Variables) -> dict[str, float]:
        """Metrics on the validation images. The lowest `objective` marks the best model.

        An `objective` that is not finite ends the run as diverged.
        """

    def describe(self) -> dict[str, Any]:
        """What a model file records beside its weights: no paths and no identifiers."""

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        """Called once on the best model: its final variables, and more to record beside them."""


@runtime_checkable
class OneShot(Learner, Protocol):
    """A model that is fitted without steps."""

    def solve(self) -> Variables:
        """Fit the whole model at once."""


class Task(Learner, Protocol[Batch]):
    """A model that learns by steps."""

    def init(self, key: Array) -> Variables:
        """Flax variables. The engine updates `params`, and `loss` any other collection."""

    def batch(self, step: int, pairs: range) -> Batch:
        """This host's share of a step's batch, as NumPy arrays. Several threads call it at once.

        Args:
            step: The number of steps that came before.
            pairs: The pairs' numbers, counted over the whole run. A pair must depend on nothing
                but its number and the step, so that a run resumes on any number of hosts.
        """

    def loss(
        self, variables: Variables, batch: Batch, key: Array
    ) -> tuple[Array, tuple[Variables, Metrics]]:
        """The loss, with the changed collections and scalar metrics. It runs under `jit`.

        `key` is new in each step, and the same whenever that step is run again.
        """
