"""A row for each file."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Iterable, Iterator, Sequence

from redjax.core.parallel import on_devices
from redjax.report.rows import Result
from redjax.scanning import verdicts
from redjax.scanning.extraction import Extracts
from redjax.scanning.inspection import Inspection, inspect
from redjax.scanning.networks import Detector
from redjax.scanning.sources import Item


class Scanner:
    """Judges files, each with the detector of its domain, and extracts what it finds."""

    def __init__(self, detectors: Sequence[Detector], extracts: Extracts | None = None) -> None:
        self.detectors, self._extracts = detectors, extracts
        self.version = importlib.metadata.version("redjax")
        self.models = [detector.label for detector in detectors]

    def row(self, item: Item) -> Result:
        inspection, sha256 = Inspection(), None
        with inspection.surviving():
            data = item.read()
            inspection, sha256 = inspect(data, self.detectors), hashlib.sha256(data).hexdigest()
        findings = []
        for number, (check, finding) in enumerate(verdicts.listed(inspection), 1):
            findings.append(verdicts.finding_row(check, finding))
            if self._extracts and sha256 and finding.data is not None:
                findings[-1]["extracted"] = self._extracts.write(sha256, number, finding.data)
        verdict, score, reason = verdicts.judge(inspection)
        return Result(
            path=item.name,
            verdict=verdict,
            score=score,
            reason=reason,
            sha256=sha256,
            checked=inspection.checked,
            findings=findings,
            version=self.version,
            models=self.models,
        )

    def scan(
        self, items: Iterable[Item], earlier: Callable[[Item], Result | None] | None = None
    ) -> Iterator[tuple[Item, Result]]:
        """Rows in order. Each worker decodes and checks a file while the others run the network."""
        return on_devices(lambda item: (item, (earlier and earlier(item)) or self.row(item)), items)
