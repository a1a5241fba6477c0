"""A study's file, and the cells that it asks for."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from redjax.api.models import load
from redjax.api.presets import FOLDER, find_yaml, preset_settings, resolve
from redjax.core.config import ADDED, Settings, build, flatten, read_yaml, require, to_settings
from redjax.core.digests import digest

_SECTIONS = "models", "settings", "scoring", "published"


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


@dataclasses.dataclass(frozen=True)
class Cell:
    """One model, scored once. Cells that differ only in `scoring` share their training.

    Attributes:
        source: The settings that train it, or the name of a model that is trained already.
        scoring: The settings over those for its evaluation.
    """

    label: str
    embedder: str | None
    payload: float | None
    seed: int
    source: Settings | str
    scoring: Settings

    @functools.cached_property
    def config(self) -> Any:
        """Of its training. It raises `ValueError` if the cell is impossible."""
        return load(self.source).config if isinstance(self.source, str) else resolve(self.source)

    @functools.cached_property
    def scored(self) -> Any:
        """The config of its evaluation."""
        return resolve(to_settings(self.config) | self.scoring)

    @functools.cached_property
    def name(self) -> str:
        """Of its run folder."""
        settings = to_settings(self.config)
        names = [self.config.model.name, *settings.get("stego.method", [])]
        origin = load(self.source).description if isinstance(self.source, str) else None
        parts = [sorted(settings.items()), origin, [ADDED.get(name) for name in names]]
        return re.sub(r"\W", "_", self.config.model.name) + f"-{digest(parts)[:10]}"

    def __str__(self) -> str:
        parts = self.label, self.embedder, self.payload, f"seed {self.seed}"
        return ", ".join(str(part) for part in parts if part is not None)


@dataclasses.dataclass(frozen=True)
class Study:
    """A grid, its cells, and `published[metric, label, payload]` figures."""

    grid: Grid
    folder: Path
    cells: list[Cell]
    published: dict[tuple[str, str, float | None], float]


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


def _cells(grid: Grid, label: str, own: Settings, scoring: Settings) -> list[Cell]:
    trained, preset = own.pop("load", None), own.pop("preset", grid.preset)
    if trained:  # It is scored on the study's images, as they are named there.
        scoring = {k: value for k, value in own.items() if k.startswith("data.")} | scoring
    cells = []
    axes: list[Any] = [grid.embedders or [None], grid.payloads or [None], grid.seeds]
    for embedder, payload, seed in itertools.product(*axes):
        point = {"stego.method": embedder, "stego.payload": payload, "seed": seed}
        point = {key: value for key, value in point.items() if value is not None}
        mixed = {"stego.payload": grid.train_payloads} if grid.train_payloads else {}
        source = trained or preset_settings(preset) | own | point | mixed
        cells.append(Cell(label, embedder, payload, seed, source, point | scoring))
    return cells


def plan(name: str | Path, words: Mapping[str, Any]) -> Study:
    """A preset's or a file's study. Of `words`, all but the study's own go to every training."""
    path = find_yaml(name, FOLDER / "studies", "study")
    tree, words = read_yaml(path), flatten(words)
    small = dict(_mapping(tree.pop("small", None), "small"))
    if words.get("budget", tree.get("budget", "small")) == "small":
        both = [flatten(_mapping(part.get("settings"), "settings")) for part in (tree, small)]
        tree |= small | {"settings": both[0] | both[1]}
    listed, settings, scoring, published = (tree.pop(section, None) for section in _SECTIONS)
    models = _models(listed, words.pop("models", None))
    own = {field.name for field in dataclasses.fields(Grid)}
    grid = build(Grid, tree | {key: words.pop(key) for key in own & words.keys()})
    scoring = flatten(_mapping(scoring, "scoring"))
    scoring |= {k.removeprefix("scoring."): words.pop(k) for k in list(words) if "scoring." in k}
    shared = flatten(_mapping(settings, "settings"))
    cells = [
        cell
        for label, row in models.items()
        for cell in _cells(grid, label, shared | row | words, scoring)
    ]
    folder = Path(grid.out or Path("runs", "studies", path.stem)).expanduser()
    grid = dataclasses.replace(grid, title=grid.title or path.stem)
    return Study(grid, folder, cells, _published(published))
