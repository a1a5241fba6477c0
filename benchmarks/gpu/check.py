"""Compiles redjax's programs for one and for eight H100s, with no GPU, and checks them.

    make gpu-check
    make gpu-check ONLY="dra_robust srm"

It fails on a collective that is not a sum, a host callback, a CPU kernel, or a figure beyond its
limit. The figures are read from the compiled programs: nothing is run or timed.
"""

import argparse
import functools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

from benchmarks.gpu.program import Program
from redjax.api.presets import FOLDER, preset_settings, resolve
from redjax.bench import workloads
from redjax.bench.cases import sample_config
from redjax.core.process import cores
from redjax.engine.mesh import data_mesh, fitted_batch_size
from redjax.stego.cover import Cover
from redjax.stego.methods import EMBEDDERS

# These skip the tuning of machine code, which takes most of the time and changes no kernel's role.
_QUICKLY = "--xla_backend_optimization_level=0 --xla_gpu_disable_gpuasm_optimizations=true"
_SIZE = 256
_COLUMNS = "GPUs", "batch", "steps", "kernels", "turns", "sums", "chained", "buffer MB", "MB/image"


class Case(NamedTuple):
    """A program to compile.

    Attributes:
        mode: `train` a preset, `infer` with a model as `redjax bench` does, or `embed`.
        settings: Keys over the preset's.
        limits: The most that some of the printed figures may be.
    """

    mode: str
    name: str
    gpus: int = 1
    settings: tuple = ()
    limits: tuple = ()

    def __str__(self):
        return " ".join([self.mode, self.name, *self.settings])


_LARGE = "batch_size=256", "steps_per_call=1"
# The aim is 600. This keeps what has been reached.
_TRAFFIC = (("MB/image", 640),)
CASES = [
    Case("train", "rednet_paper", 8, _LARGE, _TRAFFIC),
    Case("train", "rednet_paper", 8, (*_LARGE, "norm_batch=32"), (("chained", 30),)),
    Case("train", "rednet_paper", 1, ("batch_size=32",), _TRAFFIC),
    Case("train", "dra_paper", 8),
    Case("train", "dra_robust", 8),
    Case("train", "dra_paper_literal", 1),
    Case("train", "spatial", 8),
    Case("train", "jpeg", 8, ("accumulate=2",)),
    Case("train", "hinet", 8, ("model.blocks=1",)),
    Case("train", "rednet_lite", 1, ("deterministic=true",)),
    *(Case("infer", name) for name in ("rednet", "rednet_lite", "dra", "dra_paper", "dctr")),
    Case("infer", "srm", limits=(("turns", 16),)),
    *(Case("embed", name) for name in EMBEDDERS if name != "juniward_fixed"),
]


@functools.cache
def h100s():
    description = Path(__file__).with_name("h100.txtpb").read_text()
    options = {"target_config": description, "topology": "1x1x8"}
    return topologies.get_topology_desc("h100", "cuda", **options).devices


def _training(case):
    preset = preset_settings(case.name)
    pictures = "samples:colour" if preset.get("task") == "hiding" else "samples:"
    own = {"data.path": pictures, "data.resize": _SIZE, "data.limit": 2, "precision": "bfloat16"}
    config = resolve(preset | own | dict(word.split("=") for word in case.settings))
    work = workloads.training(config, h100s()[: case.gpus])
    return work.lower(), work.batch_size, work.batches


def _inference(case):
    config = sample_config(case.name, {"precision": "bfloat16"})
    work = workloads.KINDS[config.task].inference(config, _SIZE, 2, h100s()[0])
    lowered = work.lower()
    images = jax.tree.leaves(lowered.args_info[0][1:])
    return lowered, sum(x.shape[0] for x in images if _SIZE in x.shape), 1


def _embedding(case):
    embedder = EMBEDDERS[case.name]
    table = np.ones((8, 8), np.uint16) if embedder.domain == "jpeg" else None
    cover = Cover(np.zeros((_SIZE, _SIZE), np.int16), np.int32(255), table)
    arguments = jax.random.key(0), cover, np.float32(0.4)
    return workloads.lower_for(h100s()[0], embedder, *arguments), 1, 1


def inspect(case, folder=None):
    """The case's figures for one GPU and one step, and its faults."""
    prepare = {"train": _training, "infer": _inference, "embed": _embedding}[case.mode]
    lowered, batch_size, steps = prepare(case)
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        lines = str(error).splitlines()
        origin = [line.strip() for line in lines if "/redjax/" in line][:3]
        return {}, [f"it does not compile: {lines[0][:200]}", *origin]
    text = compiled.as_text()
    if folder:
        Path(folder, f"{case} {case.gpus}.txt".replace(" ", "-")).write_text(text)
    program = Program(text)
    work = program.work()
    counts = (count // steps for count in (work.kernels, work.turns, work.sums, work.chained_sums))
    buffers = compiled.memory_analysis().temp_size_in_bytes / 1e6
    moved = work.moved * case.gpus / steps / batch_size / 1e6
    values = case.gpus, batch_size, steps, *counts, buffers, moved
    figures = dict(zip(_COLUMNS, values, strict=True))
    beyond = [f"{name} is above {most}" for name, most in case.limits if figures[name] > most]
    return figures, sorted(set(program.faults())) + beyond


def check_batches():
    """Print the batch that each preset takes on each number of GPUs. All of them must be used."""
    counts = 1, 2, 3, 4, 8
    print(f"{'batch on this many GPUs':24}" + "".join(f"{count:5}" for count in counts))
    for path in sorted(FOLDER.glob("*.yaml")):
        config, sizes = resolve(preset_settings(path.stem) | {"data.path": "samples:"}), []
        for gpus in (h100s()[:count] for count in counts):
            sizes.append(fitted_batch_size(config.batch_size, config.least_share, gpus))
            if data_mesh(sizes[-1], config.least_share, gpus).size != len(gpus):
                sys.exit(f"{path.stem} leaves some of {len(gpus)} GPUs idle")
        print(f"{path.stem:24}" + "".join(f"{size:5}" for size in sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="Take only the cases with one of these words.")
    parser.add_argument("--keep", metavar="FOLDER", help="Write each program's text there.")
    options, start = parser.parse_args(), time.monotonic()
    cases = [c for c in CASES if not options.only or set(options.only) & set(str(c).split())]
    if not cases:
        parser.error("no case has one of these words")
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_QUICKLY}"
    if not options.only:
        check_batches()
    failures, context = 0, multiprocessing.get_context("spawn")
    print("\nIn bfloat16, for each GPU and step. Compiled, and not run.")
    print("".join(f"{name:>10}" for name in _COLUMNS))
    with ProcessPoolExecutor(min(cores(), len(cases), 8), context) as pool:
        results = pool.map(functools.partial(inspect, folder=options.keep), cases)
        for case, (figures, faults) in zip(cases, results, strict=True):
            print("".join(f"{value:10.0f}" for value in figures.values()), case, flush=True)
            for fault in faults:
                print(f"    FAULT: {fault}")
            failures += bool(faults)
    print(f"{failures} of {len(cases)} programs have faults ({time.monotonic() - start:.0f} s)")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
