"""`embed`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import redjax
from redjax.cli.options import Force, Plugins, Shard
from redjax.cli.output import say
from redjax.report.table import printable


def embed(
    source: Annotated[Path, Argument(metavar="SRC", help="An image, or a folder of them.")],
    target: Annotated[Path, Argument(metavar="DST", help="A folder, or for one image a file.")],
    method: Annotated[
        str,
        Option(
            help="For lossless files: suniward, wow, hill, hugo, mipod, lsbm or lsbr. "
            "For JPEG files: juniward, juniward_fixed, uerd or nsf5."
        ),
    ],
    payload: Annotated[float, Option(help="Bits per pixel, or per non-zero AC coefficient.")],
    seed: Annotated[int, Option(help="With each file's name, decides its changes.")] = 0,
    chroma: Annotated[
        bool,
        Option(
            "--chroma",
            help="In a colour JPEG, give every component the payload, not only the luminance.",
        ),
    ] = False,
    force: Force = False,
    shard: Shard = None,
    plugins: Plugins = None,
) -> None:
    """Make stego images, to train and test detectors on.

    This simulates embedding: it makes the changes that a random message would, and there is no
    message to get back. The payload is that message's size: 0.4 is 0.4 bits per pixel of each
    colour channel or, in a JPEG, per non-zero AC coefficient of the luminance.

    The same command resumes. DST/manifest.jsonl records each file.
    """
    records = redjax.embed_files(source, target, method, payload, seed, force, shard, chroma)
    rates = [record["change_rate"] for record in records if "error" not in record]
    if rates:
        place = printable(str(target))
        say(f"{len(rates)} stego files in {place}; mean change rate {sum(rates) / len(rates):.4f}")
    if len(rates) < len(records):
        raise ValueError(f"{len(records) - len(rates)} of {len(records)} files were refused")
