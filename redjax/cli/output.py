"""Results on standard output, and messages on standard error."""

import functools
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from redjax.report.table import printable


class ClosedOutputError(OSError):
    """It has no errno, because for that of a broken pipe typer exits with 1, which means stego."""


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str, end: str = "\n") -> None:
    """Print a result at once."""
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        _discard(sys.stdout)
        raise ClosedOutputError(f"cannot write to standard output: {error.strerror}") from error


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # Looked up each time, because a progress bar redirects it.
        try:
            print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)
        except OSError:  # With nobody to read messages, the work goes on.
            _discard(sys.stderr)


@functools.cache
def _warn_once(text: str) -> None:
    logging.getLogger("redjax").warning("%s", text)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """A library's warning, without its source line."""
    if "persistent compilation cache" in str(message):
        message = (
            f"the cache {os.environ.get('JAX_COMPILATION_CACHE_DIR')} is damaged or cannot be "
            "written, so commands start slowly. Delete it, or set REDJAX_CACHE to another folder"
        )
    _warn_once(str(message))


def show_messages() -> None:
    logger = logging.getLogger("redjax")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    # These report, in their own words, what redjax's errors already say or what needs no action.
    for name in ("imagecodecs", "tifffile", "absl"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pydicom|PIL")
    warnings.showwarning = _show_warning


def print_path(label: str, path: object) -> None:
    say(f"{label}: {printable(str(path))}")


def print_json(record: dict[str, Any]) -> None:
    say(json.dumps(record))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def scored_size(results: dict[str, Any]) -> str:
    return f"at data.resize={results['resize']}" if results["resize"] else "at their own size"
