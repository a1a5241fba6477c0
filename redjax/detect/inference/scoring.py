"""Scoring whole planes and images with a trained detector."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from redjax.core.parallel import prefetch
from redjax.data.planes import Plane
from redjax.detect.detector import Detector
from redjax.detect.inference.tiles import TILE, tiles_at_once
from redjax.engine.task import Variables
from redjax.ops.programs import current_device

# The planes of one image: its frames and colour channels.
Planes = Sequence[Plane]


def pooled(scores: np.ndarray) -> float:
    """Return an image's log odds from its planes', by averaging the odds.

    One stego plane among many still shows, and many clean ones do not add up to an alarm.
    """
    return float(np.logaddexp.reduce(scores) - np.log(len(scores)))


def _chunks(images: Iterable[Planes], least_pixels: int) -> Iterator[list[Planes]]:
    chunk, pixels = [], 0
    for planes in images:
        chunk.append(planes)
        pixels += sum(plane.values.size for plane in planes)
        if pixels >= least_pixels:
            yield chunk
            chunk, pixels = [], 0
    if chunk:
        yield chunk


class Scorer:
    """A detector with its variables. Any thread may call it, and it runs on that thread's device.

    Attributes:
        detector: The network or feature set.
        chroma: Whether it has learnt from the chrominance of JPEG images. If not, give it only
            their luminance.
        batch: The tiles in one call, if not `tiles_at_once`.
    """

    def __init__(
        self,
        detector: Detector,
        variables: Variables,
        chroma: bool = True,
        batch: int | None = None,
    ) -> None:
        self.detector, self.chroma, self.batch = detector, chroma, batch
        self._variables = variables
        self._copies: dict[Any, Variables] = {}
        self._copying = threading.Lock()

    @property
    def variables(self) -> Variables:
        """The copy on this thread's device."""
        device = current_device()
        with self._copying:
            if device not in self._copies:
                self._copies[device] = jax.device_put(self._variables, device)
            return self._copies[device]

    def plane_scores(self, planes: Planes) -> np.ndarray:
        """Return the log odds [N] that each plane is stego.

        A large plane's score strays no further than one tile's does, so one threshold holds for
        all of them. That of a plane under one full tile strays further, by the root of the ratio
        of their areas, and is scaled down by as much.
        """
        sizes = np.array([plane.values.size for plane in planes])
        odds = self.detector.log_odds(self.variables, planes, self.batch)
        return odds * np.sqrt(np.minimum(sizes / TILE**2, 1))

    def plane_features(self, planes: Planes) -> np.ndarray:
        """Return what the detector's classifier sees [N, C] of each plane."""
        return self.detector.features(self.variables, planes, self.batch)

    def change_map(self, plane: Plane) -> np.ndarray:
        """Return the probability [H / 4, W / 4] of a change, if the detector `gives_map`."""
        return self.detector.change_map(self.variables, plane)

    def image_scores(self, images: Iterable[Planes]) -> np.ndarray:
        """Return the log odds [N] that each image is stego.

        Images share batches, and all accelerators take turns unless the caller has chosen one.
        """
        first = current_device()
        alone = first.platform == "cpu" or jax.default_device.value is not None
        devices = [first] if alone else jax.local_devices()

        def score(job: tuple[list[Planes], Any]) -> list[float]:
            chunk, device = job
            with jax.default_device(device):
                scores = self.plane_scores([plane for image in chunk for plane in image])
            ends = np.cumsum([len(image) for image in chunk])
            return [pooled(part) for part in np.split(scores, ends[:-1])]

        chunks = _chunks(images, (self.batch or tiles_at_once(first)) * TILE**2)
        jobs = zip(chunks, itertools.cycle(devices), strict=False)
        return np.concatenate(list(prefetch(score, jobs, workers=len(devices) + 2)))
