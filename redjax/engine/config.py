"""The keys that every task shares."""

import dataclasses
import math
import re
from typing import Literal

from redjax.core.config import require


@dataclasses.dataclass(frozen=True)
class OptimizerConfig:
    """The `optimizer.*` keys.

    Attributes:
        name: `adamw` decouples the weight decay; the others add it to the gradient.
        learning_rate: The peak rate.
        schedule: `cosine` falls to zero; `step` drops tenfold for the last fifth.
        warmup: The fraction of the steps over which the rate first rises.
        weight_decay: On kernels only.
        clip: The largest global norm of the gradient.
    """

    name: Literal["adamax", "adam", "adamw"] = "adamw"
    learning_rate: float = 1e-3
    schedule: Literal["constant", "cosine", "step"] = "cosine"
    warmup: float = 0.0
    weight_decay: float = 0.0
    clip: float | None = None

    def __post_init__(self) -> None:
        rate, decay = self.learning_rate, self.weight_decay
        require(0 < rate < math.inf, "optimizer.learning_rate", rate, "above 0")
        require(0 <= self.warmup < 1, "optimizer.warmup", self.warmup, "a fraction below 1")
        require(0 <= decay < math.inf, "optimizer.weight_decay", decay, "0 or more")
        require(self.clip is None or self.clip > 0, "optimizer.clip", self.clip, "above 0, or null")


@dataclasses.dataclass(frozen=True)
class ClusterConfig:
    """The `cluster.*` keys, for a run on several hosts.

    Attributes:
        auto: Find the other processes through Slurm or Open MPI.
        coordinator: The `host:port` of the process of rank 0, which listens on that address alone.
        processes: Their number.
        rank: This process's, from 0.
    """

    auto: bool = False
    coordinator: str | None = None
    processes: int | None = None
    rank: int | None = None

    def __post_init__(self) -> None:
        address, count, rank = self.coordinator, self.processes or 0, self.rank
        explicit = not self.auto and (address, self.processes, rank) != (None,) * 3
        if explicit or address is not None:
            valid = re.fullmatch(r".+:\d+", address or "") is not None
            require(valid, "cluster.coordinator", address, "HOST:PORT")
        if explicit:
            require(count >= 1, "cluster.processes", self.processes, "1 or more")
            require(rank in range(count), "cluster.rank", rank, f"from 0 to {count - 1}")


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """What the engine needs to know.

    Attributes:
        out: The run folder. By default, `runs/` and the preset's name.
        init: A model to start from, and not from random weights.
        steps: The number of updates.
        batch_size: Images per step over all devices. A pair counts as two. It is raised, where
            that is needed for each GPU to get whole pairs.
        accumulate: Compute each batch in this many parts, to save memory.
        norm_batch: Batch norm takes its statistics within groups of this many images, and not over
            the whole batch. Each group is on one device, so devices need not wait for each other.
        seed: Of the first weights, the batches and every random draw.
        precision: Of the activations. Weights and the sensitive parts stay in float32.
        deterministic: On a GPU, use only operations that give the same bits in every run.
        steps_per_call: Steps that the devices take for each call from the host. By default one
            on a CPU, and on a GPU more where steps are small.
        log_every: Steps between lines of metrics.
        validate_every: Steps between validations.
        val_images: The most images that a validation scores.
        checkpoint_seconds: Seconds between checkpoints. Each validation also makes one.
        test: Evaluate the best model when training ends.
        profile: Trace a few steps, for TensorBoard or Perfetto.
    """

    out: str | None = None
    init: str | None = None
    steps: int = 1000
    batch_size: int = 16
    accumulate: int = 1
    norm_batch: int | None = None
    seed: int = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    optimizer: OptimizerConfig = dataclasses.field(default_factory=OptimizerConfig)
    deterministic: bool = False
    steps_per_call: int | None = None
    log_every: int = 50
    validate_every: int = 500
    val_images: int = 1000
    checkpoint_seconds: int = 300
    test: bool = False
    profile: bool = False
    cluster: ClusterConfig = dataclasses.field(default_factory=ClusterConfig)

    def __post_init__(self) -> None:
        for key in ("steps", "log_every", "validate_every", "val_images", "checkpoint_seconds"):
            require(1 <= getattr(self, key) < 2**31, key, getattr(self, key), "1 or more")
        steps = self.steps_per_call
        require(steps is None or 1 <= steps <= 256, "steps_per_call", steps, "from 1 to 256")
        size = self.batch_size
        require(size >= 2 and size % 2 == 0, "batch_size", size, "even: it counts both of a pair")
        parts = self.accumulate
        require(
            parts >= 1 and size // 2 % parts == 0, "accumulate", parts, "a divisor of the pairs"
        )
        group = self.norm_batch
        fits = group is None or (group >= 2 and group % 2 == 0 and size // parts % group == 0)
        require(fits, "norm_batch", group, "even, and a divisor of batch_size / accumulate")
        require(0 <= self.seed < 2**32, "seed", self.seed, "from 0 to 4294967295")

    @property
    def least_share(self) -> int:
        """The pairs that a device takes in a step are a multiple of this."""
        return self.accumulate * (self.norm_batch or 2) // 2
