"""A run's metrics, and its best model."""

import logging
import math
import time
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from redjax.core.config import to_settings
from redjax.engine.config import TrainConfig
from redjax.engine.run import Run
from redjax.engine.task import DivergedError, Learner, Variables
from redjax.io.files import naming
from redjax.io.model_file import public, write_model

log = logging.getLogger(__name__)


class Journal:
    """Writes the metrics of a run from `step` on, and keeps its best model."""

    def __init__(self, task: Learner, config: TrainConfig, run: Run, step: int) -> None:
        run.rewind(step)
        self._description = {"config": public(to_settings(config)), **task.describe()}
        self._task, self._run = task, run
        history = run.history()
        objectives = [record.get("val/objective") for record in history]
        self._best = min((value for value in objectives if value is not None), default=math.inf)
        self._start = time.monotonic() - (history[-1]["seconds"] if history else 0)
        # tensorboardX's SummaryWriter writes on a thread, which a full disk kills with a traceback.
        with naming(run.tensorboard):
            run.tensorboard.mkdir(exist_ok=True)
            self._board = EventsWriter(str(run.tensorboard / "events"))
        self._show(step + 1, session_log=SessionLog(status=SessionLog.START))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with naming(self._run.tensorboard):
            self._board.close()

    def _show(self, step: int, **content: Any) -> None:
        with naming(self._run.tensorboard):
            self._board.write_event(Event(wall_time=time.time(), step=step, **content))
            self._board.flush()

    def _write(self, step: int, prefix: str, metrics: dict[str, float]) -> None:
        named = {f"{prefix}/{name}": value for name, value in metrics.items()}
        seconds = round(time.monotonic() - self._start, 1)
        self._run.append({"step": step, "seconds": seconds, **named})
        values = [
            Summary.Value(tag=k, simple_value=v) for k, v in named.items() if math.isfinite(v)
        ]
        self._show(step, summary=Summary(value=values))

    def record(self, step: int, metrics: Mapping[str, np.ndarray], skipped: int) -> float:
        """Log the means of the metrics [steps] of the steps up to `step`, and return the loss."""
        with np.errstate(invalid="ignore", over="ignore"):  # A skipped step's are not finite.
            means = {name: float(values.mean()) for name, values in metrics.items()}
        self._write(step, "train", {**means, "skipped": skipped})
        return means["loss"]

    def validate(self, step: int, variables: Variables) -> None:
        """Score the variables, and store them as the run's model if they are the best so far."""
        variables = jax.device_get(variables)
        metrics = self._task.validate(jax.device_put(variables))
        if not math.isfinite(metrics["objective"]):
            self._write(step, "val", metrics)
            raise DivergedError(step, "the network's outputs on validation images are not finite")
        improved = metrics["objective"] <= self._best
        if improved:
            self._best = metrics["objective"]
            description = {**self._description, "step": step, "validation": metrics}
            write_model(self._run.model, variables, description)
        self._write(step, "val", metrics)
        shown = ", ".join(f"{k} {value:.4g}" for k, value in metrics.items() if k != "objective")
        log.info("step %d, validation: %s%s", step, shown, " (best so far)" if improved else "")
