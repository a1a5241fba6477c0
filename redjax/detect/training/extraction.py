"""The features of a training set, kept in the cache so that runs share them and can resume."""

import functools
from collections.abc import Callable

import numpy as np

from redjax.core.config import ADDED
from redjax.core.parallel import on_devices
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.data.planes import Plane
from redjax.detect.config import DetectConfig
from redjax.detect.stego_sources import DetectionSet, cover_planes, stego_planes

_IMAGES_PER_FILE = 64


def training_features(
    config: DetectConfig, dataset: DetectionSet, items: list[Item]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features [planes, D] of the covers, and of one stego image of each."""
    detector, stego = config.model.detector(), config.stego
    chunks = [items[at : at + _IMAGES_PER_FILE] for at in range(0, len(items), _IMAGES_PER_FILE)]
    # A plugin or a hiding model may change under its name.
    cached = not (config.containers or ADDED.keys() & {*stego.method, config.model.method})

    def extract(planes_of: Callable[[Item], list[Plane]], *key: object) -> np.ndarray:
        def compute(chunk: list[Item]) -> np.ndarray:
            rows = on_devices(lambda item: detector.features({}, planes_of(item)), chunk)
            return np.vstack(list(rows))

        parts = []
        for chunk in chunks:
            job, name = functools.partial(compute, chunk), [detector, *key, chunk]
            parts.append(dataset.cache.derived(name, job) if cached else job())
            progress.advance()
        return np.vstack(parts)

    embedding = stego.method, stego.payload, config.seed
    with Progress("extracting", 2 * len(chunks), images_each=_IMAGES_PER_FILE) as progress:
        covers = extract(functools.partial(cover_planes, dataset))
        return covers, extract(functools.partial(stego_planes, config, dataset), embedding)
