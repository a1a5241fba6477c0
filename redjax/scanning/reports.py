"""A scan's rows so far, its summary, and its report files."""

import collections
import contextlib
import heapq
import time
from pathlib import Path

import numpy as np

from redjax.io import formats
from redjax.io.files import check_writable, refuse_existing, write_atomically
from redjax.report.rows import Result, csv_bytes
from redjax.scanning import networks
from redjax.scanning.inspection import NETWORK, frames
from redjax.scanning.scanner import Scanner
from redjax.scanning.sources import Item, Sources

# Each map runs the network again, and adds to the page.
_MAPPED_FILES = 100
# While a scan runs, its reports are renewed this often, or so that it takes a fiftieth of the time.
_SECONDS_BETWEEN, _WAIT_FACTOR = 15, 50


def check_names(reports: list[Path], may_replace: bool) -> None:
    """Refuse, before the work, any report that could not be written or would destroy something."""
    for report in reports:
        refuse_existing(report, may_replace)
        is_image = report.exists() and formats.looks_like_image(report)
        if report.is_dir() or is_image or reports.count(report) > 1:
            raise ValueError(f"a report cannot be written to {report}: choose another name")
        check_writable(report)


def _change_map(item: Item, scanner: Scanner) -> tuple[np.ndarray, np.ndarray] | None:
    """Where a file's most suspect plane was changed, and the frame that it belongs to."""
    data = item.read()
    image = formats.open_image(data)
    detector = networks.choose(scanner.detectors, image)
    if not isinstance(detector, networks.Detector) or not detector.scorer.detector.gives_map:
        return None
    scored = (
        (score, plane, frame)
        for frame in frames(data, image)
        if (planes := detector.planes(frame))
        for score, plane in zip(detector.scorer.plane_scores(planes), planes, strict=True)
    )
    _, plane, frame = max(scored, key=lambda each: each[0])
    return detector.scorer.change_map(plane), next(frame.image.planes())


class Reports:
    """Collects rows, and keeps the report files near them."""

    def __init__(
        self, scanner: Scanner, sources: Sources, csv: Path | None, html: Path | None, pixels: bool
    ) -> None:
        self._scanner, self._sources = scanner, sources
        self._csv, self._html, self._pixels = csv, html, pixels
        self._suspects: list[tuple[float, int, Item]] = []
        self._due = time.monotonic() + _SECONDS_BETWEEN
        self.rows: list[Result] = []

    def add(self, item: Item, row: Result) -> None:
        self.rows.append(row)
        # A map of any other file would show only its texture.
        if self._html and any(finding["check"] == NETWORK for finding in row["findings"]):
            keep = heapq.heappush if len(self._suspects) < _MAPPED_FILES else heapq.heappushpop
            keep(self._suspects, (row["score"] or 0, -len(self.rows), item))
        if (start := time.monotonic()) > self._due:
            self.write(finished=False)
            now = time.monotonic()
            self._due = now + max(_SECONDS_BETWEEN, _WAIT_FACTOR * (now - start))

    def summary(self) -> str:
        counts = collections.Counter(row["verdict"] for row in self.rows).most_common()
        listed = ", ".join(f"{count:,} {verdict}" for verdict, count in counts)
        text = f"{len(self.rows):,} file{'s' * (len(self.rows) != 1)}" + f": {listed}" * bool(
            listed
        )
        passed = self._sources.passed_over
        return text + f"; {passed:,} passed over, as not images" * bool(passed)

    def _maps(self) -> dict[str, dict[str, str]]:
        from redjax.report import html

        maps = {}
        for _, _, item in self._suspects:
            with contextlib.suppress(ValueError, OSError):  # It has changed since it was scanned.
                if found := _change_map(item, self._scanner):
                    maps[item.name] = html.pictures(html.Map(*found), self._pixels)
        return maps

    def write(self, finished: bool) -> None:
        if self._csv:
            write_atomically(self._csv, csv_bytes(self.rows))
        if self._html:
            from redjax.report.html import scan_report

            scanner = self._scanner
            notes = [
                self.summary(),
                f"redjax {scanner.version}, with {' and '.join(scanner.models)}",
            ]
            notes += [f"The {detector.calibration.statement}" for detector in scanner.detectors]
            maps = self._maps() if finished else {}
            write_atomically(self._html, scan_report(self.rows, notes, maps, finished))
