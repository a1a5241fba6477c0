"""Counts `redjax scan`'s verdicts, at default settings, on clean and stego test files.

    python -m benchmarks.verdicts DATA [--only spatial|jpeg]

DATA is described in docs/data.md. conseal makes the S-UNIWARD files, and redjax the others.
"""

import argparse
import collections
import tempfile
from pathlib import Path

import conseal
import numpy as np
import PIL.Image
import PIL.ImageFilter

import redjax
from redjax.cli.output import print_table
from redjax.io.files import find_images

VERDICTS = ("stego", "unsure", "clean", "error")


def convert(source, target, change, suffix=".png", **options):
    target.mkdir()
    for number, path in enumerate(find_images(source)):
        pixels = change(np.array(PIL.Image.open(path)), number)
        PIL.Image.fromarray(pixels).save(target / (path.stem + suffix), **options)
    return target


def embedded(source, scratch, methods):
    for method in methods:
        redjax.embed_files(source, scratch / method, method, 0.4)
        yield f"xray, {method} 0.4", scratch / method


def spatial_cases(data, scratch):
    for name in ("xray/test", "xray-bicubic/test", "xray-native/test", "xray-1024", "kodak"):
        yield f"{name}, clean", data / name
    xray, photos = data / "xray/test", data / "photos/test"

    def windowed(cover, _):
        return ((cover - 25.5) / 0.8).round().clip(0, 255).astype(np.uint8)

    def sharpened(cover, _):
        return np.array(PIL.Image.fromarray(cover).filter(PIL.ImageFilter.UnsharpMask(1, 100, 0)))

    for change in (windowed, sharpened):
        yield f"xray, clean and {change.__name__}", convert(xray, scratch / change.__name__, change)

    def by_conseal(cover, number):
        return conseal.suniward.simulate_single_channel(cover, 0.4, seed=number)

    yield "xray, suniward 0.4 by conseal", convert(xray, scratch / "conseal", by_conseal)
    yield from embedded(xray, scratch, ("lsbr", "lsbm", "wow", "hill", "hugo", "mipod"))
    yield "photos as PNG, clean", convert(photos, scratch / "png", lambda pixels, _: pixels)

    def scattered(cover, number):
        return redjax.embed(cover, "lsbr", 0.2, number)

    def in_rows(cover, number):
        rows = len(cover) // 10
        return np.vstack([redjax.embed(cover[:rows], "lsbr", 1, number), cover[rows:]])

    for name, folder in {"photos": photos, "kodak": data / "kodak"}.items():
        yield f"{name}, lsbr 0.2", convert(folder, scratch / f"{name} scattered", scattered)
        yield f"{name}, lsbr in a tenth of the rows", convert(folder, scratch / name, in_rows)
    secrets = [np.array(PIL.Image.open(path)) for path in find_images(photos)]
    for model in ("dra", "dra_robust"):

        def hide(carrier, number, model=model):
            return redjax.hide(carrier, secrets[number - 1], str(number), model)

        yield f"photos, {model} containers", convert(photos, scratch / model, hide)


def jpeg_cases(data, scratch):
    yield "photos/test, clean", data / "photos/test"
    covers = convert(data / "xray/test", scratch / "jpeg", lambda x, _: x, ".jpg", quality=75)
    yield "xray at quality 75, clean", covers
    first = convert(data / "xray/test", scratch / "90", lambda x, _: x, ".jpg", quality=90)
    for name, source in {"xray at 90": first, "photos": data / "photos/test"}.items():
        again = convert(source, scratch / f"{name} again", lambda x, _: x, ".jpg", quality=75)
        yield f"{name}, clean and saved again at 75", again
    yield from embedded(covers, scratch, ("juniward", "uerd", "nsf5"))


def main():
    cases = {"spatial": spatial_cases, "jpeg": jpeg_cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=cases, help="Use only this model, on its own cases.")
    options = parser.parse_args()
    redjax.tune_process()
    rows = [("files", "count", *VERDICTS)]
    with tempfile.TemporaryDirectory() as scratch:
        for name in [options.only] if options.only else cases:
            folders = list(cases[name](options.data, Path(scratch)))
            others = ("formats", "cameras", "clinical/test") if name == "jpeg" else ()
            folders += [(f"{other}, clean", options.data / other) for other in others]
            for label, folder in folders:
                counts = collections.Counter(
                    r["verdict"] for r in redjax.scan(folder, options.only)
                )
                rows.append((label, counts.total(), *(counts[verdict] for verdict in VERDICTS)))
    print_table(rows)


if __name__ == "__main__":
    main()
