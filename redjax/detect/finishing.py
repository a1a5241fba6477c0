"""What follows training: refitting the last layer, and calibrating on the validation images."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from redjax.data.cache import Item
from redjax.data.dataset import Dataset, sample
from redjax.detect import familiarity
from redjax.detect.calibration import CONTAINERS, READY_MADE
from redjax.detect.config import DetectConfig
from redjax.detect.scoring import run_network, score_images
from redjax.detect.versions import versions
from redjax.engine.task import Variables
from redjax.parallel import prefetch
from redjax.progress import Progress

_TRAINING_IMAGES = 1500
# The inverse strength of the refit's L2 penalty, on standardised features.
_REFIT_C = 1


def _with(config: DetectConfig, containers: float, **stego: Any) -> DetectConfig:
    return dataclasses.replace(
        config, containers=containers, stego=dataclasses.replace(config.stego, **stego)
    )


def refit(
    config: DetectConfig, variables: Variables, dataset: Dataset, items: list[Item]
) -> Variables:
    """Fit the last layer to whole training planes, by logistic regression.

    On crops, most of the error is noise that a whole image averages away. What is left then is the
    difference between images, which crops give little reason to cancel.
    """
    from sklearn.linear_model import LogisticRegression

    network, config = (
        config.model.build(config.precision),
        _with(config, config.containers, draws=2),
    )

    def features(item: Item) -> list[np.ndarray]:
        outputs = (
            run_network(network, variables, v, "features") for v in versions(config, dataset, item)
        )
        return [np.array([tiles.mean(0) for tiles in planes], float) for planes in outputs]

    items, covers, stegos = sample(items, _TRAINING_IMAGES), [], []
    with Progress("refitting", len(items)) as progress:
        for cover, *drawn in prefetch(features, items):
            covers += list(cover)
            stegos += [plane for image in drawn for plane in image]
            progress.advance()
    x, labels = np.array(covers + stegos), np.repeat([0, 1], [len(covers), len(stegos)])
    mean, spread = x.mean(0), x.std(0) + 0.01 * x.std(0).mean() + 1e-12
    regression = LogisticRegression(C=_REFIT_C, class_weight="balanced", solver="newton-cholesky")
    regression.fit((x - mean) / spread, labels)
    weights = regression.coef_[0] / spread
    head = {
        "kernel": np.stack([0 * weights, weights], 1).astype(np.float32),
        "bias": np.array([0, regression.intercept_[0] - mean @ weights], np.float32),
    }
    return {**variables, "params": {**variables["params"], "classify": head}}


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

    def scores(recipe: DetectConfig, version: int) -> list[float]:
        images = (versions(recipe, dataset, item)[version] for item in validation)
        return score_images(network, variables, images).round(3).tolist()

    stegos = []
    with Progress("calibrating", len(recipes), images_each=len(validation)) as progress:
        for (method, payload), recipe in recipes.items():
            stegos.append({"method": method, "payload": payload, "scores": scores(recipe, 1)})
            progress.advance()
    known = _statistics(config, dataset, sample(training, _TRAINING_IMAGES))
    held_out = _statistics(config, dataset, validation)
    return {
        "domain": "jpeg" if dataset.coefficients else "spatial",
        "bits": sorted({dataset.cache.plane(item.first).peak.bit_length() for item in training}),
        "side": int(np.median(dataset.cache.shapes[[item.first for item in validation]].min(1))),
        "covers": scores(next(iter(recipes.values())), 0),
        "stegos": stegos,
        "noise": [round(float(planes[0, 0]), 2) for planes in held_out],
        "familiar": familiarity.fit(np.vstack(known), np.vstack(held_out)),
    }
