"""Refusing a key that the user has stated, and that would have no effect."""

import functools
import logging
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, cast

from redjax.api.tasks import TASKS, Config
from redjax.core.config import to_settings
from redjax.data.preparation import is_jpeg
from redjax.data.sources import Entry, is_folder, list_source
from redjax.data.splits import patient_in_name

if TYPE_CHECKING:
    from redjax.detect.config import DetectConfig

log = logging.getLogger(__name__)

# These ask for something even at their default values. Any other default asks for nothing.
_ALWAYS_A_REQUEST = "stego.method", "stego.payload", "data.jpeg_quality"
# How long and how fast a network learns. It changes no figure's meaning that a feature set has no
# use for them, and one command line can then train either kind.
_SCHEDULE = (
    "steps",
    "batch_size",
    "accumulate",
    "optimizer.",
    "crop",
    "log_every",
    "validate_every",
    "checkpoint_seconds",
    "profile",
)


def _asks_nothing(key: str, value: object, default: object) -> bool:
    return not value or (value == default and value is not True and key not in _ALWAYS_A_REQUEST)


def unused_keys(config: Config, stated: Collection[str]) -> dict[str, str]:
    """Return those of the `stated` keys that would have no effect, each with the reason."""
    kind, data = TASKS[config.task], config.data
    values, defaults = to_settings(config), to_settings(type(config)())

    @functools.cache
    def entries() -> list[Entry]:
        return list_source(data).entries

    def is_paired() -> bool:
        return bool(data.path and is_folder(data.path) and entries()[0].stegos)

    def of_the_source(key: str) -> str | None:
        match key:
            case "data.resize_filter" if not data.resize:
                return "there is no data.resize"
            case "data.include" if data.path and not is_folder(data.path):
                return "data.path is not a folder"
            case "data.stego_folders" if not is_paired():
                return f"{data.path} has no cover folder with stego folders beside it"
            case "data.patient_pattern" if not any(
                patient_in_name(entry.name, data.patient_pattern) for entry in entries()
            ):
                return f"it matches no file's name, such as {entries()[0].name}"
            case "data.jpeg_quality" if not data.resize and all(
                is_jpeg(entry.read()) for entry in entries()
            ):
                return "the images are JPEG files, which keep their own quality"
        return None

    always, on_pairs = kind.unused_keys(config, False), kind.unused_keys(config, True)
    unused = {}
    for key in stated:
        if key in values and not _asks_nothing(key, values[key], defaults[key]):
            differs = on_pairs.get(key) != always.get(key)
            reason = on_pairs[key] if differs and is_paired() else always.get(key)
            if reason := reason or of_the_source(key):
                unused[key] = reason
    return unused


def no_effect(key: str, value: Any, reason: str) -> ValueError:
    shown = ",".join(map(str, value)) if isinstance(value, list) else value
    return ValueError(f"{key}={shown} would have no effect: {reason}")


def check_keys(config: Config, stated: Collection[str]) -> None:
    """Raise `ValueError` for the first of the `stated` keys that would have no effect."""
    for key, reason in unused_keys(config, sorted(stated)).items():
        raise no_effect(key, to_settings(config)[key], reason)


def check_training_keys(config: Config, stated: Collection[str]) -> None:
    """`check_keys`, and what only training can get wrong."""
    if config.task == "detect":
        detection = cast("DetectConfig", config)
        if fault := detection.stego.curriculum_fault(strict="stego.curriculum" in stated):
            stages = ",".join(f"{stage:g}" for stage in detection.stego.curriculum)
            raise ValueError(f"stego.curriculum={stages} is not possible: {fault}")
        schedule = sorted(key for key in stated if key.startswith(_SCHEDULE))
        if schedule and not detection.model.detector().learns_by_steps:
            message = "%s is fitted at once, and has no use for %s"
            log.warning(message, config.model.name, ", ".join(schedule))
    check_keys(config, stated)
