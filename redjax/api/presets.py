"""Finding presets by name, and turning settings into a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from redjax.api.tasks import TASKS, Config
from redjax.core.config import Settings, build, choose, flatten, read_yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the presets inside the package; a checkout holds them beside it.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_yaml(name: str | Path, folder: Path, kind: str) -> Path:
    """The path of a YAML file, or of the preset in `folder` that has this name."""
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return Path(name)
    return choose({file.stem: file for file in sorted(folder.glob("*.yaml"))}, str(name), kind)


def _layers(preset: str | Path, inside: tuple[Path, ...] = ()) -> list[tuple[Path, Settings]]:
    """Each file and its settings, from the last `base` to `preset` itself."""
    path = find_yaml(preset, FOLDER, "preset")
    path = (inside[-1].parent / path if inside else path).resolve()
    if path in inside:
        raise ValueError(f"{path} is its own base")
    settings = flatten(read_yaml(path))
    base = settings.pop("base", None)
    return [*(_layers(str(base), (*inside, path)) if base is not None else []), (path, settings)]


def preset_settings(preset: str | Path) -> Settings:
    """Return a named preset or a YAML file, over the one that its `base` key names."""
    return {key: value for _, settings in _layers(preset) for key, value in settings.items()}


def is_shipped(path: Path) -> bool:
    return path.resolve().is_relative_to(FOLDER.resolve())


def stated_keys(preset: str | Path) -> set[str]:
    """Return the keys that the user has written in a YAML file and its bases.

    A shipped preset is written to suit any model and source. A run's `config.yaml` lists every
    key, used or not, and is known by its `cluster.rank: null`.
    """
    files = [settings for path, settings in _layers(preset) if not is_shipped(path)]
    return {key for settings in files if settings.get("cluster.rank") != "null" for key in settings}


def resolve(settings: Mapping[str, Any]) -> Config:
    """The config dataclass of the task that `settings` name, with its folder made absolute."""
    from redjax.data.sources import is_folder

    flat = flatten(settings)
    if (path := flat.get("data.path")) not in (None, "", "null") and is_folder(str(path)):
        flat["data.path"] = str(Path(str(path)).expanduser().resolve())
    kind = choose(TASKS, flat.get("task", "detect"), "task")
    return build(kind.schema(), flat)
