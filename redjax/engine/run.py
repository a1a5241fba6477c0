"""A run folder: its settings, its best model and its logs."""

import json
import math
from pathlib import Path
from typing import TypedDict

import yaml

from redjax.core.config import Settings, flatten
from redjax.io.files import naming, write_atomically

FORMAT_VERSION = 1
# These keys may change when a run resumes: they do not change what it computes.
_FREE_KEYS = {
    "out",
    "steps_per_call",
    "log_every",
    "checkpoint_seconds",
    "test",
    "profile",
    "data.split",
    "model.remat",
}


class Manifest(TypedDict):
    """What `run.json` holds.

    Attributes:
        format: The version of the run folder's layout.
        config: The nested settings.
        data: A fingerprint of the training and validation images.
        seen: A fingerprint of each of those images and of its patient.
    """

    format: int
    config: Settings
    data: str
    seen: list[str]


class Run:
    """The files of one training run. Nothing is created until `start`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.model = self.folder / "model.safetensors"
        self.checkpoints = self.folder / "checkpoints"
        self.tensorboard = self.folder / "tensorboard"
        self.plots = self.folder / "plots"
        self._config = self.folder / "config.yaml"
        self._manifest = self.folder / "run.json"
        self._metrics = self.folder / "metrics.jsonl"
        self._divergence = self.folder / "diverged.txt"

    def exists(self) -> bool:
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        try:
            manifest = json.loads(self._manifest.read_bytes())
            version = int(manifest["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{self._manifest} is damaged: {error}") from error
        if version > FORMAT_VERSION:
            raise ValueError(f"{self.folder} is from a newer redjax: upgrade to open it")
        return manifest

    def settings(self) -> Settings:
        return flatten(self.manifest()["config"])

    def check_free(self, config: Settings) -> None:
        """Refuse a folder that holds anything but this very run."""
        if not self.exists():
            if self.folder.exists() and any(self.folder.glob("[!.]*")):
                raise ValueError(f"{self.folder} is not empty and is not a run: set another out=")
            return
        given = flatten(config)
        differences = [
            f"{key} is {value} there and {given.get(key)} here"
            for key, value in self.settings().items()
            if key not in _FREE_KEYS and value != given.get(key)
        ]
        if differences:
            listed = "; ".join(differences[:4])
            raise ValueError(f"{self.folder} holds a different run ({listed}): set another out=")

    def start(self, config: Settings, fingerprint: str, seen: list[str]) -> None:
        """Record a new run, or check that an old one still has the same images."""
        self.check_free(config)
        if not self.exists():
            manifest = Manifest(format=FORMAT_VERSION, config=config, data=fingerprint, seen=seen)
            write_atomically(self._manifest, json.dumps(manifest).encode())
        elif self.manifest()["data"] != fingerprint:
            raise ValueError(f"the images have changed since {self.folder} began: set another out=")
        write_atomically(self._config, yaml.safe_dump(config, sort_keys=False).encode())

    def note_divergence(self, message: str) -> None:
        write_atomically(self._divergence, f"{message}\n".encode())

    def require_model(self) -> None:
        """Say why the run has no model, if it has none."""
        if self.model.exists():
            return
        if self._divergence.exists():
            raise ValueError(f"{self.folder} has no model: {self._divergence.read_text().strip()}")
        raise ValueError(f"{self.folder} has no model yet: resume it until its first validation")

    def history(self) -> list[dict[str, float]]:
        """The logged records. A last line that a crash cut short is left out."""
        text = self._metrics.read_text() if self._metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def rewind(self, step: int) -> None:
        """Forget the records after `step`, which a resumed run will write again."""
        lines = [json.dumps(record) + "\n" for record in self.history() if record["step"] <= step]
        write_atomically(self._metrics, "".join(lines).encode())

    def append(self, record: dict[str, float]) -> None:
        finite = {key: value if math.isfinite(value) else None for key, value in record.items()}
        with naming(self._metrics), self._metrics.open("a") as file:
            file.write(json.dumps(finite) + "\n")
