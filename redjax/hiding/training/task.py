"""Training a hiding model on random pairs of pictures."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.data import sampling
from redjax.data.dataset import Dataset, sample
from redjax.engine.task import Metrics, Variables
from redjax.hiding.config import HidingConfig
from redjax.hiding.pictures import colour_planes
from redjax.hiding.training import losses
from redjax.hiding.training.attacks import random_attack


class PictureBatch(NamedTuple):
    """Pairs of a carrier and a secret, as they are stored.

    Attributes:
        planes: Integers [pairs, 2, 3, crop, crop].
        peaks: The value of white in each picture [pairs, 2].
        symmetries: Which of the square's eight flips and turns each picture gets [pairs, 2].
        step: The step's number [pairs].
    """

    planes: np.ndarray
    peaks: np.ndarray
    symmetries: np.ndarray
    step: np.ndarray

    def pictures(self) -> tuple[Array, Array]:
        """The carriers and the secrets, each float32 [pairs, crop, crop, 3] on 0..255."""
        x, bits = jnp.moveaxis(self.planes, 2, -1), self.symmetries[..., None, None, None]
        x = jnp.where(bits & 1, x[:, :, ::-1], x)
        x = jnp.where(bits & 2, x[:, :, :, ::-1], x)
        x = jnp.where(bits & 4, x.swapaxes(2, 3), x)
        x = (x * (255 / self.peaks[..., None, None, None])).round()
        return x[:, 0], x[:, 1]


class HidingTask:
    """An `engine.task.Task`."""

    def __init__(self, config: HidingConfig) -> None:
        self.config = config
        self.dataset = Dataset(config.data)
        self._train, validation = self.dataset.to_train(config.crop)
        self._validation = sample(validation, config.val_images)
        self._system = config.model.build(config.precision)
        self._jitted_loss = jax.jit(self.loss)
        items = self._train + self._validation
        self._planes = functools.cache(lambda n: colour_planes(self.dataset.cache, items[n]))
        self._dtype = np.result_type(
            *{self.dataset.cache.plane(i.first).values.dtype for i in items}
        )

    def init(self, key: Array) -> Variables:
        blank = jnp.zeros((1, self.config.crop, self.config.crop, 3))
        return {"params": self._system.init(key, blank, blank)["params"]}

    def _cut(self, numbers: list[int], draws: np.ndarray, step: int) -> PictureBatch:
        """A crop of each picture, at a place and with a symmetry that `draws` [N, 3] choose.

        The validation pictures are numbered after the training ones.
        """
        crop, found = self.config.crop, [self._planes(number) for number in numbers]
        sides = np.array([planes[0].shape for planes, _ in found])
        corners = (draws[:, :2] * (sides - crop + 1)).astype(int).repeat(3, 0)
        planes = [plane for planes, _ in found for plane in planes]
        return PictureBatch(
            sampling.windows(planes, corners, crop, self._dtype).reshape(-1, 2, 3, crop, crop),
            np.array([peak for _, peak in found], np.float32).reshape(-1, 2),
            (8 * draws[:, 2]).astype(np.uint8).reshape(-1, 2),
            np.full(len(numbers) // 2, step, np.float32),
        )

    def batch(self, step: int, pairs: range) -> PictureBatch:
        seed, places = self.config.seed, range(2 * pairs.start, 2 * pairs.stop)
        numbers = sampling.shuffled(seed, places, len(self._train)).tolist()
        return self._cut(numbers, sampling.uniform(seed, places, 3), step)

    def loss(
        self, variables: Variables, batch: PictureBatch, key: Array
    ) -> tuple[Array, tuple[Variables, Metrics]]:
        carrier, secret = batch.pictures()
        attacks = self.config.attacks
        # Every pair has the same step. Across devices, a sum is the cheapest way to agree on it.
        turn = (batch.step % len(attacks)).mean().round().astype(jnp.int32)
        channel = functools.partial(random_attack, key, names=attacks, turn=turn)
        outputs = self._system.apply(variables, carrier, secret, channel)
        errors = list(map(losses.errors, jax.tree.leaves(outputs), (carrier, secret)))
        metrics = {
            f"{name}_{measure}": values.mean()
            for name, each in zip(("container", "secret"), errors, strict=True)
            for measure, values in each._asdict().items()
        }
        return self._system.objective(
            errors[0], errors[1], batch.step / self.config.steps
        ).mean(), ({}, metrics)

    def validate(self, variables: Variables) -> dict[str, float]:
        """Each picture is a carrier once, and the attacks take turns, as if training had ended."""
        numbers, rows = range(len(self._train), len(self._train) + len(self._validation)), []
        for turn, number in enumerate(numbers):
            draws = sampling.uniform(0, range(2 * turn, 2 * turn + 2), 3)
            pair = self._cut([number, numbers[turn - 1]], draws, self.config.steps + turn)
            loss, (_, metrics) = self._jitted_loss(variables, pair, jax.random.key(turn))
            rows.append({**metrics, "objective": loss})
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def describe(self) -> dict[str, Any]:
        return {"data": {"train": len(self._train), "val": len(self._validation)}}

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        return variables, {}


make_task = HidingTask
