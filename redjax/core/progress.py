"""Progress on standard error: a bar on a terminal, and a line now and then anywhere else."""

import datetime
import logging
import sys
import time
from typing import Self

import rich.console
import rich.progress

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Counts work, and shows images per second and the time left.

    Like every message, it shows only when the `redjax` logger lets INFO through.
    """

    def __init__(self, label: str, total: int, done: int = 0, images_each: int = 1) -> None:
        self._label, self._total, self._done, self._images_each = label, total, done, images_each
        self._first: tuple[float, int] | None = None
        self._last_line = time.monotonic()
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn(label, markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=rich.console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
        )
        self._task = self._bar.add_task("starting", total=total, completed=done)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, note: str = "") -> None:
        self._done += 1
        now = time.monotonic()
        # The clock starts after the first piece of work, which includes compiling.
        start, done_at_start = self._first = self._first or (now, self._done)
        if now <= start:
            return
        rate = (self._done - done_at_start) / (now - start)
        left = datetime.timedelta(seconds=round((self._total - self._done) / rate))
        text = f"{self._done}/{self._total}, {rate * self._images_each:.1f} images/s, {left} left"
        text += f", {note}" if note else ""
        self._bar.update(self._task, completed=self._done, description=text)
        if self._bar.disable and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info("%s: %s", self._label, text)
