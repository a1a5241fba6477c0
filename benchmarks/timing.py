"""What the benchmark commands share."""

import os
import subprocess
import sys

from redjax.bench import measure

# glibc's settings for a tuned peer: buffers are reused, and lie on huge pages, as redjax's do.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
    "MALLOC_TOP_PAD_": str(2**26),
    "MALLOC_ARENA_MAX": "1",
}


def median_seconds(function, training=False):
    return measure.median_seconds(function, 3, least=measure.STEADY_CALLS if training else 3)


def measured_python(*arguments, environment=None, statuses=(0,)):
    """Run Python in a process of its own. Return what it prints, and its peak memory in MB."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | (environment or {})
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) not in statuses:
        raise subprocess.CalledProcessError(code, command)
    return output, usage.ru_maxrss / 1024


def python(*arguments, **options):
    return measured_python(*arguments, **options)[0]
