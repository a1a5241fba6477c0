"""A study's file, and the cells that it asks for."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from redjax.api.evaluation import changes_evaluation, evaluation_config
from redjax.api.keys import check_keys, check_training_keys, no_effect, unused_keys
from redjax.api.models import load
from redjax.api.presets import FOLDER, find_yaml, is_shipped, preset_settings, resolve
from redjax.api.tasks import Config
from redjax.core.config import ADDED, Settings, build, flatten, read_yaml, require, to_settings
from redjax.core.digests import digest

_SECTIONS = "models", "settings", "scoring", "published"
# The keys that the grid sets in each cell, and the grid's own names for them.
_AXES = {"stego.method": "embedders", "stego.payload": "payloads", "seed": "seeds"}


@dataclasses.dataclass(frozen=True)
class Grid:
    """A study's own keys. docs/studies.md describes them."""

    title: str = ""
    note: str = ""
    preset: str = "rednet"
    measure: Literal["results", "complexity"] = "results"
    embedders: list[str] = dataclasses.field(default_factory=list)
    payloads: list[float] = dataclasses.field(default_factory=list)
    train_payloads: list[float] = dataclasses.field(default_factory=list)
    seeds: list[int] = dataclasses.field(default_factory=lambda: [0])
    metrics: list[str] = dataclasses.field(default_factory=lambda: ["p_e"])
    budget: Literal["small", "full"] = "small"
    out: str | None = None
    cells: str | None = None

    def __post_init__(self) -> None:
        for key in ("seeds", "metrics"):
            require(bool(getattr(self, key)), key, getattr(self, key), "given")
        for key in ("embedders", "payloads", "train_payloads"):
            if self.measure == "complexity" and getattr(self, key):
                raise no_effect(key, getattr(self, key), "measure=complexity embeds nothing")


@dataclasses.dataclass(frozen=True)
class Cell:
    """One model, scored once. Cells that differ only in `scoring` share their training.

    Attributes:
        source: The settings that train it, or the name of a model that is trained already.
        scoring: The settings over those for its evaluation.
        own: The keys that its row gives, each of which must have an effect on it.
    """

    label: str
    embedder: str | None
    payload: float | None
    seed: int
    source: Settings | str
    scoring: Settings
    own: frozenset[str] = frozenset()

    @functools.cached_property
    def config(self) -> Config:
        """Of its training. It raises `ValueError` if the cell is impossible."""
        return load(self.source).config if isinstance(self.source, str) else resolve(self.source)

    @functools.cached_property
    def scored(self) -> Config:
        """The config of its evaluation."""
        return evaluation_config(self.config, self.scoring)

    def check(self) -> None:
        """Raise `ValueError` unless it would be trained and scored as its row and column say."""
        if not isinstance(self.source, str):
            check_training_keys(self.config, self.own)
        axes = unused_keys(self.scored, ["stego.method"] * bool(self.embedder))
        axes |= unused_keys(self.scored, ["stego.payload"] * bool(self.payload))
        for key, reason in axes.items():
            advice = "For a table without them, set embedders= payloads= train_payloads="
            raise no_effect(_AXES[key], self.scoring[key], f"{reason}. {advice}")
        check_keys(self.scored, self.scoring)

    def uses(self, key: str) -> bool:
        """Return whether a key that all rows were given has an effect on this cell."""
        if isinstance(self.source, str):
            return key in self.scoring
        return not unused_keys(self.config, [key])

    @functools.cached_property
    def name(self) -> str:
        """Of its run folder."""
        settings = to_settings(self.config)
        names = [self.config.model.name, *settings.get("stego.method", [])]
        hiders = settings["container_models"] if settings.get("containers") else []
        models = [self.source] if isinstance(self.source, str) else [self.config.init, *hiders]
        origins = [load(model).description for model in models if model]
        parts = [sorted(settings.items()), origins, [ADDED.get(name) for name in names]]
        return re.sub(r"\W", "_", self.config.model.name) + f"-{digest(parts)[:10]}"

    def __str__(self) -> str:
        parts = self.label, self.embedder, self.payload, f"seed {self.seed}"
        return ", ".join(str(part) for part in parts if part is not None)


@dataclasses.dataclass(frozen=True)
class Study:
    """A grid and its cells.

    Attributes:
        published: Figures by metric, label and payload.
        shared: What the user has given to every row.
    """

    grid: Grid
    folder: Path
    cells: list[Cell]
    published: dict[tuple[str, str, float | None], float]
    shared: Settings


def _mapping(value: Any, key: str) -> Mapping[str, Any]:
    require(isinstance(value or {}, Mapping), key, value, "`key: value` lines")
    return value or {}


def _models(listed: Any, chosen: Any) -> dict[str, Settings]:
    """Each row's label and settings. A name that the file does not list is a `model.name`."""

    def names(value: Any) -> list[str]:
        return re.split(r"\s*,\s*", value.strip("[] ")) if isinstance(value, str) else list(value)

    require(bool(chosen or listed), "models", listed, "given")
    known = listed if isinstance(listed, Mapping) else {}
    return {
        label: flatten(_mapping(known.get(label, {"model.name": label}), f"models.{label}"))
        for label in map(str, names(chosen or listed))
    }


