"""Training a detector to tell covers from their stego images."""

import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from redjax.data.dataset import sample
from redjax.detect import metrics
from redjax.detect.calibration import fit_calibration
from redjax.detect.config import DetectConfig
from redjax.detect.evaluation import open_dataset, score_pairs
from redjax.detect.features import ensemble
from redjax.detect.features.detectors import FeatureDetector
from redjax.detect.training.extraction import training_features
from redjax.detect.training.pairs import Pairs
from redjax.detect.training.refit import refit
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


class _Detection:
    """An `engine.task.Learner`."""

    def __init__(self, config: DetectConfig) -> None:
        self.config = config
        self.dataset = open_dataset(config)
        self._train, validation = self.dataset.to_train(config.crop)
        self._validation = sample(validation, config.val_images)
        self._network = config.model.build(config.precision)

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
            variables = jax.device_put(refit(config, variables, dataset, self._train))
            found["validation"] = self.validate(variables)
        if not config.calibrate:
            return variables, found
        calibration = fit_calibration.calibrate(
            config, variables, dataset, self._train, self._validation
        )
        stegos = np.array([recipe["scores"] for recipe in calibration["stegos"]]).T
        error = metrics.errors(np.array(calibration["covers"]), stegos)["p_e"]
        log.info("expect an error P_E of about %.3f, by %d validation images", error, len(stegos))
        if error > _CHANCE_ERROR:
            log.warning(
                "the detector stayed near chance. Try the rednet_lite preset, a higher start with "
                "stego.curriculum=[1.0,0.7], a higher payload, or more steps"
            )
        return variables, {**found, "calibration": calibration}


class DetectionTask(_Detection):
    """An `engine.task.Task`, for networks."""

    def __init__(self, config: DetectConfig) -> None:
        super().__init__(config)
        self.pairs = Pairs(config, self.dataset, self._train)

    def init(self, key: Array) -> Variables:
        blank = jnp.zeros((1, self._network.smallest, self._network.smallest, 1))
        table = jnp.ones((1, 8, 8)) if self.dataset.coefficients else None
        return dict(self._network.init(key, blank, table=table))

    def batch(self, step: int, rows: range) -> Batch:
        return self.pairs.batch(step, rows)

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
            image_stats=batch["image_stats"].repeat(2, 0),
            table=table,
            mutable=["batch_stats", "intermediates"],
        )
        labels = jnp.arange(len(logits)) % 2
        collections = dict(collections)
        sown = collections.pop("intermediates", {})
        for kinds in sown.get("kinds", ()):  # A pair trains the head of its own embedder.
            own = 1 + batch["kind"].repeat(2) % self.config.model.heads
            logits = jnp.take_along_axis(kinds, jnp.stack([0 * own, own], 1), 1)
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
        figures = {"error": (logits.argmax(-1) != labels).mean()}
        for predicted in sown.get("changes", ()):
            figures["map_loss"] = _map_loss(predicted, images[..., 0], table)
            loss += self.config.map_weight * figures["map_loss"]
        return loss, (collections, figures)


class FeatureTask(_Detection):
    """An `engine.task.OneShot`, for feature detectors."""

    def solve(self) -> Variables:
        covers, stegos = training_features(self.config, self.dataset, self._train)
        log.info("fitting the ensemble to %d pairs of %d features", *covers.shape)
        return {"ensemble": ensemble.fit(covers, stegos, self.config.seed)}


def make_task(config: DetectConfig) -> DetectionTask | FeatureTask:
    has_features = isinstance(config.model.build(), FeatureDetector)
    return FeatureTask(config) if has_features else DetectionTask(config)
