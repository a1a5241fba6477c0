"""An orthonormal transform of 8x8 colour blocks, and what photographs look like in it.

A block has 192 modes: mode 64 c + 8 u + v is DCT mode (u, v) of colour axis c. The axes are
brightness, red against blue, and green against both. A grey block has the first 64.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.ops import dct

MODES = 192
COLOUR, DOWN, ACROSS = np.indices((3, 8, 8)).reshape(3, MODES)
IS_MEAN = DOWN + ACROSS == 0

AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# [mode, sample], where a block's samples run over rows, columns and then channels.
BASIS = np.einsum("kc,uy,vx->kuvyxc", AXES, dct.basis(), dct.basis()).reshape(MODES, MODES)
BASIS = BASIS.astype(np.float32)
# The basis for each number of channels.
BASES = {1: np.kron(dct.basis(), dct.basis()).astype(np.float32), 3: BASIS}


def product(a: Array | np.ndarray, b: Array | np.ndarray) -> Array:
    """Rows [..., K] times a matrix [K, M], in true float32.

    The signal is a few grey levels on top of the carrier, and a GPU's default would lose it.
    """
    return jnp.tensordot(a, b, 1, precision=lax.Precision.HIGHEST)


def split(image: Array) -> Array:
    """[..., H, W, C] to blocks [..., H/8, W/8, 64 C]."""
    *batch, h, w, c = image.shape
    blocks = image.reshape(*batch, h // 8, 8, w // 8, 8 * c).swapaxes(-2, -3)
    return blocks.reshape(*batch, h // 8, w // 8, 64 * c)


def join(blocks: Array) -> Array:
    """Invert `split`."""
    *batch, rows, columns, samples = blocks.shape
    image = blocks.reshape(*batch, rows, columns, 8, samples // 8).swapaxes(-2, -3)
    return image.reshape(*batch, 8 * rows, 8 * columns, samples // 64)


def analyse(image: Array) -> Array:
    """RGB [..., H, W, 3] to modes [..., H/8, W/8, 192]."""
    return product(split(image), BASIS.T)


def synthesise(modes: Array) -> Array:
    return join(product(modes, BASIS))


def frequencies(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in 1/32 of a mode: of the modes [192], and of the DCT of the block means.

    They are whole numbers, so that an order that follows them is the same on every machine.
    """
    down, across = np.ogrid[:rows, :columns]
    return 32 * (DOWN + ACROSS) + 16, 32 * down // rows + 32 * across // columns


def typical_size(frequency: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The mean magnitude of a coefficient: a power law fitted to the training photographs."""
    return (np.array([160, 36, 15])[colour] / frequency**1.35).astype(np.float32)
