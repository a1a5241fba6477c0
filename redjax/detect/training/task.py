"""Training a detector to tell covers from their stego images."""

import logging
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.core import DenyList
from jax import Array

from redjax.data.dataset import sample
from redjax.detect import metrics
from redjax.detect.calibration import fit_calibration
from redjax.detect.config import DetectConfig
from redjax.detect.evaluation import score_pairs
from redjax.detect.features import ensemble
from redjax.detect.inference.scoring import Scorer
from redjax.detect.stego_sources import DetectionSet
from redjax.detect.training.batches import PairBatch
from redjax.detect.training.extraction import training_features
from redjax.detect.training.pairs import Pairs
from redjax.detect.training.refit import refit
from redjax.engine.task import Metrics, Variables
from redjax.ops import dct

log = logging.getLogger(__name__)

# Guessing gives 0.5, and the best threshold on a few dozen validation images flatters that.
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

    def __init__(self, config: DetectConfig, dataset: DetectionSet | None = None) -> None:
        self.config = config
        self.dataset = dataset or DetectionSet(config)
        self._train, validation = self.dataset.to_train(config.crop)
        self._validation = sample(validation, config.val_images)
        self._detector = config.model.detector(config.precision)

    def validate(self, variables: Variables) -> dict[str, float]:
        scorer = Scorer(self._detector, variables)
        covers, by_cover = score_pairs(self.config, scorer, self.dataset, self._validation)
        stegos = np.concatenate(by_cover)
        if not (np.isfinite(covers).all() and np.isfinite(stegos).all()):
            return {"objective": math.nan}
        errors = metrics.errors(covers, stegos)
        loss = float(np.logaddexp(0, covers).mean() + np.logaddexp(0, -stegos).mean()) / 2
        return {
            **{name: errors[name] for name in ("p_e", "auc", "threshold")},
            "loss": loss,
            # The loss only breaks ties, which a small validation set gives often.
            "objective": errors["p_e"] + 1e-4 * loss / (1 + loss),
        }

    def describe(self) -> dict[str, Any]:
        sizes = {"train": len(self._train), "val": len(self._validation)}
        return {"data": sizes, "chroma": self.dataset.chroma}

    def finish(self, variables: Variables) -> tuple[Variables, dict[str, Any]]:
        config, dataset, found = self.config, self.dataset, {}
        if config.refit and self._detector.gives_map:
            variables = jax.device_put(
                refit(config, variables, dataset, dataset.to_learn_from(self._train))
            )
            found["validation"] = self.validate(variables)
        if not config.calibrate:
            return variables, found
        calibration = fit_calibration.calibrate(
            config, Scorer(self._detector, variables), dataset, self._train, self._validation
        )
        stegos = np.array([recipe["scores"] for recipe in calibration["stegos"]]).T
        error = metrics.errors(np.array(calibration["covers"]), stegos)["p_e"]
        log.info("expect an error P_E of about %.3f, by %d validation images", error, len(stegos))
        if error > _CHANCE_ERROR:
            log.warning(
                "the detector stayed near chance. Try the rednet_lite preset, more steps%s",
                "" if dataset.paired else ", stego.curriculum=[1.0,0.7] or a higher payload",
            )
        return variables, {**found, "calibration": calibration}


class DetectionTask(_Detection):
    """An `engine.task.Task`, for networks."""

    def __init__(self, config: DetectConfig, dataset: DetectionSet | None = None) -> None:
        super().__init__(config, dataset)
        self.pairs = Pairs(config, self.dataset, self.dataset.to_learn_from(self._train, True))

    def init(self, key: Array) -> Variables:
        return self._detector.initial_variables(key, self.dataset.coefficients)

    def batch(self, step: int, pairs: range) -> PairBatch:
        return self.pairs.batch(step, pairs)

    def loss(
        self, variables: Variables, batch: PairBatch, key: Array
    ) -> tuple[Array, tuple[Variables, Metrics]]:
        with jax.named_scope("embed"):
            pairs = self.pairs.images(batch, key)
        # A pair stays on one device, because its two images are neighbours in the batch.
        images = pairs.reshape(-1, *pairs.shape[2:])
        table = None if batch.table is None else jnp.repeat(batch.table, 2, 0)
        logits, collections = self._detector.module.apply(
            variables,
            images,
            train=True,
            image_stats=batch.image_stats.repeat(2, 0),
            table=table,
            # Flax serves any other stream of a plugin's, such as dropout, from this one.
            rngs={"params": jax.random.fold_in(key, 1)},
            mutable=DenyList("params"),
        )
        labels = jnp.arange(len(logits)) % 2
        collections = dict(collections)
        sown = collections.pop("intermediates", {})
        for kinds in sown.get("kinds", ()):  # A pair trains the head of its own embedder.
            own = 1 + batch.kind.repeat(2) % self.config.model.heads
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
        items = self.dataset.to_learn_from(self._train)
        covers, stegos = training_features(self.config, self.dataset, items)
        log.info("fitting the ensemble to %d pairs of %d features", *covers.shape)
        return {"ensemble": ensemble.fit(covers, stegos, self.config.seed)}


def make_task(config: DetectConfig, dataset: DetectionSet) -> DetectionTask | FeatureTask:
    kind = DetectionTask if config.model.detector().learns_by_steps else FeatureTask
    return kind(config, dataset)
