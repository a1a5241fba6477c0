"""Plots, drawn without pyplot so that they need no screen and leave no global state."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from redjax.io.files import write_atomically


def _save(figure: Figure, path: Path) -> None:
    output = io.BytesIO()
    figure.savefig(output, format="png", dpi=110)
    write_atomically(path, output.getvalue())


def plot_curves(path: Path, history: Sequence[Mapping[str, Any]], names: Mapping[str, str]) -> None:
    """One panel per logged metric in `names`, which maps it to its label."""
    figure = Figure((4.2 * len(names), 3.4), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for axes, (name, label) in zip(panels, names.items(), strict=True):
        points = np.array([(r["step"], r[name]) for r in history if name in r], float)
        axes.plot(*points.T, marker="o" if len(points) < 30 else None, markersize=4)
        axes.set(xlabel="step", title=label)
        axes.grid(alpha=0.3)
    _save(figure, path)


def plot_roc(
    path: Path,
    alarms: np.ndarray,
    misses: np.ndarray,
    covers: np.ndarray,
    stegos: np.ndarray,
    title: str,
) -> None:
    """The ROC curve, beside the two classes' scores."""
    figure = Figure((9, 4.2), layout="constrained")
    figure.suptitle(title, wrap=True)
    curve, scores = figure.subplots(1, 2)
    curve.plot(alarms, 1 - misses)
    curve.plot([0, 1], [0, 1], color="grey", linestyle=":")
    curve.set(xlabel="false-alarm rate", ylabel="detection rate", aspect="equal")
    curve.grid(alpha=0.3)
    bins = np.histogram_bin_edges(np.concatenate([covers, stegos]), 40).tolist()
    for values, label in ((covers, "cover"), (stegos, "stego")):
        scores.hist(
            values, bins, weights=np.full(len(values), 1 / len(values)), alpha=0.6, label=label
        )
    scores.set(xlabel="score (log odds of stego)", ylabel="share of images")
    scores.legend()
    _save(figure, path)


def plot_grid(path: Path, rows: Sequence[Mapping[str, np.ndarray]]) -> None:
    """Pictures in titled columns: uint8 [H, W, 3] as they are, and maps [H, W] in false colour."""
    figure = Figure((2.3 * len(rows[0]), 2.3 * len(rows) + 0.3), layout="constrained")
    panels = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for number, row in enumerate(rows):
        for axes, (title, picture) in zip(panels[number], row.items(), strict=True):
            axes.imshow(picture, cmap="magma")
            axes.set_axis_off()
            if number == 0:
                axes.set_title(title, fontsize=10)
    _save(figure, path)
