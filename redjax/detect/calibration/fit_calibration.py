"""Scoring a trained detector's validation images, to make its `CalibrationRecord`."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np

from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.data.dataset import sample
from redjax.data.planes import Plane
from redjax.detect.calibration import source_mismatch
from redjax.detect.calibration.record import CONTAINERS, READY_MADE, CalibrationRecord, StegoScores
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import Scorer, pooled
from redjax.detect.stego_sources import DetectionSet, cover_planes, stego_planes

# Some thirty covers for each cluster of sources. More would only take longer.
_TRAINING_IMAGES = 1500


def _embeddings(
    config: DetectConfig, dataset: DetectionSet
) -> dict[tuple[str, float], DetectConfig]:
    """For each method and payload that the model trained on, a config with that one alone."""
    if dataset.paired:
        return {(READY_MADE, 0): config}
    single = {}
    for method, payload in itertools.product(config.stego.method, config.stego.payload):
        stego = dataclasses.replace(config.stego, method=[method], payload=[payload])
        single[method, payload] = dataclasses.replace(config, containers=0, stego=stego)
    if config.containers:
        single[CONTAINERS, 0] = dataclasses.replace(config, containers=1)
    return single


def _statistics(config: DetectConfig, dataset: DetectionSet, items: list[Item]) -> np.ndarray:
    """The source statistics of the planes of each cover, and of one stego image of it."""

    def describe(item: Item) -> np.ndarray:
        planes = cover_planes(dataset, item) + stego_planes(config, dataset, item)
        return source_mismatch.describe(planes)

    return np.vstack(list(prefetch(describe, items)))


def calibrate(
    config: DetectConfig,
    scorer: Scorer,
    dataset: DetectionSet,
    training: list[Item],
    validation: list[Item],
) -> CalibrationRecord:
    """Score the validation images clean and under each embedding, and cluster the sources."""

    def measure(planes_of: Callable[[DetectionSet, Item], list[Plane]]) -> list[list[float]]:
        def score_and_noise(item: Item) -> tuple[float, float]:
            planes = planes_of(dataset, item)
            return pooled(scorer.plane_scores(planes)), source_mismatch.describe(planes[:1])[0, 0]

        return np.array(list(prefetch(score_and_noise, validation)), float).round(3).T.tolist()

    embeddings, stegos = _embeddings(config, dataset), []
    with Progress("calibrating", len(embeddings), images_each=len(validation)) as progress:
        for (method, payload), single in embeddings.items():
            scores, noise = measure(functools.partial(stego_planes, single))
            stegos.append(StegoScores(method=method, payload=payload, scores=scores, noise=noise))
            progress.advance()
    scores, noise = measure(cover_planes)
    return CalibrationRecord(
        domain="jpeg" if dataset.coefficients else "spatial",
        bits=sorted({dataset.cache.plane(item.first).peak.bit_length() for item in training}),
        side=int(np.median(dataset.cache.shapes[[item.first for item in validation]].min(1))),
        covers=scores,
        noise=noise,
        stegos=stegos,
        familiar=source_mismatch.fit(
            _statistics(config, dataset, sample(training, _TRAINING_IMAGES)),
            _statistics(config, dataset, validation),
        ),
    )
