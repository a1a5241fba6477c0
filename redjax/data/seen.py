"""What a model has seen in training and validation, so that no evaluation scores it.

An image is recognised in three ways, none of which depends on its folder or on `data.*` settings:
by its pixels, by its patient, and by its name together with its looks. The last finds a copy that
was resized or compressed. A run stores all three, and a model file only the first.
"""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Self

from redjax.core.digests import digest
from redjax.data.cache import Item
from redjax.data.preparation import LookIndex
from redjax.data.splits import patient_of

# Hex digits of a pixel digest: two sets of a million images share one by chance once in 280 tries.
_DIGITS = 12
_PIXELS, _PATIENT, _LOOK = "pixels:", "patient:", "look:"


@dataclasses.dataclass(frozen=True)
class Seen:
    """Marks, each a prefix and hashes.

    Attributes:
        marks: As `run.json` stores them.
        pattern: The `data.patient_pattern` that found the patients.
    """

    marks: frozenset[str] = frozenset()
    pattern: str | None = None

    @classmethod
    def of(cls, items: Iterable[Item], pattern: str) -> Self:
        marks = set()
        for item in items:
            marks |= {_PIXELS + item.source[:_DIGITS], f"{_LOOK}{digest([item.stem])}:{item.look}"}
            if patient := patient_of(item, pattern):
                marks.add(_PATIENT + digest([patient]))
        return cls(frozenset(marks), pattern)

    @classmethod
    def from_public(cls, text: str) -> Self:
        """Invert `public`."""
        starts = range(0, len(text), _DIGITS)
        return cls(frozenset(_PIXELS + text[start : start + _DIGITS] for start in starts))

    def public(self) -> str:
        """Return what a model file may hold: nothing that can be traced without the very pixels."""
        pixels = (mark.removeprefix(_PIXELS) for mark in self.marks if mark.startswith(_PIXELS))
        return "".join(sorted(pixels))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.marks | other.marks, self.pattern or other.pattern)

    @functools.cached_property
    def _looks(self) -> LookIndex:
        index = LookIndex()
        for mark in sorted(self.marks):
            if mark.startswith(_LOOK):
                _, name, look = mark.split(":")
                index.add(name, int(look), mark)
        return index

    def recognises(self, item: Item, pattern: str) -> bool:
        """Return whether this is an image that was seen, a copy of one, or of the same patient."""
        patients = {patient_of(item, each) for each in (pattern, self.pattern or pattern)}
        return (
            _PIXELS + item.source[:_DIGITS] in self.marks
            or any(_PATIENT + digest([patient]) in self.marks for patient in patients if patient)
            or self._looks.find(digest([item.stem]), item.look) is not None
        )
