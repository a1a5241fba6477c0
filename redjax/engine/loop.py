"""The training loop: steps, validation, the best model, checkpoints and logs."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import tensorboardX

from redjax.config import to_settings
from redjax.engine.checkpoints import Checkpoints
from redjax.engine.config import TrainConfig
from redjax.engine.run import Run
from redjax.engine.step import State, Stepper, data_mesh
from redjax.engine.task import Task, Variables
from redjax.io.model_file import read_model, write_model
from redjax.parallel import prefetch
from redjax.progress import Progress

log = logging.getLogger(__name__)

# Model files are shared, so they leave out whatever could name a place or a patient.
_PRIVATE_KEYS = {"out", "init", "data.path", "data.include", "data.patient_pattern"}


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag. A second one interrupts at once."""
    stop = threading.Event()

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Journal:
    """Writes the metrics of a run from `step` on, and keeps its best model."""

    def __init__(self, task: Task, config: TrainConfig, run: Run, step: int, board: Any) -> None:
        run.rewind(step)
        public = {k: value for k, value in to_settings(config).items() if k not in _PRIVATE_KEYS}
        self._description = {"config": public, **task.describe()}
        self._task, self._run, self._board = task, run, board
        history = run.history()
        objectives = [record.get("val/objective") for record in history]
        self._best = min((value for value in objectives if value is not None), default=math.inf)
        self._start = time.monotonic() - (history[-1]["seconds"] if history else 0)
        self.pending: list[dict[str, Any]] = []
        self.note = ""

    def _write(self, step: int, prefix: str, metrics: dict[str, float]) -> None:
        named = {f"{prefix}/{name}": value for name, value in metrics.items()}
        seconds = round(time.monotonic() - self._start, 1)
        self._run.append({"step": step, "seconds": seconds, **named})
        for name, value in named.items():
            if math.isfinite(value):
                self._board.add_scalar(name, value, step)

    def flush(self, step: int, state: State) -> None:
        """Log the mean of the pending steps' metrics."""
        rows, self.pending = jax.device_get(self.pending), []
        means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        self._write(step, "train", {**means, "skipped": int(state["skipped"])})
        self.note = f"loss {means['loss']:.4g}"

    def validate(self, step: int, state: State) -> None:
        variables = jax.device_get(state["variables"])
        metrics = self._task.validate(jax.device_put(variables))
        improved = metrics["objective"] <= self._best
        if improved:
            self._best = metrics["objective"]
            description = {**self._description, "step": step, "validation": metrics}
            write_model(self._run.model, variables, description)
        self._write(step, "val", metrics)
        shown = ", ".join(f"{k} {value:.4g}" for k, value in metrics.items() if k != "objective")
        log.info("step %d, validation: %s%s", step, shown, " (best so far)" if improved else "")


def _first_state(stepper: Stepper, variables: Variables | None) -> State:
    state = stepper.initial_state()
    if variables is None:
        return state
    if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, state["variables"]):
        raise ValueError("init= names a model of another network, width or domain than this run's")
    copies = jax.tree.map(np.array, variables)  # The step donates what it is given.
    return {**state, "variables": jax.device_put(copies, state["step"].sharding)}


def finish(task: Task, run: Run) -> None:
    """Let the task complete a trained run's best model, unless it has already."""
    variables, description = read_model(run.model)
    if not description.get("finished"):
        variables, found = task.finish(jax.device_put(variables))
        write_model(run.model, variables, {**description, **found, "finished": True})


def fit(task: Task, config: TrainConfig, run: Run, first: Variables | None = None) -> None:
    """Train to `config.steps`, from the run's latest checkpoint, or else the `first` variables.

    Raises:
        KeyboardInterrupt: After saving a checkpoint, on Ctrl-C or SIGTERM.
    """
    stepper = Stepper(task, config, data_mesh(config.batch_size))
    with Checkpoints(run.checkpoints) as checkpoints:
        state = checkpoints.restore(stepper.abstract_state()) or _first_state(stepper, first)
        start = int(state["step"])
        if start == config.steps:
            log.info("%s has finished already", run.folder)
            return
        if start:
            log.info("resuming %s at step %d", run.folder, start)
        batches = prefetch(stepper.batch, range(start, config.steps), workers=1)
        with (
            _stop_requests() as stop,
            tensorboardX.SummaryWriter(str(run.tensorboard), purge_step=start + 1) as board,
            Progress("training", config.steps, start, config.batch_size) as progress,
        ):
            journal = _Journal(task, config, run, start, board)
            saved, previous = time.monotonic(), None
            for step, batch in enumerate(batches, start + 1):
                state, metrics = stepper(state, batch)
                # Waiting for the step before keeps the devices busy and the queue short.
                jax.block_until_ready(previous)
                previous = metrics
                journal.pending.append(metrics)
                progress.advance(journal.note)
                validating = step % config.validate_every == 0 or step == config.steps
                if validating or step % config.log_every == 0:
                    journal.flush(step, state)
                if validating:
                    journal.validate(step, state)
                stopping = stop.is_set()
                if validating or stopping or time.monotonic() - saved > config.checkpoint_seconds:
                    checkpoints.save(step, state)
                    saved = time.monotonic()
                if stopping:
                    log.warning("stopped at step %d; the same command resumes the run", step)
                    raise KeyboardInterrupt
        if skipped := int(state["skipped"]):
            log.warning(
                "%d steps were skipped because their loss or gradient was not finite", skipped
            )
