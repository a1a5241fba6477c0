"""The features that `suite.py` times. As a program, it times `ours` or `theirs` of one."""

import functools
import json
import sys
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
    *(Case("scan", *s) for s in ((256, 1), (256, 64), (333, 8), (2048, 1))),
    Case("scan xray", 256, 64),
    *(Case("scan rednet", *s) for s in ((256, 16), (333, 8), (2048, 1))),
    *(Case("embed", *s) for s in ((64, 64), (333, 8), (2048, 1))),
    *(Case("hide and reveal", *s) for s in ((128, 1), (333, 1), (2048, 1))),
    Case("srm", 256, 1),
    Case("dctr", 256, 1),
]
# The features that another tool has too. benchmarks/networks.py has the networks' peers.
WITH_PEERS = "embed", "srm", "dctr"


def write_inputs(case, folder):
    """The same pictures for every side, from one that no model was trained on."""
    from redjax.data import samples

    source = PIL.Image.fromarray(samples.picture("motorcycle_left.png", colour=True))
    source = source if case.feature == "hide and reveal" else source.convert("L")
    for number in range(case.batch):
        box = 3 * number, 0, 3 * number + 480, 480
        picture = source.resize((case.size, case.size), PIL.Image.BILINEAR, box)
        picture.save(folder / f"{number}.{'jpg' if case.feature == 'dctr' else 'png'}", quality=75)


def commands(case, folder, out):
    """What a user types, if there is a command."""
    first, hidden = folder / "0.png", out / "container.png"
    return {
        "scan": [["scan", folder]],
        "scan rednet": [["scan", folder, "--model=rednet"]],
        "scan xray": [["scan", folder, "--model=xray"]],
        "embed": [["embed", folder, out, "--method=suniward", "--payload=0.4"]],
        "hide and reveal": [
            ["hide", first, first, "-o", hidden],
            ["reveal", hidden, "-o", out / "secret.png"],
        ],
    }.get(case.feature, [])


def ours(case, paths, pictures):
    """A call through Python."""
    if case.feature.startswith("scan"):
        model = redjax.load(case.feature.split()[1]) if " " in case.feature else None
        return functools.partial(redjax.scan, paths, model)
    if case.feature == "embed":
        return functools.partial(redjax.embed, np.array(pictures), "suniward", 0.4)
    if case.feature == "hide and reveal":
        return lambda: redjax.reveal(redjax.hide(pictures[0], pictures[0]))
    from redjax.detect.features import dctr, srm
    from redjax.io import jpeg
    from redjax.ops import dct

    if case.feature == "srm":
        return functools.partial(srm.features, pictures[0])

    def from_file():
        coefficients, table = jpeg.components(paths[0].read_bytes())[0]
        return dctr.features(dct.decompress(coefficients, table), table)

    return from_file


def theirs(case, paths, pictures):
    """The fastest peer's call, and the share of the case that it does. A slow one does a part."""
    if case.feature == "embed":
        import conseal

        part = pictures[0][:512, :512]
        call = functools.partial(conseal.suniward.simulate_single_channel, part, 0.4, seed=0)
        return call, part.size / (case.batch * case.size**2)
    from benchmarks.sealwatch_peer import sealwatch

    if case.feature == "srm":
        return functools.partial(sealwatch.srm.extract, pictures[0]), 1
    return functools.partial(sealwatch.dctr.extract_from_file, paths[0], 75), 1


def measure(side, case, folder):
    """The median seconds for the whole case, once warm."""
    redjax.tune_process()
    from redjax.bench.measure import median_seconds

    paths = sorted(folder.iterdir())
    inputs = case, paths, [np.array(PIL.Image.open(path)) for path in paths]
    call, share = (ours(*inputs), 1) if side == "ours" else theirs(*inputs)
    return {"seconds": median_seconds(call, 0.5) / share}


if __name__ == "__main__":
    side, number, folder = sys.argv[1:]
    print(json.dumps(measure(side, CASES[int(number)], Path(folder))))
