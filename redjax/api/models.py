"""Trained models: loading and exporting them."""

import dataclasses
from pathlib import Path
from typing import Any

from redjax.api.presets import resolve
from redjax.core.config import suggestion
from redjax.engine.run import Run
from redjax.io.files import refuse_existing
from redjax.io.model_file import SHIPPED, read_model, write_model


@dataclasses.dataclass(frozen=True)
class Model:
    """A trained model.

    Attributes:
        config: The settings that trained it.
        variables: Its Flax variables, for `module.apply`.
        description: Its step, validation figures and amount of training data.
        run: The run folder that it came from, if any.
    """

    config: Any
    variables: dict[str, Any] = dataclasses.field(repr=False)
    description: dict[str, Any]
    run: Run | None = None

    @property
    def module(self) -> Any:
        """The Flax Linen module."""
        return self.config.model.build(self.config.precision)


def load(name: str | Path) -> Model:
    """Open a shipped model by its name, a model file, or the best model of a run folder."""
    import jax

    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}
    path = shipped[name] if isinstance(name, str) and name in shipped else Path(name).expanduser()
    run = Run(path) if path.is_dir() else None
    if run and not run.exists():
        raise ValueError(f"{path} is not a run folder")
    if run and not run.model.exists():
        raise ValueError(f"{path} has no model yet: resume it until its first validation")
    if not path.exists():
        hint = suggestion(str(name), shipped)
        raise ValueError(f"there is no run, model file or shipped model called {name}. {hint}")
    variables, description = read_model(run.model if run else path)
    settings = run.settings() if run else description["config"]
    return Model(resolve(settings), jax.device_put(variables), description, run)


def export(model: str | Path, path: str | Path, force: bool = False) -> None:
    """Write a model as one small file, with its large kernels in float16."""
    import jax

    refuse_existing(Path(path), force)
    loaded = load(model)
    variables = dict(loaded.variables)
    if "params" in variables:
        variables["params"] = jax.tree.map(
            lambda x: x.astype("float16") if x.ndim > 1 and x.size > 1024 else x,
            variables["params"],
        )
    write_model(Path(path), variables, loaded.description)
