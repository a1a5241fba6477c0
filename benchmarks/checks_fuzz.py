"""Seeded damage to files, for the benchmark and the tests of the checks."""

import numpy as np

from redjax.forensics.checks import FILE_CHECKS
from redjax.forensics.findings import File
from redjax.io.structure.regions import regions

_EXTREMES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x7f\xff", b"\1\0", b"\0\1"]


def damaged(file, random):
    """`file` after one to four changes, mostly near its ends, where the headers are."""
    data = bytearray(file)
    for _ in range(random.integers(1, 5)):
        near = int(min(random.exponential(random.choice([30, 300])), len(data)))
        at = [near, near, len(data) - near, int(random.integers(len(data) + 1))][random.integers(4)]
        size, way = int(random.integers(1, 40)), random.integers(8)
        if way < 3:
            data[at : at + 1] = random.bytes(1)
        elif way < 5:
            extreme = _EXTREMES[random.integers(len(_EXTREMES))]
            data[at : at + len(extreme)] = extreme
        elif way == 5:
            del data[at : at + size if size > 8 else None]
        else:
            source = random.integers(len(data) + 1)
            data[at:at] = data[source : source + size] if way == 6 else random.bytes(size)
    return bytes(data)


def check_unguarded(data):
    """Run the checks of bytes without the scanner's safety net, and see that all are covered."""
    file, reached = File(data, regions(data)), 0
    for region in file.regions:
        assert 0 <= region.start <= reached and region.stop <= len(data), region[:4]
        reached = max(reached, region.stop)
    assert reached == len(data) or not file.regions
    for check in FILE_CHECKS.values() if file.regions else ():
        list(check(file) or ())


def cases(files, count, seed=0):
    random = np.random.default_rng(seed)
    return (damaged(files[number % len(files)], random) for number in range(count))
