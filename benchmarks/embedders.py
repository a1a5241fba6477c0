"""Times redjax's embedders and conseal's in turn, at payload 0.4.

    python -m benchmarks.embedders IMAGE [--folder FOLDER]

IMAGE is an 8-bit picture of at least 1024 px, which is scaled to each size. With FOLDER, it also
times `redjax embed` on that folder, with an empty compile cache, beside a conseal loop.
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

PAYLOAD = 0.4
# conseal takes so long that its loop is timed on this many files, and scaled to the folder.
LOOP_FILES = 100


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


def conseal_seconds(call, small):
    """Three calls of a small image; one of a large one, for which it is warm already."""
    if small:
        return median_seconds(call, budget=0)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_folder(folder):
    paths = list(find_images(folder))
    sample = paths[:: max(len(paths) // LOOP_FILES, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        command = "embed", folder, Path(scratch, "out"), "--method=suniward", f"--payload={PAYLOAD}"
        python("-m", "redjax", *command, environment={"REDJAX_CACHE": scratch})
        middle = time.perf_counter()
        for number, path in enumerate(sample):
            cover = np.array(PIL.Image.open(path))
            stego = conseal.suniward.simulate_single_channel(cover, PAYLOAD, seed=number)
            PIL.Image.fromarray(stego).save(Path(scratch, f"{number}.png"))
        return middle - start, (time.perf_counter() - middle) * len(paths) / len(sample)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    redjax.tune_process(compile_cache=False)  # Both sides get the tuned allocator.
    warnings.filterwarnings("ignore", module="conseal")
    times = {}
    for size in (256, 1024):
        picture = (
            PIL.Image.open(options.image).convert("L").resize((size, size), PIL.Image.BILINEAR)
        )
        for name, ours, theirs in calls(np.array(picture)):
            times[f"{name} {size} px"] = (
                median_seconds(ours, 0.5),
                conseal_seconds(theirs, size == 256),
            )
    if options.folder:
        times["suniward, whole folder"] = time_folder(options.folder)
    rows = [(k, f"{1e3 * a:.1f}", f"{1e3 * b:.1f}", f"{b / a:.0f}x") for k, (a, b) in times.items()]
    print_table([("case", "redjax ms", "conseal ms", "redjax is"), *rows])


if __name__ == "__main__":
    main()
