"""Fitting `rednet_lite`'s verdict to whole training planes.

On crops, most of the error is noise that a whole image averages away. What is left then is the
difference between images, which crops give little reason to cancel.
"""

import warnings
import zlib

import numpy as np

from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.data.dataset import sample
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import Scorer
from redjax.detect.stego_sources import DetectionSet, stego_planes
from redjax.engine.task import Variables

# Some twenty images for each feature. More would only take longer.
_IMAGES = 4000
# A hidden layer is the mean of several fits from different starts, with this L2 penalty. Averaging
# and the penalty both keep it from learning a few thousand images by heart.
_FITS, _UNITS, _PENALTY, _ITERATIONS = 6, 32, 12.0, 400
# Whitening leaves alone the directions in which the standardised features vary less than this,
# since it would only magnify their noise.
_LEAST_VARIANCE = 0.03

Layers = list[tuple[np.ndarray, np.ndarray]]


def _linear(x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Layers:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(solver="newton-cholesky").fit(x, labels, weights)
    return [(fitted.coef_.T, fitted.intercept_)]


def _hidden(x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Layers:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    variances, axes = np.linalg.eigh(np.cov(x.T))
    whiten = axes / np.sqrt(variances + _LEAST_VARIANCE)
    options = {"solver": "lbfgs", "alpha": _PENALTY, "max_iter": _ITERATIONS}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [
            MLPClassifier([_UNITS], "tanh", random_state=seed, **options).fit(
                x @ whiten, labels, weights
            )
            for seed in range(_FITS)
        ]
    first, second = zip(*(fit.coefs_ for fit in fits), strict=True)
    biases, offsets = zip(*(fit.intercepts_ for fit in fits), strict=True)
    return [
        (whiten @ np.hstack(first), np.hstack(biases)),
        (np.vstack(second) / _FITS, np.mean(offsets, 0)),
    ]


def refit(
    config: DetectConfig, variables: Variables, dataset: DetectionSet, items: list[Item]
) -> Variables:
    """Return the variables with a `refit` collection, fitted to one plane of each image."""
    scorer = Scorer(config.model.detector(config.precision), variables)
    draws = 1 if dataset.paired else 4 if config.refit_hidden else 2

    def features(item: Item) -> np.ndarray:
        number = zlib.crc32(item.digest.encode()) % item.length
        stegos = [stego_planes(config, dataset, item, draw, number)[0] for draw in range(draws)]
        return scorer.plane_features([dataset.cache.plane(item.planes[number]), *stegos])

    items, rows = sample(items, _IMAGES), []
    with Progress("refitting", len(items)) as progress:
        for row in prefetch(features, items):
            rows.append(row)
            progress.advance()
    x, labels = np.vstack(rows).astype(float), np.tile([0] + [1] * draws, len(rows))
    if not config.refit_hidden:  # Within one source, the texture only adds noise.
        x = x[:, : len(variables["params"]["classify"]["kernel"])]
    mean, spread = x.mean(0), x.std(0) + 0.01 * x.std(0).mean() + 1e-12
    fit = _hidden if config.refit_hidden else _linear
    (kernel, bias), *rest = fit((x - mean) / spread, labels, np.where(labels, 1 / draws, 1))
    layers = [(kernel / spread[:, None], bias - mean / spread @ kernel), *rest]
    collection = {
        f"layer{number}": {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}
        for number, (kernel, bias) in enumerate(layers)
    }
    return {**variables, "refit": collection}
