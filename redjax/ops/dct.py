"""The DCT of JPEG.

Coefficients are laid out like pixels: mode (u, v) of block (i, j) is at [8i + u, 8j + v].
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The inverse transform of libjpeg's default decoder, [position, frequency], in its 13-bit fixed
# point. The other four positions are these mirrored, with the odd frequencies negated.
_FIXED_HALF = np.array(
    [
        [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
        [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
        [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
        [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
    ]
)
_FIXED = np.vstack([_FIXED_HALF, _FIXED_HALF[::-1] * (-1) ** np.arange(8)]).astype(np.int32)


def basis(size: int = 8) -> np.ndarray:
    """The orthonormal DCT-II matrix [frequency, position]."""
    frequency, position = np.ogrid[:size, :size]
    matrix = np.sqrt(2 / size) * np.cos(np.pi * frequency * (position + 0.5) / size)
    matrix[0] /= np.sqrt(2)
    return matrix


def tiled(table: Array, shape: tuple[int, ...]) -> Array:
    """Repeat a table [8, 8] over a plane of `shape`."""
    return jnp.tile(table, (shape[0] // 8, shape[1] // 8))


def decompress(coefficients: Array, table: Array) -> Array:
    """Quantised coefficients [H, W] to float32 pixels on 0..255, neither rounded nor clipped."""
    h, w = coefficients.shape
    matrix = basis().astype(np.float32)
    values = coefficients.astype(jnp.float32) * tiled(table.astype(jnp.float32), (h, w))
    blocks = values.reshape(h // 8, 8, w // 8, 8).swapaxes(1, 2).reshape(-1, 64)
    pixels = jnp.dot(blocks, np.kron(matrix, matrix), precision=lax.Precision.HIGHEST)
    return pixels.reshape(h // 8, w // 8, 8, 8).swapaxes(1, 2).reshape(h, w) + 128


def _in_blocks(matrix: np.ndarray, images: Array) -> Array:
    """A matrix [8, 8] applied down and across each block of images [N, H, W, C]."""
    _, _, w, c = images.shape
    exact, rows = lax.Precision.HIGHEST, images.reshape(-1, 8, w * c)
    x = jnp.matmul(jnp.broadcast_to(matrix, (len(rows), 8, 8)), rows, precision=exact)
    if c < 8:  # Too few channels to fill a vector.
        x = jnp.matmul(
            x.reshape(-1, 8 * c), np.kron(matrix.T, np.eye(c, dtype="f")), precision=exact
        )
        return x.reshape(images.shape)
    x = x.reshape(-1, 8, c)
    return jnp.reshape(
        sum(matrix[None, :, n, None] * x[:, None, n] for n in range(8)), images.shape
    )


@jax.custom_vjp
def transform(images: Array) -> Array:
    """The block DCT of each channel of images [N, H, W, C]."""
    return _in_blocks(basis().astype(np.float32), images)


# The gradient of an orthonormal transform is its inverse.
transform.defvjp(
    lambda images: (transform(images), None),
    lambda _, cotangent: (_in_blocks(basis().T.astype(np.float32), cotangent),),
)


def quantise(pixels: Array, table: Array) -> Array:
    """Invert `decompress`."""
    modes = transform(pixels[None, ..., None] - 128)[0, ..., 0]
    return jnp.round(modes / tiled(table.astype(jnp.float32), pixels.shape))


def decode(coefficients: Array, table: Array) -> Array:
    """Quantised coefficients [H, W] to the very pixels that libjpeg gives, as int32."""
    x = coefficients.astype(jnp.int32) * tiled(table.astype(jnp.int32), coefficients.shape)
    for shift in (11, 18):
        blocks = x.reshape(-1, 8, x.shape[1])
        total = sum(_FIXED[None, :, u, None] * blocks[:, u, None] for u in range(8))
        x = jnp.right_shift(total + (1 << shift - 1), shift).reshape(x.shape).T
    return jnp.clip(x + 128, 0, 255)
