"""The optimiser and the learning-rate schedule that a config names."""

import jax
import optax

from redjax.engine.config import OptimizerConfig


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
