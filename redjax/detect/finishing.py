"""Scoring a trained detector's validation images, for `calibration` to read."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from redjax.data.cache import Item
from redjax.data.dataset import Dataset, sample
from redjax.data.planes import Plane
from redjax.detect import familiarity
from redjax.detect.calibration import CONTAINERS, READY_MADE
from redjax.detect.config import DetectConfig
from redjax.detect.scoring import score_images
from redjax.detect.versions import cover_planes, stego_planes, versions
from redjax.engine.task import Variables
from redjax.parallel import prefetch
from redjax.progress import Progress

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
        return familiarity.describe(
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

    def scores(planes_of: Callable[[Dataset, Item], list[Plane]]) -> list[float]:
        images = (planes_of(dataset, item) for item in validation)
        return score_images(network, variables, images).round(3).tolist()

    stegos = []
    with Progress("calibrating", len(recipes), images_each=len(validation)) as progress:
        for (method, payload), recipe in recipes.items():
            found = scores(functools.partial(stego_planes, recipe))
            stegos.append({"method": method, "payload": payload, "scores": found})
            progress.advance()
    known = _statistics(config, dataset, sample(training, _TRAINING_IMAGES))
    held_out = _statistics(config, dataset, validation)
    return {
        "domain": "jpeg" if dataset.coefficients else "spatial",
        "bits": sorted({dataset.cache.plane(item.first).peak.bit_length() for item in training}),
        "side": int(np.median(dataset.cache.shapes[[item.first for item in validation]].min(1))),
        "covers": scores(cover_planes),
        "stegos": stegos,
        "noise": [round(float(planes[0, 0]), 2) for planes in held_out],
        "familiar": familiarity.fit(np.vstack(known), np.vstack(held_out)),
    }
