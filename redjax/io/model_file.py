"""Model files: safetensors, with a JSON description in the metadata. No pickle."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import safetensors
import safetensors.numpy

from redjax.core.config import Settings, flatten
from redjax.io.files import write_atomically

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent.parent / "weights"
# Model files are shared, so they leave out whatever could name a place or a patient.
_PRIVATE_KEYS = (
    "out",
    "init",
    "cluster.",
    "data.path",
    "data.include",
    "data.patient_pattern",
    "data.stego_folders",
)
# What stands for a model of the user's own, whose name is a path.
UNNAMED = "unnamed"


class Description(TypedDict):
    """What a model file records beside its variables.

    Attributes:
        config: The `public` settings that trained it.
        data: The numbers of `train` and `val` images.
        step: The step at which it was kept.
        validation: Its figures on the validation images.
        finished: Whether what follows the last step, such as calibration, has been done.
        calibration: A detector's `CalibrationRecord`.
        chroma: Whether a JPEG detector has learnt from chrominance. By default it has.
        seen: Short hashes of the pixels of its train and val images. See `data.seen`.
    """

    config: Settings
    data: dict[str, int]
    step: int
    validation: dict[str, float]
    finished: NotRequired[bool]
    calibration: NotRequired[Mapping[str, Any]]
    chroma: NotRequired[bool]
    seen: NotRequired[str]


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}


def public(settings: Settings) -> Settings:
    """Return the settings that a model file may hold."""
    kept = {key: value for key, value in settings.items() if not key.startswith(_PRIVATE_KEYS)}
    if names := kept.get("container_models"):
        kept["container_models"] = [name if name in shipped_models() else UNNAMED for name in names]
    return kept


def _checksum(tensors: dict[str, np.ndarray]) -> int:
    return zlib.crc32(b"".join(tensors[name].tobytes() for name in sorted(tensors)))


def write_model(path: Path, variables: Any, description: Mapping[str, Any]) -> None:
    """Store a nested dictionary of arrays, and what is needed to use it."""
    tensors = {name: np.array(value, order="C") for name, value in flatten(variables).items()}
    stamps = {"format": FORMAT_VERSION, "checksum": _checksum(tensors)}
    metadata = {"redjax": json.dumps({**stamps, **description})}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_model(path: Path) -> tuple[dict[str, Any], Description]:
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
