"""Replacing parts of a file, and keeping every other byte."""

import bisect
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    """The bytes that take the place of `start:stop` in a file."""

    start: int
    stop: int
    content: bytes

    @property
    def growth(self) -> int:
        return len(self.content) - (self.stop - self.start)


def overwrite(start: int, content: bytes) -> Edit:
    """An edit that moves nothing."""
    return Edit(start, start + len(content), content)


def edited(data: bytes, edits: Iterable[Edit]) -> bytes:
    """The file `data` after `edits`, which may come in any order."""
    view, position = memoryview(data), 0
    parts: list[bytes | memoryview] = []
    for start, stop, content in sorted(edits):
        if start < position:
            raise ValueError("two of its parts share the same bytes")
        parts += view[position:start], content
        position = stop
    return b"".join([*parts, view[position:]])


def relocation(edits: Iterable[Edit]) -> Callable[[int], int]:
    """A function from a byte's offset before `edits` to its offset after them."""
    ordered = sorted(edits)
    stops = [edit.stop for edit in ordered]
    shifts = [0, *itertools.accumulate(edit.growth for edit in ordered)]
    return lambda offset: offset + shifts[bisect.bisect_right(stops, offset)]
