"""The structure of the spatial rich model (Fridrich and Kodovský, 2012), which PSRM shares.

A residual is the minimum over a set of `srm_kernels`, or over their negations, which gives the
negated maximum. A linear residual is a set of one. A group pools scans of such residuals.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.filters import srm_kernels

# Every normalised kernel is whole in twelfths, so that residuals are exact.
TWELFTHS = 12
_KERNELS = np.rint(TWELFTHS * srm_kernels())
# Sets of directions, counted clockwise from the right. `h` and `v` scan along and across them.
_DIRECTIONAL = {
    "22hv": (0, 4),
    "24": (0, 6),
    "34hv": (0, 4, 6),
    "41": (0, 2, 4, 6),
    "34": (0, 6, 7),
    "48hv": (0, 5, 6, 7),
    "54": (0, 1, 5, 6, 7),
}
_AXIAL = {"21": (0, 2), "41": (0, 1, 2, 3), "32": (0, 1, 2), "24hv": (0, 1)}
_EDGES = {"24": (0, 1), "22hv": (0, 2), "41": (0, 1, 2, 3)}


class Family(NamedTuple):
    """Kernels from number `first` on: their minmax sets, and the linear ones along each axis."""

    first: int
    sets: dict[str, tuple[int, ...]]
    linear: str
    across: tuple[int, ...]
    down: tuple[int, ...]


_FAMILIES = {
    "s1": Family(0, _DIRECTIONAL, "14", (0,), (6,)),
    "s2": Family(8, _AXIAL, "12", (0,), (2,)),
    "s3": Family(17, _DIRECTIONAL, "14", (0,), (6,)),
    "s3x3": Family(13, _EDGES, "14", (0, 2), (1, 3)),
    "s5x5": Family(26, _EDGES, "14", (0, 2), (1, 3)),
}
_SQUARES = 12, 25
_FIRST_WIDE = 17


class Group(NamedTuple):
    """The sets of kernels that are scanned across, and those that are scanned down."""

    submodel: str
    across: frozenset[frozenset[int]]
    down: frozenset[frozenset[int]]

    @property
    def is_linear(self) -> bool:
        return "spam" in self.submodel

    @property
    def border(self) -> int:
        return 1 + (min(map(min, self.across)) >= _FIRST_WIDE)


def _moved(sets: frozenset, move: Callable[[np.ndarray], np.ndarray]) -> frozenset:
    """The sets of the kernels that these become, when each is flipped or transposed."""

    def number(kernel: int) -> int:
        return int(np.all(move(_KERNELS[kernel]) == _KERNELS, (1, 2)).argmax())

    return frozenset(frozenset(map(number, members)) for members in sets)


def _minmax_groups(name: str, members: frozenset[int]) -> list[Group]:
    mirrored = frozenset([members])
    for flip in (np.flipud, np.fliplr):
        mirrored |= _moved(mirrored, flip)
    turned = _moved(mirrored, np.transpose)
    if not name.endswith("hv"):
        return [Group(name, mirrored | turned, mirrored | turned)]
    return [Group(name[:-2] + "h", mirrored, turned), Group(name[:-2] + "v", turned, mirrored)]


@functools.cache
def groups() -> list[Group]:
    """One for each minmax submodel, and two in a row for each linear one."""

    def singles(first: int, *numbers: int) -> frozenset:
        return frozenset(frozenset([first + number]) for number in numbers)

    result = []
    for prefix, family in _FAMILIES.items():
        for name, members in family.sets.items():
            kernels = frozenset(family.first + member for member in members)
            result += _minmax_groups(f"{prefix}_minmax{name}", kernels)
        across, down = singles(family.first, *family.across), singles(family.first, *family.down)
        name = f"{prefix}_spam{family.linear}hv"
        result += [Group(name, across, down), Group(name, down, across)]
    return result + [Group("s35_spam11", singles(n, 0), singles(n, 0)) for n in _SQUARES]


def scans(axis: int, border: int) -> tuple[np.ndarray, np.ndarray]:
    """For the scans along one axis with one border: each one's group [S], and residuals [S, 5].

    A residual's number is its kernel's, plus 30 if it is negated. Short sets repeat themselves.
    """
    rows = [
        [number, *np.resize(sorted(members), 5) + len(_KERNELS) * negated]
        for number, group in enumerate(groups())
        if group.border == border
        for members in sorted((group.down, group.across)[axis], key=sorted)
        for negated in range(1 if group.is_linear else 2)
    ]
    table = np.array(rows, np.int32)
    return table[:, 0], table[:, 1:]


def residual_planes(image: Array) -> Array:
    """The 30 residuals [30, H, W] of an image, in twelfths. Their borders are not valid."""
    h, w = image.shape
    padded = jnp.pad(image.astype(jnp.float32), 2)
    return jnp.stack(
        [
            sum(k[i, j] * padded[i : i + h, j : j + w] for i, j in np.argwhere(k).tolist())
            for k in _KERNELS
        ]
    )
