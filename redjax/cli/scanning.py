"""`scan`."""

import collections
import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import redjax
from redjax.cli import output
from redjax.cli.options import Force, Json, Plugins, Shard
from redjax.cli.output import say
from redjax.report.table import COLUMNS, csv_line, printable

log = logging.getLogger(__name__)


def print_scan_row(result: dict[str, Any]) -> None:
    score = result["score"]
    shown = "-" if not score else "certain" if score >= 1e6 else f"{score:.2f}"
    row = f"{result['verdict']:<7} {shown:>8}  {result['path']}  ({result['reason']})"
    say(printable(row))


def print_csv_row(result: dict[str, Any]) -> None:
    say(csv_line(result[column] for column in COLUMNS), end="")


def scan(
    paths: Annotated[list[Path], Argument(help="Images, and folders to search.")],
    model: Annotated[str | None, Option(help="A shipped model, a model file or a run.")] = None,
    false_alarm: Annotated[float, Option(help="The share of clean files to flag.")] = 0.01,
    json: Json = False,
    csv: Annotated[str | None, Option(metavar="FILE", help="Write CSV; - prints it.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a report with heat maps.")
    ] = None,
    pixels: Annotated[bool, Option("--pixels", help="Put the suspects' pictures in it.")] = False,
    force: Force = False,
    shard: Shard = None,
    plugins: Plugins = None,
) -> None:
    """Look for hidden data. Each file is clean, stego, unsure or an error.

    The exit status is 1 if a file is stego; or else 2 if one is unreadable, or 3 if one is unsure.
    """
    show = output.print_json if json else print_scan_row
    if csv == "-":
        csv, show = None, print_csv_row
        show({column: column for column in COLUMNS})

    def each(result: dict) -> None:
        try:
            show(result)
        except output.ClosedOutputError as error:
            if not (csv or html):
                raise
            log.warning("%s. The scan goes on, for its report", error)

    options = {"csv": csv, "html": html, "pixels": pixels, "force": force, "each": each}
    results = redjax.scan(paths, model, false_alarm, shard=shard, **options)
    counts = collections.Counter(result["verdict"] for result in results)
    log.info("%d files: %s", len(results), ", ".join(f"{n} {v}" for v, n in counts.most_common()))
    statuses = {"stego": 1, "error": 2, "unsure": 3, "clean": 0}
    raise typer.Exit(
        next(status for verdict, status in statuses.items() if counts[verdict]) if results else 0
    )
