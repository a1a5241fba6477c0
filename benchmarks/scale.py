"""Times `redjax scan` on 2,000 and on 20,000 mixed files, with a warm compile cache.

    python -m benchmarks.scale DATA

The files are X-rays as PNG, TIFF, JPEG and 8- and 12-bit DICOM, crops of many sizes, colour
photographs, and files that are cut short. Two hundred are distinct, and the rest links to those.
"""

import argparse
import collections
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image

from benchmarks.timing import measured_python
from redjax.cli.output import print_table
from redjax.io.files import find_images
from tests.files import dicom, save, save_dicom

DISTINCT, COUNTS = 200, (2_000, 20_000)


def write_originals(data, folder):
    random = np.random.default_rng(0)
    xrays, photos = (find_images(data / name / "train") for name in ("xray", "photos"))
    for number in range(DISTINCT // 10):
        xray, photo = (np.array(PIL.Image.open(next(paths))) for paths in (xrays, photos))
        height, width = random.integers(100, 256, 2)
        path = folder / str(number)
        for suffix, pixels in {
            "a.png": xray,
            "b.tif": xray,
            "c.jpg": xray,
            "d.png": xray[:height, :width],
            "e.jpg": photo[:width, :height],
            "f.png": photo[:height, :width],
            "g.jpg": photo,
        }.items():
            save(path / suffix, pixels)
        save_dicom(path / "h.dcm", dicom(xray[None], 8))
        save_dicom(path / "i.dcm", dicom(xray[None] * np.uint16(16)))
        (path / "j.png").write_bytes((path / "a.png").read_bytes()[:999])


def scan(folder):
    start = time.perf_counter()
    lines, memory = measured_python("-m", "redjax", "scan", folder, "--json", statuses=(1, 2))
    seconds = time.perf_counter() - start
    counts = collections.Counter(json.loads(line)["verdict"] for line in lines.splitlines())
    return counts.total(), f"{seconds:.1f}", f"{memory:.0f}", dict(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data, [("files", "seconds", "peak MB", "verdicts")]
    with tempfile.TemporaryDirectory() as scratch:
        originals = Path(scratch, "originals")
        write_originals(data, originals)
        scan(originals)
        for count in COUNTS:
            folder = Path(scratch, str(count))
            for copy in range(count // DISTINCT):
                (folder / str(copy)).mkdir(parents=True)
                for number, path in enumerate(find_images(originals)):
                    (folder / f"{copy}/{number}{path.suffix}").hardlink_to(path)
            rows.append(scan(folder))
    print_table(rows)


if __name__ == "__main__":
    main()
