"""Results on standard output, and messages on standard error."""

import functools
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from redjax.report.table import COLUMNS, csv_line, printable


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


def _size(results: dict[str, Any]) -> str:
    return f"at data.resize={results['resize']}" if results["resize"] else "at their own size"


def _print_detection(results: dict[str, Any]) -> None:
    say(f"{results['covers']} covers in {results['patients']} groups, {_size(results)}")
    say(results["stego"])
    labels = {
        "p_e": "P_E",
        "p_fa": "  P_FA",
        "p_md": "  P_MD",
        "error_at_val_threshold": "error at the validation threshold",
        "p_fa_at_val_threshold": "  false alarms",
        "p_md_at_val_threshold": "  missed detections",
        "auc": "AUC",
        "p_md_at_5_percent_fa": "missed at 5% false alarms",
        "p_md_at_1_percent_fa": "missed at 1% false alarms",
    }
    rows = [
        (label, f"{results[key]:.4f}", "{:.4f} to {:.4f}".format(*results["intervals"][key]))
        for key, label in labels.items()
    ]
    print_table([("", "value", "95% interval"), *rows])


def _print_hiding(results: dict[str, Any]) -> None:
    say(f"{results['pairs']} pairs, {_size(results)}")
    say("Attack rows give the secret's PSNR; not found is 0 dB.")
    labels = {"lsb": "4-bit LSB", "jpeg_in_lsb": "JPEG in 2 low bits"}
    schemes = {results["model"]: results} | {labels[k]: v for k, v in results["baselines"].items()}
    clean = [
        (f"{pair} {name.upper()}", *(format(s[pair][name], spec) for s in schemes.values()))
        for pair in ("container", "secret")
        for name, spec in {"psnr": ".2f", "ssim": ".4f", "mse": ".2f", "ape": ".2f"}.items()
    ]
    attacked = [
        (row, *(f"{s['attacks'][row]['psnr']:.2f}" for s in schemes.values()))
        for row in results["attacks"]
    ]
    print_table([("", *schemes), *clean, *attacked])


def print_evaluation(results: dict[str, Any]) -> None:
    {"detect": _print_detection, "hiding": _print_hiding}[results["task"]](results)
    for path in results["plots"]:
        print_path("plot", path)


def print_scan_row(result: dict[str, Any]) -> None:
    score = result["score"]
    shown = "-" if not score else "certain" if score >= 1e6 else f"{score:.2f}"
    row = f"{result['verdict']:<7} {shown:>8}  {result['path']}  ({result['reason']})"
    say(printable(row))


def print_csv_row(result: dict[str, Any]) -> None:
    say(csv_line(result[column] for column in COLUMNS), end="")


def print_benchmarks(records: Iterable[dict[str, Any]]) -> None:
    columns = {
        "name": "",
        "mode": "",
        "size": "",
        "batch_size": "",
        "precision": "",
        "device": "",
        "parameters": ",",
        "gflops": ".1f",
        "compile_s": ".1f",
        "latency_ms": ".1f",
        "images_per_s": ".1f",
        "roofline": ".1f",
        "peak_memory_mb": ".0f",
    }
    rows = [
        ["-" if record[key] is None else format(record[key], spec) for key, spec in columns.items()]
        for record in records
    ]
    print_table([list(columns), *rows])
