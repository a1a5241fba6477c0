"""Model files: safetensors, with a JSON description in the metadata. No pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from redjax.config import flatten
from redjax.io.files import write_atomically

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent.parent / "weights"


def write_model(path: Path, variables: Any, description: dict[str, Any]) -> None:
    """Store a nested dictionary of arrays, and what is needed to use it."""
    tensors = {name: np.array(value, order="C") for name, value in flatten(variables).items()}
    metadata = {"redjax": json.dumps({"format": FORMAT_VERSION, **description})}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables, with float16 widened to float32, and the description."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["redjax"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a redjax model file") from error
    if (version := description.pop("format")) > FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, from a newer redjax: upgrade to open it")
    variables: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *parents, leaf = name.split(".")
        node = variables
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor
    return variables, description
