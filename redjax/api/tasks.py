"""The two tasks, by name. Each imports its package only when it is used."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from redjax.io.model_file import UNNAMED

if TYPE_CHECKING:
    from redjax.api.models import Model
    from redjax.data.dataset import Dataset
    from redjax.data.seen import Seen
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
        evaluation_keys: Its own keys that may change after training.
        structure: The `model.*` keys that decide what a model's weights mean.
    """

    evaluation_keys: tuple[str, ...]
    structure: tuple[str, ...]

    def schema(self) -> type[C]: ...

    def curves(self) -> Mapping[str, str]:
        """The logged metrics to plot, with their labels."""

    def unused_keys(self, config: C, paired: bool) -> dict[str, str]:
        """The keys without effect, and why, on a source with ready-made pairs or without."""

    def covers(self, config: C) -> Dataset:
        """The images as training holds them."""

    def make_task(self, config: C) -> AnyTask: ...

    def evaluate(
        self, config: C, model: Model, seen: Seen, stated: Collection[str], plots: Path
    ) -> dict[str, Any]:
        """Score `model` under `config`, of which the user has `stated` these keys."""


class Detection:
    evaluation_keys: tuple[str, ...] = (
        "stego.method",
        "stego.payload",
        "stego.chroma",
        "stego.draws",
        "containers",
        "container_models",
        "batch_size",
    )
    structure: tuple[str, ...] = (
        "siem",
        "instance_norm",
        "sidm",
        "highpass",
        "width",
        "heads",
        "epsilon",
    )

    def schema(self) -> type[DetectConfig]:
        from redjax.detect.config import DetectConfig

        return DetectConfig

    def curves(self) -> Mapping[str, str]:
        return {"train/loss": "training loss", "val/p_e": "validation $P_E$"}

    def unused_keys(self, config: DetectConfig, paired: bool) -> dict[str, str]:
        return config.unused_keys(paired)

    def covers(self, config: DetectConfig, chroma: bool | None = None) -> DetectionSet:
        from redjax.detect.stego_sources import DetectionSet

        return DetectionSet(config, chroma)

    def _with_containers(self, config: DetectConfig, chroma: bool | None = None) -> DetectionSet:
        dataset = self.covers(config, chroma)
        if config.containers and not dataset.paired:
            from redjax.api.hiding import container_maker

            if UNNAMED in config.container_models:
                raise ValueError(
                    "a model file does not record your own hiding models: give container_models"
                )
            dataset.make_container = container_maker(config.container_models)
        return dataset

    def make_task(self, config: DetectConfig) -> AnyTask:
        from redjax.detect.training.task import make_task

        return make_task(config, self._with_containers(config))

    def evaluate(
        self, config: DetectConfig, model: Model, seen: Seen, stated: Collection[str], plots: Path
    ) -> dict[str, Any]:
        from redjax.detect.evaluation import evaluate

        scorer = model.scorer(config.precision)
        scorer.batch = config.batch_size if "batch_size" in stated else None
        dataset = self._with_containers(config, scorer.chroma)
        if not scorer.detector.suits(dataset.coefficients, model.variables):
            raise ValueError(f"this model {dataset.wrong_domain(config)}")
        items = dataset.to_score(scorer.detector.smallest, seen)
        threshold = model.description["validation"]["threshold"]
        return evaluate(config, scorer, dataset, items, threshold, plots)


class Hiding:
    evaluation_keys: tuple[str, ...] = ("model.learned", "model.psnr", "scored_attacks")
    structure: tuple[str, ...] = (
        "width",
        "dense",
        "dra",
        "layout",
        "blocks",
        "wavelet",
        "linear_path",
    )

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

    def unused_keys(self, config: HidingConfig, paired: bool) -> dict[str, str]:
        return config.unused_keys() | {"data.jpeg_quality": "hiding takes pixels"}

    def covers(self, config: HidingConfig) -> Dataset:
        from redjax.data.dataset import Dataset

        return Dataset(config.data)

    def make_task(self, config: HidingConfig) -> AnyTask:
        from redjax.hiding.training.task import make_task

        return make_task(config)

    def evaluate(
        self, config: HidingConfig, model: Model, seen: Seen, stated: Collection[str], plots: Path
    ) -> dict[str, Any]:
        from redjax.hiding.evaluation import evaluate

        return evaluate(config, model.variables, model.description, seen, plots)


TASKS: dict[str, TaskKind[Any]] = {"detect": Detection(), "hiding": Hiding()}


def make_task(config: Config) -> AnyTask:
    """Open a config's images, and return what the engine trains."""
    return TASKS[config.task].make_task(config)