def _published(tree: Any) -> dict[tuple[str, str, float | None], float]:
    figures = {}
    for metric, rows in _mapping(tree, "published").items():
        for label, row in _mapping(rows, f"published.{metric}").items():
            for payload, value in row.items() if isinstance(row, Mapping) else [(None, row)]:
                try:
                    figures[metric, label, payload and float(payload)] = float(value)
                except (TypeError, ValueError):
                    require(False, f"published.{metric}.{label}", row, "a number, or one a payload")
    return figures


def _take_scoring(settings: Settings) -> Settings:
    """Remove the `scoring.*` keys from `settings`, and return them without that prefix."""
    keys = [key for key in settings if key.startswith("scoring.")]
    return {key.removeprefix("scoring."): settings.pop(key) for key in keys}


def _refuse_overridden(grid: Grid, training: Settings, scoring: Settings) -> None:
    """Refuse the keys that the study itself sets for each cell."""
    for key, value in [*training.items(), *scoring.items()]:
        if key == "out":
            raise no_effect(key, value, "a study keeps its runs in its own out=, or in cells=")
        if key in _AXES and getattr(grid, _AXES[key]):
            raise no_effect(key, value, f"each cell takes it from {_AXES[key]}=")
    if grid.train_payloads and "stego.payload" in training:
        raise no_effect("stego.payload", training["stego.payload"], "train_payloads= sets it")


def _for_a_trained_model(name: str, settings: Settings, row: Settings) -> Settings:
    """Those of a row's settings that can change the evaluation of a model which it loads."""
    try:
        config = load(name).config
    except ValueError:  # The cell says so, and the others go on.
        return {}
    # A batch size that is meant for training says nothing of how to score.
    shared = {key: value for key, value in settings.items() if key != "batch_size"}
    taken = {key: value for key, value in shared.items() if changes_evaluation(config, key)}
    return taken | row


def _cells(
    grid: Grid, label: str, settings: Settings, row: Settings, scoring: Settings
) -> list[Cell]:
    """A row's cells. `settings` are all that hold for it, and `row` those that are its own."""
    trained, preset = settings.pop("load", None), settings.pop("preset", grid.preset)
    row = {key: settings[key] for key in row if key in settings}
    _refuse_overridden(grid, settings, scoring)
    if trained:
        scoring = _for_a_trained_model(trained, settings, row) | scoring
    elif grid.measure == "complexity":
        for key in [*row, *scoring]:
            if not key.startswith("model.") and key not in ("precision", "batch_size"):
                raise no_effect(key, (row | scoring)[key], "measure=complexity only times a model")
    cells = []
    axes: list[Any] = [grid.embedders or [None], grid.payloads or [None], grid.seeds]
    for embedder, payload, seed in itertools.product(*axes):
        point = dict(zip(_AXES, (embedder, payload, seed), strict=True))
        point = {key: value for key, value in point.items() if value is not None}
        mixed = {"stego.payload": grid.train_payloads} if grid.train_payloads else {}
        source = trained or preset_settings(preset) | settings | point | mixed
        cells.append(Cell(label, embedder, payload, seed, source, point | scoring, frozenset(row)))
    return cells


def plan(name: str | Path, words: Mapping[str, Any]) -> Study:
    """Return a preset's or a file's study. Words that are not the study's own go to every row."""
    path = find_yaml(name, FOLDER / "studies", "study")
    tree, words = read_yaml(path), flatten(words)
    small = dict(_mapping(tree.pop("small", None), "small"))
    if words.get("budget", tree.get("budget", "small")) == "small":
        merged = {}
        for section in ("settings", "scoring"):
            both = [flatten(_mapping(part.get(section), section)) for part in (tree, small)]
            merged[section] = both[0] | both[1]
        tree |= small | merged
    listed, settings, scoring, published = (tree.pop(section, None) for section in _SECTIONS)
    chosen = words.pop("models", None)
    own = {field.name for field in dataclasses.fields(Grid)}
    grid = build(Grid, tree | {key: words.pop(key) for key in own & words.keys()})
    shared = flatten(_mapping(settings, "settings"))
    scoring = _take_scoring(shared) | flatten(_mapping(scoring, "scoring"))
    scoring_words, cells = _take_scoring(words), []
    for label, row in _models(listed, chosen).items():
        scored = scoring | _take_scoring(row) | scoring_words
        cells += _cells(grid, label, shared | row | words, row, scored)
    folder = Path(grid.out or Path("runs", "studies", path.stem)).expanduser()
    grid = dataclasses.replace(grid, title=grid.title or path.stem)
    # A file's settings may be meant for rows that were not chosen, and a preset's for any source.
    stated = words if chosen or is_shipped(path) else shared | words
    return Study(grid, folder, cells, _published(published), stated)
