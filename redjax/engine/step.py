"""One jitted update, sharded over the devices of every host."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from redjax.engine.cluster import data_mesh
from redjax.engine.config import OptimizerConfig, TrainConfig
from redjax.engine.task import Batch, Task, Variables

State = dict[str, Any]


def schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    rate, warmup = config.learning_rate, int(config.warmup * steps)
    after_warmup = {
        "constant": optax.constant_schedule(rate),
        "cosine": optax.cosine_decay_schedule(rate, steps - warmup),
        "step": optax.piecewise_constant_schedule(rate, {int(0.8 * steps) - warmup: 0.1}),
    }[config.schedule]
    rising = optax.linear_schedule(rate / (warmup + 1), rate, max(warmup, 1))
    return optax.join_schedules([rising, after_warmup], [warmup])


def optimizer(config: OptimizerConfig, steps: int) -> optax.GradientTransformation:
    decay = optax.add_decayed_weights(
        config.weight_decay, mask=lambda params: jax.tree.map(lambda p: p.ndim > 1, params)
    )
    scale = optax.scale_by_adamax() if config.name == "adamax" else optax.scale_by_adam()
    return optax.chain(
        optax.clip_by_global_norm(config.clip) if config.clip else optax.identity(),
        *((scale, decay) if config.name == "adamw" else (decay, scale)),
        optax.scale_by_learning_rate(schedule(config, steps)),
    )


class Stepper:
    """Creates the training state, replicated over a mesh, and advances it."""

    def __init__(self, task: Task, config: TrainConfig, mesh: Mesh | None = None) -> None:
        self._task, self._seed, self._accumulate = task, config.seed, config.accumulate
        self.mesh = mesh or data_mesh(config.batch_size, config.accumulate)
        share, host = config.batch_size // 2 // jax.process_count(), jax.process_index()
        self._rows = range(host * share, (host + 1) * share)
        self._optimizer = optimizer(config.optimizer, config.steps)
        replicated = NamedSharding(self.mesh, PartitionSpec())
        # It runs once, and optimising it would take several times as long as that.
        quickly = {"xla_backend_optimization_level": 0}
        self._create = jax.jit(
            self._initial_state, out_shardings=replicated, compiler_options=quickly
        )
        self.update: Callable = jax.jit(self._update, donate_argnums=0, out_shardings=replicated)

    def _initial_state(self, variables: Variables | None = None) -> State:
        variables = variables or self._task.init(jax.random.key(self._seed))
        return {
            "step": jnp.int32(0),
            "skipped": jnp.int32(0),
            "variables": variables,
            "optimizer": self._optimizer.init(variables["params"]),
        }

    def initial_state(self, variables: Variables | None = None) -> State:
        """From a copy of `variables`, or else from the task's own first ones."""
        return self._create(jax.device_get(variables))

    def abstract_state(self) -> State:
        """Shapes and shardings, into which a checkpoint from any number of devices restores."""
        replicated = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=replicated),
            jax.eval_shape(self._initial_state),
        )

    def batch(self, step: int) -> Batch:
        """The task's batch, spread over the devices. Each host reads only its own rows."""
        sharding = NamedSharding(self.mesh, PartitionSpec("data"))
        return jax.make_array_from_process_local_data(sharding, self._task.batch(step, self._rows))

    def _gradient(self, variables: Variables, batch: Batch, key: Array) -> tuple[Variables, Any]:
        """The variables with their changed collections; and the gradient and the metrics."""

        def loss(params: Variables) -> tuple[Array, Any]:
            return self._task.loss({**variables, "params": params}, batch, key)

        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, (collections, metrics)), grads = gradient(variables["params"])
        return {**variables, **collections}, (grads, {"loss": value, **metrics})

    def _accumulated(self, variables: Variables, batch: Batch, key: Array) -> tuple[Variables, Any]:
        """`_gradient`, as the mean over parts of the batch that run one after another."""
        count = self._accumulate

        def add(carried: tuple, part: tuple[Batch, Array]) -> tuple[tuple, dict[str, Array]]:
            changed, (grads, metrics) = self._gradient(carried[0], *part)
            return (changed, optax.tree.add_scale(carried[1], 1 / count, grads)), metrics

        # Every part takes some rows from each device.
        parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
        start = variables, optax.tree.zeros_like(variables["params"])
        (changed, grads), metrics = jax.lax.scan(add, start, (parts, jax.random.split(key, count)))
        return changed, (grads, jax.tree.map(jnp.mean, metrics))

    def _update(self, state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        variables = state["variables"]
        key = jax.random.fold_in(jax.random.key(self._seed), state["step"] + 1)
        gradient = self._gradient if self._accumulate == 1 else self._accumulated
        changed, (grads, metrics) = gradient(variables, batch, key)
        with jax.named_scope("optimizer"):
            updates, moments = self._optimizer.update(
                grads, state["optimizer"], variables["params"]
            )
            params = optax.apply_updates(variables["params"], updates)
            norm = optax.tree.norm(grads)
            finite = jnp.isfinite(norm) & jnp.isfinite(metrics["loss"])
            variables, moments = optax.tree.where(
                finite,
                ({**changed, "params": params}, moments),
                (variables, state["optimizer"]),
            )
        state = {
            "step": state["step"] + 1,
            "skipped": state["skipped"] + jnp.where(finite, 0, 1),
            "variables": variables,
            "optimizer": moments,
        }
        return state, {**metrics, "gradient_norm": norm}

    def __call__(self, state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        """The next state and the step's metrics. A step that is not finite is only counted."""
        with jax.set_mesh(self.mesh):
            return self.update(state, batch)
