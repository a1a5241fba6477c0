"""`bench`."""

import logging
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from typer import Argument, Option

import redjax
from redjax.cli import output
from redjax.cli.options import Json, Plugins
from redjax.cli.output import print_table


def print_benchmarks(records: Iterable[Mapping[str, Any]]) -> None:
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


def bench(
    names: Annotated[list[str] | None, Argument(help="Models; rednet by default.")] = None,
    size: Annotated[int, Option(help="The images' side.")] = 256,
    batch_size: Annotated[int | None, Option(help="Images a call: 8, or 32 a GPU.")] = None,
    precision: Annotated[str, Option(help="float32 or bfloat16.")] = "float32",
    mode: Annotated[str | None, Option(help="Only infer, or only train.")] = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Time inference and training. gflops is per image, and latency_ms per batch."""
    logging.getLogger("redjax").setLevel(logging.WARNING)
    modes = [mode] if mode else ["infer", "train"]
    records = redjax.benchmark(names or ["rednet"], size, batch_size, precision, modes=modes)
    if json:
        for record in records:
            output.print_json(dict(record))
    else:
        print_benchmarks(records)
