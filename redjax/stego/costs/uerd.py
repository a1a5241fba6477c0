"""UERD: Guo, Ni, Su, Tang and Shi, "Using Statistical Image Model for JPEG Steganography", 2015."""

import jax.numpy as jnp
from jax import Array

from redjax.ops import dct
from redjax.ops.filters import box_mean
from redjax.stego.cover import WET, Cover

REACH = 8


def cost(cover: Cover) -> Array:
    """UERD's cost [H, W]: a mode's step over the AC energy in and around its block."""
    assert cover.table is not None
    h, w = cover.values.shape
    table = cover.table.astype(jnp.float32)
    amplitudes = jnp.abs(cover.values) * dct.tiled(table.at[0, 0].set(0), (h, w))
    energy = amplitudes.reshape(h // 8, 8, w // 8, 8).sum((1, 3))
    around = (3 * energy + 9 * box_mean(cover.mirror(energy, 1, cell=8), 3)) / 4
    steps = table.at[0, 0].set((table[0, 1] + table[1, 0]) / 2)
    return jnp.minimum(steps[None, :, None] / around[:, None, :, None], WET).reshape(h, w)
