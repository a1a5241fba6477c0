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


@app.callback()
def _prepare(context: typer.Context) -> None:
    """Detect data hidden in images, and hide images in images."""
    # A benchmark reports the time to compile, which a cache would hide.
    command = context.invoked_subcommand
    redjax.tune_process(command != "bench", training=command in ("train", "study", "bench"))


@app.command()
def train(
    words: Annotated[
        list[str] | None, Argument(metavar="[PRESET|FILE.yaml] [key=value]...")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Train a model. With no preset, run the demo.

    The same command resumes an interrupted run. For example:

    redjax train rednet data.path=IMAGES stego.payload=0.4 out=runs/mine
    """
    from redjax.config import parse_words

    words = words or []
    preset = words.pop(0) if words and "=" not in words[0] else "demo"
    model = redjax.train(preset, parse_words(words))
    from redjax.engine.cluster import is_writer

    if not is_writer():
        return
    if model.config.test:
        output.print_evaluation(redjax.evaluate(model))
    output.print_path("plot", model.run.plots / "training.png")
    output.print_path("run", model.run.folder)


@app.command()
def evaluate(
    model: ModelName, words: Words = None, json: Json = False, plugins: Plugins = None
) -> None:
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
    shard: Shard = None,
    plugins: Plugins = None,
) -> None:
    """Look for hidden data. Each file is clean, stego, unsure or an error.

    The exit status is 1 if a file is stego; or else 2 if one is unreadable, or 3 if one is unsure.
    """
    show = output.print_json if json else output.print_scan_row
    if csv == "-":
        csv, show = None, output.print_csv_row
        show({column: column for column in output.COLUMNS})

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
    shard: Shard = None,
    plugins: Plugins = None,
) -> None:
    """Make stego images, to train and test detectors on.

    This simulates embedding: it makes the changes that a random message would, and there is no
    message to get back. The payload is that message's size: 0.4 is 0.4 bits per pixel of each
    colour channel or, in a JPEG, per non-zero AC coefficient of the luminance.

    The same command resumes. DST/manifest.jsonl records each file.
    """
    records = redjax.embed_files(source, target, method, payload, seed, force, shard)
    rates = [record["change_rate"] for record in records if "error" not in record]
    if rates:
        place = output.printable(str(target))
        output.say(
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
    output.say(
        f"container PSNR {hidden.container_psnr:.2f} dB, secret PSNR {hidden.secret_psnr:.2f} dB"
    )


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
    output.say(
        f"wrote a {secret.shape[1]}x{secret.shape[0]} secret to {output.printable(str(path))}"
    )


@app.command()
def export(model: ModelName, path: Output, force: Force = False, plugins: Plugins = None) -> None:
    """Write a run's best model as one safetensors file."""
    redjax.export(model, path, force)


@app.command()
def study(
    name: Annotated[str, Argument(metavar="PRESET|FILE.yaml")],
    words: Words = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the time.")] = False,
    force: Force = False,
    plugins: Plugins = None,
) -> None:
    """Run a grid of models, embedders, payloads and seeds, and write its tables and plots.

    The same command resumes. A preset runs at a small budget, unless you add budget=full:

    redjax study spatial data.path=IMAGES payloads=0.2,0.4
    """
    from redjax.config import parse_words

    results = redjax.study(name, parse_words(words or []), dry_run=dry_run, force=force)
    if dry_run:
        return
    output.say(results["markdown"])
    for path in results["files"]:
        output.print_path("wrote", path)
    if results["failed"]:
        raise ValueError(
            f"{len(results['failed'])} cells failed; the same command tries them again"
        )


@app.command()
def bench(
    names: Annotated[list[str] | None, Argument(help="Models; rednet by default.")] = None,
    size: Annotated[int, Option(help="The images' side.")] = 256,
    batch_size: Annotated[int | None, Option(help="Images per call: 8, or 2 if large.")] = None,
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
            output.print_json(record)
    else:
        output.print_benchmarks(records)
