"""What checks take, and what they give."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from redjax.data.planes import Plane
from redjax.io.image import Image
from redjax.io.structure.layout import Region
from redjax.report.rows import CERTAIN

Kind = Literal[
    "archive", "program", "script", "document", "picture", "text", "random", "data", "embedding"
]


class File(NamedTuple):
    """A file's bytes, and where each of them belongs."""

    data: bytes
    regions: Sequence[Region]


class Frame(NamedTuple):
    """One decoded frame of `total`, numbered from 1. A JPEG file also has its `coefficients`."""

    image: Image
    number: int = 1
    total: int = 1
    coefficients: Sequence[Plane] = ()


@dataclasses.dataclass(frozen=True)
class Finding:
    """Something that ordinary files do not show.

    Attributes:
        detail: What and where, in words. It never quotes the data, which may be a patient's.
        kind: What the data is. `embedding` is a statistical trace, with no data to show.
        offset: Where in the file the data lies, or the part that it was unpacked from.
        size: How many bytes it has, or an estimate.
        data: The data itself, where it can be had.
        score: `CERTAIN`, or the strength of a statistical trace.
    """

    detail: str
    kind: Kind
    offset: int | None = None
    size: int | None = None
    data: bytes | memoryview | None = dataclasses.field(default=None, repr=False)
    score: float = CERTAIN


class Doubt(NamedTuple):
    """Why a file cannot be called clean, though nothing was found."""

    reason: str


Outcomes = Iterator[Finding | Doubt]
