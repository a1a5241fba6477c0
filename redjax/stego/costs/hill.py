"""HILL: Li, Wang, Huang and Li, "A New Cost Function for Spatial Image Steganography", 2014."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops.filters import box_mean, separable
from redjax.stego.cover import Cover

REACH = 1 + 1 + 7
_SECOND_DIFFERENCE = np.array([1, -2, 1]) / 2


def cost(cover: Cover) -> Array:
    """HILL's cost [H, W]."""
    residual = separable(cover.mirror(cover.values, REACH), _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    texture = box_mean(jnp.abs(residual), 3)
    return box_mean(1 / jnp.maximum(texture, np.finfo(np.float32).eps), 15)
