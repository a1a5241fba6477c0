"""Finding presets and tasks by name."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from redjax.core.config import Settings, build, choose, flatten, read_yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the presets inside the package; a checkout holds them beside it.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class TaskKind(NamedTuple):
    """Where a task's parts are. They are imported only when that task is used."""

    package: str
    config: str
    curves: dict[str, str]

    def part(self, module: str, name: str) -> Any:
        return getattr(importlib.import_module(f"redjax.{self.package}.{module}"), name)


TASKS = {
    "detect": TaskKind(
        "detect",
        "DetectConfig",
        {"train/loss": "training loss", "val/p_e": "validation $P_E$"},
    ),
    "hiding": TaskKind(
        "hiding",
        "HidingConfig",
        {
            "train/loss": "training loss",
            "val/container_psnr": "validation container, dB",
            "val/secret_psnr": "validation secret, dB",
        },
    ),
}


def find_yaml(name: str | Path, folder: Path, kind: str) -> Path:
    """The path of a YAML file, or of the preset in `folder` that has this name."""
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return Path(name)
    return choose({file.stem: file for file in sorted(folder.glob("*.yaml"))}, str(name), kind)


def preset_settings(preset: str | Path, inside: tuple[Path, ...] = ()) -> Settings:
    """A named preset or a YAML file, over the one that its `base` key names."""
    path = find_yaml(preset, FOLDER, "preset")
    path = (inside[-1].parent / path if inside else path).resolve()
    if path in inside:
        raise ValueError(f"{path} is its own base")
    settings = flatten(read_yaml(path))
    base = settings.pop("base", None)
    return (preset_settings(str(base), (*inside, path)) if base is not None else {}) | settings


def resolve(settings: Mapping[str, Any]) -> Any:
    """The config dataclass of the task that `settings` name, with its folder made absolute."""
    from redjax.data.sources import is_folder

    flat = flatten(settings)
    if (path := flat.get("data.path")) not in (None, "", "null") and is_folder(str(path)):
        flat["data.path"] = str(Path(str(path)).expanduser().resolve())
    kind = choose(TASKS, flat.get("task", "detect"), "task")
    return build(kind.part("config", kind.config), flat)
