"""Training a hiding model on random pairs of pictures."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.data.cache import Item
from redjax.data.dataset import Dataset, sample, shuffled
from redjax.engine.task import Batch, Variables, stacked
from redjax.hiding.config import HidingConfig
from redjax.hiding.networks.direct import Direct
from redjax.hiding.pictures import from_cache
from redjax.hiding.training import losses
from redjax.hiding.training.attacks import random_attack

_RAMP = 0.5


class HidingTask:
    """An `engine.task.Task`."""

    def __init__(self, config: HidingConfig) -> None:
        self.config = config
        self.dataset = Dataset(config.data)
        self._train, validation = self.dataset.to_train(config.crop)
        self._validation = sample(validation, config.val_images)
        self._system: Any = config.model.build(config.precision)
        self._jitted_loss = jax.jit(self.loss)

    def init(self, key: Array) -> Variables:
        blank = jnp.zeros((1, self.config.crop, self.config.crop, 3))
        return {"params": self._system.init(key, blank, blank)["params"]}

    def _pair(self, items: list[Item], turn: int, random: np.random.Generator) -> Batch:
        def cut(item: Item) -> np.ndarray:
            picture, crop = from_cache(self.dataset.cache, item), self.config.crop
            top, left = random.integers(np.array(picture.shape[:2]) - crop + 1)
            picture = picture[top : top + crop, left : left + crop]
            return np.rot90(picture[:, :: random.choice([1, -1])], int(random.integers(4)))

        carrier, secret = map(cut, items)
        return {"carrier": carrier, "secret": secret, "weight": np.float32(1), "turn": turn}

    def batch(self, step: int, rows: range) -> Batch:
        seed, size = self.config.seed, self.config.batch_size
        items = [self._train[index] for index in shuffled(seed, step, size, len(self._train))]
        batch = stacked(
            self._pair(items[2 * row :][:2], step, np.random.default_rng([seed, step, row]))
            for row in rows
        )
        # The container's loss comes in slowly. Otherwise the paper's networks learn to hide
        # nothing before they have learnt to reveal anything.
        batch["weight"] *= min(step / (_RAMP * self.config.steps), 1) ** 2
        return batch

    def loss(
        self, variables: Variables, batch: Batch, key: Array
    ) -> tuple[Array, tuple[Variables, dict[str, Array]]]:
        carrier, secret = batch["carrier"].astype(jnp.float32), batch["secret"].astype(jnp.float32)
        channel = functools.partial(
            random_attack, key, names=self.config.attacks, turn=batch["turn"].max()
        )
        container, revealed = self._system.apply(variables, carrier, secret, channel)
        metrics = {
            "container_psnr": losses.psnr(container, carrier).mean(),
            "secret_psnr": losses.psnr(revealed, secret).mean(),
        }
        if isinstance(self._system, Direct):
            hiding = batch["weight"] * losses.paper_loss(container, carrier)
            loss = (hiding + losses.paper_loss(revealed, secret)).mean()
        else:
            # The container's error is set by its budget. In dB, every attack counts alike.
            loss = -metrics["secret_psnr"] / 10
        return loss, ({}, metrics)

    def validate(self, variables: Variables) -> dict[str, float]:
        """Each picture is a carrier once, and the attacks take turns."""
        items, random = self._validation, np.random.default_rng(0)
        rows = []
        for turn, item in enumerate(items):
            pair = stacked([self._pair([item, items[turn - 1]], turn, random)])
            loss, (_, metrics) = self._jitted_loss(variables, pair, jax.random.key(turn))
            rows.append({**metrics, "objective": loss})
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def describe(self) -> dict[str, Any]:
        return {"data": {"train": len(self._train), "val": len(self._validation)}}

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        return variables, {}


make_task = HidingTask
