"""What the benchmark commands share."""

import os
import subprocess
import sys

from redjax.bench import measure

# glibc's settings for a tuned peer: the same as redjax's commands give themselves.
TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
    "MALLOC_TOP_PAD_": str(2**26),
    "MALLOC_ARENA_MAX": "1",
}


def median_seconds(function):
    return measure.median_seconds(function, budget=3)


def python(*arguments, environment=None, statuses=(0,)):
    """Run Python in a process of its own, and return what it prints."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | (environment or {})
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE)
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    return process.stdout
