"""Damage to a container [H, W, 3] on 0..255. An attack takes a key, the image and a strength."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from redjax.hiding.format import blocks
from redjax.io import jpeg as codec
from redjax.ops import dct

CENTRE = 0


def gaussian_noise(key: Array, image: Array, sigma: ArrayLike) -> Array:
    """Sigma is in grey levels."""
    return image + sigma * jax.random.normal(key, image.shape)


def salt_and_pepper(key: Array, image: Array, density: ArrayLike) -> Array:
    """Set that share of the samples to 0 or 255, each channel by itself."""
    draw = jax.random.uniform(key, image.shape)
    return jnp.where(draw < density, 255.0 * (2 * draw < density), image)


def mask(key: Array, image: Array, quadrants: ArrayLike) -> Array:
    """Set the quadrants whose bits are set to zero, counting by rows; or else the `CENTRE`."""
    h, w, _ = image.shape
    rows, columns = 4 * np.arange(h)[:, None] // h, 4 * np.arange(w) // w
    chosen = jnp.right_shift(jnp.int32(quadrants), rows // 2 * 2 + columns // 2) % 2 == 1
    middle = np.isin(rows, (1, 2)) & np.isin(columns, (1, 2))
    return jnp.where(jnp.where(quadrants == CENTRE, middle, chosen)[..., None], 0, image)


def pca(key: Array, image: Array, rank: ArrayLike) -> Array:
    """Keep each channel's `rank` largest singular values."""
    left, values, right = jnp.linalg.svd(jnp.moveaxis(image, -1, 0), full_matrices=False)
    values = values * (jnp.arange(values.shape[-1]) < rank)
    return jnp.moveaxis(blocks.product(left * values[:, None], right), 0, -1)


_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


def simulated_jpeg(key: Array, image: Array, quality: ArrayLike) -> Array:
    """JPEG at 4:2:0 on the device, for training. The sides must be multiples of 16."""
    h, w, _ = image.shape
    tables = jnp.asarray(codec.standard_tables())[jnp.int32(quality) - 1]
    basis = np.kron(dct.basis(), dct.basis())

    def quantise(plane: Array, table: Array) -> Array:
        modes = blocks.product(blocks.split(plane[..., None]), basis.T)
        return blocks.join(blocks.product((modes / table).round() * table, basis))[..., 0]

    def colour(plane: Array) -> Array:
        small = quantise(plane.reshape(h // 2, 2, w // 2, 2).mean((1, 3)), tables[1])
        return jax.image.resize(small, (h, w), "linear")

    y, cb, cr = jnp.moveaxis(blocks.product(image - 128, _YCBCR.T), -1, 0)
    planes = jnp.stack([quantise(y, tables[0]), colour(cb), colour(cr)], -1)
    return blocks.product(planes, np.linalg.inv(_YCBCR).T) + 128


class Attack(NamedTuple):
    """An attack, and how training uses it.

    Attributes:
        function: Runs under `jit` and `vmap`.
        training: The range that training draws strengths from.
        whole: Strengths are whole numbers, drawn evenly. Others are drawn evenly in the logarithm.
    """

    function: Callable[[Array, Array, ArrayLike], Array]
    training: tuple[float, float]
    whole: bool = False


ATTACKS = {
    "clean": Attack(lambda _, image, __: image, (1, 1)),
    "noise": Attack(gaussian_noise, (0.6, 5)),
    "strong_noise": Attack(gaussian_noise, (4, 16)),
    "salt_pepper": Attack(salt_and_pepper, (0.01, 0.3)),
    "mask": Attack(mask, (0, 14), whole=True),
    "pca": Attack(pca, (40, 100), whole=True),
    "jpeg": Attack(simulated_jpeg, (70, 95), whole=True),
}


def _saved(key: Array, image: Array, strength: ArrayLike, attack: Attack) -> Array:
    return attack.function(key, image, strength).round().clip(0, 255)


def random_attack(key: Array, images: Array, names: list[str], turn: Array) -> Array:
    """Damage a batch by the attack whose `turn` it is, at a random strength for each image.

    The gradient passes through unchanged.
    """

    def batch(attack: Attack, images: Array) -> Array:
        keys, (low, high) = jax.random.split(key, len(images) + 1), attack.training
        draws = jax.random.uniform(keys[0], (len(images),))
        strengths = (
            jnp.floor(low + draws * (high + 1 - low))
            if attack.whole
            else low * (high / low) ** draws
        )
        return jax.vmap(functools.partial(_saved, attack=attack))(keys[1:], images, strengths)

    branches = [functools.partial(batch, ATTACKS[name]) for name in names]
    fixed = lax.stop_gradient(images)
    return lax.switch(turn % len(names), branches, fixed) + (images - fixed)


_saved_jitted = jax.jit(_saved, static_argnames="attack")


def damage(container: np.ndarray, name: str, strength: float, seed: int = 0) -> np.ndarray:
    """A uint8 container after one attack, as a file would hold it. JPEG is the real codec."""
    if name == "jpeg":
        return codec.decode(codec.compress(container, int(strength))).frames[0]
    image = container.astype(np.float32)
    return np.array(_saved_jitted(jax.random.key(seed), image, strength, ATTACKS[name]), np.uint8)
