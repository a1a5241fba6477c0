"""What there is to scan: files, the images in folders and in zip files, and bytes."""

import functools
import io
import os
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from redjax.core.parallel import in_shard
from redjax.io import files, formats
from redjax.io.image import MAX_BYTES, ImageError, UnsupportedError

# A study in a zip of studies in a zip of patients is as deep as real archives go.
MOST_DEPTH = 3
MOST_MEMBERS = 100_000
# Images shrink a few times, and masks more. A zip bomb shrinks a thousand times at each level.
_EXPANSION, _SPARE_BYTES = 100, 100_000_000
_ZIP = b"PK\3\4"
_ENCRYPTED = 1


class Item(NamedTuple):
    """One file to scan.

    Attributes:
        name: Its path. In a zip file, that is `archive.zip!member`.
        read: Gives its bytes, or raises the reason why they cannot be had.
        stamp: Changes when the file does. It is empty if that cannot be told.
    """

    name: str
    read: Callable[[], bytes]
    stamp: str = ""


def _failed(name: str, error: Exception) -> Item:
    def read() -> bytes:
        raise error

    return Item(name, read)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class _Allowance:
    """What a zip file, with all those inside it, may still expand to."""

    def __init__(self, size: int) -> None:
        self._limit = min(_SPARE_BYTES + _EXPANSION * size, MAX_BYTES)
        self._bytes = self._members = 0

    def take(self, members: Sequence[zipfile.ZipInfo]) -> None:
        """Go by the stated sizes: no more than those is ever unpacked."""
        self._bytes += sum(member.file_size for member in members)
        self._members += len(members)
        if self._members > MOST_MEMBERS:
            raise ImageError(f"it holds {self._members:,} files, and the limit is {MOST_MEMBERS:,}")
        if self._bytes > self._limit:
            raise ImageError(
                f"it expands to {self._bytes:,} bytes, and the limit is {self._limit:,}"
            )


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, size: int) -> bytes:
    if member.flag_bits & _ENCRYPTED:
        raise UnsupportedError("it is encrypted")
    # zipfile unpacks the other methods without any limit.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnsupportedError("its zip file uses another method than Deflate")
    with archive.open(member) as file:
        return file.read(size)


class Sources:
    """Lists the items of a scan, in name order, and counts the files that it passes over."""

    def __init__(
        self, inputs: Sequence[Path | bytes], shard: str | None = None, own: Collection[Path] = ()
    ) -> None:
        """`own` are the files and folders that the scan itself writes."""
        self._inputs, self._taken = inputs, in_shard(shard)
        self._own = tuple(os.path.realpath(path) + os.sep for path in own)
        self.passed_over = self.left_to_others = 0

    def __iter__(self) -> Iterator[Item]:
        for number, source in enumerate(self._inputs, 1):
            if isinstance(source, Path):
                yield from self._folder(source) if os.path.isdir(source) else self._file(source)  # noqa: PTH112
            elif self._is_ours(name := f"<bytes {number}>"):
                if source.startswith(_ZIP):
                    yield from self._members(name, io.BytesIO(source), "", _Allowance(len(source)))
                else:
                    yield Item(name, functools.partial(bytes, source))

    def _is_ours(self, name: str) -> bool:
        ours = self._taken(name)
        self.left_to_others += not ours
        return ours

    def _folder(self, folder: Path) -> Iterator[Item]:
        failures: list[OSError] = []
        for path in files.walk(folder, failures.append, hidden=True):
            if not (self._own and (os.path.realpath(path) + os.sep).startswith(self._own)):
                # Names below the folder, so that hosts may mount it in different places.
                yield from self._file(path, path.relative_to(folder).as_posix())
        for error in failures:
            yield _failed(str(error.filename or folder), error)

    def _file(self, path: Path, found_as: str | None = None) -> Iterator[Item]:
        """A file that the user named is scanned whatever it is."""
        if not self._is_ours(found_as or path.name):
            return
        try:
            stamp, start = _stamp(path), b""
            if path.is_file():  # Opening a pipe would wait for ever.
                with path.open("rb") as file:
                    start = file.read(formats.SIGNATURE_BYTES)
        except OSError as error:
            yield _failed(str(path), error)
            return
        if start.startswith(_ZIP) and not formats.is_image(start) and not formats.named_as(path):
            yield from self._members(str(path), path, stamp, _Allowance(path.stat().st_size))
        elif not found_as or formats.is_image(start) or _is_named_as_image(path):
            yield Item(str(path), functools.partial(formats.read_bytes, path), stamp)
        else:
            self.passed_over += 1

    def _members(
        self,
        name: str,
        source: Path | io.BytesIO,
        stamp: str,
        allowance: _Allowance,
        depth: int = 1,
    ) -> Iterator[Item]:
        """The images in a zip file. Its items keep it open for as long as they live."""
        try:
            if depth > MOST_DEPTH:
                raise ImageError(f"it lies within {MOST_DEPTH} zip files, which is the limit")
            archive = zipfile.ZipFile(source)
            members = [
                member for member in archive.infolist() if member.file_size or not member.is_dir()
            ]
            allowance.take(members)
        except Exception as error:  # zipfile has many kinds of exception for damage.
            known = isinstance(error, ImageError | OSError)
            yield _failed(
                name, error if known else ImageError(f"it is a damaged zip file ({error})")
            )
            return
        seen: set[str] = set()
        for member in sorted(members, key=lambda member: member.filename):
            inner = f"{name}!{member.filename}"
            seen.add(
                inner := inner if inner not in seen else f"{inner} (at {member.header_offset})"
            )
            read = functools.partial(_unpack, archive, member, member.file_size)
            try:
                start = _unpack(archive, member, formats.SIGNATURE_BYTES)
                is_image = formats.is_image(start) or _is_named_as_image(Path(member.filename))
                nested = io.BytesIO(read()) if start.startswith(_ZIP) and not is_image else None
            except Exception as error:
                yield _failed(inner, error)
                continue
            if nested:
                yield from self._members(inner, nested, stamp, allowance, depth + 1)
            elif is_image:
                yield Item(inner, read, stamp)
            else:
                self.passed_over += 1


def _is_named_as_image(path: Path) -> bool:
    """A hidden file with such a name is mostly a file manager's note on the image."""
    return bool(formats.named_as(path)) and not path.name.startswith(".")
