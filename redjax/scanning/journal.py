"""The rows of a scan so far, on disk, so that the same command can go on after an interruption."""

import contextlib
import json
import os
from pathlib import Path

from redjax.io.files import naming
from redjax.report.rows import Result
from redjax.scanning.sources import Item


class Journal:
    """JSON Lines in a hidden file beside a report: the scan's settings, and then its rows.

    Attributes:
        resumes: It was left by an unfinished scan with the same settings.
    """

    def __init__(self, report: Path, settings: str) -> None:
        self.path = report.with_name(f".{report.name[:100]}.unfinished")
        self._header = json.dumps(settings)
        self._rows: dict[tuple[str, str], Result] = {}
        lines = self.path.read_text(errors="replace").splitlines() if self.path.is_file() else []
        self.resumes = lines[:1] == [self._header]
        for line in lines[1:] if self.resumes else ():
            with contextlib.suppress(ValueError):  # The last may have been cut short.
                stamp, row = json.loads(line)
                self._rows[row["path"], stamp] = row

    @property
    def count(self) -> int:
        return len(self._rows)

    def __enter__(self) -> "Journal":
        with naming(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.resumes:
                self.path.unlink(missing_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            self._file = os.fdopen(descriptor, "w", buffering=1)
            print("" if self.resumes else self._header, file=self._file)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported by now.
            self._file.close()
        if failure is None:
            self.path.unlink(missing_ok=True)

    def earlier(self, item: Item) -> Result | None:
        """The row of a file that has not changed since it was scanned."""
        return self._rows.get((item.name, item.stamp))

    def add(self, item: Item, row: Result) -> None:
        # An error may pass, as when a share comes back, so such a file is tried again.
        if item.stamp and row["verdict"] != "error" and self.earlier(item) is None:
            with naming(self.path):
                print(json.dumps([item.stamp, row]), file=self._file)
