"""Training a detector to tell covers from their stego images."""

import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from redjax.data.dataset import sample
from redjax.detect import finishing, metrics
from redjax.detect.config import SMALLEST_SIDE, DetectConfig
from redjax.detect.evaluation import open_dataset, score_pairs
from redjax.detect.pairs import Pairs
from redjax.engine.task import Batch, Variables
from redjax.ops import dct

log = logging.getLogger(__name__)

_CHANCE_ERROR = 0.4


def _map_loss(logits: Array, images: Array, table: Array | None) -> Array:
    """The cross-entropy of each element's change, for covers and stegos [N, H, W] in turn."""
    values = images if table is None else jax.vmap(dct.quantise)(images, table)
    changes = jnp.sign(values - values[::2].repeat(2, 0))
    return optax.softmax_cross_entropy(
        logits, jax.nn.one_hot(changes.astype(jnp.int32) + 1, 3)
    ).mean()


class DetectionTask:
    """An `engine.task.Task`."""

    def __init__(self, config: DetectConfig) -> None:
        self.config = config
        self.dataset = open_dataset(config)
        self._train, validation = self.dataset.to_train(config.crop)
        self._validation = sample(validation, config.val_images)
        self._network = config.model.build(config.precision)
        self.pairs = Pairs(config, self.dataset, self._train)

    def init(self, key: Array) -> Variables:
        blank = jnp.zeros((1, SMALLEST_SIDE, SMALLEST_SIDE, 1))
        table = jnp.ones((1, 8, 8)) if self.dataset.coefficients else None
        return dict(self._network.init(key, blank, table=table))

    def batch(self, step: int) -> Batch:
        return self.pairs.batch(step)

    def loss(
        self, variables: Variables, batch: Batch, key: Array
    ) -> tuple[Array, tuple[Variables, dict[str, Array]]]:
        with jax.named_scope("embed"):
            pairs = self.pairs.images(batch, key)
        # A pair stays on one device, because its two images are neighbours in the batch.
        images = pairs.reshape(-1, *pairs.shape[2:])
        table = batch["table"].repeat(2, 0) if "table" in batch else None
        logits, collections = self._network.apply(
            variables,
            images,
            train=True,
            moments=batch["moments"].repeat(2, 0),
            table=table,
            mutable=["batch_stats", "intermediates"],
        )
        labels = jnp.arange(len(logits)) % 2
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
        figures = {"error": (logits.argmax(-1) != labels).mean()}
        collections = dict(collections)
        for predicted in collections.pop("intermediates", {}).get("changes", ()):
            figures["map_loss"] = _map_loss(predicted, images[..., 0], table)
            loss += self.config.map_weight * figures["map_loss"]
        return loss, (collections, figures)

    def validate(self, variables: Variables) -> dict[str, float]:
        covers, stegos = score_pairs(self.config, variables, self.dataset, self._validation)
        errors = metrics.errors(covers, stegos)
        loss = float(np.logaddexp(0, covers).mean() + np.logaddexp(0, -stegos).mean()) / 2
        return {
            **{name: errors[name] for name in ("p_e", "auc", "threshold")},
            "loss": loss,
            # The loss only breaks ties, which a small validation set gives often.
            "objective": errors["p_e"] + 1e-4 * loss / (1 + loss),
        }

    def describe(self) -> dict[str, Any]:
        return {"data": {"train": len(self._train), "val": len(self._validation)}}

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        config, dataset, found = self.config, self.dataset, {}
        if config.refit and self._network.gives_map:
            variables = jax.device_put(finishing.refit(config, variables, dataset, self._train))
            found["validation"] = self.validate(variables)
        calibration = finishing.calibrate(config, variables, dataset, self._train, self._validation)
        stegos = np.array([recipe["scores"] for recipe in calibration["stegos"]]).T
        error = metrics.errors(np.array(calibration["covers"]), stegos)["p_e"]
        log.info("expect an error P_E of about %.3f, by %d validation images", error, len(stegos))
        if error > _CHANCE_ERROR:
            log.warning(
                "the detector stayed near chance. Try the rednet_lite preset, a higher start with "
                "stego.curriculum=[1.0,0.7], a higher payload, or more steps"
            )
        return variables, {**found, "calibration": calibration}
