"""Times every feature through Python and through its command, beside its peer and its roofline.

    python -m benchmarks.suite [WORD...]

With words, only the features whose names hold one of them. Each measurement has its own process.
The peers are conseal, sealwatch, and tuned PyTorch (RED-Net, or HiNet's shape) in the faster of
float32 and bfloat16. The roofline is the float32 matrix rate over a network's operations.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.suite_cases import CASES, commands, write_inputs
from benchmarks.timing import measured_python, python
from redjax.cli.output import print_table

COLUMNS = "feature", "px", "batch", "images/s", "ns/px", "peer", "ratio", "roofline", "first call s"
COLUMNS += "MB", "command s", "MB"


def time_command(case, folder, scratch):
    """Seconds and peak memory with a warm compile cache, and the last output folder."""
    for turn in ("cold", "warm"):
        start, memory = time.perf_counter(), 0
        for words in commands(case, folder, scratch / turn):
            memory = max(memory, measured_python("-m", "redjax", *words, statuses=(0, 1, 3))[1])
    return [f"{time.perf_counter() - start:.1f}", f"{memory:.0f}"] if memory else ["-", "-"]


def loop_rate(run, batch):
    """Images per second of `redjax train` itself, from the median time between its logs."""
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    steps, seconds = np.array([(r["step"], r["seconds"]) for r in records if "train/loss" in r]).T
    return batch * np.median(np.diff(steps) / np.diff(seconds))


def time_case(number, scratch):
    case, folder = CASES[number], scratch / "inputs"
    folder.mkdir()
    write_inputs(case, folder)
    output, memory = measured_python("-m", "benchmarks.suite_cases", "ours", number, folder)
    ours = json.loads(output)
    ways = ["float32"] + ["bfloat16"] * (case.feature not in ("embed", "srm", "dctr"))
    peers = [python("-m", "benchmarks.suite_cases", way, number, folder) for way in ways]
    rate, seconds = case.batch / ours["seconds"], min(json.loads(p)["seconds"] for p in peers)
    row = [*case, f"{rate:.2f}", f"{1e9 / rate / case.size**2:.0f}", f"{case.batch / seconds:.2f}"]
    row += [
        f"{seconds / ours['seconds']:.2f}x",
        f"{ours['roofline']:.1f}" if ours["roofline"] else "-",
    ]
    row += [f"{ours['first']:.1f}", f"{memory:.0f}", *time_command(case, folder, scratch)]
    if case.feature == "train rednet":
        share = loop_rate(scratch / "warm", case.batch) / rate
        print(f"redjax train runs at {share:.0%} of the bare step's rate", flush=True)
    return row


def main():
    rows = []
    for number, case in enumerate(CASES):
        if any(word in case.feature for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(time_case(number, Path(scratch)))
            print(*rows[-1], file=sys.stderr, flush=True)
    print_table([COLUMNS, *rows])


if __name__ == "__main__":
    main()
