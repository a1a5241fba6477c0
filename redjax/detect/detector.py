"""What scoring, training, studies and benchmarks ask of a detector.

There are two kinds: a network (`inference/networks.py`), and a feature set with an ensemble
classifier (`features/detectors.py`). Neither holds its trained variables.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.models.base import Network
from redjax.engine.task import Variables


class Detector(Protocol):
    """Tells cover from stego. Wherever it is an argument, `batch` is the tiles in one call."""

    @property
    def smallest(self) -> int:
        """The least side of a plane that it takes."""

    @property
    def learns_by_steps(self) -> bool:
        """Whether it is trained by gradient descent, and not fitted at once."""

    @property
    def gives_map(self) -> bool:
        """Whether it has a `change_map`."""

    @property
    def module(self) -> Network:
        """Its Flax module. A feature set has none, and raises `ValueError`."""

    def variable_shapes(self, jpeg: bool) -> Variables:
        """The shapes of its `initial_variables`."""

    def suits(self, jpeg: bool, variables: Variables | None = None) -> bool:
        """Whether it can judge JPEG coefficients, or else pixels; given `variables`, with those."""

    def gigaflops(self, size: int, jpeg: bool, count: Callable[..., float]) -> float:
        """The arithmetic for one square plane, by `count(function, *arguments)`.

        A feature set does little arithmetic, and gives as much as would take as long as it does.
        """

    def initial_variables(self, key: Array, jpeg: bool) -> Variables:
        """Its variables before training. A feature set has none."""

    def tile_program(self, variables: Variables, tiles: Array, tables: Array | None) -> Array:
        """What a device runs on tiles [N, S, S] of stored values, with their JPEG tables."""

    def log_odds(
        self, variables: Variables, planes: Sequence[Plane], batch: int | None = None
    ) -> np.ndarray:
        """The log odds [N] that each plane is stego."""

    def features(
        self, variables: Variables, planes: Sequence[Plane], batch: int | None = None
    ) -> np.ndarray:
        """What its classifier sees [N, C] of each plane: the mean over the tiles."""

    def change_map(self, variables: Variables, plane: Plane) -> np.ndarray:
        """The probability [H / 4, W / 4] that an element was changed."""
