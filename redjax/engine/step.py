"""The training state, and the jitted update that advances it on the devices of every host."""

from collections.abc import Callable
from typing import Generic, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from redjax.engine.config import TrainConfig
from redjax.engine.mesh import data_mesh
from redjax.engine.optimizers import optimizer
from redjax.engine.task import Batch, Metrics, Task, Variables, stacked


class State(NamedTuple):
    """All that a checkpoint holds. Every device has a whole copy.

    Attributes:
        step: The number of steps taken.
        skipped: How many of them changed nothing, as their loss or gradient was not finite.
        variables: The model's Flax variables.
        optimizer: The optimiser's moments and its count of updates.
    """

    step: Array
    skipped: Array
    variables: Variables
    optimizer: optax.OptState


class Gradient(NamedTuple):
    """What a batch gives: the gradient of `params`, the changed collections, and the metrics."""

    grads: optax.Updates
    collections: Variables
    metrics: Metrics


def compiler_options(config: TrainConfig) -> dict[str, bool]:
    """For the programs that every host runs together. A CPU ignores them."""
    # Hosts would share out the tuning of kernels, and wait for each other's results. One that finds
    # the program in its compile cache tunes nothing, and the others would wait for 24 hours.
    options = {"xla_gpu_shard_autotuning": False}
    return options | {"xla_gpu_deterministic_ops": True} if config.deterministic else options


