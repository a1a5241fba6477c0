"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import redjax

ModelName = Annotated[str, Argument(help="A run folder, a model file or a shipped model's name.")]
Words = Annotated[list[str] | None, Argument(metavar="[key=value]...", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Replace existing files.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]


def _load_plugins(paths: list[Path] | None) -> None:
    for path in paths or []:
        redjax.load_plugin(path)


Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin",
        metavar="FILE",
        callback=_load_plugins,
        help="Run a Python file that adds detectors or embedders.",
    ),
]
Shard = Annotated[
    str | None, Option(metavar="I/N", help="Take only job I's share of the files; I is from 0.")
]
