"""Feature sets as detectors."""

from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from redjax.detect.features import dctr, ensemble, psrm, srm
from redjax.detect.models.base import Network
from redjax.stego.cover import Cover
from redjax.stego.methods import EMBEDDERS


class FeatureDetector(Network):
    """Fixed features, and an ensemble whose variables are fitted at once.

    Attributes:
        domain: That of the only embedders which it suits, if it does not suit all.
        gflops: The arithmetic that would take as long as one 256 px tile does.
    """

    cpu_batch: ClassVar[int] = 1
    domain: ClassVar[str | None] = None
    gflops: ClassVar[float]

    def of_image(self, image: Array, table: Array | None) -> Array:
        """The features [D] of an image [H, W]."""
        raise NotImplementedError

    def extract(self, images: Array, table: Array | None = None) -> Array:
        """The features [N, D] of images [N, H, W, 1]."""
        return jax.lax.map(lambda each: self.of_image(*each), (images[..., 0], table))

    def vote(self, variables: dict[str, Any], features: np.ndarray) -> np.ndarray:
        """The log odds [N] of stego."""
        return ensemble.log_odds(variables["ensemble"], features)


class SRM(FeatureDetector):
    steps: tuple[str, ...] = tuple(srm.STEPS)
    gflops: ClassVar[float] = 10

    def of_image(self, image: Array, table: Array | None) -> Array:
        return srm.features(image, steps=self.steps)


class MaxSRMd2(FeatureDetector):
    """It weighs each run by how likely `method`, at `payload`, is to change it."""

    method: str = "suniward"
    payload: float = 0.4
    domain: ClassVar[str | None] = "spatial"
    gflops: ClassVar[float] = 20

    def of_image(self, image: Array, table: Array | None) -> Array:
        embedder, cover = EMBEDDERS[self.method], Cover(image, image.max().clip(255))
        chances = embedder.probabilities(cover, embedder.solve(cover, self.payload))
        return srm.features(image, chances.sum(0), runs=srm.D2)


class PSRM(FeatureDetector):
    """`width` is a factor on the number of projections."""

    @property
    def gflops(self) -> float:  # type: ignore[override]
        return 1500 * self.width

    def of_image(self, image: Array, table: Array | None) -> Array:
        return psrm.features(image, max(round(psrm.PROJECTIONS * self.width), 1))


class DCTR(FeatureDetector):
    domain: ClassVar[str | None] = "jpeg"
    gflops: ClassVar[float] = 2

    def of_image(self, image: Array, table: Array | None) -> Array:
        return dctr.features(image, table)
