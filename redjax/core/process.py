"""Process-wide settings. The commands apply them; importing redjax does not."""

import ctypes
import os
import platform
from pathlib import Path

import platformdirs

# The parameters of glibc's mallopt: M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX and M_ARENA_MAX.
_ALLOCATOR = {-1: 2**31 - 1, -2: 2**26, -4: 0, -8: 1}
_MAX_CPU_DEVICES = 16


def cache_root() -> Path:
    """Where decoded images and compiled programs are kept. It can be deleted at any time."""
    return Path(os.environ.get("REDJAX_CACHE") or platformdirs.user_cache_dir("redjax"))


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tune_allocator() -> None:
    """Make glibc reuse large buffers: returning them costs a page fault per 4 kB in every step."""
    chosen = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen:
        for parameter, value in _ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def tune_process(compile_cache: bool = True, training: bool = False) -> None:
    """Tune the allocator and keep compiled programs on disk, unless the environment says otherwise.

    Call it before JAX is imported.

    Args:
        training: Make each CPU core a device. Cores that each take their own pairs are faster
            than cores that share every operation.
    """
    _tune_allocator()
    if training and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(cores(), _MAX_CPU_DEVICES)))
    if compile_cache:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_root() / "compiled"))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
