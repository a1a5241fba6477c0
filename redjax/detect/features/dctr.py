"""DCTR (Holub and Fridrich, 2015): 8,000 histogram bins of the undecimated DCT."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.io.jpeg import standard_tables
from redjax.ops import dct
from redjax.ops.conv import residuals

# The paper's T: quantised magnitudes above it share its bin.
_LARGEST = 4
# Counts are summed in the four bytes of one integer, over so many blocks at a time.
_BLOCKS = 255
# On the grid, values lie exactly on a threshold. Float32 must not decide which way they round.
_TIE = 3e-5


def _step(table: Array) -> Array:
    """The quantisation step for the libjpeg quality whose table is nearest to `table`."""
    distances = jnp.abs(standard_tables()[:, 0] - table.reshape(1, -1).astype(jnp.float32)).sum(1)
    quality = distances.argmin() + 1
    return jnp.where(quality < 50, 400 / quality, 16 - quality / 6.25).clip(0.2, 100)


@jax.jit
def features(image: Array, table: Array) -> Array:
    """The features, in the authors' order, of a decompressed JPEG [H, W] and its table [8, 8]."""
    h, w = image.shape
    modes = np.einsum("uy,vx->yxuv", dct.basis(), dct.basis()).reshape(8, 8, 1, 64)
    kernel = modes.astype(np.float32) / _step(table)
    rows, spans = -(-(h - 7) // 8), -(-(w - 7) // (8 * _BLOCKS))
    width = -(-(w - 7) // (8 * spans)) * 8 * spans
    padded = jnp.pad(image - 128, ((0, 8 * rows + 7 - h), (0, width + 7 - w)))
    down, across = (np.arange(n) < side - 7 for n, side in ((8 * rows, h), (width, w)))
    shifts = 8 * np.arange(_LARGEST, dtype=np.uint32)

    def add(counts: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        strip = lax.dynamic_slice_in_dim(padded, 8 * row[0], 15)
        sizes = jnp.abs(residuals(strip[None, ..., None], kernel)[0])
        packed = sum(
            jnp.where(sizes >= level + 0.5 - _TIE, np.uint32(1) << shift, np.uint32(0))
            for level, shift in enumerate(shifts)
        )
        packed = jnp.where(row[1][:, None, None] & across[None, :, None], packed, 0)
        blocks = jnp.unstack(packed.reshape(8, spans, -1, 8 * 64), axis=2)
        sums = sum(blocks) if len(blocks) <= 32 else jnp.stack(blocks).sum(0)
        return counts + (jnp.expand_dims(sums, 0) >> shifts[:, None, None, None] & 255).sum(2), None

    start = jnp.zeros((_LARGEST, 8, 8 * 64), jnp.uint32)
    at_least, _ = lax.scan(add, start, (jnp.arange(rows), jnp.asarray(down.reshape(rows, 8))))
    totals = np.outer(down.reshape(-1, 8).sum(0), across.reshape(-1, 8).sum(0))[None, ..., None]
    at_least = jnp.concatenate(
        [np.broadcast_to(totals, (1, 8, 8, 64)), at_least.reshape(-1, 8, 8, 64).astype("int32")]
    )
    counts = -jnp.diff(at_least, axis=0, append=0).astype(jnp.float32)
    fold = np.equal.outer(np.minimum(np.arange(8), 8 - np.arange(8)), np.arange(5)).astype("f")
    histograms = jnp.einsum("byxm,yi,xj->mijb", counts, fold, fold, precision="highest")
    return (histograms / histograms.sum(-1, keepdims=True)).ravel()
