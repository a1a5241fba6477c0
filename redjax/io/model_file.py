"""Model files: safetensors, with a JSON description in the metadata. No pickle."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from redjax.core.config import Settings, flatten
from redjax.io.files import write_atomically

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent.parent / "weights"
# Model files are shared, so they leave out whatever could name a place or a patient.
_PRIVATE_KEYS = ("out", "init", "cluster.", "data.path", "data.include", "data.patient_pattern")


def public(settings: Settings) -> Settings:
    """The settings that a model file may hold."""
    return {key: value for key, value in settings.items() if not key.startswith(_PRIVATE_KEYS)}


def _checksum(tensors: dict[str, np.ndarray]) -> int:
    return zlib.crc32(b"".join(tensors[name].tobytes() for name in sorted(tensors)))


def write_model(path: Path, variables: Any, description: dict[str, Any]) -> None:
    """Store a nested dictionary of arrays, and what is needed to use it."""
    tensors = {name: np.array(value, order="C") for name, value in flatten(variables).items()}
    stamps = {"format": FORMAT_VERSION, "checksum": _checksum(tensors)}
    metadata = {"redjax": json.dumps({**stamps, **description})}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables, with float16 widened to float32, and the description."""
    damaged = ValueError(f"{path} is damaged, or is not a redjax model file")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["redjax"])
            version = int(description.pop("format"))
            if version <= FORMAT_VERSION:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                intact = description.pop("checksum", None) in (None, _checksum(tensors))
                description["config"] = public(description["config"])
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, from a newer redjax: upgrade to open it")
    if not intact:
        raise damaged
    variables: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *parents, leaf = name.split(".")
        node = variables
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor
    return variables, description
