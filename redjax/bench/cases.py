"""What `redjax bench` times: the code that training, scanning and hiding run."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import PIL.Image

from redjax.api.models import load
from redjax.api.presets import TASKS, preset_settings, resolve
from redjax.bench.measure import STEADY_CALLS, compilation, gigaflops, matrix_rate, median_seconds
from redjax.core.config import choose, require
from redjax.core.parallel import prefetch
from redjax.data import samples
from redjax.data.planes import Plane, coefficient_planes
from redjax.detect.catalogue import DETECTORS
from redjax.detect.features.detectors import FeatureDetector
from redjax.detect.inference import scoring
from redjax.detect.inference.tiles import TILE, is_one_tile
from redjax.engine.step import Stepper
from redjax.hiding import messages
from redjax.hiding.codec.containers import Codec
from redjax.hiding.evaluation import direct_scheme
from redjax.hiding.networks.direct import Direct
from redjax.hiding.pictures import Picture
from redjax.io import jpeg

Figures = dict[str, Any]

_HIDING_PRESETS = "dra", "dra_robust", "dra_paper", "baluja", "hinet", "isn"
_MODES = "infer", "train"
# Training cuts crops, and larger ones would need tens of gigabytes.
_LARGEST_CROP = 512


def _picture(size: int) -> np.ndarray:
    picture = PIL.Image.fromarray(samples.picture("astronaut.png", colour=True))
    return np.array(picture.resize((size, size), PIL.Image.Resampling.BICUBIC))


def _inputs(config: Any, size: int) -> tuple[tuple[np.ndarray, ...], dict[str, Any]]:
    """Arguments for one call of a model's module."""
    if config.task == "hiding":
        return (np.zeros((1, size, size, 3), np.float32),) * 2, {}
    table = np.ones((1, 8, 8), np.float32) if config.stego.domain == "jpeg" else None
    return (np.zeros((1, size, size, 1), np.float32),), {"table": table}


def random_variables(shapes: Any) -> Any:
    """Values of a sensible size for a tree of shapes, made with no compiling."""
    random = np.random.default_rng(0)

    def draw(leaf: Any) -> np.ndarray:
        if leaf.ndim < 2:
            return random.uniform(0.5, 1, leaf.shape).astype(leaf.dtype)
        return random.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(leaf.dtype)

    return jax.tree.map(draw, shapes)


def _variables(config: Any, size: int) -> Any:
    arrays, options = _inputs(config, size)
    init = config.model.build().init
    return random_variables(jax.eval_shape(init, jax.random.key(0), *arrays, **options))


def image_gigaflops(config: Any, size: int) -> float:
    """The arithmetic of a model's forward pass, for one image. A hiding pair is two images."""
    module = config.model.build(config.precision)
    if isinstance(module, FeatureDetector):
        return module.gflops * (size / TILE) ** 2
    arrays, options = _inputs(config, size)
    variables = _variables(config, size)
    return gigaflops(lambda v, *x: module.apply(v, *x, **options), variables, *arrays) / len(arrays)


def _training(config: Any, seconds: float) -> Figures:
    task = TASKS[config.task].part("training.task", "make_task")(config)
    stepper = Stepper(task, config)
    variables, batch = _variables(config, config.crop), stepper.batch(0)
    state, key = stepper.initial_state(variables), jax.random.key(0)

    def loss(params: Any, batch: Any) -> jax.Array:
        return task.loss({**variables, "params": params}, batch, key)[0]

    gflops = gigaflops(jax.grad(loss), variables["params"], jax.device_get(batch))
    with jax.set_mesh(stepper.mesh):
        figures = compilation(stepper.update, state, batch)

    def step() -> Any:
        nonlocal state
        state, metrics = stepper(state, batch)
        return metrics

    timed = median_seconds(step, seconds, least=STEADY_CALLS)
    return {**figures, "gflops": gflops / config.batch_size, "seconds": timed}


def _detection(config: Any, size: int, count: int, seconds: float) -> Figures:
    network, pixels = config.model.build(config.precision), _picture(size)[..., 1].copy()
    in_jpeg = config.stego.domain == "jpeg"
    plane = coefficient_planes(jpeg.compress(pixels, 75))[0] if in_jpeg else Plane(pixels)
    has_features = isinstance(network, FeatureDetector)
    variables = {} if has_features else jax.device_put(_variables(config, network.smallest))

    def score() -> Any:
        if has_features:
            return scoring.plane_features(network, variables, [plane] * count)
        return scoring.score_images(network, variables, [[plane]] * count)

    side = size if is_one_tile(plane) else TILE
    tiles = np.zeros((scoring.batch_size(network), side, side), plane.values.dtype)
    tables = np.array([plane.table] * len(tiles)) if in_jpeg else None
    output = "features" if has_features else "odds"
    return {
        "gflops": None if has_features else image_gigaflops(config, size),
        **compilation(scoring.tile_outputs, network, output, variables, tiles, tables),
        "seconds": median_seconds(score, seconds),
    }


