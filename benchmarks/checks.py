"""Measures the checks that need no network.

    python -m benchmarks.checks DATA [PART...] [--split test] [--tools PYTHON]

The parts are `hidden`, `tools`, `ordinary`, `rewritten`, `chance`, `estimate`, `fuzz`, `growth`
and `cost`, which alone runs a network.
`tools` needs a Python with stegano, stepic, stego-lsb and stegpy. `rewritten` needs exiftool,
ImageMagick, optipng, jpegtran and dcmtk. Thresholds were set with `--split train`.
"""

import argparse
import collections
import itertools
import json
import re
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image

import redjax
from benchmarks import checks_fuzz
from benchmarks import checks_places as places
from redjax.cli.output import print_table
from redjax.forensics import weighted_stego
from redjax.forensics.checks import FRAME_CHECKS
from redjax.forensics.findings import Frame
from redjax.forensics.low_bits import messages
from redjax.io import formats
from redjax.io.files import find_images
from redjax.io.image import Image
from redjax.scanning.inspection import NETWORK, inspect
from redjax.scanning.scanner import Scanner
from redjax.scanning.sources import Sources
from redjax.scanning.verdicts import listed

SPLIT = ("clinical", "colour", "photos", "xray", "xray-bicubic", "xray-native")
TEST_ONLY = ("cameras", "formats", "kodak", "xray-1024")
# Each tool, the suffix that it reads and writes, and its commands.
REWRITERS = {
    "exiftool": (
        ".jpg .png",
        [
            "exiftool -q -m -Artist=Someone -XMP:Title=Title -Comment=Note -o {out} {in}",
            "exiftool -q -m -all= -o {out} {in}",
        ],
    ),
    "ImageMagick": (
        ".jpg .png .dcm",
        [
            f"convert {{in}}[0] {options} {{out}}.{suffix}"
            for options, suffix in [
                ("", "png"),
                ("", "jpg"),
                ("-compress lzw", "tif"),
                ("-compress zip", "tif"),
                ("", "bmp"),
                ("", "gif"),
                ("-define webp:lossless=true -define webp:method=0", "webp"),
                ("", "pnm"),
                ("-interlace plane", "jpg"),
                ("-compress rle", "tif"),
                ("-compress jpeg -depth 8", "tif"),
                ("-colors 64 -interlace plane", "png"),
            ]
        ],
    ),
    "optipng": (
        ".png",
        ["optipng -quiet -o1 -force -out {out} {in}", "optipng -quiet -o1 -i1 -out {out} {in}"],
    ),
    "jpegtran": (
        ".jpg",
        [
            f"jpegtran -copy all {options} -outfile {{out}} {{in}}"
            for options in ("-optimize", "-progressive", "-restart 1 -rotate 90", "-arithmetic")
        ],
    ),
    "dcmtk": (
        ".dcm",
        [
            f"{tool} {{in}} {{out}}"
            for tool in (
                "dcmconv +ti -e",
                "dcmconv +tb +g",
                "dcmconv +td",
                "dcmconv +p 256 16",
                "dcmcrle",
                "dcmcjpeg +fs 8",
                "dcmcjpls",
            )
        ],
    ),
}
# So many commands of each tool are run on each file, in turn.
COMMANDS_EACH = 2


def ordinary_sets(options):
    sets = {name: options.data / name / options.split for name in SPLIT}
    sets |= {name: options.data / name for name in TEST_ONLY if options.split == "test"}
    return {name: list(find_images(folder))[: options.most] for name, folder in sets.items()}


def pixels_of(path):
    return np.array(PIL.Image.open(path))


def extracted(file):
    return [bytes(finding.data or b"") for _, finding in listed(inspect(file))]


def tally(label, paths):
    """Count the files that are flagged, and those with bytes that could not be checked."""
    flagged = doubted = 0
    for path in paths:
        inspection = inspect(path.read_bytes())
        doubts = [reason for check, reason in inspection.doubts.items() if check != NETWORK]
        flagged, doubted = flagged + bool(inspection.findings), doubted + bool(doubts)
        for words in [finding.detail for _, finding in listed(inspection)] or doubts:
            print(f"  {label}, {path.name}: {words}")
    return label, len(paths), flagged, doubted


def hidden(options, _):
    yield "format", "places", "files", "flagged", "byte for byte", "within a byte"
    counts, sets = collections.defaultdict(lambda: np.zeros(5, int)), ordinary_sets(options)
    covers = [pixels_of(path) for path in sets["colour"][:2] + sets["xray"][:2]]
    for name, place in places.PLACES.items():
        count = counts[name.split(":")[0].split(" without")[0].split()[-1].removeprefix("big")]
        count[0] += 1
        for seed, (cover, make) in enumerate(
            itertools.product(covers, (places.small_zip, places.random_block))
        ):
            found = extracted(place(cover, data := make(seed)))
            near = any(data[1:-1] in each and len(each) <= len(data) + 1 for each in found)
            count[1:] += 1, bool(found), data in found, near
            if data not in found:
                print(f"  {name}, {make.__name__}: extracted {list(map(len, found))} bytes")
    yield from ((name, *count) for name, count in counts.items())


