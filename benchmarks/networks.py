"""Times a redjax network and its peers in turn, each in a process of its own.

    python -m benchmarks.networks [rednet|dra_paper] [--size PX] [--batch-size N] [--modes ...]
    python -m benchmarks.networks NAME --checkout FOLDER

The peer is the network's PyTorch twin, with channels last, a tuned allocator,
a fused optimiser and, for inference, batch norm folded in. With --checkout it is
that other version of redjax. redjax's side is `redjax bench`: its training also cuts each batch and
draws the stego images, and its inference starts from stored planes. The twin is handed its batch.
For dra_paper, `bench` does much that the twin leaves out, so the twin's own work is timed too.
"""

import argparse
import collections
import json

from benchmarks.timing import TUNED_ALLOCATOR, python
from redjax.cli.output import print_table

WAYS = {
    "float32": "PyTorch, float32",
    "compiled32": "PyTorch, float32, compiled",
    "bfloat16": "PyTorch, bfloat16",
    "compiled": "PyTorch, bfloat16, compiled",
}


def sides(options):
    """Each side's label, and its arguments to Python with their environment."""
    shape = f"--size={options.size}", f"--batch-size={options.batch_size}"
    only = [f"--mode={options.modes[0]}"] * (len(options.modes) == 1)
    ours = ["-P", "-m", "redjax", "bench", options.name, "--json", *shape, *only]
    label = "redjax"
    if options.name == "dra_paper" and not options.checkout:
        bare = options.name, "redjax", *options.modes, *shape, "--seconds=3", "--precision=float32"
        yield label, ["-m", "benchmarks.gpu.side", *bare], {}
        label = "redjax, with attacks, header and check"
    yield label, ours, {"PYTHONPATH": "."}
    if options.checkout:
        yield options.checkout, ours, {"PYTHONPATH": options.checkout}
        return
    for way in options.ways:
        twin = ["-m", "benchmarks.torch_side", options.name, way, *options.modes, *shape]
        yield WAYS[way], twin, TUNED_ALLOCATOR


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="rednet")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument(
        "--modes", nargs="+", choices=["train", "infer"], default=["train", "infer"]
    )
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS), help="PyTorch's.")
    parser.add_argument("--checkout", metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=1, help="Each side's best round counts.")
    options, rates = parser.parse_args(), collections.defaultdict(dict)
    for _ in range(options.rounds):
        for label, command, environment in sides(options):
            for record in map(json.loads, python(*command, environment=environment).splitlines()):
                of_mode = rates[record["mode"]]
                of_mode[label] = max(of_mode.get(label, 0), record["images_per_s"])
    rows = [
        (mode, label, f"{rate:.2f}", f"{rates[mode]['redjax'] / rate:.2f}x")
        for mode in options.modes
        for label, rate in rates[mode].items()
    ]
    print_table([("mode", "side", "images/s", "redjax is"), *rows])


if __name__ == "__main__":
    main()
