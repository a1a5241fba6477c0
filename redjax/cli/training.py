"""`train`, `evaluate`, `export` and `study`."""

from typing import Annotated, Any

from typer import Argument, Option

import redjax
from redjax.cli import hiding, output
from redjax.cli.options import Force, Json, ModelName, Output, Plugins, Words
from redjax.cli.output import print_path, print_table, say


def _print_detection(results: dict[str, Any]) -> None:
    say(
        f"{results['covers']} covers in {results['patients']} groups, {output.scored_size(results)}"
    )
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


def print_evaluation(results: dict[str, Any]) -> None:
    {"detect": _print_detection, "hiding": hiding.print_scores}[results["task"]](results)
    for path in results["plots"]:
        print_path("plot", path)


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
    from redjax.core.config import parse_words

    words = words or []
    preset = words.pop(0) if words and "=" not in words[0] else "demo"
    model = redjax.train(preset, parse_words(words))
    from redjax.engine.cluster import is_writer

    if not is_writer() or model.run is None:
        return
    if model.config.test:
        print_evaluation(redjax.evaluate(model))
    print_path("plot", model.run.plots / "training.png")
    print_path("run", model.run.folder)


def evaluate(
    model: ModelName, words: Words = None, json: Json = False, plugins: Plugins = None
) -> None:
    """Score a model on test images. data.* and stego.* keys score another folder or payload."""
    from redjax.core.config import parse_words

    results = redjax.evaluate(model, parse_words(words or []))
    (output.print_json if json else print_evaluation)(results)


def export(model: ModelName, path: Output, force: Force = False, plugins: Plugins = None) -> None:
    """Write a run's best model as one safetensors file."""
    redjax.export(model, path, force)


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
    from redjax.core.config import parse_words

    results = redjax.study(name, parse_words(words or []), dry_run=dry_run, force=force)
    if dry_run:
        return
    say(results["markdown"])
    for path in results["files"]:
        print_path("wrote", path)
    if results["failed"]:
        raise ValueError(
            f"{len(results['failed'])} cells failed; the same command tries them again"
        )
