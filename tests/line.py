"""The smallest task. As a program it trains in a folder, with a checkpoint at every step."""

import os
import signal
import sys

import jax.numpy as jnp
import numpy as np

from redjax.engine.config import TrainConfig
from redjax.engine.loop import fit
from redjax.engine.run import Run

CONFIG = TrainConfig(steps=24, validate_every=1)


class Line:
    """Fits y = 3 x. The engine needs to know no more of a model than this."""

    def __init__(self, poisoned=(), objectives=(), interrupt_at=None):
        self.poisoned, self.objectives, self.interrupt_at = poisoned, list(objectives), interrupt_at

    def init(self, key):
        return {"params": {"slope": jnp.ones((1, 1))}}

    def batch(self, step, pairs):
        if step == self.interrupt_at:
            os.kill(os.getpid(), signal.SIGINT)
        return {
            "x": np.full((len(pairs), 1), np.nan if step in self.poisoned else step + 1, np.float32)
        }

    def loss(self, variables, batch, key):
        return jnp.mean((batch["x"] @ variables["params"]["slope"] - 3 * batch["x"]) ** 2), ({}, {})

    def validate(self, variables):
        return {"objective": self.objectives.pop(0) if self.objectives else 0}

    def describe(self):
        return {}


class Centred(Line):
    """Its loss depends on the other pairs of its batch, as with batch norm."""

    def batch(self, step, pairs):
        return np.array(pairs, np.float32) ** 2

    def loss(self, variables, batch, key):
        return abs(batch - batch.mean()).mean() * variables["params"]["slope"].sum(), ({}, {})


if __name__ == "__main__":
    fit(Line(), CONFIG, Run(sys.argv[1]))
