"""3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016. Every
transform is one matrix product over the leading axis, which is what XLA runs best on a CPU.
The error is about 1e-5 of the output's spread, so the transforms need float32.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array


def _transforms() -> tuple[np.ndarray, ...]:
    """The input, kernel and output transforms for the points 0, ±1, ±2 and infinity."""
    points = np.array([0.0, 1, -1, 2, -2])

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    sides = np.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4).T
    return tuple(np.kron(side, side).astype(np.float32) for side in sides)


_INPUT, _KERNEL, _OUTPUT = _transforms()


def _pad_to_tiles(x: Array, margin: int) -> Array:
    _, h, w, _ = x.shape
    return jnp.pad(x, ((0, 0), (margin, margin + -h % 4), (margin, margin + -w % 4), (0, 0)))


def _input_tiles(x: Array) -> Array:
    """[N, H, W, C] to transformed overlapping 6x6 tiles [36, tiles, C]."""
    padded = _pad_to_tiles(x, margin=1)
    _, h, w, c = padded.shape
    taps = [padded[:, i : i + h - 5 : 4, j : j + w - 5 : 4] for i in range(6) for j in range(6)]
    return (_INPUT @ jnp.stack(taps).reshape(36, -1)).reshape(36, -1, c)


def convolve(x: Array, kernel: Array) -> Array:
    """Correlate x [N, H, W, I] with kernel [3, 3, I, O], zero-padded to the same size."""
    n, h, w, _ = x.shape
    rows, columns = -(-h // 4), -(-w // 4)
    weights = (_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])
    tiles = _OUTPUT @ (_input_tiles(x) @ weights).reshape(36, -1)
    tiles = tiles.reshape(4, 4, n, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return tiles.reshape(n, 4 * rows, 4 * columns, -1)[:, :h, :w]


def kernel_gradient(x: Array, cotangent: Array) -> Array:
    """The gradient [3, 3, I, O] of `convolve`, given its output's cotangent [N, H, W, O]."""
    padded = _pad_to_tiles(cotangent, margin=0)
    n, h, w, c = padded.shape
    tiles = padded.reshape(n, h // 4, 4, w // 4, 4, c).transpose(2, 4, 0, 1, 3, 5)
    tiles = (_OUTPUT.T @ tiles.reshape(16, -1)).reshape(36, -1, c)
    weights = _input_tiles(x).swapaxes(1, 2) @ tiles
    return (_KERNEL.T @ weights.reshape(36, -1)).reshape(3, 3, -1, c)
