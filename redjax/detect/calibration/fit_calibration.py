"""Scoring a trained detector's validation images, for `calibration` to read."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.data.dataset import Dataset, sample
from redjax.data.planes import Plane
from redjax.detect.calibration import source_mismatch
from redjax.detect.calibration.thresholds import CONTAINERS, READY_MADE
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import plane_scores, pooled
from redjax.detect.stego_sources import cover_planes, stego_planes, versions
from redjax.engine.task import Variables

_TRAINING_IMAGES = 1500


def _with(config: DetectConfig, containers: float, **stego: Any) -> DetectConfig:
    return dataclasses.replace(
        config, containers=containers, stego=dataclasses.replace(config.stego, **stego)
    )


def _recipes(config: DetectConfig, dataset: Dataset) -> dict[tuple[str, float], DetectConfig]:
    if dataset.paired:
        return {(READY_MADE, 0): config}
    recipes = {
        (method, payload): _with(config, 0, method=[method], payload=[payload], draws=1)
        for method, payload in itertools.product(config.stego.method, config.stego.payload)
    }
    return recipes | ({(CONTAINERS, 0): _with(config, 1, draws=1)} if config.containers else {})


def _statistics(config: DetectConfig, dataset: Dataset, items: list[Item]) -> list[np.ndarray]:
    """For each item, the statistics of its cover's planes and then of a stego image's."""
    config = _with(config, config.containers, draws=1)

    def describe(item: Item) -> np.ndarray:
        return source_mismatch.describe(
            [plane for image in versions(config, dataset, item) for plane in image]
        )

    return list(prefetch(describe, items))


def calibrate(
    config: DetectConfig,
    variables: Variables,
    dataset: Dataset,
    training: list[Item],
    validation: list[Item],
) -> dict[str, Any]:
    """What `calibration.Calibration` reads: the validation scores, and what is familiar."""
    network, recipes = config.model.build(config.precision), _recipes(config, dataset)

    def measure(planes_of: Callable[[Dataset, Item], list[Plane]]) -> dict[str, list[float]]:
        def of(item: Item) -> tuple[float, float]:
            planes = planes_of(dataset, item)
            noise = source_mismatch.describe(planes[:1])[0, 0]
            return pooled(plane_scores(network, variables, planes)), noise

        scores, noise = np.array(list(prefetch(of, validation)), float).round(3).T.tolist()
        return {"scores": scores, "noise": noise}

    stegos = []
    with Progress("calibrating", len(recipes), images_each=len(validation)) as progress:
        for (method, payload), recipe in recipes.items():
            found = measure(functools.partial(stego_planes, recipe))
            stegos.append({"method": method, "payload": payload, **found})
            progress.advance()
    known = _statistics(config, dataset, sample(training, _TRAINING_IMAGES))
    held_out, covers = _statistics(config, dataset, validation), measure(cover_planes)
    return {
        "domain": "jpeg" if dataset.coefficients else "spatial",
        "bits": sorted({dataset.cache.plane(item.first).peak.bit_length() for item in training}),
        "side": int(np.median(dataset.cache.shapes[[item.first for item in validation]].min(1))),
        "covers": covers["scores"],
        "stegos": stegos,
        "noise": covers["noise"],
        "familiar": source_mismatch.fit(np.vstack(known), np.vstack(held_out)),
    }
