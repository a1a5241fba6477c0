"""Scoring a trained model on images that it has not seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from redjax.api.keys import check_keys
from redjax.api.models import Model, load
from redjax.api.plugins import naming_plugins
from redjax.api.presets import resolve
from redjax.api.provenance import seen_by
from redjax.api.tasks import TASKS, Config
from redjax.core.config import Settings, flatten, to_settings
from redjax.core.digests import digest
from redjax.data.config import DataConfig

_COMMON_KEYS = "data.", "seed", "precision", "out"


def changes_evaluation(config: Config, key: str) -> bool:
    """Return whether `key` may be given to an evaluation of a model with this config."""
    return key.startswith(_COMMON_KEYS) or key in TASKS[config.task].evaluation_keys


def evaluation_config(trained: Config, settings: Settings) -> Config:
    """Return the config of a model's training, with an evaluation's `settings` over it."""
    merged = to_settings(trained)
    if "containers" in merged and settings.keys() & {"stego.method", "stego.payload"}:
        merged["containers"] = 0  # A figure for an embedder holds no containers unless asked to.
    merged |= settings
    config = resolve(merged)
    for key in settings.keys() & to_settings(config).keys():
        if not changes_evaluation(trained, key):
            allowed = ", ".join(_COMMON_KEYS + TASKS[trained.task].evaluation_keys)
            raise ValueError(f"{key} cannot change after training. These can: {allowed}")
    if config.data.path == trained.data.path:
        return config
    # How the training folder was read says nothing of how another is to be.
    anew = {"data.version": DataConfig.version, "data.stego_folders": []}
    return resolve(merged | anew | settings)


@naming_plugins()
def evaluate(
    model: str | Path | Model, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Score a model on held-out images, draw its plots, and return the figures.

    Args:
        model: A run folder, a model file, a shipped model's name, or what `load` returns.
        settings: `data.*`, `stego.*`, `seed` or `precision`, and `out` for the plots' folder.
    """
    model = model if isinstance(model, Model) else load(model)
    settings = flatten(settings or {})
    config = evaluation_config(model.config, settings)
    check_keys(config, settings)
    folder = model.run.plots if model.run else Path("runs", "evaluations")
    folder = Path(config.out).expanduser() if config.out else folder
    # Named by what is scored, so that one evaluation never replaces the plots of another.
    name = f"{config.data.split}-{digest([config, model.description])[:8]}".replace("auto", "test")
    seen = seen_by(model, config)
    return TASKS[config.task].evaluate(config, model, seen, settings, folder / name)
