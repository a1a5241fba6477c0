"""Process-wide settings. The commands apply them; importing redjax does not."""

import ctypes
import logging
import os
import platform
import shutil
import stat
from pathlib import Path

import platformdirs

log = logging.getLogger(__name__)

# The parameters of glibc's mallopt.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -2, -3, -4, -8
# Larger blocks are mapped afresh. In the heap they are often not reused, and it grows by as much.
_LARGEST_IN_HEAP = 2**29
_NO_YNNPACK = "--xla_cpu_experimental_ynn_fusion_type="


def cache_root() -> Path:
    """Where decoded images and compiled programs are kept. It can be deleted at any time."""
    return Path(os.environ.get("REDJAX_CACHE") or platformdirs.user_cache_dir("redjax"))


def _others_can_write(status: os.stat_result) -> bool:
    """A group does not count if it is the user's own, as Debian and Red Hat make for each user."""
    import grp
    import pwd

    if status.st_mode & stat.S_IWOTH or not status.st_mode & stat.S_IWGRP:
        return bool(status.st_mode & stat.S_IWOTH)
    try:
        group, user = grp.getgrgid(status.st_gid), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return True
    return group.gr_name != user or bool(set(group.gr_mem) - {user})


def _others_can_replace_entries(folder: Path) -> bool:
    status = folder.stat()
    is_open = _others_can_write(status) and not status.st_mode & stat.S_ISVTX
    return is_open or status.st_uid not in (0, os.geteuid())


def private_folder(name: str) -> Path | None:
    """A folder under `cache_root()` that only this user can write, or None if there can be none.

    It is for compiled code: whoever can write there, or can swap the folder for another, can run
    code as this user. A folder that was open to others is emptied.
    """
    try:
        cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        root = cache_root().resolve()
        folder = root / name
        if os.name != "posix":  # On Windows, a user's cache is private by its access list.
            folder.mkdir(exist_ok=True)
            return folder
        if _others_can_replace_entries(root):
            # A group may go on sharing decoded images here, but not rename each other's folders.
            root.chmod(root.stat().st_mode | stat.S_ISVTX)
        if any(map(_others_can_replace_entries, folder.parents)):
            return None
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
            return None
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            shutil.rmtree(folder)
            folder.mkdir(mode=0o700)
        return folder
    except OSError:
        return None


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tune_allocator() -> None:
    """Make glibc reuse large buffers: returning them costs a page fault per 4 kB in every step."""
    chosen = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen:
        mallopt = ctypes.CDLL(None).mallopt
        for parameter, value in (_TRIM_THRESHOLD, 2**31 - 1), (_TOP_PAD, 2**26), (_ARENA_MAX, 1):
            mallopt(parameter, value)
        if not mallopt(_MMAP_THRESHOLD, _LARGEST_IN_HEAP):  # glibc before 2.35 refuses so much.
            mallopt(_MMAP_MAX, 0)


def miscompiles_bfloat16() -> bool:
    """Whether this is jaxlib 0.11, whose YNNPACK fusions give wrong bfloat16 products on a CPU."""
    import jaxlib.version

    return jaxlib.version.__version__.startswith("0.11.")


def _keep_compiled_programs() -> None:
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    if folder := private_folder("compiled"):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    else:
        log.warning(
            "the cache %s cannot be written, or other users can change it, so commands start "
            "slowly. Set REDJAX_CACHE to a folder of your own",
            cache_root(),
        )


def tune_process(compile_cache: bool = True, training: bool = False) -> None:
    """Tune the allocator and keep compiled programs on disk, unless the environment says otherwise.

    Call it before JAX is imported. With jax 0.11 it also turns off a faulty part of XLA.

    Args:
        compile_cache: Keep compiled programs, in a folder that only this user can write.
        training: Let JAX reserve three quarters of each GPU's memory at the start, which keeps it
            in one piece. Otherwise a process takes only what it needs.
    """
    _tune_allocator()
    if miscompiles_bfloat16() and _NO_YNNPACK not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {_NO_YNNPACK}".strip()
    if not training:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if compile_cache:
        _keep_compiled_programs()
