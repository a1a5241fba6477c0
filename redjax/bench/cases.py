"""What `redjax bench` times: the code that training and scoring run, on the sample pictures."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from redjax.bench.measure import compilation, gigaflops, median_seconds
from redjax.config import choose, require
from redjax.detect import scoring
from redjax.detect.models import NETWORKS
from redjax.detect.task import DetectionTask
from redjax.engine.step import Stepper, data_mesh
from redjax.hiding import messages
from redjax.hiding.config import PAPER
from redjax.hiding.containers import Codec
from redjax.hiding.evaluation import paper_scheme
from redjax.hiding.paper import PaperSystem
from redjax.hiding.pictures import Picture
from redjax.hiding.profiles import PROFILES
from redjax.hiding.task import HidingTask
from redjax.presets import preset_settings, resolve

Figures = dict[str, Any]


def _training(task: Any, stepper: Stepper, state: Any, seconds: float) -> Figures:
    batch, key, variables = stepper.batch(0), jax.random.key(0), state["variables"]

    def loss(params: Any) -> jax.Array:
        return task.loss({**variables, "params": params}, batch, key)[0]

    figures = {"gflops": gigaflops(jax.grad(loss), variables["params"])}
    with jax.set_mesh(stepper.mesh):
        figures |= compilation(stepper.update, state, batch)

    def step() -> Any:
        nonlocal state
        state, metrics = stepper(state, batch)
        return metrics

    return {"mode": "train", "seconds": median_seconds(step, seconds), **figures}


def _detection(task: DetectionTask, variables: Any, seconds: float) -> Figures:
    config, cache = task.config, task.dataset.cache
    network = config.model.build(config.precision)
    images = [[cache.plane(number % len(cache.items))] for number in range(config.batch_size)]
    tile, count = images[0][0].values[: scoring.TILE, : scoring.TILE], scoring.batch_size(network)
    tiles = np.stack([tile] * count), None, np.ones((count, 2), np.float32)
    whole = np.zeros((config.batch_size, config.crop, config.crop, 1), np.float32)
    return {
        "mode": "infer",
        "gflops": gigaflops(network.apply, variables, whole),
        **compilation(scoring.tile_outputs, network, "odds", variables, *tiles),
        "seconds": median_seconds(
            lambda: scoring.score_images(network, variables, images), seconds
        ),
    }


def _detector_task(name: str, size: int, settings: dict[str, Any]) -> DetectionTask:
    own = {"model.name": name, "crop": size, "data.path": "samples:", "stego.curriculum": []}
    return DetectionTask(resolve(preset_settings(name.replace("srnet", "rednet")) | settings | own))


def _hiding(task: HidingTask, variables: Any, seconds: float) -> Figures:
    """One call hides, and then reveals, each pair of a batch."""
    system, batch = task.config.model.build(task.config.precision), task.batch(0)
    pairs = list(zip(batch["carrier"], batch["secret"], strict=True))

    def round_trips() -> list[Any]:
        if isinstance(system, PaperSystem):
            return [scheme.reveal(scheme.hide(*pair)) for pair in pairs]
        hidden = [messages.hide(codec, Picture(a), Picture(b), "") for a, b in pairs]
        return [messages.reveal([codec], each.container, "") for each in hidden]

    if isinstance(system, PaperSystem):
        scheme = paper_scheme(system, variables)
    else:
        codec = Codec(system, variables)
    floats = [batch[name].astype(np.float32) for name in ("carrier", "secret")]
    return {
        "mode": "infer",
        "gflops": gigaflops(system.apply, variables, *floats),
        **compilation(jax.jit(system.apply), variables, *(x[:1] for x in floats)),
        "seconds": median_seconds(round_trips, seconds),
    }


def _hiding_task(name: str, size: int, settings: dict[str, Any]) -> HidingTask:
    own = {"crop": size, "data.path": "samples:colour", "attacks": "clean"}
    return HidingTask(resolve(preset_settings(name) | settings | own))


_CASES: dict[str, tuple[Callable, Callable]] = {
    **dict.fromkeys(NETWORKS, (_detector_task, _detection)),
    **dict.fromkeys([*PROFILES, PAPER], (_hiding_task, _hiding)),
}


def benchmark(
    names: Sequence[str] = ("rednet",),
    size: int = 256,
    batch_size: int = 8,
    precision: str = "float32",
    seconds: float = 3.0,
) -> Iterator[Figures]:
    """Time inference and training of each named network, for about `seconds` each.

    `gflops` is per image and `latency_ms` per batch. A carrier and its secret are two images.
    """
    require(32 <= size <= 2048 and size % 8 == 0, "size", size, "a multiple of 8, from 32 to 2048")
    cases = [choose(_CASES, name, "network") for name in names]
    settings = {"batch_size": batch_size, "precision": precision, "data.resize": size}
    for name, (make_task, inference) in zip(names, cases, strict=True):
        task = make_task(name, size, settings)
        stepper = Stepper(task, task.config, data_mesh(batch_size))
        state = stepper.initial_state()
        variables = jax.device_put(jax.device_get(state["variables"]))
        shared = {
            "name": name,
            "size": size,
            "batch_size": batch_size,
            "precision": precision,
            "device": jax.local_devices()[0].device_kind,
            "parameters": sum(leaf.size for leaf in jax.tree.leaves(variables["params"])),
        }
        for figures in (
            inference(task, variables, seconds),
            _training(task, stepper, state, seconds),
        ):
            latency = figures.pop("seconds")
            speed = {"images_per_s": batch_size / latency, "latency_ms": 1000 * latency}
            yield {**shared, **figures, **speed, "gflops": figures["gflops"] / batch_size}
