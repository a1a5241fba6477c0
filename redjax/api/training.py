"""Training and evaluating by name. Orbax and the plots are imported only when they are needed."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from redjax.api.models import Model, load
from redjax.api.presets import preset_settings, resolve
from redjax.api.tasks import TASKS
from redjax.core.config import flatten, suggestion, to_settings

_EVALUATION_KEYS = "data.", "seed", "precision", "out"


def train(
    config: str | Path | Mapping[str, Any] = "demo", settings: Mapping[str, Any] | None = None
) -> Model:
    """Train a model, or resume its run, and return the best one on the validation images.

    Args:
        config: A preset's name, a YAML file, or settings (which may name a preset as `base`).
        settings: Nested or dotted keys over those, such as `{"data.path": "images"}`.
    """
    if isinstance(config, Mapping):
        settings = flatten(config) | flatten(settings or {})
        config = settings.pop("base", "")
    merged = (preset_settings(config) if config else {}) | flatten(settings or {})
    resolved = resolve(merged)

    from redjax.engine import cluster
    from redjax.engine.config import ClusterConfig
    from redjax.engine.run import Run
    from redjax.io.files import check_writable, sole_writer

    with cluster.joined(resolved.cluster):
        run = Run(resolved.out or Path("runs", Path(config).stem or resolved.model.name))
        stored = dataclasses.asdict(
            dataclasses.replace(resolved, out=None, cluster=ClusterConfig())
        )
        run.check_free(stored)
        check_writable(run.model)
        first = load(resolved.init).variables if resolved.init else None
        kind = TASKS[resolved.task]
        task = kind.make_task(resolved)

        from redjax.engine.loop import finish, fit
        from redjax.report.plots import plot_curves

        cluster.wait()
        if cluster.is_writer():
            with sole_writer(run.folder):
                run.start(stored, task.dataset.fingerprint(), task.dataset.marks())
                cluster.wait()
                fit(task, resolved, run, first)
                finish(task, run)
                plot_curves(run.plots / "training.png", run.history(), kind.curves())
        else:
            cluster.wait()
            fit(task, resolved, run, first)
        cluster.wait()
    return load(run.folder)


def evaluate(
    model: str | Path | Model, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Score a model on held-out images, draw its plots, and return the figures.

    Args:
        model: A run folder, a model file, a shipped model's name, or what `load` returns.
        settings: `data.*`, `stego.*`, `seed` or `precision`, and `out` for the plots' folder.
    """
    from redjax.core.digests import digest

    model = model if isinstance(model, Model) else load(model)
    settings = flatten(settings or {})
    config = resolve(to_settings(model.config) | settings)
    allowed = _EVALUATION_KEYS + TASKS[config.task].evaluation_keys
    for key in settings:
        if not key.startswith(allowed):
            raise ValueError(f"{key} cannot change after training. {suggestion('', allowed)}")
    folder = model.run.plots if model.run else Path("runs", "evaluations")
    folder = Path(config.out).expanduser() if config.out else folder
    # Named by what is scored, so that one evaluation never replaces the plots of another.
    name = f"{config.data.split}-{digest([config, model.description])[:8]}".replace("auto", "test")
    return TASKS[config.task].evaluate(config, model, settings, folder / name)
