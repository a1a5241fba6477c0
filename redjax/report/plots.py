"""Plots, drawn without pyplot so that they need no screen and leave no global state."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from redjax.io.files import write_atomically
from redjax.report.table import printable


def _save(figure: Figure, path: Path) -> None:
    output = io.BytesIO()
    figure.savefig(output, format="png", dpi=110)
    write_atomically(path, output.getvalue())


def plot_curves(path: Path, history: Sequence[Mapping[str, Any]], names: Mapping[str, str]) -> None:
    """One panel per logged metric in `names`, which maps it to its label."""
    names = {name: label for name, label in names.items() if any(name in r for r in history)}
    figure = Figure((4.2 * len(names), 3.4), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for axes, (name, label) in zip(panels, names.items(), strict=True):
        points = np.array([(r["step"], r[name]) for r in history if name in r], float)
        axes.plot(*points.T, marker="o" if len(points) < 30 else None, markersize=4)
        axes.set(xlabel="step", title=label)
        axes.grid(alpha=0.3)
    _save(figure, path)


def _roc_axes(axes: Any) -> None:
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    axes.set(xlabel="false-alarm rate", ylabel="detection rate", aspect="equal")
    axes.grid(alpha=0.3)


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
    figure.suptitle(printable(title), wrap=True, parse_math=False)
    curve, scores = figure.subplots(1, 2)
    curve.plot(alarms, 1 - misses)
    _roc_axes(curve)
    bins = np.histogram_bin_edges(np.concatenate([covers, stegos]), 40).tolist()
    for values, label in ((covers, "cover"), (stegos, "stego")):
        scores.hist(
            values, bins, weights=np.full(len(values), 1 / len(values)), alpha=0.6, label=label
        )
    scores.set(xlabel="score (log odds of stego)", ylabel="share of images")
    scores.legend()
    _save(figure, path)


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Any]]:
    columns = min(len(titles), 3)
    rows = -(-len(titles) // columns)
    figure = Figure((4 * columns + 2.4, 3.9 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, n) for n in range(1, len(titles) + 1)]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(printable(title), parse_math=False)
        axes.grid(alpha=0.3)
    return figure, panels


def _legend(figure: Figure, lines: Mapping[str, Any]) -> None:
    legend = figure.legend(lines.values(), map(printable, lines), loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)


def plot_payloads(path: Path, panels: Mapping[str, Mapping[str, list]], metric: str) -> None:
    """For each model, its (payload, value, low, high, published) points. Any may be None."""
    figure, all_axes = _panels(list(panels))
    lines = {}
    for axes, models in zip(all_axes, panels.values(), strict=True):
        for number, (label, points) in enumerate(models.items()):
            points, colour = sorted(points, key=lambda point: point[0]), f"C{number}"
            payloads, values, low, high, published = np.array(points, float).T
            (lines[label],) = axes.plot(payloads, values, "o-", color=colour)
            axes.fill_between(payloads, low, high, color=colour, alpha=0.12, linewidth=0)
            axes.plot(payloads, published, "x:", color=colour)
            if np.isfinite(published).any():
                lines["published"] = Line2D([], [], color="grey", marker="x", linestyle=":")
        axes.set(xlabel="payload", ylabel=metric, xticks=payloads)
    _legend(figure, dict(sorted(lines.items(), key=lambda line: line[0] == "published")))
    _save(figure, path)


def plot_rocs(path: Path, panels: Mapping[str, Mapping[str, tuple]]) -> None:
    """For each model, its false-alarm rates and detection rates."""
    figure, all_axes = _panels(list(panels))
    labels, lines = list(dict.fromkeys(label for models in panels.values() for label in models)), {}
    for axes, models in zip(all_axes, panels.values(), strict=True):
        for label, curve in models.items():
            (lines[label],) = axes.plot(*curve, color=f"C{labels.index(label)}")
        _roc_axes(axes)
    _legend(figure, lines)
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
