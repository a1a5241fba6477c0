"""The table of commands."""

import typer

import redjax
from redjax.cli import benchmarks, embedding, hiding, scanning, training

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _prepare(context: typer.Context) -> None:
    """Detect data hidden in images, and hide images in images."""
    # A benchmark reports the time to compile, which a cache would hide.
    command = context.invoked_subcommand
    redjax.tune_process(command != "bench", training=command in ("train", "study", "bench"))


for command in (
    training.train,
    training.evaluate,
    scanning.scan,
    embedding.embed,
    hiding.hide,
    hiding.reveal,
    training.export,
    training.study,
    benchmarks.bench,
):
    app.command()(command)
