"""`scan`."""

import contextlib
import logging
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import redjax
from redjax.cli import output
from redjax.cli.options import Force, Json, Plugins, Shard
from redjax.cli.output import say
from redjax.report.rows import CERTAIN, CSV_HEADER, Result, csv_row
from redjax.report.table import printable

log = logging.getLogger(__name__)

# The first verdict here that any file has decides the exit status.
_STATUSES = {"stego": 1, "error": 2, "unsure": 3}


def _print_line(result: Result) -> None:
    score = result["score"]
    shown = "-" if not score else "certain" if score >= CERTAIN else f"{score:.2f}"
    say(printable(f"{result['verdict']:<7} {shown:>8}  {result['path']}  ({result['reason']})"))


def _print_json(result: Result) -> None:
    output.print_json({**result})


def _print_csv(result: Result) -> None:
    say(csv_row(result), end="")


@contextlib.contextmanager
def _stopping_in_order() -> Iterator[None]:
    """Let a scheduler's request to stop unwind the scan, as Ctrl-C does, to keep its reports."""

    def stop(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def scan(
    paths: Annotated[list[Path], Argument(help="Images, and folders and zip files to search.")],
    model: Annotated[str | None, Option(help="A shipped model, a model file or a run.")] = None,
    false_alarm: Annotated[
        float, Option(help="The share of clean files that the model may flag.")
    ] = 0.01,
    json: Json = False,
    csv: Annotated[str | None, Option(metavar="FILE", help="Write CSV; - prints it.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report to triage.")] = None,
    extract: Annotated[
        Path | None, Option(metavar="DIR", help="Write the data that is found, unopened.")
    ] = None,
    pixels: Annotated[
        bool, Option("--pixels", help="Put the suspects' pictures and fine maps in the report.")
    ] = False,
    force: Force = False,
    shard: Shard = None,
    plugins: Plugins = None,
) -> None:
    """Look for hidden data. Each file is clean, stego, unsure or an error.

    The exit status is 1 if a file is stego; or else 2 if one is unreadable, or 3 if one is unsure.
    A scan with a report that is interrupted goes on when the same command is given again.
    """
    show = _print_json if json else _print_line
    if csv == "-":
        csv, show = None, _print_csv
        say(CSV_HEADER, end="")

    def each(result: Result) -> None:
        try:
            show(result)
        except output.ClosedOutputError as error:
            if not (csv or html):
                raise
            log.warning("%s. The scan goes on, for its report", error)

    with _stopping_in_order():
        results = redjax.scan(
            paths,
            model,
            false_alarm,
            csv=csv,
            html=html,
            extract=extract,
            pixels=pixels,
            force=force,
            shard=shard,
            each=each,
        )
    verdicts = {result["verdict"] for result in results}
    raise typer.Exit(next((status for name, status in _STATUSES.items() if name in verdicts), 0))
