"""Finding images, and writing files so that none is ever left half written."""

import contextlib
import os
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from redjax.io.formats import looks_like_image


def _fail(error: OSError) -> None:
    raise error


def walk(
    folder: Path, on_error: Callable[[OSError], object] = _fail, hidden: bool = False
) -> Iterator[Path]:
    """The regular files in and below `folder`, in name order, and not `hidden` ones by default.

    Links are followed once. A folder that cannot be listed goes to `on_error`, and so does a
    link that leads nowhere: it may stand for a whole share that is not mounted.
    """

    def shown(names: list[str]) -> list[str]:
        return sorted(name for name in names if hidden or not name.startswith("."))

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = shown(folders)
        for name in shown(names):
            path = Path(parent, name)
            try:
                is_regular = stat.S_ISREG(path.stat().st_mode)
            except OSError as error:
                on_error(_broken_link(path, error) if os.path.islink(path) else error)  # noqa: PTH114
                continue
            if is_regular:
                yield path


def _broken_link(path: Path, error: OSError) -> OSError:
    reason = f"it is a link to {path.readlink()}, which cannot be reached ({error.strerror})"
    return OSError(error.errno, reason, str(path))


def find_images(
    folder: Path, on_error: Callable[[OSError], object] = _fail, hidden: bool = False
) -> Iterator[Path]:
    """The images that `walk` finds. Stray files are passed over."""
    return filter(looks_like_image, walk(folder, on_error, hidden))


def refuse_existing(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise FileExistsError(f"{path} exists already: choose another name, or add --force")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put `path` in the message of any failure to write, which would otherwise name no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def check_writable(path: Path) -> None:
    """Fail now, and not after the work, if no file can be made beside `path`."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    with naming(path):
        tempfile.TemporaryFile(dir=folder).close()


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file whole or not at all, making its folder if need be."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with naming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(data)
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def sole_writer(folder: Path, name: str = ".lock") -> Iterator[None]:
    """Make `folder`, and refuse a second process that wants to write there."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / name).acquire(blocking=False)
    except filelock.Timeout:
        raise OSError(f"{folder} is in use by another redjax process") from None
    with lock:
        yield
