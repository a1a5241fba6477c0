"""Running a study's cells. Each result is kept, so that the same call resumes."""

import contextlib
import datetime
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from redjax.api.evaluation import evaluate
from redjax.api.keys import check_training_keys, no_effect
from redjax.api.presets import resolve
from redjax.api.training import train_settings
from redjax.bench.cases import benchmark
from redjax.core.config import ADDED, choose, flatten, to_settings
from redjax.core.digests import digest
from redjax.data.sources import list_source
from redjax.engine.run import Run
from redjax.io.files import sole_writer, write_atomically
from redjax.studies import estimate
from redjax.studies.plan import Cell, Study, plan
from redjax.studies.tables import Outcome, write_outputs

log = logging.getLogger(__name__)

_MARK = ".redjax-study"
_BENCHMARK_SECONDS = 10.0


def _run_folder(study: Study, cell: Cell) -> Path:
    """The cell's own, unless the first release has begun the same run under another name."""
    folder = Path(study.grid.cells or study.folder / "cells").expanduser() / cell.name
    if not folder.exists() and not isinstance(cell.source, str):
        wanted = to_settings(cell.config)
        for run in map(Run, folder.parent.glob(f"{cell.name.rpartition('-')[0]}-*")):
            stored = run.settings() if run.exists() else wanted
            if "data.version" not in stored and to_settings(resolve(stored)) == wanted:
                return run.folder
    return folder


def _result_path(study: Study, cell: Cell) -> Path:
    """Named by all that decides the result, the images included."""
    scored = cell.scored
    parts: list[object] = [study.grid.measure, scored, ADDED.get(cell.embedder or "")]
    if study.grid.measure == "results":
        sources = [scored.data] if isinstance(cell.source, str) else [cell.config.data, scored.data]
        parts += [
            (entry.name, entry.stamp) for data in sources for entry in list_source(data).entries
        ]
    run = _run_folder(study, cell)
    return run.parent / "results" / f"{run.name}-{digest(parts)[:10]}.json"


def _measure(study: Study, cell: Cell) -> dict[str, Any]:
    if study.grid.measure == "complexity":
        given = {key: to_settings(cell.config)[key] for key in [*cell.own, *study.shared]}
        options = {key: given[key] for key in ("precision", "batch_size") if key in given}
        model = {key: value for key, value in given.items() if key.startswith("model.")}
        (record,) = benchmark([cell.config.model.name], modes=["infer"], settings=model, **options)
        return dict(record)
    run = _run_folder(study, cell)
    if isinstance(cell.source, str):
        return evaluate(cell.source, cell.scoring | {"out": run})
    stated = {*cell.own, *filter(cell.uses, study.shared)}
    return evaluate(train_settings(cell.source | {"out": run}, stated), cell.scoring)


def _outcome(study: Study, cell: Cell) -> Outcome:
    try:
        cell.check()
        path = _result_path(study, cell)
        if not path.exists():
            log.info("running %s", cell)
            write_atomically(path, json.dumps(_measure(study, cell)).encode())
        results = flatten(json.loads(path.read_bytes()))
        for metric in study.grid.metrics:
            choose(results, metric, "metric")
        return Outcome(cell, results)
    except Exception as error:  # Whatever one cell sets off, the others go on.
        log.error("%s failed: %s", cell, error)
        return Outcome(cell, {}, str(error) or type(error).__name__)


def _check_shared_keys(study: Study, cells: list[Cell]) -> None:
    """Refuse a key that was given to every row, and has an effect on none."""
    for key, value in study.shared.items():
        if study.grid.measure == "complexity":
            if not key.startswith(("model.", "precision", "batch_size", "data.path")):
                raise no_effect(key, value, "measure=complexity only times a model")
        elif key != "load" and not any(cell.uses(key) for cell in cells):
            for cell in cells:
                if not isinstance(cell.source, str):
                    check_training_keys(cell.config, [key])
            raise no_effect(key, value, "every row loads a model that is trained already")


def _announce(study: Study) -> float:
    """Say which cells are impossible, and how long the others will take."""
    trainings, scorings, faults = {}, [], []
    for cell in study.cells:
        try:
            cell.check()
            if _result_path(study, cell).exists():
                continue
            if study.grid.measure == "complexity":
                scorings.append(_BENCHMARK_SECONDS)
                continue
            run = Run(_run_folder(study, cell))
            if not isinstance(cell.source, str) and not any(run.plots.glob("*")):
                trainings[run.folder] = estimate.seconds(cell, training=True)
            scorings.append(estimate.seconds(cell, training=False))
        except Exception as error:  # A plugin's network may raise anything.
            faults.append((cell, error))
    if len(faults) == len(study.cells):
        raise faults[0][1]
    failing = [cell for cell, _ in faults]
    _check_shared_keys(study, [cell for cell in study.cells if cell not in failing])
    for cell, fault in faults:
        log.warning("%s will fail: %s", cell, fault)
    seconds = sum(trainings.values()) + sum(scorings)
    message = "%d of %d cells are left, at the %s budget: roughly %s"
    time = datetime.timedelta(seconds=round(seconds))
    log.info(message, len(scorings), len(study.cells), study.grid.budget, time)
    return seconds


@contextlib.contextmanager
def _own_folder(folder: Path, force: bool) -> Iterator[None]:
    if not force and any(folder.glob("[!.]*")) and not (folder / _MARK).exists():
        raise ValueError(f"{folder} is not empty and is not a study: set another out=, or --force")
    with sole_writer(folder):
        (folder / _MARK).touch()
        yield


def study(
    name: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    dry_run: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Run a grid of models, embedders, payloads and seeds, and write its tables and plots.

    Args:
        name: A study preset, or a YAML file.
        settings: The study's own keys, such as `budget`, and keys for every training.
        dry_run: Only estimate the time.
        force: Write into a folder that holds other files.

    Returns:
        The `estimated_seconds`; and unless it is a dry run the `markdown`, the `rows` of the CSV
        table, the `files` written, and each cell that `failed`, with its cause.
    """
    planned = plan(name, settings or {})
    seconds = _announce(planned)
    if dry_run:
        return {"estimated_seconds": seconds}
    with _own_folder(planned.folder, force):
        outcomes = [_outcome(planned, cell) for cell in planned.cells]
        outputs = write_outputs(planned, outcomes)
    failed = {str(outcome.cell): outcome.error for outcome in outcomes if outcome.error}
    return {"estimated_seconds": seconds, **outputs, "failed": failed}
