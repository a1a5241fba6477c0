"""`redjax bench`: from a model's name to its figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

import jax

from redjax.api.presets import preset_settings, resolve
from redjax.api.tasks import Config
from redjax.bench.measure import STEADY_CALLS, compilation, matrix_rate, median_seconds
from redjax.bench.workloads import KINDS, Workload, training
from redjax.bench.workloads import random_variables as random_variables
from redjax.core.config import choose, flatten, require
from redjax.detect.catalogue import DETECTORS
from redjax.detect.inference.tiles import TILE, current_device

_HIDING_PRESETS = "dra", "dra_robust", "dra_paper", "dra_paper_literal", "baluja", "hinet", "isn"
_MODES = "infer", "train"
# Training cuts crops, and larger ones would need tens of gigabytes.
_LARGEST_CROP = 512


class Figures(TypedDict):
    """One model in one mode.

    Attributes:
        gflops: For one image, in the model's convolutions and matrix products as it defines them.
        peak_memory_mb: What the main program's buffers need on one device.
        latency_ms: For one batch.
        roofline: The images a second that `gflops` would allow at a device's best matrix rate.
    """

    name: str
    mode: str
    size: int
    batch_size: int
    precision: str
    device: str
    parameters: int
    gflops: float | None
    compile_s: float
    peak_memory_mb: float
    latency_ms: float
    images_per_s: float
    roofline: float | None


def image_gigaflops(config: Config, size: int) -> float:
    """The arithmetic of a model's forward pass, for one image. A hiding pair is two images."""
    return KINDS[config.task].gigaflops(config, size)


def sample_config(name: str, settings: Mapping[str, object]) -> Config:
    """The config that trains the named model on the sample pictures."""
    choose(dict.fromkeys([*DETECTORS, *_HIDING_PRESETS]), name, "network", plugins=True)
    if name in _HIDING_PRESETS:
        own = preset_settings(name) | {"data.path": "samples:colour"}
    else:
        own = preset_settings("rednet_lite" if name == "rednet_lite" else "rednet")
        own |= {"model.name": name, "data.path": "samples:", "stego.curriculum": []}
        own |= {"stego.method": "juniward"} if name == "dctr" else {}
    own |= flatten(settings)
    return resolve(own | {"data.resize": resolve(own).crop})


def _figures(name: str, mode: str, config: Config, work: Workload, seconds: float) -> Figures:
    compiled = compilation(work.lower)
    least = STEADY_CALLS if mode == "train" else 3
    latency = median_seconds(work.call, seconds, least=least) / work.batches
    weights = KINDS[config.task].variable_shapes(config).get("params")
    return Figures(
        name=name,
        mode=mode,
        size=work.size,
        batch_size=work.batch_size,
        precision=config.precision,
        device=current_device().device_kind,
        parameters=sum(leaf.size for leaf in jax.tree.leaves(weights)),
        gflops=work.gflops,
        compile_s=compiled.seconds,
        peak_memory_mb=compiled.megabytes,
        latency_ms=1000 * latency,
        images_per_s=work.batch_size / latency,
        roofline=matrix_rate(config.precision) / work.gflops if work.gflops else None,
    )


def benchmark(
    names: Sequence[str] = ("rednet",),
    size: int = 256,
    batch_size: int | None = None,
    precision: str = "float32",
    seconds: float = 3.0,
    modes: Sequence[str] = _MODES,
    settings: Mapping[str, object] | None = None,
) -> Iterator[Figures]:
    """Time each named model in each mode, for about `seconds` each.

    A carrier and its secret are two images. Training, and hiding, round the size and the batch to
    what they take, and each record gives its own.

    Args:
        batch_size: By default 8 on a CPU and 32 for each GPU, or a quarter of that above 256 px.
        settings: Keys over those of each model's preset, such as `model.width`.
    """
    require(32 <= size <= 8192, "size", size, "from 32 to 8192")
    device = current_device()
    usual = 8 if device.platform == "cpu" else 32 * jax.local_device_count()
    count = (usual if size <= TILE else usual // 4) if batch_size is None else batch_size
    require(count >= 1, "batch_size", count, "1 or more")
    modes = [choose({mode: mode for mode in _MODES}, mode, "mode") for mode in modes]
    crop = min(size // 16 * 16, _LARGEST_CROP)
    common = {"batch_size": count + count % 2, "precision": precision, "crop": crop}
    configs = [sample_config(name, {**(settings or {}), **common}) for name in names]
    for name, config in zip(names, configs, strict=True):
        kind = KINDS[config.task]
        for mode in modes:
            if mode == "infer":
                yield _figures(
                    name, mode, config, kind.inference(config, size, count, device), seconds
                )
            elif kind.learns_by_steps(config):
                yield _figures(name, mode, config, training(config), seconds)
