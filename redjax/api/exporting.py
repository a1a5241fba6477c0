"""Writing a model as one file that can be shared."""

from pathlib import Path

import jax
import numpy as np

from redjax.api.models import load
from redjax.api.provenance import seen_by
from redjax.engine.run import Run
from redjax.io.files import refuse_existing
from redjax.io.model_file import SHIPPED, write_model

# Smaller arrays, such as first filters and classifiers, save little room and lose the most.
_LEAST_HALVED = 1024


def _halved(values: np.ndarray) -> np.ndarray:
    large = values.ndim > 1 and values.size > _LEAST_HALVED
    fits = np.abs(values).max() <= np.finfo(np.float16).max
    return values.astype(np.float16) if large and fits else values


def _belongs_to_a_run(path: Path) -> bool:
    """Whether a run wrote this, or would. An earlier export into a run's folder is the user's."""
    for run in map(Run, path.parents):
        if run.exists() and (
            path == run.model
            or path.is_relative_to(run.checkpoints)
            or (path.exists() and path.suffix != ".safetensors")
        ):
            return True
    return False


def export(model: str | Path, path: str | Path, force: bool = False) -> None:
    """Write a model as one small file, with its large kernels in float16.

    Even with `force`, it replaces neither the model itself nor any file of a run.
    """
    loaded, target = load(model), Path(path).expanduser()
    real = target.resolve()
    is_input = real.exists() and loaded.path is not None and real.samefile(loaded.path)
    if is_input or _belongs_to_a_run(real) or real.is_relative_to(SHIPPED.resolve()):
        raise ValueError(
            f"writing to {target} would replace the input, or a file of a run or of redjax: "
            "choose another name"
        )
    refuse_existing(target, force)
    variables, description = jax.device_get(loaded.variables), loaded.description.copy()
    if "params" in variables:
        variables["params"] = jax.tree.map(_halved, variables["params"])
    if loaded.run and (seen := seen_by(loaded).public()):
        description["seen"] = seen
    write_model(target, variables, description)
