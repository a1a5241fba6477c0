"""Trained models: finding and loading them."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, cast

from redjax.api.presets import resolve
from redjax.api.tasks import Config
from redjax.core.config import suggestion
from redjax.engine.run import Run
from redjax.io.model_file import Description, read_model, shipped_models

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
        path: The file that it came from.
    """

    config: Config
    variables: Variables = dataclasses.field(repr=False)
    description: Description
    run: Run | None = None
    path: Path | None = None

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


def _locate(name: str | Path) -> tuple[Path, Run | None]:
    """The model file that `name` stands for, and its run if it has one."""
    shipped = shipped_models()
    path = shipped[name] if isinstance(name, str) and name in shipped else Path(name).expanduser()
    if not path.exists():
        hint = suggestion(str(name), shipped)
        raise ValueError(f"there is no run, model file or shipped model called {name}. {hint}")
    if not path.is_dir():
        return path, None
    if not (run := Run(path)).exists():
        raise ValueError(f"{path} is not a run folder")
    run.require_model()
    return run.model, run


def load(name: str | Path) -> Model:
    """Open a shipped model by its name, a model file, or the best model of a run folder."""
    import jax

    path, run = _locate(name)
    variables, description = read_model(path)
    # Settings without a `data.version` were stored before there was a second.
    settings = run.settings() if run else description["config"]
    return Model(
        resolve({"data.version": 1} | settings), jax.device_put(variables), description, run, path
    )
