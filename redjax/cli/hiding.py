"""`hide` and `reveal`, and a hiding model's scores."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import redjax
from redjax.cli import output
from redjax.cli.options import Force, Output
from redjax.cli.output import print_table, say
from redjax.report.table import printable

log = logging.getLogger(__name__)

Key = Annotated[str | None, Option(envvar="REDJAX_KEY", help="Without it, nothing can be found.")]
AskKey = Annotated[bool, Option("--ask-key", help="Type the key at a prompt.")]


def print_scores(results: dict[str, Any]) -> None:
    say(f"{results['pairs']} pairs, {output.scored_size(results)}")
    say(f"A flat patch of each secret's mean colour scores {results['flat_patch']['psnr']:.2f} dB.")
    if results["attacks"]:
        say("The rows of attacks score the secret; not found is 0 dB.")
    labels = {"lsb": "4-bit LSB", "jpeg_in_lsb": "JPEG in 2 low bits"}
    formats = {"psnr": ".2f", "ssim": ".4f", "mse": ".2f", "ape": ".2f"}

    def rows(scheme: dict[str, Any]) -> dict[str, dict[str, float]]:
        return {pair: scheme[pair] for pair in ("container", "secret")} | scheme["attacks"]

    others = {f"{labels[name]} PSNR": rows(each) for name, each in results["baselines"].items()}
    lines = [
        (
            row,
            *(format(scores[name], spec) for name, spec in formats.items()),
            *(f"{other[row]['psnr']:.2f}" for other in others.values()),
        )
        for row, scores in rows(results).items()
    ]
    print_table([(results["model"], *map(str.upper, formats), *others), *lines])


def hide(
    carrier: Annotated[Path, Argument(help="The picture that is shown.")],
    secret: Annotated[Path, Argument(help="The picture that is hidden.")],
    path: Output,
    key: Key = None,
    ask_key: AskKey = False,
    model: Annotated[
        str, Option(help="dra; dra_robust to survive JPEG; dra_paper; a run or a file.")
    ] = "dra",
    force: Force = False,
) -> None:
    """Hide one picture in another. This hides, and is not encryption."""
    key = (
        typer.prompt("Key", hide_input=True, confirmation_prompt=True, err=True) if ask_key else key
    )
    hidden = redjax.hide_file(carrier, secret, path, key, model, force)
    say(f"container PSNR {hidden.container_psnr:.2f} dB, secret PSNR {hidden.secret_psnr:.2f} dB")


def reveal(
    container: Annotated[Path, Argument(help="A picture that hide wrote.")],
    path: Output,
    key: Key = None,
    ask_key: AskKey = False,
    model: Annotated[str | None, Option(help="Needed only for a model of your own.")] = None,
    force: Force = False,
) -> None:
    """Get a hidden picture back. The exit status is 1 if there is none."""
    key = typer.prompt("Key", hide_input=True, err=True) if ask_key else key
    try:
        secret = redjax.reveal_file(container, path, key, model, force)
    except redjax.NoSecretError as error:
        log.info("%s", error)
        raise typer.Exit(1) from error
    say(f"wrote a {secret.shape[1]}x{secret.shape[0]} secret to {printable(str(path))}")
