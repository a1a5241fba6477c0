"""The commands."""

import collections
import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import redjax
from redjax.cli import output

log = logging.getLogger(__name__)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ModelName = Annotated[str, Argument(help="A run folder, a model file or a shipped model's name.")]
Words = Annotated[list[str] | None, Argument(metavar="[key=value]...", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Replace existing files.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Key = Annotated[str | None, Option(envvar="REDJAX_KEY", help="Without it, nothing can be found.")]
AskKey = Annotated[bool, Option("--ask-key", help="Type the key at a prompt.")]


@app.callback()
def _prepare(context: typer.Context) -> None:
    """Detect data hidden in images, and hide images in images."""
    # A benchmark reports the time to compile, which a cache would hide.
    redjax.tune_process(compile_cache=context.invoked_subcommand != "bench")


@app.command()
def train(
    words: Annotated[
        list[str] | None, Argument(metavar="[PRESET|FILE.yaml] [key=value]...")
    ] = None,
) -> None:
    """Train a model. With no preset, run the demo.

    The same command resumes an interrupted run. For example:

    redjax train rednet data.path=IMAGES stego.payload=0.4 out=runs/mine
    """
    from redjax.config import parse_words

    words = words or []
    preset = words.pop(0) if words and "=" not in words[0] else "demo"
    model = redjax.train(preset, parse_words(words))
    if model.config.test:
        output.print_evaluation(redjax.evaluate(model))
    print("plot:", output.printable(str(model.run.plots / "training.png")))
    print("run:", output.printable(str(model.run.folder)))


@app.command()
def evaluate(model: ModelName, words: Words = None, json: Json = False) -> None:
    """Score a model on test images. data.* and stego.* keys score another folder or payload."""
    from redjax.config import parse_words

    results = redjax.evaluate(model, parse_words(words or []))
    (output.print_json if json else output.print_evaluation)(results)


@app.command()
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
) -> None:
    """Look for hidden data. Each file is clean, stego, unsure or an error.

    The exit status is 1 if a file is stego; or else 2 if one is unreadable, or 3 if one is unsure.
    """
    show = output.print_json if json else output.print_scan_row
    if csv == "-":
        csv, show = None, output.print_csv_row
        show({column: column for column in output.COLUMNS})
    options = {"csv": csv, "html": html, "pixels": pixels, "force": force, "each": show}
    results = redjax.scan(paths, model, false_alarm, **options)
    counts = collections.Counter(result["verdict"] for result in results)
    log.info("%d files: %s", len(results), ", ".join(f"{n} {v}" for v, n in counts.most_common()))
    statuses = {"stego": 1, "error": 2, "unsure": 3, "clean": 0}
    raise typer.Exit(next(status for verdict, status in statuses.items() if counts[verdict]))


@app.command()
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
    force: Force = False,
) -> None:
    """Make stego images, to train and test detectors on.

    This simulates embedding: it makes the changes that a random message would, and there is no
    message to get back. The payload is that message's size: 0.4 is 0.4 bits per pixel of each
    colour channel or, in a JPEG, per non-zero AC coefficient of the luminance.

    The same command resumes. DST/manifest.jsonl records each file.
    """
    records = redjax.embed_files(source, target, method, payload, seed, force)
    rates = [record["change_rate"] for record in records if "error" not in record]
    if rates:
        place = output.printable(str(target))
        print(
            f"{len(rates)} stego files in {place}; mean change rate {sum(rates) / len(rates):.4f}"
        )
    if len(rates) < len(records):
        raise ValueError(f"{len(records) - len(rates)} of {len(records)} files were refused")


@app.command()
def hide(
    carrier: Annotated[Path, Argument(help="The picture that is shown.")],
    secret: Annotated[Path, Argument(help="The picture that is hidden.")],
    path: Output,
    key: Key = None,
    ask_key: AskKey = False,
    model: Annotated[str, Option(help="dra; dra_robust to survive JPEG; a run or a file.")] = "dra",
    force: Force = False,
) -> None:
    """Hide one picture in another. This hides, and is not encryption."""
    key = (
        typer.prompt("Key", hide_input=True, confirmation_prompt=True, err=True) if ask_key else key
    )
    hidden = redjax.hide_file(carrier, secret, path, key, model, force)
    print(f"container PSNR {hidden.container_psnr:.2f} dB, secret PSNR {hidden.secret_psnr:.2f} dB")


@app.command()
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
    print(f"wrote a {secret.shape[1]}x{secret.shape[0]} secret to {output.printable(str(path))}")


@app.command()
def export(model: ModelName, path: Output, force: Force = False) -> None:
    """Write a run's best model as one safetensors file."""
    redjax.export(model, path, force)


@app.command()
def bench(
    names: Annotated[list[str] | None, Argument(help="Networks; rednet by default.")] = None,
    size: Annotated[int, Option(help="The images' side.")] = 256,
    batch_size: Annotated[int, Option(help="Images per call.")] = 8,
    precision: Annotated[str, Option(help="float32 or bfloat16.")] = "float32",
    json: Json = False,
) -> None:
    """Time inference and training. gflops is per image, and latency_ms per batch."""
    logging.getLogger("redjax").setLevel(logging.WARNING)
    records = redjax.benchmark(names or ["rednet"], size, batch_size, precision)
    if json:
        for record in records:
            output.print_json(record)
    else:
        output.print_benchmarks(records)
