"""Times a redjax network and its PyTorch twin in turn, on the CPU at 256 px in batches of 8.

    python -m benchmarks.networks [rednet|dra] [--rounds N] [--no-compile] [--scan FOLDER]

redjax's training step includes drawing the stego images; the twin is handed its batch. dra's
peer has HiNet's shape, and both hide and then reveal. With --scan, `redjax scan --model xray` on
that folder is timed as a whole command, beside RED-Net's inference.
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
PEERS = {"rednet": ("rednet", ["train", "infer"]), "dra": ("hinet", ["infer"])}


def scan_rate(folder):
    start = time.perf_counter()
    lines = python("-m", "redjax", "scan", folder, "--model=xray", "--json", statuses=(0, 1, 3))
    return len(lines.splitlines()) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="rednet", choices=PEERS)
    parser.add_argument("--rounds", type=int, default=2, help="Each side's best round counts.")
    parser.add_argument("--no-compile", action="store_true", help="Skip torch.compile.")
    parser.add_argument("--scan", metavar="FOLDER")
    options = parser.parse_args()
    twin, modes = PEERS[options.name]
    sides = {"redjax": (["-m", "redjax", "bench", options.name, "--json"], {})}
    for way, label in list(WAYS.items())[: 3 if options.no_compile else 4]:
        command = ["-m", "benchmarks.torch_side", twin, way, *modes]
        sides[label] = command, {} if way == "eager" else TUNED_ALLOCATOR
    rates = collections.defaultdict(float)
    for _ in range(options.rounds):
        for label, (command, environment) in sides.items():
            for line in python(
                *command, environment=environment | {"JAX_PLATFORMS": "cpu"}
            ).splitlines():
                record = json.loads(line)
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
