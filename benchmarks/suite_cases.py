"""The features that `suite.py` times. As a program, it times one side of one case.

The side is `ours`, or the precision that a PyTorch peer runs in.
"""

import functools
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image

import redjax


class Case(NamedTuple):
    feature: str
    size: int
    batch: int


CASES = [
    *(Case("scan rednet", *s) for s in ((64, 64), (256, 8), (333, 4), (1001, 1), (2048, 1))),
    *(Case("scan xray", *s) for s in ((256, 1), (256, 64), (333, 8), (2048, 1))),
    *(Case("embed", *s) for s in ((64, 64), (333, 8), (2048, 1))),
    *(Case("hide and reveal", *s) for s in ((128, 1), (333, 1), (2048, 1))),
    Case("srm", 256, 1),
    Case("dctr", 256, 1),
    Case("train rednet", 256, 8),
]
TRAINING_STEPS = 33


def write_inputs(case, folder):
    """The same pictures for every side, from one that no model was trained on."""
    from redjax.data import samples

    source = PIL.Image.fromarray(samples.picture("motorcycle_left.png", colour=True))
    source = source if case.feature == "hide and reveal" else source.convert("L")
    count = 40 if case.feature == "train rednet" else case.batch
    for number in range(count):
        box = 3 * number, 0, 3 * number + 480, 480
        picture = source.resize((case.size, case.size), PIL.Image.BILINEAR, box)
        picture.save(folder / f"{number}.{'jpg' if case.feature == 'dctr' else 'png'}", quality=75)


def commands(case, folder, out):
    """What a user types, if there is a command."""
    first, hidden = folder / "0.png", out / "container.png"
    training = f"data.path={folder}", f"out={out}", f"steps={TRAINING_STEPS}", "calibrate=false"
    return {
        "scan rednet": [["scan", folder, "--model=rednet"]],
        "scan xray": [["scan", folder, "--model=xray"]],
        "embed": [["embed", folder, out, "--method=suniward", "--payload=0.4"]],
        "hide and reveal": [
            ["hide", first, first, "-o", hidden],
            ["reveal", hidden, "-o", out / "secret.png"],
        ],
        "train rednet": [
            [
                "train",
                "rednet",
                *training,
                f"crop={case.size}",
                f"batch_size={case.batch}",
                "log_every=3",
            ]
        ],
    }.get(case.feature, [])


def ours(case, paths, pictures):
    """A call through Python, and its GFLOP per image where arithmetic bounds it."""
    if case.feature.startswith("scan"):
        from redjax.bench.cases import image_gigaflops
        from redjax.data.planes import Plane
        from redjax.detect.inference.scoring import score_images

        model, images = redjax.load(case.feature.split()[1]), [[Plane(p)] for p in pictures]
        call = functools.partial(score_images, model.module, model.variables, images)
        return call, image_gigaflops(model.config, case.size)
    if case.feature == "embed":
        return functools.partial(redjax.embed, np.array(pictures), "suniward", 0.4), None
    if case.feature == "hide and reveal":
        return lambda: redjax.reveal(redjax.hide(pictures[0], pictures[0])), None
    from redjax.detect.features import dctr, srm
    from redjax.io import jpeg
    from redjax.ops import dct

    if case.feature == "srm":
        return functools.partial(srm.features, pictures[0]), None

    def from_file():
        coefficients, table = jpeg.components(paths[0].read_bytes())[0]
        return dctr.features(dct.decompress(coefficients, table), table)

    return from_file, None


def theirs(case, paths, pictures, way):
    """The fastest peer's call, and the share of the case that it does. A slow one does a part."""
    if case.feature == "embed":
        import conseal

        part = pictures[0][:512, :512]
        call = functools.partial(conseal.suniward.simulate_single_channel, part, 0.4, seed=0)
        return call, part.size / (case.batch * case.size**2)
    if case.feature in ("srm", "dctr"):
        from benchmarks.sealwatch_peer import sealwatch

        if case.feature == "srm":
            return functools.partial(sealwatch.srm.extract, pictures[0]), 1
        return functools.partial(sealwatch.dctr.extract_from_file, paths[0], 75), 1
    from benchmarks.torch_side import step

    if case.feature == "hide and reveal":
        size = min(case.size, 384)
        return step("hinet", way, "infer", size, 2), (size / case.size) ** 2
    mode = "train" if case.feature == "train rednet" else "infer"
    batch = case.batch if case.size < 256 else min(case.batch, 8)
    return step("rednet", way, mode, case.size, batch), batch / case.batch


def measure(side, case, folder):
    redjax.tune_process(compile_cache=False, training=case.feature == "train rednet")
    from redjax.bench.measure import STEADY_CALLS, matrix_rate, median_seconds

    if side == "ours" and case.feature == "train rednet":
        (record,) = redjax.benchmark(["rednet"], case.size, case.batch, modes=["train"])
        figures = record["compile_s"], record["latency_ms"] / 1000, record["roofline"]
        return dict(zip(("first", "seconds", "roofline"), figures, strict=True))
    paths = sorted(folder.iterdir())
    pictures = [np.array(PIL.Image.open(path)) for path in paths]
    inputs = case, paths, pictures
    call, extra = ours(*inputs) if side == "ours" else theirs(*inputs, way=side)
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    seconds = median_seconds(call, 0.5, warm=True, least=2 if first > 12 else STEADY_CALLS)
    if side != "ours":
        return {"seconds": seconds / extra}
    return {
        "first": first,
        "seconds": seconds,
        "roofline": extra and matrix_rate("float32") / extra,
    }


if __name__ == "__main__":
    side, number, folder = sys.argv[1:]
    print(json.dumps(measure(side, CASES[int(number)], Path(folder))))
