"""Scanning files for hidden data."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from redjax.api.models import Model, load
from redjax.detect.calibration.thresholds import Calibration
from redjax.io.files import check_writable, refuse_existing, write_atomically
from redjax.io.formats import looks_like_image
from redjax.report.table import csv_bytes
from redjax.scanning.scanner import CERTAIN, Detector, Result, Scanner

log = logging.getLogger(__name__)

_GENERAL_MODELS = ("spatial", "jpeg")
PathLike = str | os.PathLike[str]


def _detector(model: str | Path | Model, false_alarm: float) -> Detector:
    loaded = model if isinstance(model, Model) else load(model)
    name = loaded.config.model.name if isinstance(model, Model) else Path(model).name
    if loaded.config.task != "detect":
        raise ValueError(f"{name} is a hiding model, and scan needs a detector")
    if loaded.calibration is None:
        raise ValueError(f"{name} is not calibrated yet: resume its training to the end")
    calibration = Calibration(loaded.calibration, false_alarm, name)
    log.info("%s", calibration.statement)
    return Detector(loaded.scorer(), calibration)


def scan(
    paths: PathLike | Iterable[PathLike],
    model: str | Path | Model | None = None,
    false_alarm: float = 0.01,
    *,
    csv: PathLike | None = None,
    html: PathLike | None = None,
    pixels: bool = False,
    force: bool = False,
    shard: str | None = None,
    each: Callable[[Result], object] | None = None,
) -> list[Result]:
    """Judge files, and the images in and below folders. The inputs are only read.

    Args:
        paths: Files and folders.
        model: A detector. By default, the shipped `spatial` or `jpeg` model, by file type.
        false_alarm: The share of clean files that may be called stego.
        csv, html: Files to write the results to.
        pixels: Show the suspects' own pictures in the HTML report.
        force: Replace existing reports.
        shard: `I/N` takes only that job's share of the files.
        each: Called with each result as soon as it is known.

    Returns:
        For each file, its `path`, `verdict` (clean, stego, unsure or error), `score` and `reason`.
    """
    reports = [Path(report).expanduser() for report in (csv, html) if report]
    for report in reports:
        refuse_existing(report, force)
        if (
            report.is_dir()
            or (report.exists() and looks_like_image(report))
            or reports.count(report) > 1
        ):
            raise ValueError(f"a report cannot be written to {report}: choose another name")
        check_writable(report)
    detectors = [_detector(name, false_alarm) for name in ([model] if model else _GENERAL_MODELS)]
    scanner, results = Scanner(detectors), []
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    for result in scanner.scan([Path(path).expanduser() for path in listed], shard):
        results.append(result)
        if each:
            each(result)
    if not results and not scanner.files_found:
        raise ValueError("found no images to scan")
    if csv:
        write_atomically(Path(csv).expanduser(), csv_bytes(results))
    if html:
        from redjax.report.html import scan_report

        def maps(result: Result) -> object:
            return None if result["score"] == CERTAIN else scanner.change_map(Path(result["path"]))

        statements = [detector.calibration.statement for detector in detectors]
        write_atomically(Path(html).expanduser(), scan_report(results, statements, maps, pixels))
    return results