def tools(options, scratch):
    """Fifty bytes from anywhere in the licence."""
    yield "tool", "files", "flagged", "named", "extracted"
    prose, random = (
        " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split()),
        np.random.default_rng(0),
    )
    sets, jobs = ordinary_sets(options), collections.defaultdict(list)
    covers = sets["colour"] + sets["xray"][:100]
    cases = [(tool, tool, covers) for tool in ("stegano", "stepic", "stego-lsb", "stegpy")]
    for label, tool, paths in [*cases, ("stegpy, in JPEG", "stegpy", sets["photos"])]:
        for path in paths:
            text, output = (
                prose[random.integers(len(prose) - 50) :][:50],
                scratch / f"{tool}-{path.name}",
            )
            jobs[label].append((tool, str(path), text, str(output)))
    (scratch / "jobs").write_text(json.dumps([job for each in jobs.values() for job in each]))
    subprocess.run(
        [
            options.tools,
            "-W",
            "ignore",
            Path(__file__).with_name("checks_tools.py"),
            scratch / "jobs",
        ],
        check=True,
    )
    for label, each in jobs.items():
        count = np.zeros(3, int)
        for tool, _, text, output in each:
            found = inspect(Path(output).read_bytes()).findings.get("low_bits", [])
            count += (
                bool(found),
                any(tool in f.detail for f in found),
                any(f.data == text.encode() for f in found),
            )
        yield label, len(each), *count


def ordinary(options, _):
    yield "files", "count", "flagged", "not fully checked"
    yield from itertools.starmap(tally, ordinary_sets(options).items())


def rewritten(options, scratch):
    yield "tool", "files", "flagged", "not fully checked"
    sets = ordinary_sets(options)
    paths = [
        path
        for name, each in sets.items()
        for path in (each if name in TEST_ONLY[:2] else each[:40])
    ]
    for tool, (suffixes, commands) in REWRITERS.items():
        (folder := scratch / tool).mkdir()
        turns = itertools.cycle(enumerate(commands))
        for path in (path for path in paths if path.suffix in suffixes.split()):
            for number, command in itertools.islice(turns, COMMANDS_EACH - (tool == "exiftool")):
                names = {
                    "in": path,
                    "out": folder / f"{number}-{path.parent.parent.name}-{path.name}",
                }
                words = [word.format_map(names) for word in command.split()]
                if subprocess.run(
                    words, capture_output=True
                ).returncode:  # It cannot read the file.
                    Path(next(word for word in words if str(folder) in word)).unlink(
                        missing_ok=True
                    )
        yield tally(tool, sorted(folder.iterdir()))
        shutil.rmtree(folder)


