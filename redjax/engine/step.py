"""One jitted update, sharded over the local devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from redjax.config import require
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


def data_mesh(batch_size: int, devices: list[Any] | None = None) -> Mesh:
    devices = devices or jax.local_devices()
    unit = 2 * len(devices)
    wanted = f"a multiple of {unit}, so that each of {len(devices)} devices gets whole pairs"
    require(batch_size % unit == 0, "batch_size", batch_size, wanted)
    return jax.make_mesh((len(devices),), ("data",), (AxisType.Auto,), devices=devices)


class Stepper:
    """Creates the training state, replicated over a mesh, and advances it."""

    def __init__(self, task: Task, config: TrainConfig, mesh: Mesh) -> None:
        self._task, self._seed, self.mesh = task, config.seed, mesh
        self._optimizer = optimizer(config.optimizer, config.steps)
        replicated = NamedSharding(mesh, PartitionSpec())
        self._create = jax.jit(self._initial_state, out_shardings=replicated)
        self.update: Callable = jax.jit(self._update, donate_argnums=0, out_shardings=replicated)

    def _initial_state(self) -> State:
        variables = self._task.init(jax.random.key(self._seed))
        return {
            "step": jnp.int32(0),
            "skipped": jnp.int32(0),
            "variables": variables,
            "optimizer": self._optimizer.init(variables["params"]),
        }

    def initial_state(self) -> State:
        return self._create()

    def abstract_state(self) -> State:
        """Shapes and shardings, into which a checkpoint from any number of devices restores."""
        replicated = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=replicated),
            jax.eval_shape(self._initial_state),
        )

    def batch(self, step: int) -> Batch:
        """The task's batch, spread over the devices."""
        sharding = NamedSharding(self.mesh, PartitionSpec("data"))
        return jax.device_put(self._task.batch(step), sharding)

    def _update(self, state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        variables = state["variables"]
        key = jax.random.fold_in(jax.random.key(self._seed), state["step"] + 1)

        def loss(params: Variables) -> tuple[Array, Any]:
            return self._task.loss({**variables, "params": params}, batch, key)

        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, (collections, metrics)), grads = gradient(variables["params"])
        with jax.named_scope("optimizer"):
            updates, moments = self._optimizer.update(
                grads, state["optimizer"], variables["params"]
            )
            params = optax.apply_updates(variables["params"], updates)
            norm = optax.tree.norm(grads)
            finite = jnp.isfinite(norm) & jnp.isfinite(value)
            variables, moments = optax.tree.where(
                finite,
                ({**variables, **collections, "params": params}, moments),
                (variables, state["optimizer"]),
            )
        state = {
            "step": state["step"] + 1,
            "skipped": state["skipped"] + jnp.where(finite, 0, 1),
            "variables": variables,
            "optimizer": moments,
        }
        return state, {"loss": value, "gradient_norm": norm, **metrics}

    def __call__(self, state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        """The next state and the step's metrics. A step that is not finite is only counted."""
        with jax.set_mesh(self.mesh):
            return self.update(state, batch)
