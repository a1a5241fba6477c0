"""SRM (Fridrich and Kodovský, 2012) and maxSRM (Denemark et al., 2014): 34,671 features.

The thresholds of all three quantisation steps cut a residual into 13 levels. So each run of four
is counted once, and each step's table is a sum over that one.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.detect.features.submodels import TWELFTHS, groups, residual_planes, scans
from redjax.ops.backend import for_each_platform

STEPS = {"q1": 1, "q15": 1.5, "q2": 2}
_THRESHOLDS = np.unique(np.outer(list(STEPS.values()), [0.5, 1.5]))
_LEVELS = 2 * len(_THRESHOLDS) + 1
_EACH = lax.ScatterDimensionNumbers((), (0,), (0,))
# The places of a run that is scanned across, and of its mirror image where that differs.
STRAIGHT = (((0, 0), (0, 1), (0, 2), (0, 3)),)
D2 = ((0, 0), (0, 1), (1, 2), (1, 3)), ((1, 0), (1, 1), (0, 2), (0, 3))


def _pair_classes(step: float) -> np.ndarray:
    """[169, 25]: which pair of values from -2 to 2 each pair of levels becomes."""
    sizes = np.minimum(np.floor(_THRESHOLDS / step + 0.5), 2)
    one = np.equal.outer(np.r_[-sizes[::-1], 0, sizes], np.arange(-2, 3))
    return np.kron(one, one).astype(np.float32)


def _symmetries(linear: bool) -> np.ndarray:
    """[625, classes]: a run counts with its reversal and, if linear, with their negations."""
    bins = np.arange(625).reshape(5, 5, 5, 5)
    first = np.minimum(bins, bins.T)
    if linear:
        first = np.minimum(first, np.flip(first))
        first[2, 2, 2, 2] = -1  # The authors put the run of zeros first.
    return np.equal.outer(first.ravel(), np.unique(first)).astype(np.float32)


def _count(levels: Array, weights: Array | None, axis: int, border: int, runs: tuple) -> Array:
    """Count the runs of four along one axis, for each group of residuals with this border.

    Args:
        levels: The quantised residuals and their negations [60, H, W], from 0 to 12.
        weights: What each pixel [H, W] counts, or None for 1. A run counts as its largest.

    Returns:
        Tables [groups, 169, 169], by the first two levels of a run and by its last two.
    """
    owners, members = scans(axis, border)
    _, h, w = levels.shape
    # On flat planes every shift is one slice, which XLA vectorises. Runs that wrap weigh nothing.
    levels, inside = (
        levels.reshape(-1, h * w),
        np.pad(np.ones((h, w))[2 * border :, 2 * border :], border),
    )

    def shifted(plane: Any, run: tuple) -> list[Array]:
        offsets = np.array(run) @ ([w, 1] if axis else [1, w])
        return [plane[offset : h * w - offsets.max() + offset] for offset in offsets]

    def votes_of(run: tuple) -> Array:
        valid = jnp.asarray(np.all(shifted(inside.ravel(), run), 0), jnp.float32)
        if weights is None:
            return valid
        return valid * functools.reduce(jnp.maximum, shifted(weights.ravel(), run))

    votes = list(map(votes_of, runs))

    def codes_of(scan: tuple[Array, Array]) -> list[Array]:
        row, plane = scan
        return [
            functools.reduce(lambda a, b: a * _LEVELS + b, shifted(plane, r), row) for r in runs
        ]

    def add(counts: Array, codes: list[Array]) -> Array:
        for code, vote in zip(codes, votes, strict=True):
            places, each = code.reshape(-1, 1), jnp.broadcast_to(vote, code.shape).ravel()
            counts = lax.scatter_add(counts, places, each, _EACH, mode="promise_in_bounds")
        return counts

    def least(own: Array) -> Array:
        return functools.reduce(jnp.minimum, [levels[number] for number in own])

    rows = np.unique(owners, return_inverse=True)[1].astype(np.int32)
    empty = jnp.zeros((rows.max() + 1) * _LEVELS**4)

    def scan_by_scan() -> Array:
        # These are three loops because XLA would fuse them into one that a CPU cannot vectorise.
        codes = lax.map(codes_of, (rows, lax.map(least, members)))
        return lax.scan(lambda counts, codes: (add(counts, codes), None), empty, codes)[0]

    def all_at_once() -> Array:
        minima = jax.vmap(least)(jnp.asarray(members))
        return add(empty, jax.vmap(codes_of)((jnp.asarray(rows), minima)))

    counts = for_each_platform(scan_by_scan, all_at_once)
    return counts.reshape(-1, _LEVELS**2, _LEVELS**2)


@functools.partial(jax.jit, static_argnames=("steps", "runs"))
def submodels(
    image: Array,
    weights: Array | None = None,
    steps: Sequence[str] = tuple(STEPS),
    runs: tuple = STRAIGHT,
) -> dict[str, Array]:
    """The submodels of an image [H, W], under the names and in the bin order of the authors' code.

    Args:
        image: In grey levels.
        weights: For maxSRM, each pixel's probability [H, W] of a change.
        steps: Names from `STEPS`. SRMQ1 has `q1` alone.
        runs: `STRAIGHT`, or `D2`.
    """
    planes = residual_planes(image)
    sizes = sum((jnp.abs(planes) >= TWELFTHS * t).astype(jnp.int8) for t in _THRESHOLDS)
    signed = jnp.where(planes < 0, -sizes, sizes)
    levels = jnp.concatenate([signed, -signed]) + len(_THRESHOLDS)
    classes = np.array([_pair_classes(STEPS[step]) for step in steps])
    parts: dict[str, list[Array]] = {}
    for border in (1, 2):
        tables = jnp.zeros(())
        for axis in (0, 1):
            counts = _count(levels, weights, axis, border, runs)
            table = jnp.einsum("gab,qbd,qac->qgcd", counts, classes, classes, precision="highest")
            table = table.reshape(*table.shape[:2], -1)
            tables += table / jnp.maximum(table.sum(-1, keepdims=True), 1e-30)
        linear, minmax = (
            jnp.dot(tables, scale * _symmetries(scale == 1), precision="highest")
            for scale in (1, 2)
        )
        for number, group in enumerate(g for g in groups() if g.border == border):
            for index, step in enumerate(steps):
                if step != "q15" or not group.submodel.startswith("s1"):
                    merged = (linear if group.is_linear else minmax)[index, number]
                    parts.setdefault(f"{group.submodel}_{step}", []).append(merged)
    return {name: jnp.concatenate(halves) for name, halves in parts.items()}


def features(image: Array, *arguments: Array, **options: tuple) -> Array:
    """`submodels` as one vector, in the order of their names."""
    return jnp.concatenate(jax.tree.leaves(submodels(image, *arguments, **options)))
