"""Which images a stored model has seen.

Runs and model files record that. Those of the first release recorded less, and for them it is
worked out again from the images at hand.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging

from redjax.api.models import Model, load
from redjax.api.tasks import TASKS, Config
from redjax.core.digests import digest
from redjax.data.config import DataConfig
from redjax.data.dataset import Dataset
from redjax.data.seen import Seen
from redjax.data.splits import patient_of
from redjax.io.model_file import SHIPPED

log = logging.getLogger(__name__)

# A folder may be the one that trained a model if it has from one to this many times as many images
# as the model trained on. A 7:2:1 split gives 1.43, and patients with many images blur that.
_LIKE_IN_SIZE = 2


def _as_in_training(model: Model, data: DataConfig) -> Dataset | None:
    """The source `data`, prepared as the model's own images were, or else as `data` says."""
    own = dataclasses.replace(model.config.data, path=data.path, include=data.include)
    for each in (own, data):
        with contextlib.suppress(ValueError):  # It has gone, or cannot be prepared in that way.
            return TASKS[model.config.task].covers(dataclasses.replace(model.config, data=each))
    return None


def _of_an_early_run(model: Model, marks: set[str], data: DataConfig | None) -> Seen:
    """Its marks are digests of the prepared planes, and of its folder's path with each patient."""
    own, seen = model.config.data, Seen()
    pattern = own.patient_pattern
    elsewhere = data and (data.path, data.include) != (own.path, own.include)
    for source in [own, data] if data and elsewhere else [own]:
        if dataset := _as_in_training(model, source):
            known = (
                item
                for item in dataset.cache.items
                if marks & {item.digest, digest([own.path, patient_of(item, pattern)])}
            )
            seen |= Seen.of(known, pattern)
    return seen


def _of_an_early_file(model: Model, data: DataConfig) -> Seen:
    """It knows only how many images it had, so a folder that splits into as many is its own."""
    if data.split not in ("auto", "test"):
        return Seen()
    dataset, trained_on = _as_in_training(model, data), model.description["data"]["train"]
    if dataset is None or dataset.presplit:
        return Seen()
    if data.split == "test" or len(dataset.splits["train"]) == trained_on:
        return dataset.seen_in_training()
    advice = "data.split=test if it trained on this folder, or data.split=all if it did not"
    if trained_on <= len(dataset.cache.items) <= _LIKE_IN_SIZE * trained_on:
        raise ValueError(f"this model file does not record which images it has seen: give {advice}")
    log.warning("this model file does not record its images, and takes these for new ones")
    return Seen()


def seen_by(model: Model, target: Config | None = None) -> Seen:
    """Return what a model has seen, at least among the images of `target`."""
    data = target.data if target else None
    if model.run:
        marks = set(model.run.manifest()["seen"])
        if any(":" in mark for mark in marks):
            return Seen(frozenset(marks), model.config.data.patient_pattern)
        seen = _of_an_early_run(model, marks, data)
        with contextlib.suppress(ValueError):  # The run that it started from may be gone.
            if (init := model.config.init) and (first := load(init)).path != model.path:
                seen |= inherited(first, target or model.config)
        return seen
    if "seen" in model.description:
        return Seen.from_public(model.description["seen"])
    is_shipped = model.path is not None and model.path.parent == SHIPPED
    return Seen() if is_shipped or data is None else _of_an_early_file(model, data)


def inherited(first: Model, config: Config) -> Seen:
    """Return what a run has seen through the model that it starts from."""
    if first.run or "seen" in first.description:
        return seen_by(first, config)
    return Seen()
