"""Scoring a detector on covers and their stego images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.detect import metrics
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import Planes, Scorer
from redjax.detect.stego_sources import DetectionSet, cover_planes, stego_count, stego_planes

# The false-alarm rates at which the ROC curve is reported: closer together at the low end.
_ROC_POINTS = (np.linspace(0, 1, 21) ** 2).round(4)


def score_pairs(
    config: DetectConfig,
    scorer: Scorer,
    dataset: DetectionSet,
    items: list[Item],
    progress: Progress | None = None,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the scores [N] of the covers, and for each cover those of its stego images."""

    def cover_and_stegos(item: Item) -> list[Planes]:
        draws = range(stego_count(config, dataset, item))
        stegos = (stego_planes(config, dataset, item, draw) for draw in draws)
        return [cover_planes(dataset, item), *stegos]

    def images() -> Iterator[Planes]:
        for drawn in prefetch(cover_and_stegos, items):
            yield from drawn
            if progress:
                progress.advance()

    ends = np.cumsum([1 + stego_count(config, dataset, item) for item in items])
    rows = np.split(scorer.image_scores(images()), ends[:-1])
    return np.array([row[0] for row in rows]), [row[1:] for row in rows]


def _describe_stego(config: DetectConfig, dataset: DetectionSet) -> str:
    if dataset.paired:
        kinds = sorted({kind for item in dataset.cache.items for kind, _ in item.stegos})
        return "ready-made stego images" + f" in {', '.join(kinds)}" * (kinds != ["stego"])
    stego, models = config.stego, dict.fromkeys(Path(m).name for m in config.container_models)
    containers = f"containers of {', '.join(models)}"
    if config.containers == 1:
        return containers
    unit = "bpp" if stego.domain == "spatial" else "bpnzAC"
    text = f"{', '.join(stego.method)} at {', '.join(map(str, stego.payload))} {unit}"
    text += " in luminance and chrominance" * (stego.chroma and dataset.coefficients)
    return text + (f", and {config.containers:.0%} {containers}" if config.containers else "")


def evaluate(
    config: DetectConfig,
    scorer: Scorer,
    dataset: DetectionSet,
    items: list[Item],
    threshold: float,
    plots: Path,
) -> dict[str, Any]:
    """Return a detector's errors on `items`, and draw a ROC plot whose name starts with `plots`.

    `threshold` is the one that was chosen on the validation images.
    """
    from redjax.report.plots import plot_roc

    with Progress("scoring", len(items)) as progress:
        covers, by_cover = score_pairs(config, scorer, dataset, items, progress)
    stegos = np.concatenate(by_cover)
    if not (np.isfinite(covers).all() and np.isfinite(stegos).all()):
        raise ValueError(
            "the model gives scores that are not finite: its training diverged. "
            "Train it again with a lower optimizer.learning_rate"
        )
    groups = [dataset.group(item) for item in items]
    results = metrics.summary(covers, by_cover, groups, threshold, config.seed)
    described, path = _describe_stego(config, dataset), plots.with_name(f"{plots.name}-roc.png")
    alarms, misses, _ = metrics.roc(covers, stegos)
    title = f"{config.model.name} against {described}: P_E = {results['p_e']:.4f}"
    plot_roc(path, alarms, misses, covers, stegos, title)
    return {
        "task": "detect",
        "stego": described,
        "resize": config.data.resize,
        **results,
        "roc": {
            "p_fa": _ROC_POINTS.tolist(),
            "p_md": np.interp(_ROC_POINTS, alarms, misses).tolist(),
        },
        "plots": [str(path)],
    }
