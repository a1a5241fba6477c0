"""Times redjax's embedders and conseal's in turn, at payload 0.4.

    python -m benchmarks.embedders IMAGE [--folder FOLDER] [--sizes METHOD]

IMAGE is an 8-bit picture of at least 1024 px, which is scaled to each size. With FOLDER, it also
times `redjax embed` on that folder, with an empty compile cache, beside a conseal loop. With
METHOD, it times only that command with a warm cache, on crops of thirty sizes and of one.
"""

import argparse
import functools
import tempfile
import time
import warnings
from pathlib import Path

import conseal
import numpy as np
import PIL.Image

import redjax
from benchmarks.timing import python
from redjax.bench.measure import median_seconds
from redjax.cli.output import print_table
from redjax.io import jpeg
from redjax.io.files import find_images
from redjax.stego.cover import WET
from redjax.stego.methods import EMBEDDERS

PAYLOAD = 0.4
# conseal takes so long that its loop is timed on this many files, and scaled to the folder.
LOOP_FILES = 100
# The methods for which conseal has a second back end.
IN_RUST = "hill", "wow"


def calls(pixels):
    """For each method, a call of redjax and a call of conseal on one image."""
    data = jpeg.compress(pixels, 75)
    values, table = jpeg.components(data)[0]
    decoded = jpeg.decode(data).frames[0][..., 0]
    blocks = values.reshape(len(values) // 8, 8, -1, 8).swapaxes(1, 2).copy()
    spatial = dict.fromkeys(("suniward", "wow", "hugo", "mipod", "hill"), (pixels,))
    in_jpeg = {"juniward": (decoded, blocks, table), "uerd": (blocks, table), "nsF5": (blocks,)}
    for name, arguments in (spatial | in_jpeg).items():
        ours = {"images": values, "table": table} if name in in_jpeg else {"images": pixels}
        yield (
            name.lower(),
            functools.partial(redjax.embed, method=name.lower(), payload=PAYLOAD, **ours),
            functools.partial(
                getattr(conseal, name).simulate_single_channel, *arguments, PAYLOAD, seed=1
            ),
        )


def in_rust(name, pixels):
    """conseal's steps with its Rust costs: its own function for WOW fails with that back end."""
    with conseal.BACKEND_RUST:
        cost = np.fmin(getattr(conseal, name)._costmap.compute_cost(pixels), WET)
    costs = np.where(pixels == 255, WET, cost), np.where(pixels == 0, WET, cost)
    return pixels + conseal.simulate.ternary(rhos=costs, alpha=PAYLOAD, n=pixels.size, seed=1)


def conseal_seconds(name, call, pixels):
    """The time of its faster back end. For a large image it is warm already."""
    small = len(pixels) == 256
    rivals = [call, functools.partial(in_rust, name, pixels)] if name in IN_RUST else [call]
    return min(median_seconds(f, 0.2, warm=not small, least=3 if small else 1) for f in rivals)


def embed_seconds(folder, method, cache):
    with tempfile.TemporaryDirectory() as output:
        start = time.perf_counter()
        command = "embed", folder, output, f"--method={method}", f"--payload={PAYLOAD}"
        python("-m", "redjax", *command, environment={"REDJAX_CACHE": cache})
        return time.perf_counter() - start


def time_sizes(picture, method):
    """The seconds for thirty crops of one size, and for as many pixels in thirty sizes."""
    sizes = np.random.default_rng(0).integers(100, 1024, (30, 2))
    side = round(sizes.prod(1).mean() ** 0.5)
    suffix = "jpg" if EMBEDDERS[method].domain == "jpeg" else "png"
    with tempfile.TemporaryDirectory() as scratch:
        for name, shapes in {"one size": [(side, side)] * 30, "thirty sizes": sizes}.items():
            (folder := Path(scratch, name)).mkdir()
            for number, (width, height) in enumerate(np.array(shapes).tolist()):
                picture.crop((0, 0, width, height)).save(folder / f"{number}.{suffix}")
            _, *warm = (embed_seconds(folder, method, scratch) for _ in range(3))
            yield name, min(warm)


def time_folder(folder):
    paths = list(find_images(folder))
    sample = paths[:: max(len(paths) // LOOP_FILES, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        ours = embed_seconds(folder, "suniward", scratch)
        start = time.perf_counter()
        for number, path in enumerate(sample):
            cover = np.array(PIL.Image.open(path))
            stego = conseal.suniward.simulate_single_channel(cover, PAYLOAD, seed=number)
            PIL.Image.fromarray(stego).save(Path(scratch, f"{number}.png"))
        return ours, (time.perf_counter() - start) * len(paths) / len(sample)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--sizes", metavar="METHOD", choices=EMBEDDERS)
    options = parser.parse_args()
    original = PIL.Image.open(options.image).convert("L")
    if options.sizes:
        rows = [(name, f"{seconds:.2f}") for name, seconds in time_sizes(original, options.sizes)]
        print_table([("case", "seconds"), *rows])
        return
    redjax.tune_process(compile_cache=False)  # Both sides get the tuned allocator.
    warnings.filterwarnings("ignore", module="conseal")
    times = {}
    for size in (256, 1024):
        picture = original.resize((size, size), PIL.Image.BILINEAR)
        for name, ours, theirs in calls(np.array(picture)):
            times[f"{name} {size} px"] = (
                median_seconds(ours, 0.5),
                conseal_seconds(name, theirs, np.array(picture)),
            )
    if options.folder:
        times["suniward, whole folder"] = time_folder(options.folder)
    rows = [(k, f"{1e3 * a:.2f}", f"{1e3 * b:.2f}", f"{b / a:.1f}x") for k, (a, b) in times.items()]
    print_table([("case", "redjax ms", "conseal ms", "redjax is"), *rows])


if __name__ == "__main__":
    main()
