"""Times a redjax network and its PyTorch twin in turn, at 256 px, on a GPU if there is one.

    python -m benchmarks.networks [rednet|dra_paper|dra] [--rounds N] [--scan FOLDER]

redjax's training step includes drawing the stego images; the twin is handed its batch. Hiding
networks hide and then reveal, and dra's peer has HiNet's shape. With --scan, `redjax scan --model
xray` on that folder is timed as a whole command, beside RED-Net's inference.
"""

import argparse
import collections
import json
import time

from benchmarks.timing import TUNED_ALLOCATOR, python
from redjax.cli.output import print_table

WAYS = {
    "eager": "PyTorch, eager float32",
    "float32": "PyTorch, tuned float32",
    "bfloat16": "PyTorch, tuned bfloat16",
    "compiled": "PyTorch, tuned bfloat16, compiled",
}
# Each redjax network's twin, and the modes that are compared.
PEERS = {
    "rednet": ("rednet", ["train", "infer"]),
    "dra_paper": ("dra_paper", ["train", "infer"]),
    "dra": ("hinet", ["infer"]),
}


def scan_rate(folder):
    start = time.perf_counter()
    lines = python("-m", "redjax", "scan", folder, "--model=xray", "--json", statuses=(0, 1, 3))
    return len(lines.splitlines()) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="rednet", choices=PEERS)
    parser.add_argument("--rounds", type=int, default=2, help="Each side's best round counts.")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--precision", default="float32", help="redjax's.")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS), help="PyTorch's.")
    parser.add_argument("--scan", metavar="FOLDER")
    options = parser.parse_args()
    twin, modes = PEERS[options.name]
    batch = f"--batch-size={options.batch_size}"
    ours = ["-m", "redjax", "bench", options.name, "--json", f"--precision={options.precision}"]
    sides = {"redjax": ([*ours, batch, *["--mode=infer"] * (len(modes) == 1)], {})}
    for way in options.ways:
        command = ["-m", "benchmarks.torch_side", twin, way, *modes, batch]
        sides[WAYS[way]] = command, {} if way == "eager" else TUNED_ALLOCATOR
    rates = collections.defaultdict(float)
    for _ in range(options.rounds):
        for label, (command, environment) in sides.items():
            for record in map(json.loads, python(*command, environment=environment).splitlines()):
                key = label, record["mode"]
                rates[key] = max(rates[key], record["images_per_s"])
    rows = [
        (
            mode,
            label,
            f"{rates[label, mode]:.2f}",
            f"{rates['redjax', mode] / rates[label, mode]:.2f}x",
        )
        for mode in modes
        for label in sides
    ]
    print_table([("mode", "side", "images/s", "redjax is"), *rows])
    if options.scan:
        rate = max(scan_rate(options.scan) for _ in range(options.rounds + 1))
        peer = max(rates[label, "infer"] for label in WAYS.values())
        print(f"redjax scan: {rate:.1f} files/s, {rate / peer:.2f}x PyTorch's fastest inference")


if __name__ == "__main__":
    main()
