"""The two tasks, by name. Each imports its package only when it is used."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from redjax.api.models import Model
    from redjax.detect.config import DetectConfig
    from redjax.detect.stego_sources import DetectionSet
    from redjax.detect.training.task import DetectionTask, FeatureTask
    from redjax.hiding.config import HidingConfig
    from redjax.hiding.training.task import HidingTask

Config: TypeAlias = "DetectConfig | HidingConfig"
AnyTask: TypeAlias = "DetectionTask | FeatureTask | HidingTask"
C = TypeVar("C")


class TaskKind(Protocol[C]):
    """What `train` and `evaluate` need of a task whose config is a `C`.

    Attributes:
        evaluation_keys: The keys, or the starts of keys, that may change after training.
    """

    evaluation_keys: tuple[str, ...]

    def schema(self) -> type[C]: ...

    def curves(self) -> Mapping[str, str]:
        """The logged metrics to plot, with their labels."""

    def make_task(self, config: C) -> AnyTask: ...

    def evaluate(
        self, config: C, model: Model, stated: Collection[str], plots: Path
    ) -> dict[str, Any]:
        """Score `model` under `config`, of which the user has `stated` these keys."""


class Detection:
    evaluation_keys: tuple[str, ...] = ("stego.", "containers", "container_models", "batch_size")

    def schema(self) -> type[DetectConfig]:
        from redjax.detect.config import DetectConfig

        return DetectConfig

    def curves(self) -> Mapping[str, str]:
        return {"train/loss": "training loss", "val/p_e": "validation $P_E$"}

    def _dataset(self, config: DetectConfig) -> DetectionSet:
        from redjax.detect.stego_sources import DetectionSet

        if not config.containers:
            return DetectionSet(config)
        from redjax.api.hiding import container_maker

        return DetectionSet(config, container_maker(config.container_models))

    def make_task(self, config: DetectConfig) -> AnyTask:
        from redjax.detect.training.task import make_task

        return make_task(config, self._dataset(config))

    def evaluate(
        self, config: DetectConfig, model: Model, stated: Collection[str], plots: Path
    ) -> dict[str, Any]:
        from redjax.detect.evaluation import evaluate

        scorer = model.scorer(config.precision)
        scorer.batch = config.batch_size if "batch_size" in stated else None
        dataset = self._dataset(config)
        seen = model.run.manifest()["seen"] if model.run else []
        items = dataset.to_score(scorer.detector.smallest, seen)
        threshold = model.description["validation"]["threshold"]
        return evaluate(config, scorer, dataset, items, threshold, plots)


class Hiding:
    evaluation_keys: tuple[str, ...] = ("model.learned", "model.psnr", "scored_attacks")

    def schema(self) -> type[HidingConfig]:
        from redjax.hiding.config import HidingConfig

        return HidingConfig

    def curves(self) -> Mapping[str, str]:
        return {
            "train/loss": "training loss",
            "train/container_loss": "container loss $L_H$",
            "train/secret_loss": "secret loss $L_R$",
            "val/container_psnr": "validation container, dB",
            "val/secret_psnr": "validation secret, dB",
        }

    def make_task(self, config: HidingConfig) -> AnyTask:
        from redjax.hiding.training.task import make_task

        return make_task(config)

    def evaluate(
        self, config: HidingConfig, model: Model, stated: Collection[str], plots: Path
    ) -> dict[str, Any]:
        from redjax.hiding.evaluation import evaluate

        seen = model.run.manifest()["seen"] if model.run else []
        return evaluate(config, model.variables, model.description, seen, plots)


TASKS: dict[str, TaskKind[Any]] = {"detect": Detection(), "hiding": Hiding()}


def make_task(config: Config) -> AnyTask:
    """Open a config's images, and return what the engine trains."""
    return TASKS[config.task].make_task(config)
