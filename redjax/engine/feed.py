"""Keeping the devices busy: batches are cut ahead on threads, and calls are queued one ahead."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from redjax.core.parallel import prefetch
from redjax.engine.config import TrainConfig
from redjax.engine.step import State, Stepper
from redjax.engine.task import Batch, Metrics

# A call takes as many steps as bring each accelerator this much data: about 128 images of 256 px.
_BYTES_PER_CALL = 2**22
_MOST_STEPS_PER_CALL = 16
# One thread cuts a batch while the other copies one to the devices.
_THREADS = 2


class Call(NamedTuple):
    """What one call to the devices gives. They may still be computing it.

    Attributes:
        steps: The steps that it takes, counted from 0.
        state: The state after them. The next call uses it up.
        metrics: Scalars for a single step, or else arrays that begin with one value for each.
    """

    steps: range
    state: State
    metrics: Metrics


def steps_per_call(stepper: Stepper, config: TrainConfig) -> int:
    """A call costs the host about a millisecond, and a small step costs a GPU little more."""
    if config.steps_per_call or stepper.mesh.devices.flat[0].platform == "cpu":
        return config.steps_per_call or 1
    size = sum(np.asarray(array).nbytes for array in jax.tree.leaves(stepper.host_batch(0)))
    fitting = _BYTES_PER_CALL * stepper.mesh.size // (size * jax.process_count())
    return max(min(fitting, _MOST_STEPS_PER_CALL, config.validate_every), 1)


def _spans(start: int, config: TrainConfig, length: int) -> Iterator[range]:
    """Runs of at most `length` steps. None goes past a validation."""
    while start < config.steps:
        validation = (start // config.validate_every + 1) * config.validate_every
        span = range(start, min(start + length, validation, config.steps))
        yield span
        start = span.stop


def feed(stepper: Stepper[Batch], config: TrainConfig, start: int) -> Iterator[tuple[range, Batch]]:
    """The steps of each call from step `start` on, with their data on the devices."""
    length = steps_per_call(stepper, config)

    def load(steps: range) -> tuple[range, Batch]:
        return steps, stepper.batch(steps[0]) if length == 1 else stepper.batches(steps, length)

    return prefetch(load, _spans(start, config, length), _THREADS)


def calls(stepper: Stepper, config: TrainConfig, state: State) -> Iterator[Call]:
    """Train from `state` to `config.steps`."""
    single, previous = steps_per_call(stepper, config) == 1, None
    for steps, data in feed(stepper, config, int(state.step)):
        with jax.set_mesh(stepper.mesh):
            if single:
                state, metrics = stepper.update(state, data)
            else:
                state, metrics = stepper.update_several(state, data, np.int32(len(steps)))
        # Waiting for the call before keeps the devices busy and the queue short.
        jax.block_until_ready(previous)
        previous = metrics
        yield Call(steps, state, metrics)
