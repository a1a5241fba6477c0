"""Scoring a detector on covers and their stego images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.data.dataset import Dataset
from redjax.data.planes import Plane
from redjax.detect import metrics
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import score_images
from redjax.detect.stego_sources import versions
from redjax.engine.task import Variables

_ROC_POINTS = (np.linspace(0, 1, 21) ** 2).round(4)


def score_pairs(
    config: DetectConfig,
    variables: Variables,
    dataset: Dataset,
    items: list[Item],
    progress: Progress | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of the covers [N] and of their stego images [N, draws]."""

    def images() -> Iterator[list[Plane]]:
        for drawn in prefetch(lambda item: versions(config, dataset, item), items):
            yield from drawn
            if progress:
                progress.advance()

    scores = score_images(config.model.build(config.precision), variables, images())
    scores = scores.reshape(len(items), -1)
    return scores[:, 0], scores[:, 1:]


def open_dataset(config: DetectConfig) -> Dataset:
    return Dataset(config.data, coefficients=config.stego.domain == "jpeg")


def evaluate(
    config: DetectConfig,
    variables: Variables,
    description: dict[str, Any],
    seen: list[str],
    plots: Path,
) -> dict[str, Any]:
    """The errors of a trained detector, with a ROC plot whose name starts with `plots`."""
    from redjax.report.plots import plot_roc

    dataset = open_dataset(config)
    items = dataset.to_score(config.model.build().smallest, seen)
    with Progress("scoring", len(items)) as progress:
        covers, stegos = score_pairs(config, variables, dataset, items, progress)
    groups = [dataset.group(item) for item in items]
    results = metrics.summary(covers, stegos, groups, description["validation"]["threshold"])
    stego = config.stego
    unit = "bpp" if stego.domain == "spatial" else "bpnzAC"
    recipe = f"{', '.join(stego.method)} at {', '.join(map(str, stego.payload))} {unit}"
    recipe += f", and {config.containers:.0%} containers" if config.containers else ""
    recipe = "redjax containers" if config.containers == 1 else recipe
    recipe = "ready-made stego images" if dataset.paired else recipe
    path = plots.with_name(f"{plots.name}-roc.png")
    alarms, misses, _ = metrics.roc(covers, stegos)
    title = f"{config.model.name} against {recipe}: $P_E$ = {results['p_e']:.4f}"
    plot_roc(path, alarms, misses, covers, stegos.ravel(), title)
    return {
        "task": "detect",
        "stego": recipe,
        "resize": config.data.resize,
        **results,
        "roc": {
            "p_fa": _ROC_POINTS.tolist(),
            "p_md": np.interp(_ROC_POINTS, alarms, misses).tolist(),
        },
        "plots": [str(path)],
    }
