"""Fixed filters on single planes, in true float32 on every backend."""

import functools
import operator
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from jax import Array, lax

# An array on the device or on the host, for code that gives back the kind it was given.
Values = TypeVar("Values", Array, np.ndarray)


def correlate(x: Array, taps: Sequence[float] | np.ndarray, axis: int) -> Array:
    """Correlate one axis with `taps`, keeping the valid part.

    A sum of shifted slices fuses into one vectorised loop; a one-channel convolution does not.
    """
    size = x.shape[axis] - len(taps) + 1
    terms = [
        float(tap) * lax.slice_in_dim(x, start, start + size, axis=axis)
        for start, tap in enumerate(taps)
        if tap
    ]
    return functools.reduce(operator.add, terms)


def separable(x: Array, down: np.ndarray, across: np.ndarray) -> Array:
    """Correlate x [..., H, W] with the outer product of two filters, keeping the valid part."""
    return correlate(correlate(x, down, -2), across, -1)


def box_mean(x: Array, size: int) -> Array:
    """The means of x [..., H, W] over squares of `size`, keeping the valid part."""
    return separable(x, np.ones(size), np.full(size, size**-2))


def derivative_kernels(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Binomial derivatives [down, across, size, size] of unit norm, and their total orders."""
    power = np.polynomial.polynomial.polypow
    taps = np.array(
        [np.convolve(power([1, -1], n), power([1, 1], size - 1 - n)) for n in range(size)]
    )
    taps /= np.linalg.norm(taps, axis=1, keepdims=True)
    return np.einsum("uy,vx->uvyx", taps, taps), np.add.outer(range(size), range(size))


def srm_kernels() -> np.ndarray:
    """The 30 residual kernels [30, 5, 5] of Fridrich and Kodovský's rich model, normalised.

    In order: 8 of first order, 4 of second, KB, its 4 edges (these 17 fit in 3x3), then 8 of
    third order, KV and its 4 edges.
    """
    directions = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]

    def lines(taps: dict[int, int], count: int) -> list[np.ndarray]:
        kernels = np.zeros((count, 5, 5))
        for kernel, (dy, dx) in zip(kernels, directions, strict=False):
            for distance, tap in taps.items():
                kernel[2 + distance * dy, 2 + distance * dx] = tap / -taps[0]
        return list(kernels)

    def with_edges(square: np.ndarray) -> list[np.ndarray]:
        edge = square * (np.arange(5) <= 2)[:, None]
        return [square, *(np.rot90(edge, turns) for turns in range(4))]

    second = np.array([0, 1, -2, 1, 0])
    quarter = np.array([[-1, 2, -2], [2, -6, 8], [-2, 8, -12]])
    kernels = [
        *lines({0: -1, 1: 1}, 8),
        *lines({-1: 1, 0: -2, 1: 1}, 4),
        *with_edges(-np.outer(second, second) / 4),
        *lines({-1: 1, 0: -3, 1: 3, 2: -1}, 8),
        *with_edges(np.pad(quarter, (0, 2), "reflect") / 12),
    ]
    return np.array(kernels, np.float32)
