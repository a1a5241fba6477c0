"""Times `redjax scan` on many mixed files and on two long DICOM files, with a warm compile cache.

    python -m benchmarks.scale DATA [--counts 2000 20000]

The files are X-rays as PNG, TIFF, JPEG and 8- and 12-bit DICOM, crops of many sizes, colour
photographs, and files that are cut short. Two hundred are distinct, and the rest links to those.
"""

import argparse
import collections
import concurrent.futures
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image

from benchmarks.checks_places import data_set, dicom
from benchmarks.timing import measured_python
from redjax.cli.output import print_table
from redjax.io.files import find_images
from redjax.io.formats import read

DISTINCT, FRAMES = 200, 500


def write_originals(data, folder):
    random = np.random.default_rng(0)
    xrays, photos = (find_images(data / name / "train") for name in ("xray", "photos"))
    for number in range(DISTINCT // 10):
        xray, photo = (np.array(PIL.Image.open(next(paths))) for paths in (xrays, photos))
        height, width = random.integers(100, 256, 2)
        path = folder / str(number)
        path.mkdir(parents=True)
        for suffix, pixels in {
            "a.png": xray,
            "b.tif": xray,
            "c.jpg": xray,
            "d.png": xray[:height, :width],
            "e.jpg": photo[:width, :height],
            "f.png": photo[:height, :width],
            "g.jpg": photo,
        }.items():
            PIL.Image.fromarray(pixels).save(path / suffix)
        (path / "h.dcm").write_bytes(dicom(data_set(xray)))
        (path / "i.dcm").write_bytes(dicom(data_set(xray * np.uint16(16), 12)))
        (path / "j.png").write_bytes((path / "a.png").read_bytes()[:999])


def write_long_file(source, path):
    """512 rows of one image, over and over."""
    image = read(next(find_images(source)))
    frames = np.array([image.frames[0][:512, :, 0]] * FRAMES)
    path.write_bytes(dicom(data_set(frames, image.bits)))
    return path


def scan(folder):
    start = time.perf_counter()
    lines, memory = measured_python("-m", "redjax", "scan", folder, "--json", statuses=range(4))
    seconds = time.perf_counter() - start
    counts = collections.Counter(json.loads(line)["verdict"] for line in lines.splitlines())
    return counts.total(), f"{seconds:.1f}", f"{memory:.0f}", dict(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--counts", type=int, nargs="*", default=(2_000, 20_000))
    options = parser.parse_args()
    data, rows = options.data, [("files", "seconds", "peak MB", "verdicts")]
    with tempfile.TemporaryDirectory() as scratch:
        originals = Path(scratch, "originals")
        write_originals(data, originals)
        scan(originals)
        for count in options.counts:
            folder = Path(scratch, str(count))
            for copy in range(count // DISTINCT):
                (folder / str(copy)).mkdir(parents=True)
                for number, path in enumerate(find_images(originals)):
                    (folder / f"{copy}/{number}{path.suffix}").hardlink_to(path)
            rows.append(scan(folder))
        for bits, source in ((16, "clinical/train"), (8, "xray-1024")):
            # Written by another process: Linux counts a parent's peak memory as its child's.
            with concurrent.futures.ProcessPoolExecutor(1) as pool:
                job = pool.submit(write_long_file, data / source, Path(scratch, "long.dcm"))
            size = job.result().stat().st_size / 1e6
            rows.append((f"{FRAMES} frames of {bits} bits, {size:.0f} MB", *scan(job.result())[1:]))
    print_table(rows)


if __name__ == "__main__":
    main()
