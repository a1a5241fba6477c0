"""Trained models: loading and exporting them."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, cast

from redjax.api.presets import resolve
from redjax.api.tasks import Config
from redjax.core.config import suggestion
from redjax.engine.run import Run
from redjax.io.files import refuse_existing
from redjax.io.model_file import Description, read_model, shipped_models, write_model

if TYPE_CHECKING:
    import flax.linen as nn

    from redjax.detect.calibration.record import CalibrationRecord
    from redjax.detect.config import DetectConfig
    from redjax.detect.inference.scoring import Scorer
    from redjax.engine.task import Variables


@dataclasses.dataclass(frozen=True)
class Model:
    """A trained model.

    Attributes:
        config: The settings that trained it.
        variables: Its Flax variables, for `module.apply`.
        description: Its step, validation figures and amount of training data.
        run: The run folder that it came from, if any.
    """

    config: Config
    variables: Variables = dataclasses.field(repr=False)
    description: Description
    run: Run | None = None

    @property
    def module(self) -> nn.Module:
        """The Flax Linen module. A feature detector has none."""
        return self.config.model.build(self.config.precision)

    @property
    def calibration(self) -> CalibrationRecord | None:
        """A detector's validation scores, from which `scan` takes its thresholds."""
        return cast("CalibrationRecord | None", self.description.get("calibration"))

    def scorer(self, precision: str | None = None) -> Scorer:
        """Return what scores planes with this detector, by default at its own precision."""
        from redjax.detect.inference.scoring import Scorer

        if self.config.task != "detect":
            raise ValueError(f"{self.config.model.name} is a hiding model, and not a detector")
        config = cast("DetectConfig", self.config)
        detector = config.model.detector(precision or config.precision)
        return Scorer(detector, self.variables, self.description.get("chroma", True))


def load(name: str | Path) -> Model:
    """Open a shipped model by its name, a model file, or the best model of a run folder."""
    import jax

    shipped = shipped_models()
    path = shipped[name] if isinstance(name, str) and name in shipped else Path(name).expanduser()
    run = Run(path) if path.is_dir() else None
    if run and not run.exists():
        raise ValueError(f"{path} is not a run folder")
    if run:
        run.require_model()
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
