"""What `redjax bench` times: the very calls that training, scanning and hiding make."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np
import PIL.Image

from redjax.api.models import load
from redjax.api.tasks import Config, make_task
from redjax.bench.flops import gigaflops
from redjax.core.parallel import prefetch
from redjax.data import samples
from redjax.data.planes import Plane, coefficient_planes
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import Scorer
from redjax.detect.inference.tiles import TILE, is_one_tile, tiles_at_once
from redjax.engine import feed
from redjax.engine.mesh import data_mesh, fitted_batch_size
from redjax.engine.step import Stepper
from redjax.engine.task import Variables
from redjax.hiding import shipped
from redjax.hiding.config import HidingConfig
from redjax.hiding.messages import round_trip
from redjax.io import jpeg

C = TypeVar("C", contravariant=True)
# So many steps that no benchmark reaches the end, or a validation.
_ENDLESS = 10**9


class Workload(NamedTuple):
    """One thing to time.

    Attributes:
        call: Processes `batches` batches of `batch_size` square images, whose side is `size`.
        lower: Traces the program in which `call` spends its time.
        gflops: The arithmetic for one image, if the model has a meaningful count.
    """

    call: Callable[[], object]
    lower: Callable[[], jax.stages.Lowered]
    size: int
    batch_size: int
    gflops: float | None
    batches: int = 1


def random_variables(shapes: Variables) -> Variables:
    """Values of a sensible size for a tree of shapes, made with no compiling."""
    random = np.random.default_rng(0)

    def draw(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if leaf.ndim < 2:
            return random.uniform(0.5, 1, leaf.shape).astype(leaf.dtype)
        return random.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(leaf.dtype)

    return jax.tree.map(draw, shapes)


def _picture(size: int) -> np.ndarray:
    picture = PIL.Image.fromarray(samples.picture("astronaut.png", colour=True))
    return np.array(picture.resize((size, size), PIL.Image.Resampling.BICUBIC))


def lower_for(device: Any, function: Callable, *arguments: object) -> jax.stages.Lowered:
    """Trace a function for a device, which need not exist."""
    sharding = jax.sharding.SingleDeviceSharding(device)
    abstract = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments
    )
    return jax.jit(function).lower(*abstract)


class Kind(Protocol[C]):
    """What a benchmark needs to know of the models of one task, whose config is a `C`."""

    def learns_by_steps(self, config: C) -> bool: ...

    def variable_shapes(self, config: C) -> Variables: ...

    def gigaflops(self, config: C, size: int) -> float:
        """The arithmetic of the forward pass, for one square image."""

    def inference(self, config: C, size: int, count: int, device: Any) -> Workload:
        """About `count` images of about `size`. Its `lower` traces for `device`."""


class Detection:
    def learns_by_steps(self, config: DetectConfig) -> bool:
        return config.model.detector().learns_by_steps

    def variable_shapes(self, config: DetectConfig) -> Variables:
        return config.model.detector().variable_shapes(config.stego.domain == "jpeg")

    def gigaflops(self, config: DetectConfig, size: int) -> float:
        detector = config.model.detector(config.precision)
        return detector.gigaflops(size, config.stego.domain == "jpeg", gigaflops)

    def inference(self, config: DetectConfig, size: int, count: int, device: Any) -> Workload:
        """From planes on the host to their scores, or to a feature set's features."""
        detector = config.model.detector(config.precision)
        size, is_network = max(size, detector.smallest), detector.learns_by_steps
        plane = Plane(_picture(size)[..., 1].copy())
        if config.stego.domain == "jpeg":
            plane = coefficient_planes(jpeg.compress(plane.values, 75))[0]
        variables = random_variables(self.variable_shapes(config))
        scorer, side = Scorer(detector, variables), size if is_one_tile(plane) else TILE
        tiles = np.zeros((tiles_at_once(device), side, side), plane.values.dtype)
        tables = None if plane.table is None else np.array([plane.table] * len(tiles))

        def score() -> np.ndarray:
            if is_network:
                return scorer.image_scores([[plane]] * count)
            return scorer.plane_features([plane] * count)

        return Workload(
            score,
            lambda: lower_for(device, detector.tile_program, variables, tiles, tables),
            size,
            count,
            self.gigaflops(config, size) if is_network else None,
        )


class Hiding:
    """A carrier and its secret count as two images."""

    def learns_by_steps(self, config: HidingConfig) -> bool:
        return True

    def _pair(self, size: int) -> list[np.ndarray]:
        return [np.zeros((1, size, size, 3), np.float32)] * 2

    def variable_shapes(self, config: HidingConfig) -> Variables:
        init = config.model.build().init
        return jax.eval_shape(init, jax.random.key(0), *self._pair(config.crop))

    def gigaflops(self, config: HidingConfig, size: int) -> float:
        apply = config.model.build(config.precision).apply
        return gigaflops(apply, self.variable_shapes(config), *self._pair(size)) / 2

    def inference(self, config: HidingConfig, size: int, count: int, device: Any) -> Workload:
        """Hides, and then reveals, each pair."""
        size, pairs, name = size // 16 * 16, -(-count // 2), config.model.name
        # How much a codec has to do depends on what it reads, so a shipped one gets its weights.
        shapes = self.variable_shapes(config)
        is_shipped = name in shipped.NAMES and load(name).config.model == config.model
        variables = load(name).variables if is_shipped else random_variables(shapes)
        codec = config.model.codec(jax.device_put(variables), config.precision)
        carrier, apply = _picture(size), config.model.build(config.precision).apply
        secret = carrier[::-1].copy()
        return Workload(
            lambda: list(prefetch(lambda _: round_trip(codec, carrier, secret), range(pairs), 2)),
            lambda: lower_for(device, apply, shapes, *self._pair(size)),
            size,
            2 * pairs,
            self.gigaflops(config, size),
        )


KINDS: dict[str, Kind[Any]] = {"detect": Detection(), "hiding": Hiding()}


def training(config: Config, devices: list[Any] | None = None) -> Workload:
    """The training loop's calls, with fresh batches from the host, and without its logs."""
    size = fitted_batch_size(config.batch_size, config.least_share, devices)
    config = dataclasses.replace(config, batch_size=size, steps=_ENDLESS, validate_every=_ENDLESS)
    task: Any = make_task(config)
    stepper = Stepper(task, config, data_mesh(size, config.least_share, devices))
    variables = random_variables(stepper.abstract_state().variables)
    length = feed.steps_per_call(stepper, config)

    def loss(params: Variables, batch: object) -> jax.Array:
        return task.loss({**variables, "params": params}, batch, jax.random.key(0))[0]

    def steps() -> Iterator[feed.Call]:
        yield from feed.calls(stepper, config, stepper.initial_state(variables))

    gflops = gigaflops(jax.grad(loss), variables["params"], task.batch(0, range(1))) / 2
    calls = steps()

    def call() -> None:
        next(calls)  # It queues one call, and waits for the one before.

    return Workload(call, lambda: stepper.lower(length), config.crop, size, gflops, length)