def chance(options, _):
    """Each crop starts somewhere else, and so is another chance for a false message."""
    yield "files", "crops", "flagged"
    random = np.random.default_rng(0)
    changes = {
        "as they are": lambda x: x,
        "enlarged": lambda x: np.array(
            PIL.Image.fromarray(x[:96, :96]).resize((256, 256), PIL.Image.BICUBIC)
        ),
        "dithered": lambda x: np.array(PIL.Image.fromarray(x).convert("RGB").convert("P")),
    }
    for name, paths in ordinary_sets(options).items():
        for how, change in (
            changes.items() if name in ("colour", "xray") else [*changes.items()][:1]
        ):
            count = flagged = 0
            for path in paths if name in SPLIT else ():
                image = formats.read(path)
                values = np.atleast_3d(change(image.frames[0].squeeze()))
                for top, left in random.integers(0, min(values.shape[:2]) // 2, (options.crops, 2)):
                    found = list(messages.find(values[top:, left:], image.bits))
                    count, flagged = count + 1, flagged + bool(found)
                    for finding in found:
                        print(f"  {path.name} from ({top}, {left}): {finding.detail}")
            if count:
                yield f"{name}, {how}", count, flagged


def estimate(options, _):
    yield (
        "files",
        "bits replaced",
        "count",
        "flagged",
        "place is right",
        "median error",
        "90% within",
    )
    random, sets = np.random.default_rng(0), ordinary_sets(options)
    for name, (rate, part) in itertools.product(
        ("colour", "xray", "clinical"), [(0.2, 1), (0.4, 1), (1, 1), (1, 0.1), (0.5, 0.5)]
    ):
        errors, placed = [], 0
        for path in sets[name]:
            image = formats.read(path)
            values, rows = image.frames[0].copy(), round(part * image.shapes[0][0])
            values[:rows] ^= random.random(values[:rows].shape) < rate / 2
            frame = Frame(Image("png", [values], image.bits, image.channels))
            for finding in weighted_stego.check(frame):
                errors.append(abs(int(re.search(r"(\d+)%", finding.detail)[1]) / 100 - rate))
                said = re.search(r"(top|bottom) (\d+) rows", finding.detail)
                count = len(values) if not said else int(said[2]) * (said[1] == "top")
                placed += abs(count - rows) <= 0.2 * rows
        where = f"{rate:.0%} of {'all' if part == 1 else f'the top {part:.0%}'}"
        yield (
            name,
            where,
            len(sets[name]),
            len(errors),
            placed,
            *(f"{q:.2f}" for q in np.quantile(errors, [0.5, 0.9])),
        )


def fuzz(options, _):
    yield "files", "exceptions", "slowest, s"
    cover = pixels_of(ordinary_sets(options)["colour"][0])[:48, :56].copy()
    files = [place(cover, places.small_zip()) for place in places.PLACES.values()]
    files += [
        path.read_bytes()
        for path in find_images(options.data / "formats")
        if path.stat().st_size < 30_000
    ]
    failures = slowest = 0
    for number, data in enumerate(checks_fuzz.cases(files, options.cases, options.seed)):
        start = time.process_time()
        try:
            checks_fuzz.check_unguarded(data)
        except Exception as error:
            failures += 1
            print(f"  case {number}: {error!r}")
        slowest = max(slowest, time.process_time() - start)
    yield options.cases, failures, f"{slowest:.2f}"


def growth(*_):
    """Files that are as awkward as each walker allows."""
    yield "file", *(f"{size} MB: {unit}" for size in (0.25, 1) for unit in ("s", "peak MB"))
    pixels = np.zeros((8, 8), np.uint8)
    gif, dicom = places.ORDINARY["gif"](pixels), places.ORDINARY["dicom"](pixels)
    items = b"\xe1\x7f\1\x10SQ\0\0\xff\xff\xff\xff"
    files = {
        "random trailer": lambda size: places.png(pixels) + places.random_block(0, size),
        "trailer of near signatures": lambda size: places.png(pixels) + b"MZPE" * (size // 4),
        "base64 comment": lambda size: places.png(
            pixels, places.chunk(b"tEXt", b"a\0" + b"QUJD" * (size // 4))
        ),
        "tiny PNG chunks": lambda size: places.png(
            pixels, places.chunk(b"tEXt", b"a\0words") * (size // 19)
        ),
        "tiny JPEG segments": lambda size: places.jpeg(
            pixels, places.segment(0xE9, b"data") * (size // 8)
        ),
        "false JPEG markers": lambda size: places.insert(
            places.jpeg(pixels), -2, b"a\xff\xd9\1" * (size // 4)
        ),
        "tiny GIF blocks": lambda size: places.insert(
            gif, -1, b"!\xfe" + b"\1a" * (size // 2) + b"\0"
        ),
        "empty DICOM items": lambda size: dicom + items + b"\xfe\xff\0\xe0\0\0\0\0" * (size // 8),
    }
    checks_fuzz.check_unguarded(files["random trailer"](100))
    for name, make in files.items():
        row = [name]
        for data in (make(250_000), make(1_000_000)):
            start = time.process_time()
            checks_fuzz.check_unguarded(data)
            row.append(f"{time.process_time() - start:.2f}")
            tracemalloc.start()
            checks_fuzz.check_unguarded(data)
            row.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
            tracemalloc.stop()
        yield row


def cost(options, _):
    """Default scans with and without the checks of bytes and low bits, after start-up."""
    yield "files", "count", "ms a file", "without", "added"
    from redjax.api.scanning import load_detector

    scanner = Scanner([load_detector(name, 0.01) for name in ("spatial", "jpeg")])
    others = {name: check for name, check in FRAME_CHECKS.items() if name != "low_bits"}

    def seconds(paths):
        start = time.perf_counter()
        collections.deque(scanner.scan(Sources(paths)), 0)
        return time.perf_counter() - start

    def seconds_without(paths):
        no_regions = mock.patch("redjax.scanning.inspection.regions", lambda _: [])
        with no_regions, mock.patch.dict(FRAME_CHECKS, others, clear=True):
            return seconds(paths)

    sets, total = ordinary_sets(options), np.zeros(3)
    for name in ("xray", "colour", "photos", "clinical", "all four"):
        if paths := sets.get(name, [])[:36]:
            seconds(paths)
            times = np.median([(seconds(paths), seconds_without(paths)) for _ in range(7)], 0)
            total += (row := np.array([len(paths), *times]))
        count, full, bare = row if paths else total
        each = (f"{1000 * side / count:.2f}" for side in (full, bare))
        yield name, int(count), *each, f"{full / bare - 1:.0%}"


def main():
    parts = {
        part.__name__: part
        for part in (hidden, tools, ordinary, rewritten, chance, estimate, fuzz, growth, cost)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--split", default="test", choices=("train", "val", "test"))
    parser.add_argument("--tools", default="python", help="The Python that has the four tools.")
    parser.add_argument("--most", type=int, help="Take only so many files of each set.")
    parser.add_argument("--crops", type=int, default=50, help="Of each file, for `chance`.")
    parser.add_argument("--cases", type=int, default=50_000, help="For `fuzz`.")
    parser.add_argument("--seed", type=int, default=0, help="For `fuzz`.")
    options = parser.parse_args()
    redjax.tune_process()
    for name in options.parts:
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as scratch:
            print_table(list(parts[name](options, Path(scratch))))


if __name__ == "__main__":
    main()