class Stepper(Generic[Batch]):
    """Creates the training state on a mesh, places batches there, and takes steps.

    Attributes:
        mesh: The devices, among which each batch is divided.
        update: The jitted step: (state, batch) to (state, metrics). It uses up the old state.
        update_several: The same for `batches` and a count of steps; the metrics are [batches].
    """

    def __init__(self, task: Task[Batch], config: TrainConfig, mesh: Mesh | None = None) -> None:
        self._task, self._seed, self._accumulate = task, config.seed, config.accumulate
        self._pairs, self._norm_batch = config.batch_size // 2, config.norm_batch
        self._optimizer = optimizer(config.optimizer, config.steps)
        self.mesh = mesh or data_mesh(config.batch_size, config.least_share)
        self._replicated = NamedSharding(self.mesh, PartitionSpec())

        def jit(function: Callable, donate: int | None, **options: int) -> jax.stages.Wrapped:
            return jax.jit(
                function,
                donate_argnums=donate,
                out_shardings=self._replicated,
                compiler_options=compiler_options(config) | options,
            )

        # It runs once, and optimising it would take several times as long as that.
        self._create = jit(self._initial_state, None, xla_backend_optimization_level=0)
        self.update = jit(self._update, 0)
        self.update_several = jit(self._update_several, 0)

    def _initial_state(self, variables: Variables | None = None) -> State:
        variables = variables or self._task.init(jax.random.key(self._seed))
        moments = self._optimizer.init(variables["params"])
        return State(jnp.int32(0), jnp.int32(0), variables, moments)

    def initial_state(self, variables: Variables | None = None) -> State:
        """From a copy of `variables`, or else from the task's own first ones."""
        return self._create(jax.device_get(variables))

    def abstract_state(self) -> State:
        """Shapes and shardings, into which a checkpoint from any number of devices restores."""
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=self._replicated),
            jax.eval_shape(self._initial_state),
        )

    def host_batch(self, step: int) -> Batch:
        """This host's share of a step's batch, as NumPy arrays."""
        share = self._pairs // jax.process_count()
        first = step * self._pairs + jax.process_index() * share
        return self._task.batch(step, range(first, first + share))

    def batch(self, step: int) -> Batch:
        """A step's batch, spread over the devices."""
        sharding = NamedSharding(self.mesh, PartitionSpec("data"))
        return jax.make_array_from_process_local_data(sharding, self.host_batch(step))

    def batches(self, steps: range, length: int) -> Batch:
        """The batches of `steps` along a new first axis, filled up to `length` with the last."""
        batches = [self.host_batch(step) for step in steps]
        batches += batches[-1:] * (length - len(steps))
        sharding = NamedSharding(self.mesh, PartitionSpec(None, "data"))
        return jax.make_array_from_process_local_data(sharding, stacked(batches))

    def lower(self, length: int = 1) -> jax.stages.Lowered:
        """The program of a call that takes `length` steps. The mesh's devices need not exist."""
        several = length > 1
        sharding = NamedSharding(self.mesh, PartitionSpec(*[None] * several, "data"))

        def abstract(array: np.ndarray) -> jax.ShapeDtypeStruct:
            shape = *[length] * several, self._pairs, *array.shape[1:]
            dtype = jax.dtypes.canonicalize_dtype(array.dtype)
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        arguments = self.abstract_state(), jax.tree.map(abstract, self.host_batch(0))
        with jax.set_mesh(self.mesh):
            if several:
                return self.update_several.lower(*arguments, np.int32(length))
            return self.update.lower(*arguments)

    def _gradient(self, variables: Variables, batch: Batch, key: Array) -> Gradient:
        def loss(params: Variables) -> tuple[Array, tuple[Variables, Metrics]]:
            return self._task.loss({**variables, "params": params}, batch, key)

        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, (collections, metrics)), grads = gradient(variables["params"])
        return Gradient(grads, collections, {"loss": value, **metrics})

    def _by_groups(self, variables: Variables, batch: Batch, key: Array) -> Gradient:
        """`_gradient`; with `norm_batch`, its mean over groups that do not see each other."""
        if self._norm_batch is None:
            return self._gradient(variables, batch, key)

        def on_each_device(variables: Variables, *groups: Batch | Array) -> Gradient:
            each = jax.lax.map(lambda group: self._gradient(variables, *group), groups)
            return jax.tree.map(lambda x: jax.lax.pmean(x.mean(0), "data").astype(x.dtype), each)

        pairs, whole, split = self._norm_batch // 2, PartitionSpec(), PartitionSpec("data")
        groups = jax.tree.map(lambda x: x.reshape(-1, pairs, *x.shape[1:]), batch)
        keys = jax.random.split(key, len(jax.tree.leaves(groups)[0]))
        return jax.shard_map(
            on_each_device, in_specs=(whole, split, split), out_specs=whole, check_vma=False
        )(variables, groups, keys)

    def _accumulated(self, variables: Variables, batch: Batch, key: Array) -> Gradient:
        """`_by_groups`, as the mean over parts of the batch that run one after another."""
        if (count := self._accumulate) == 1:
            return self._by_groups(variables, batch, key)

        def add(carried: tuple, part: tuple[Batch, Array]) -> tuple[tuple, Metrics]:
            total, current = carried
            grads, collections, metrics = self._by_groups(current, *part)
            return (optax.tree.add_scale(total, 1 / count, grads), current | collections), metrics

        # Every part takes some rows from each device.
        parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
        start = optax.tree.zeros_like(variables["params"]), variables
        (grads, changed), metrics = jax.lax.scan(add, start, (parts, jax.random.split(key, count)))
        return Gradient(grads, changed, jax.tree.map(jnp.mean, metrics))

    def _update(self, state: State, batch: Batch) -> tuple[State, Metrics]:
        key = jax.random.fold_in(jax.random.key(self._seed), state.step + 1)
        grads, collections, metrics = self._accumulated(state.variables, batch, key)
        changed = state.variables | collections
        with jax.named_scope("optimizer"):
            updates, moments = self._optimizer.update(grads, state.optimizer, changed["params"])
            changed = {**changed, "params": optax.apply_updates(changed["params"], updates)}
            norm = optax.tree.norm(grads)
            finite = jnp.isfinite(norm) & jnp.isfinite(metrics["loss"])
            variables, moments = optax.tree.where(
                finite, (changed, moments), (state.variables, state.optimizer)
            )
        state = State(state.step + 1, state.skipped + jnp.where(finite, 0, 1), variables, moments)
        return state, {**metrics, "gradient_norm": norm}

    def _update_several(self, state: State, batches: Batch, count: Array) -> tuple[State, Metrics]:
        """Steps past `count` are computed and dropped, so that one program serves every count."""
        end = state.step + count

        def update(state: State, batch: Batch) -> tuple[State, Metrics]:
            following, metrics = self._update(state, batch)
            return optax.tree.where(state.step < end, following, state), metrics

        return jax.lax.scan(update, state, batches)

    def __call__(self, state: State, batch: Batch) -> tuple[State, Metrics]:
        """The next state and the step's metrics. A step that is not finite is only counted."""
        with jax.set_mesh(self.mesh):
            return self.update(state, batch)
