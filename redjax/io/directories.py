"""Where a TIFF's directories (IFDs) and their values lie. Exif and MPF have the same structure."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

# The bytes of one value of each type, from 1 (BYTE) to 18 (IFD8).
_SIZES = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8), 1))
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_DIRECTORY_TYPES = 13, 18
# SubIFDs, global parameters, Exif, GPS and interoperability.
_DIRECTORY_TAGS = 330, 400, 34665, 34853, 40965


class Entry(NamedTuple):
    """One tag. Its `count` values lie at `start`: in its own last `field`, if they fit there."""

    tag: int
    type: int
    count: int  # type: ignore[assignment]
    field: int
    start: int

    @property
    def size(self) -> int:
        """The bytes that its values take."""
        return self.count * _SIZES.get(self.type, 0)

    @property
    def leads_to_directories(self) -> bool:
        return self.tag in _DIRECTORY_TAGS or self.type in _DIRECTORY_TYPES


class Directories:
    """The directories of classic TIFF or BigTIFF `data`. Damage raises `struct.error`.

    Attributes:
        order: The byte order, for `struct`.
        pointer: The format of an offset. The first directory's is at `pointer.size`.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.order = "<" if data[:2] == b"II" else ">"
        big = b"+" in data[2:4]
        self.pointer = struct.Struct(self.order + ("Q" if big else "I"))
        self._count = struct.Struct(self.order + ("Q" if big else "H"))
        self._entry = struct.Struct(self.order + ("HHQQ" if big else "HHII"))

    def offset_at(self, position: int) -> int:
        return self.pointer.unpack_from(self._data, position)[0]

    def first(self) -> int:
        return self.offset_at(self.pointer.size)

    def link(self, directory: int) -> int:
        """Where a directory keeps the offset of the next."""
        (count,) = self._count.unpack_from(self._data, directory)
        return directory + self._count.size + count * self._entry.size

    def entries(self, directory: int) -> Iterator[Entry]:
        for start in range(directory + self._count.size, self.link(directory), self._entry.size):
            tag, kind, count, offset = self._entry.unpack_from(self._data, start)
            field = start + self._entry.size - self.pointer.size
            entry = Entry(tag, kind, count, field, field)
            yield entry if entry.size <= self.pointer.size else entry._replace(start=offset)

    def format(self, entry: Entry) -> str:
        """The `struct` format of an entry's values, as unsigned integers."""
        return f"{self.order}{entry.count}{_UNSIGNED[_SIZES[entry.type]]}"

    def values(self, entry: Entry) -> tuple[int, ...]:
        return struct.unpack_from(self.format(entry), self._data, entry.start)

    def walk(self) -> Iterator[int]:
        """The offset of every directory that can be reached, each once."""
        pending, seen = [self.first()], {0}
        while pending:
            if (directory := pending.pop()) in seen or directory >= len(self._data):
                continue
            seen.add(directory)
            yield directory
            pending.append(self.offset_at(self.link(directory)))
            for entry in self.entries(directory):
                if entry.leads_to_directories:
                    pending += self.values(entry)
