"""Feature sets as detectors."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, NoReturn

import jax
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.features import dctr, ensemble, psrm, srm
from redjax.detect.inference.tiles import TILE, network_input, over_tiles
from redjax.engine.task import Variables
from redjax.ops.programs import stored_jit
from redjax.stego.cover import Cover
from redjax.stego.embedder import Domain
from redjax.stego.methods import EMBEDDERS


class FeatureDetector(abc.ABC):
    """A `Detector` of fixed features, and an ensemble whose variables are fitted at once.

    Attributes:
        domain: That of the only embedders which it suits, if it does not suit all.
        tile_gigaflops: The arithmetic that would take as long as one 256 px tile does.
    """

    smallest: ClassVar[int] = 32
    learns_by_steps: ClassVar[bool] = False
    gives_map: ClassVar[bool] = False
    domain: ClassVar[Domain | None] = None
    tile_gigaflops: ClassVar[float]

    @abc.abstractmethod
    def of_image(self, image: Array, table: Array | None) -> Array:
        """The features [D] of an image [H, W]."""

    @property
    def module(self) -> NoReturn:
        raise ValueError(f"{type(self).__name__} is a feature set, and has no Flax module")

    def initial_variables(self, key: Array, jpeg: bool) -> Variables:
        return {}

    def variable_shapes(self, jpeg: bool) -> Variables:
        return {}

    def suits(self, jpeg: bool, variables: Variables | None = None) -> bool:
        return self.domain in (None, "jpeg" if jpeg else "spatial")

    def gigaflops(self, size: int, jpeg: bool, count: Callable[..., float]) -> float:
        return self.tile_gigaflops * (size / TILE) ** 2

    def tile_program(self, variables: Variables, tiles: Array, tables: Array | None) -> Array:
        return _tile_features.jitted(self, tiles, tables)

    def features(
        self, variables: Variables, planes: Sequence[Plane], batch: int | None = None
    ) -> np.ndarray:
        tiles = over_tiles(_tile_features, (self,), planes, batch=batch)
        return np.array([features.mean(0) for features in tiles])

    def log_odds(
        self, variables: Variables, planes: Sequence[Plane], batch: int | None = None
    ) -> np.ndarray:
        return ensemble.log_odds(variables["ensemble"], self.features(variables, planes, batch))

    def change_map(self, variables: Variables, plane: Plane) -> NoReturn:
        raise ValueError(f"{type(self).__name__} gives no map of the changes")


@stored_jit(static=1)
def _tile_features(detector: FeatureDetector, tiles: Array, tables: Array | None) -> Array:
    images = network_input(tiles, tables)[..., 0]
    return jax.lax.map(lambda each: detector.of_image(*each), (images, tables))


@dataclasses.dataclass(frozen=True)
class SRM(FeatureDetector):
    """The spatial rich model, with these quantisation `steps`."""

    steps: tuple[str, ...] = tuple(srm.STEPS)
    tile_gigaflops = 10

    def of_image(self, image: Array, table: Array | None) -> Array:
        return srm.features(image, steps=self.steps)


@dataclasses.dataclass(frozen=True)
class MaxSRMd2(FeatureDetector):
    """SRM, with each run of residuals weighted by how likely `method` is to change it."""

    method: str = "suniward"
    payload: float = 0.4
    domain = "spatial"
    tile_gigaflops = 20

    def of_image(self, image: Array, table: Array | None) -> Array:
        embedder, cover = EMBEDDERS[self.method], Cover(image, image.max().clip(255))
        chances = embedder.probabilities(cover, embedder.solve(cover, self.payload))
        return srm.features(image, chances.sum(0), runs=srm.D2)


@dataclasses.dataclass(frozen=True)
class PSRM(FeatureDetector):
    """The projection rich model. `width` is a factor on the number of projections."""

    width: float = 1.0
    tile_gigaflops = 1500

    def gigaflops(self, size: int, jpeg: bool, count: Callable[..., float]) -> float:
        return self.width * super().gigaflops(size, jpeg, count)

    def of_image(self, image: Array, table: Array | None) -> Array:
        return psrm.features(image, max(round(psrm.PROJECTIONS * self.width), 1))


@dataclasses.dataclass(frozen=True)
class DCTR(FeatureDetector):
    """Histograms of the undecimated DCT of a decompressed JPEG."""

    domain = "jpeg"
    tile_gigaflops = 2

    def of_image(self, image: Array, table: Array | None) -> Array:
        return dctr.features(image, table)