def _hiding(config: Any, size: int, count: int, seconds: float) -> Figures:
    """One call hides, and then reveals, each pair of a batch."""
    system, carrier = config.model.build(config.precision), _picture(size)
    direct = isinstance(system, Direct)
    variables = (
        jax.device_put(_variables(config, size)) if direct else load(config.model.name).variables
    )
    pair = carrier, carrier[::-1].copy()
    if isinstance(system, Direct):
        scheme = direct_scheme(system, variables)
    else:
        codec = Codec(system, variables)

    def round_trip(_: int) -> Any:
        if isinstance(system, Direct):
            return scheme.reveal(scheme.hide(*pair))
        hidden = messages.hide(codec, Picture(pair[0]), Picture(pair[1]), "")
        return messages.reveal([codec], hidden.container, "")

    return {
        "gflops": image_gigaflops(config, size),
        **compilation(jax.jit(system.apply), variables, *_inputs(config, size)[0]),
        "seconds": median_seconds(
            lambda: list(prefetch(round_trip, range(count // 2), 2)), seconds
        ),
    }


def _config(name: str, settings: Mapping[str, Any]) -> Any:
    choose(dict.fromkeys([*DETECTORS, *_HIDING_PRESETS]), name, "network", plugins=True)
    if name in _HIDING_PRESETS:
        own = preset_settings(name) | {"data.path": "samples:colour", "attacks": "clean"}
    else:
        own = preset_settings("rednet_lite" if name == "rednet_lite" else "rednet")
        own |= {"model.name": name, "data.path": "samples:", "stego.curriculum": []}
        own |= {"stego.method": "juniward"} if name == "dctr" else {}
    return resolve(own | dict(settings))


def benchmark(
    names: Sequence[str] = ("rednet",),
    size: int = 256,
    batch_size: int | None = None,
    precision: str = "float32",
    seconds: float = 3.0,
    modes: Sequence[str] = _MODES,
) -> Iterator[Figures]:
    """Time each named model in each mode, for about `seconds` each.

    `gflops` is per image, as the model is defined, and `latency_ms` per batch. `roofline` is the
    images per second that this many operations would allow at the device's best matrix rate. A
    carrier and its secret are two images. Training, and hiding, round the size and the batch to
    what they take, and each record gives its own.
    """
    require(32 <= size <= 8192, "size", size, "from 32 to 8192")
    count = (8 if size <= TILE else 2) if batch_size is None else batch_size
    require(count >= 1, "batch_size", count, "1 or more")
    modes = [choose({mode: mode for mode in _MODES}, mode, "mode") for mode in modes]
    crop, even = min(size // 16 * 16, _LARGEST_CROP), count + count % 2
    settings = {"batch_size": even, "precision": precision, "crop": crop}
    configs, rate = [_config(name, settings) for name in names], matrix_rate(precision)
    for name, config in zip(names, configs, strict=True):
        has_features = isinstance(config.model.build(), FeatureDetector)
        weights = {} if has_features else _variables(config, config.crop)["params"]
        for mode in modes:
            if mode == "infer" and config.task == "detect":
                side, images = max(size, config.model.build().smallest), count
                figures = _detection(config, side, images, seconds)
            elif mode == "infer":
                side, images = size // 16 * 16, even
                figures = _hiding(config, side, images, seconds)
            elif has_features:
                continue
            else:
                side, images = config.crop, even
                data = dataclasses.replace(config.data, resize=side)
                figures = _training(dataclasses.replace(config, data=data), seconds)
            latency = figures.pop("seconds")
            yield {
                "name": name,
                "mode": mode,
                "size": side,
                "batch_size": images,
                "precision": precision,
                "device": jax.local_devices()[0].device_kind,
                "parameters": sum(leaf.size for leaf in jax.tree.leaves(weights)),
                **figures,
                "latency_ms": 1000 * latency,
                "images_per_s": images / latency,
                "roofline": figures["gflops"] and rate / figures["gflops"],
            }
