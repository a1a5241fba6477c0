"""Scores of `hide` and `reveal` on medical files, each carrying the one before it by name.

python -m benchmarks.hiding_medical DATA/xray/test DATA/clinical/test
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

import redjax


def scores(carriers, secrets, model):
    """The mean and the lowest PSNR of the containers and of the secrets, from the files' bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            redjax.hide_file(carrier, secrets[n - 1], Path(scratch, carrier.name), model=model)[1:]
            for n, carrier in enumerate(carriers)
        ]
    pairs = zip(np.mean(rows, 0), np.min(rows, 0), strict=True)
    return " | ".join(f"{mean:.1f} (lowest {lowest:.1f})" for mean, lowest in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xrays", type=Path)
    parser.add_argument("clinical", type=Path)
    parser.add_argument("--models", nargs="+", default=["dra", "dra_paper"])
    options = parser.parse_args()
    redjax.tune_process()
    logging.getLogger("redjax").setLevel(logging.ERROR)
    xrays, slices = sorted(options.xrays.glob("*.png")), sorted(options.clinical.glob("ct-*.dcm"))
    cases = {
        "X-ray in X-ray": (xrays, xrays),
        "X-ray in CT": (slices, xrays),
        "CT in CT": (slices, slices),
    }
    print(
        "| Secret and carrier | Pairs | Model | Container, dB | Secret, dB |\n|---|---|---|---|---|"
    )
    for name, (carriers, secrets) in cases.items():
        for model in options.models:
            row = f"| {name} | {len(carriers)} | `{model}` | {scores(carriers, secrets, model)} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
