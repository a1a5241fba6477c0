"""Scanning files for hidden data."""

import contextlib
import json
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import numpy as np

from redjax.api.models import Model, load
from redjax.core.digests import digest
from redjax.detect.calibration.thresholds import Calibration
from redjax.report.rows import Result
from redjax.scanning.extraction import Extracts
from redjax.scanning.journal import Journal
from redjax.scanning.networks import Detector
from redjax.scanning.reports import Reports, check_names
from redjax.scanning.scanner import Scanner
from redjax.scanning.sources import Sources

log = logging.getLogger(__name__)

_GENERAL_MODELS = ("spatial", "jpeg")
PathLike = str | os.PathLike[str]
Source = PathLike | bytes | bytearray | memoryview


def load_detector(model: str | Path | Model, false_alarm: float) -> Detector:
    """A model with its thresholds for this rate of false alarms, and its fingerprint."""
    loaded = model if isinstance(model, Model) else load(model)
    name = loaded.config.model.name if isinstance(model, Model) else Path(model).name
    if loaded.config.task != "detect":
        raise ValueError(f"{name} is a hiding model, and scan needs a detector")
    if loaded.calibration is None:
        raise ValueError(f"{name} is not calibrated yet: resume its training to the end")
    weights = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(loaded.variables))
    label = f"{name} {digest([*weights, json.dumps(loaded.calibration).encode()])[:12]}"
    return Detector(label, loaded.scorer(), Calibration(loaded.calibration, false_alarm, name))


def _inputs(paths: Source | Iterable[Source]) -> list[Path | bytes]:
    listed = (
        [paths] if isinstance(paths, str | os.PathLike | bytes | bytearray | memoryview) else paths
    )
    return [
        bytes(each) if isinstance(each, bytes | bytearray | memoryview) else Path(each).expanduser()
        for each in listed
    ]


def scan(
    paths: Source | Iterable[Source],
    model: str | Path | Model | None = None,
    false_alarm: float = 0.01,
    *,
    csv: PathLike | None = None,
    html: PathLike | None = None,
    extract: PathLike | None = None,
    pixels: bool = False,
    force: bool = False,
    shard: str | None = None,
    each: Callable[[Result], object] | None = None,
) -> list[Result]:
    """Judge files, and the images in and below folders and zip files. The inputs are only read.

    A scan that is interrupted writes its reports as far as it came. The same call then goes on
    from there.

    Args:
        paths: Files and folders, or the bytes of files.
        model: A detector. By default, the shipped `spatial` or `jpeg` model, by file type.
        false_alarm: The share of clean files, like its validation files, that the model may flag.
        csv, html: Files to write the results to.
        extract: A folder to write the data that is found to.
        pixels: Show the suspects' own pictures, and fine maps, in the HTML report.
        force: Replace existing files.
        shard: `I/N` takes only that job's share of the files.
        each: Called with each result as soon as it is known.

    Returns:
        For each file, its `path`, `verdict` (clean, stego, unsure or error), `score`, `reason`,
        `sha256`, the names of the checks that were `checked`, their `findings`, and the `version`
        and `models` that judged it.
    """
    inputs = _inputs(paths)
    table, page, folder = (Path(p).expanduser() if p else None for p in (csv, html, extract))
    written = [path for path in (table, page) if path]
    detectors = [
        load_detector(name, false_alarm) for name in ([model] if model else _GENERAL_MODELS)
    ]
    scanner = Scanner(detectors, Extracts(folder, force) if folder else None)
    # What decides a row, and which files a scan that goes on may replace.
    places = (
        os.path.realpath(p) if isinstance(p, Path) else None for p in (*inputs, table, page, folder)
    )
    settings = digest([scanner.version, scanner.models, false_alarm, shard, *places])
    journal = Journal(written[0], settings) if written else None
    check_names(written, may_replace=force or (journal is not None and journal.resumes))
    own = table, page, folder, journal.path if journal else None
    sources = Sources(inputs, shard, [path for path in own if path])
    reports = Reports(scanner, sources, table, page, pixels)
    if journal and journal.resumes:
        log.info("going on with an interrupted scan, which had reached %d files", journal.count)
    with journal or contextlib.nullcontext():
        try:
            for item, row in scanner.scan(sources, journal.earlier if journal else None):
                if journal:
                    journal.add(item, row)
                reports.add(item, row)
                if each:
                    each(row)
        except BaseException:
            if journal:
                reports.write(finished=False)
                log.warning(
                    "the reports end after %s. The same command goes on from there",
                    reports.summary(),
                )
            raise
        if found := reports.rows or sources.left_to_others:
            reports.write(finished=True)
    if not found:
        passed = f", among {sources.passed_over:,} files" if sources.passed_over else ""
        raise ValueError(f"found no images to scan{passed}")
    # One file's row says all that there is to say.
    if len(reports.rows) + sources.passed_over != 1:
        for detector in detectors if len(reports.rows) > 1 else ():
            log.info("%s", detector.calibration.statement)
        log.info("%s", reports.summary())
    return reports.rows
