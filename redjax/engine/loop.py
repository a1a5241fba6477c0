"""The training loop: steps, validation and checkpoints."""

import contextlib
import itertools
import logging
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.engine import cluster
from redjax.engine.checkpoints import Checkpoints
from redjax.engine.config import TrainConfig
from redjax.engine.journal import Journal
from redjax.engine.run import Run
from redjax.engine.step import State, Stepper
from redjax.engine.task import Learner, OneShot, Task, Variables
from redjax.io.model_file import read_model, write_model

log = logging.getLogger(__name__)

# Steps to trace with profile=true, after the first, which compiles.
_TRACED_STEPS = 5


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


def _first_state(stepper: Stepper, variables: Variables | None) -> State:
    if variables is not None:
        wanted = stepper.abstract_state()["variables"]
        variables = {name: variables.get(name) for name in wanted}  # Without what was fitted later.
        if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, wanted):
            raise ValueError("init= names a model of another network, width or domain")
    return stepper.initial_state(variables)


def _steps(stepper: Stepper, state: State, steps: range) -> Iterator[tuple[int, State, Any]]:
    """Each step's number, state and metrics, which the devices may still be computing."""
    previous = None
    for step, batch in zip(steps, prefetch(stepper.batch, steps, workers=1), strict=True):
        state, metrics = stepper(state, batch)
        # Waiting for the step before keeps the devices busy and the queue short.
        jax.block_until_ready(previous)
        previous = metrics
        yield step + 1, state, metrics


def _traced(steps: Iterator[Any], run: Run) -> Iterator[Any]:
    yield next(steps)
    with jax.profiler.trace(run.tensorboard, create_perfetto_trace=True):
        yield from itertools.islice(steps, _TRACED_STEPS)
    log.info("the trace is in %s", run.tensorboard / "plugins" / "profile")
    yield from steps


def _descend(task: Task, config: TrainConfig, run: Run, first: Variables | None) -> None:
    stepper = Stepper(task, config)
    with Checkpoints(run.checkpoints) as checkpoints, contextlib.ExitStack() as stack:
        state = checkpoints.restore(stepper.abstract_state()) or _first_state(stepper, first)
        start = int(state["step"])
        if start == config.steps:
            log.info("%s has finished already", run.folder)
            return
        if start:
            log.info("resuming %s at step %d", run.folder, start)
        stop = stack.enter_context(_stop_requests())
        steps, journal = _steps(stepper, state, range(start, config.steps)), None
        if cluster.is_writer():
            journal = stack.enter_context(Journal(task, config, run, start))
            steps = _traced(steps, run) if config.profile else steps
        progress = stack.enter_context(Progress("training", config.steps, start, config.batch_size))
        saved, pending, note = time.monotonic(), [], ""
        for step, state, metrics in steps:
            pending.append(metrics)
            progress.advance(note)
            validating = step % config.validate_every == 0 or step == config.steps
            logging_now = validating or step % config.log_every == 0
            if logging_now:
                if journal:
                    note = f"loss {journal.record(step, pending, int(state['skipped'])):.4g}"
                pending = []
            if validating and journal:
                journal.validate(step, state["variables"])
            if jax.process_count() > 1 and not logging_now:
                continue  # Hosts agree on when to save, and that makes them wait for each other.
            overdue = time.monotonic() - saved > config.checkpoint_seconds
            stopping, overdue = cluster.on_any_host(stop.is_set(), overdue)
            if validating or stopping or overdue:
                checkpoints.save(step, state)
                saved = time.monotonic()
            if stopping:
                log.warning("stopped at step %d; the same command resumes the run", step)
                raise KeyboardInterrupt
        if skipped := int(state["skipped"]):
            log.warning("%d steps were skipped: their loss or gradient was not finite", skipped)


def fit(
    task: Task | OneShot, config: TrainConfig, run: Run, first: Variables | None = None
) -> None:
    """Train to `config.steps`, from the run's latest checkpoint, or else the `first` variables.

    Raises:
        KeyboardInterrupt: After saving a checkpoint, on Ctrl-C or SIGTERM.
    """
    if not isinstance(task, OneShot):
        _descend(task, config, run, first)
    elif cluster.is_writer() and not run.model.exists():
        with Journal(task, config, run, 0) as journal:
            journal.validate(1, task.solve())


def finish(task: Learner, run: Run) -> None:
    """Let the task complete a trained run's best model, unless it has already."""
    variables, description = read_model(run.model)
    if not description.get("finished"):
        variables, found = task.finish(jax.device_put(variables))
        write_model(run.model, variables, {**description, **found, "finished": True})
