"""The training loop: steps, validation and checkpoints."""

import contextlib
import dataclasses
import itertools
import logging
import signal
import threading
import time
from collections.abc import Iterator

import jax
import numpy as np

from redjax.core.config import require
from redjax.core.progress import Progress
from redjax.engine import cluster
from redjax.engine.checkpoints import Checkpoints
from redjax.engine.config import TrainConfig
from redjax.engine.feed import Call, calls
from redjax.engine.journal import Journal
from redjax.engine.mesh import fitted_batch_size
from redjax.engine.run import Run
from redjax.engine.step import State, Stepper
from redjax.engine.task import DivergedError, Learner, OneShot, Task, Variables
from redjax.io.model_file import read_model, write_model

log = logging.getLogger(__name__)

# Calls to trace with profile=true, after the first, which compiles.
_TRACED_CALLS = 5
# A skipped step leaves the weights as they were. When this many different batches in a row
# overflow, the fault is in the weights, and no later batch will mend them.
_SKIPS_OF_DIVERGENCE = 20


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
        wanted = stepper.abstract_state().variables
        variables = {name: variables.get(name) for name in wanted}  # Without what was fitted later.
        if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, wanted):
            raise ValueError("init= names a model of another network, width or domain")
    return stepper.initial_state(variables)


def _traced(source: Iterator[Call], run: Run) -> Iterator[Call]:
    yield next(source)
    with jax.profiler.trace(run.tensorboard, create_perfetto_trace=True):
        yield from itertools.islice(source, _TRACED_CALLS)
    log.info("the trace is in %s", run.tensorboard / "plugins" / "profile")
    yield from source


class _Unlogged:
    """The metrics since the last line of the log, which stay on the devices until the next."""

    def __init__(self, steps: int) -> None:
        self._calls: list[Call] = []
        self._skips, self._most_skips = 0, min(_SKIPS_OF_DIVERGENCE, steps)

    def add(self, call: Call) -> None:
        self._calls.append(call)

    def take(self) -> dict[str, np.ndarray]:
        """Each metric's values [steps], unless they show that the run has diverged."""
        taken, self._calls = self._calls, []
        fetched = jax.device_get([call.metrics for call in taken])
        parts = list(zip(fetched, (len(call.steps) for call in taken), strict=True))
        metrics = {
            name: np.concatenate([np.ravel(part[name])[:count] for part, count in parts])
            for name in fetched[0]
        }
        for finite in np.isfinite(metrics["loss"]) & np.isfinite(metrics["gradient_norm"]):
            self._skips = 0 if finite else self._skips + 1
        if self._skips >= self._most_skips:
            evidence = f"the loss or its gradient was not finite in the last {self._skips} steps"
            raise DivergedError(taken[-1].steps.stop, evidence)
        return metrics


def _on_these_devices(
    task: Task, config: TrainConfig, checkpoints: Checkpoints
) -> tuple[Stepper, TrainConfig]:
    """A new run's batch grows to fit the devices. A resumed run keeps the batch that it had."""
    asked = config.batch_size
    size = checkpoints.batch_size(asked) or fitted_batch_size(asked, config.least_share)
    config = dataclasses.replace(config, batch_size=size)
    stepper = Stepper(task, config)
    kind = stepper.mesh.devices.flat[0].device_kind
    devices = f"{stepper.mesh.size} of {jax.device_count()} devices ({kind})"
    raised = f" (raised from {asked}, so that each device gets whole pairs)" * (size != asked)
    log.info("batches of %d images%s, on %s", size, raised, devices)
    return stepper, config


def _descend(task: Task, config: TrainConfig, run: Run, first: Variables | None) -> None:
    with Checkpoints(run.checkpoints) as checkpoints, contextlib.ExitStack() as stack:
        stepper, config = _on_these_devices(task, config, checkpoints)
        abstract = stepper.abstract_state()
        has_norm = not config.norm_batch or "batch_stats" in abstract.variables
        require(has_norm, "norm_batch", config.norm_batch, "null, as this model has no batch norm")
        state = checkpoints.restore(abstract) or _first_state(stepper, first)
        start = int(state.step)
        if start == config.steps:
            log.info("%s has finished already", run.folder)
            return
        if start:
            log.info("resuming %s at step %d", run.folder, start)
        stop = stack.enter_context(_stop_requests())
        source, journal = calls(stepper, config, state), None
        if cluster.is_writer():
            journal = stack.enter_context(Journal(task, config, run, start))
            source = _traced(source, run) if config.profile else source
        progress = stack.enter_context(Progress("training", config.steps, start, config.batch_size))
        saved, unlogged, note = time.monotonic(), _Unlogged(config.steps), ""
        for call in source:
            step, state = call.steps.stop, call.state
            unlogged.add(call)
            for _ in call.steps:
                progress.advance(note)
            validating = step % config.validate_every == 0 or step == config.steps
            logging_now = validating or step % config.log_every < len(call.steps)
            if logging_now:
                metrics = unlogged.take()
                if journal:
                    note = f"loss {journal.record(step, metrics, int(state.skipped)):.4g}"
            if validating and journal:
                journal.validate(step, state.variables)
            if jax.process_count() > 1 and not logging_now:
                continue  # Hosts agree on when to save, and that makes them wait for each other.
            overdue = time.monotonic() - saved > config.checkpoint_seconds
            stopping, overdue = cluster.on_any_host(stop.is_set(), overdue)
            if validating or stopping or overdue:
                checkpoints.save(step, state, config.batch_size)
                saved = time.monotonic()
            if stopping:
                log.warning("stopped at step %d; the same command resumes the run", step)
                raise cluster.Stopped
        if skipped := int(state.skipped):
            log.warning("%d steps were skipped: their loss or gradient was not finite", skipped)


def fit(
    task: Task | OneShot, config: TrainConfig, run: Run, first: Variables | None = None
) -> None:
    """Train to `config.steps`, from the run's latest checkpoint, or else the `first` variables.

    Raises:
        KeyboardInterrupt: After saving a checkpoint, on Ctrl-C or SIGTERM.
        DivergedError: When the loss, or the outputs in validation, are no longer finite.
    """
    try:
        if not isinstance(task, OneShot):
            _descend(task, config, run, first)
        elif cluster.is_writer() and not run.model.exists():
            with Journal(task, config, run, 0) as journal:
                journal.validate(1, task.solve())
    except DivergedError as error:
        if cluster.is_writer():
            run.note_divergence(str(error))
        raise


def finish(task: Learner, run: Run) -> None:
    """Let the task complete a trained run's best model, unless it has already."""
    variables, description = read_model(run.model)
    if not description.get("finished"):
        variables, found = task.finish(jax.device_put(variables))
        write_model(run.model, variables, {**description, **found, "finished": True})
