"""Times each feature through Python and through its command, and beside its peer if it has one.

    python -m benchmarks.suite [WORD...]

With words, only the features whose names hold one of them. Each measurement has its own process.
The peers are conseal and sealwatch. The scans read files, and run every check.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.suite_cases import CASES, WITH_PEERS, commands, write_inputs
from benchmarks.timing import measured_python, python
from redjax.cli.output import print_table

COLUMNS = "feature", "px", "batch", "images/s", "ns/px", "against the peer", "MB", "command s", "MB"


def time_command(case, folder, scratch):
    """Seconds and peak memory with a warm compile cache."""
    for turn in ("cold", "warm"):
        start, memory = time.perf_counter(), 0
        for words in commands(case, folder, scratch / turn):
            memory = max(memory, measured_python("-m", "redjax", *words, statuses=(0, 1, 3))[1])
    return [f"{time.perf_counter() - start:.1f}", f"{memory:.0f}"] if memory else ["-", "-"]


def time_case(number, scratch):
    case, folder = CASES[number], scratch / "inputs"
    folder.mkdir()
    write_inputs(case, folder)
    output, memory = measured_python("-m", "benchmarks.suite_cases", "ours", number, folder)
    seconds, ratio = json.loads(output)["seconds"], "-"
    if case.feature in WITH_PEERS:
        theirs = json.loads(python("-m", "benchmarks.suite_cases", "theirs", number, folder))
        ratio = f"{theirs['seconds'] / seconds:.0f}x"
    rate = case.batch / seconds
    figures = f"{rate:.2f}", f"{1e9 / rate / case.size**2:.0f}", ratio, f"{memory:.0f}"
    return [*case, *figures, *time_command(case, folder, scratch)]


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
