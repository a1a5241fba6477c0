"""Training by name. Orbax and the plots are imported only when they are needed."""

import dataclasses
import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from redjax.api.keys import check_training_keys
from redjax.api.models import Model, load
from redjax.api.plugins import naming_plugins
from redjax.api.presets import preset_settings, resolve, stated_keys
from redjax.api.provenance import inherited
from redjax.api.tasks import TASKS, Config
from redjax.core.config import Settings, flatten, to_settings
from redjax.data.seen import Seen
from redjax.engine import cluster
from redjax.engine.config import ClusterConfig
from redjax.engine.run import Run
from redjax.io.files import check_writable, sole_writer
from redjax.io.model_file import read_model, write_model

log = logging.getLogger(__name__)


def train(
    config: str | Path | Mapping[str, Any] = "demo", settings: Mapping[str, Any] | None = None
) -> Model:
    """Train a model, or resume its run, and return the best one on the validation images.

    Args:
        config: A preset's name, a YAML file, or settings (which may name a preset as `base`).
        settings: Nested or dotted keys over those, such as `{"data.path": "images"}`.
    """
    words = flatten(settings or {})
    if isinstance(config, Mapping):
        words = flatten(config) | words
        config = words.pop("base", "")
    base, stated = (preset_settings(config), stated_keys(config)) if config else ({}, set())
    return train_settings(base | words, stated | words.keys(), Path(config).stem)


def _inherited_structure(config: Config, first: Model, stated: Collection[str]) -> Settings:
    """The `model.*` keys that must be those of the `init` model, for its weights to keep sense."""
    ours, theirs = config.model, first.config.model
    if ours.name != theirs.name:
        raise ValueError(
            f"init={config.init} is a {theirs.name}, and this run trains another network, "
            f"{ours.name}: change model.name, or set init=null"
        )
    taken = {}
    for field in TASKS[config.task].structure:
        key, wanted, needed = f"model.{field}", getattr(ours, field), getattr(theirs, field)
        if wanted != needed and key in stated:
            raise ValueError(
                f"init={config.init} was trained with {key}={needed}, and its weights would be "
                f"ruined in another network, with {key}={wanted}: leave that key out"
            )
        if wanted != needed:
            taken[key] = needed
    if taken:
        listed = ", ".join(f"{key}={value}" for key, value in taken.items())
        log.info("taking %s from init=%s", listed, config.init)
    return taken


def _as_begun(config: Config, run: Run, stated: Collection[str]) -> Settings:
    """What a resumed run keeps from its start, whatever the preset and the defaults now say."""
    stored, asked = run.settings(), to_settings(config)
    if stored["task"] != config.task:
        return {}
    structure = [f"model.{field}" for field in TASKS[config.task].structure]
    # A key that the run does not know is newer than it, and its default is what the run did.
    begun = to_settings(type(config)()) | stored
    kept = {key: begun[key] for key in structure if config.init or key not in stored}
    if "data.version" not in stored:  # The first release embedded in every plane of a JPEG.
        in_jpeg = getattr(getattr(config, "stego", None), "domain", None) == "jpeg"
        kept |= {"data.version": 1} | ({"stego.chroma": True} if in_jpeg else {})
    for key, value in kept.items():
        if key in stated and asked[key] != value:
            raise ValueError(f"{run.folder} was begun with {key}={value}: set another out=")
    return kept


def _record_seen(run: Run, seen: Seen) -> None:
    variables, description = read_model(run.model)
    if "seen" not in description:
        write_model(run.model, variables, {**description, "seen": seen.public()})


@naming_plugins()
def train_settings(settings: Settings, stated: Collection[str], name: str = "") -> Model:
    """`train`, on dotted settings of which the user `stated` some, in `runs/NAME` by default."""
    config = resolve(settings)
    kind, run = TASKS[config.task], Run(config.out or Path("runs", name or config.model.name))
    resuming = run.exists()
    if not resuming:
        check_training_keys(config, stated)
    with cluster.joined(config.cluster):
        first = load(config.init) if config.init else None
        if resuming:
            config = resolve(settings | _as_begun(config, run, stated))
        elif first:
            config = resolve(settings | _inherited_structure(config, first, stated))
        stored = dataclasses.asdict(dataclasses.replace(config, out=None, cluster=ClusterConfig()))
        run.check_free(stored)
        check_writable(run.model)
        task, variables = kind.make_task(config), first.variables if first else None

        from redjax.engine.loop import finish, fit
        from redjax.report.plots import plot_curves

        cluster.wait()
        if cluster.is_writer():
            seen = task.dataset.seen_in_training() | (inherited(first, config) if first else Seen())
            with sole_writer(run.folder):
                run.start(stored, task.dataset.fingerprint(), sorted(seen.marks))
                cluster.wait()
                fit(task, config, run, variables)
                finish(task, run)
                _record_seen(run, seen)
                plot_curves(run.plots / "training.png", run.history(), kind.curves())
        else:
            cluster.wait()
            fit(task, config, run, variables)
        cluster.wait()
    return load(run.folder)
