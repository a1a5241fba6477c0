"""A study's results as tables and plots."""

import collections
import itertools
from typing import Any, NamedTuple

import numpy as np

from redjax.io.files import write_atomically
from redjax.report import plots
from redjax.report.table import Table, csv_line, latex, markdown
from redjax.studies.plan import Cell, Study

_KEY = "Brackets hold 95% intervals; with several seeds, the mean and the span of their intervals."
# A table with more columns than this, and than it has rows, is turned on its side.
_WIDEST = 6


class Outcome(NamedTuple):
    """A cell's figures under dotted names, or why there are none."""

    cell: Cell
    results: dict[str, Any]
    error: str | None = None


class Row(NamedTuple):
    """One figure, over the seeds that gave it. With no `seeds` and no failures it is only cited."""

    model: str
    embedder: str | None
    payload: float | None
    metric: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    seeds: int = 0
    failed: int = 0
    published: float | None = None


def _by_point(outcomes: list[Outcome]) -> dict[tuple, list[Outcome]]:
    points = collections.defaultdict(list)
    for outcome in outcomes:
        points[outcome.cell.label, outcome.cell.embedder, outcome.cell.payload].append(outcome)
    return points


def _rows(study: Study, outcomes: list[Outcome]) -> list[Row]:
    points, grid, rows = _by_point(outcomes), study.grid, []
    labels = dict.fromkeys([*(key[0] for key in points), *(key[1] for key in study.published)])
    axes: list[Any] = [labels, grid.embedders or [None], grid.payloads or [None], grid.metrics]
    for label, embedder, payload, metric in itertools.product(*axes):
        seeds = points.get((label, embedder, payload), [])
        done = [outcome.results for outcome in seeds if not outcome.error]
        row = Row(label, embedder, payload, metric, seeds=len(done), failed=len(seeds) - len(done))
        if done and done[0][metric] is not None:
            row = row._replace(value=float(np.mean([results[metric] for results in done])))
        if spans := [r[key] for r in done if r.get(key := f"intervals.{metric}")]:
            row = row._replace(low=float(np.min(spans)), high=float(np.max(spans)))
        row = row._replace(published=study.published.get((metric, label, payload)))
        if seeds or row.published is not None:
            rows.append(row)
    return rows


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value > 1 else f"{value:.3f}"


def _text(row: Row) -> str:
    parts = [] if row.value is None else [_number(row.value)]
    if row.low is not None and row.high is not None:
        parts[0] += f" ({_number(row.low)} to {_number(row.high)})"
    if row.failed:
        parts.append(f"{row.failed} failed" if row.seeds else "failed")
    if row.published is not None:
        figure = f"{row.published:,.10g}"
        parts.append(f"published {figure}" if parts else figure)
    return "; ".join(parts)


def _heading(metric: str) -> str:
    is_attack = metric.startswith("attacks.")
    return metric.removeprefix("attacks.").removesuffix(".psnr") if is_attack else metric


def _tables(study: Study, rows: list[Row]) -> list[Table]:
    """One for each embedder; and for each metric, where payloads are the columns."""
    run = {cell.label for cell in study.cells}
    grouped: dict[str, dict[tuple[str, str], str]] = collections.defaultdict(dict)
    for row in rows:
        by_payload = row.payload is not None
        title = ", ".join(filter(None, [study.grid.title, row.embedder, row.metric * by_payload]))
        label = row.model if row.model in run else f"{row.model} (cited)"
        grouped[title][label, f"{row.payload:g}" if by_payload else _heading(row.metric)] = _text(
            row
        )
    tables = []
    for title, texts in grouped.items():
        labels, columns = (list(dict.fromkeys(axis)) for axis in zip(*texts, strict=True))
        cells = [["", *columns]]
        cells += [[label, *(texts.get((label, c), "") for c in columns)] for label in labels]
        turned = len(columns) > max(_WIDEST, len(labels))
        tables.append(Table(title, np.array(cells).T.tolist() if turned else cells))
    return tables


def _draw(study: Study, rows: list[Row], outcomes: list[Outcome]) -> list[str]:
    grid, files = study.grid, []
    errors: dict[str, dict[str, list]] = collections.defaultdict(dict)
    for row in rows:
        if row.metric == grid.metrics[0] and len(grid.payloads) > 1:
            figures = row.payload, row.value, row.low, row.high, row.published
            errors[row.embedder or ""].setdefault(row.model, []).append(figures)
    curves: dict[str, dict[str, tuple]] = collections.defaultdict(dict)
    for (label, *point), seeds in _by_point(outcomes).items():
        if done := [outcome.results for outcome in seeds if "roc.p_fa" in outcome.results]:
            misses = np.mean([results["roc.p_md"] for results in done], 0)
            panel = " at ".join(str(part) for part in point if part is not None)
            curves[panel][label] = done[0]["roc.p_fa"], 1 - misses
    if errors:
        files.append(study.folder / "payloads.png")
        plots.plot_payloads(files[-1], errors, grid.metrics[0])
    if curves:
        files.append(study.folder / "roc.png")
        plots.plot_rocs(files[-1], curves)
    return list(map(str, files))


def write_outputs(study: Study, outcomes: list[Outcome]) -> dict[str, Any]:
    """Write the three tables and the plots."""
    rows = _rows(study, outcomes)
    tables = _tables(study, rows)
    notes = [study.grid.note, _KEY if any(row.low is not None for row in rows) else ""]
    note = " ".join(filter(None, notes))
    texts = {
        "results.md": markdown(tables, note),
        "results.tex": latex(tables, note),
        "results.csv": "".join(map(csv_line, [Row._fields, *rows])),
    }
    for name, text in texts.items():
        write_atomically(study.folder / name, text.encode())
    files = [str(study.folder / name) for name in texts] + _draw(study, rows, outcomes)
    return {"markdown": texts["results.md"], "rows": [r._asdict() for r in rows], "files": files}
