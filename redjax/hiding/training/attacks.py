"""Damage to containers [N, H, W, C] on 0..255.

An attack takes a random key, the images, and a strength [N, 1, 1, 1] for each.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.hiding.format import blocks
from redjax.io import jpeg as codec
from redjax.ops.backend import per_device

CENTRE = 0


def gaussian_noise(key: Array, images: Array, sigma: Array) -> Array:
    """Sigma is in grey levels."""
    return images + sigma * jax.random.normal(key, images.shape)


def salt_and_pepper(key: Array, images: Array, density: Array) -> Array:
    """Set that share of the samples to 0 or 255, each channel by itself."""
    draw = jax.random.uniform(key, images.shape)
    return jnp.where(draw < density, 255.0 * (2 * draw < density), images)


def mask(key: Array, images: Array, quadrants: Array) -> Array:
    """Set the quadrants whose bits are set to zero, counting by rows; or else the `CENTRE`."""
    _, h, w, _ = images.shape
    _, rows, columns, _ = np.ogrid[:1, :h, :w, :1]
    rows, columns = 4 * rows // h, 4 * columns // w
    chosen = jnp.right_shift(quadrants.astype(jnp.int32), rows // 2 * 2 + columns // 2) % 2 == 1
    middle = np.isin(rows, (1, 2)) & np.isin(columns, (1, 2))
    return jnp.where(jnp.where(quadrants == CENTRE, middle, chosen), 0, images)


def pca(key: Array, images: Array, rank: Array) -> Array:
    """Keep each channel's `rank` largest singular values."""
    planes = jnp.moveaxis(images, -1, 1)
    left = per_device(lambda x: jnp.linalg.svd(x, full_matrices=False)[0])(planes)
    left *= jnp.arange(left.shape[-1]).reshape(1, 1, 1, -1) < rank
    times = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    return jnp.moveaxis(times(left, times(left.mT, planes)), 1, -1)


_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


def simulated_jpeg(key: Array, images: Array, quality: Array) -> Array:
    """JPEG at 4:2:0 on the device, for training. The sides must be multiples of 16."""
    n, h, w, _ = images.shape
    tables = jnp.asarray(codec.standard_tables())[quality[..., 0].astype(jnp.int32) - 1]
    basis = blocks.BASES[1]

    def quantise(planes: Array, table: Array) -> Array:
        modes = blocks.product(blocks.split(planes[..., None]), basis.T)
        return blocks.join(blocks.product((modes / table).round() * table, basis))[..., 0]

    def colour(planes: Array) -> Array:
        small = planes.reshape(n, h // 2, 2, w // 2, 2).mean((2, 4))
        return jax.image.resize(quantise(small, tables[..., 1, :]), (n, h, w), "linear")

    y, cb, cr = jnp.moveaxis(blocks.product(images - 128, _YCBCR.T), -1, 0)
    planes = jnp.stack([quantise(y, tables[..., 0, :]), colour(cb), colour(cr)], -1)
    return blocks.product(planes, np.linalg.inv(_YCBCR).T) + 128


class Attack(NamedTuple):
    """An attack, and how training uses it.

    Attributes:
        function: Runs under `jit`.
        training: The range that training draws strengths from.
        whole: Strengths are whole numbers, drawn evenly. Others are drawn evenly in the logarithm.
    """

    function: Callable[[Array, Array, Array], Array]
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


def _saved(key: Array, images: Array, strengths: Array, attack: Attack) -> Array:
    return attack.function(key, images, strengths.reshape(-1, 1, 1, 1)).round().clip(0, 255)


def random_attack(key: Array, images: Array, names: list[str], turn: Array) -> Array:
    """Damage a batch by the attack whose `turn` it is, at a random strength for each image.

    The gradient passes through unchanged.
    """

    def batch(attack: Attack, images: Array) -> Array:
        (first, second), (low, high) = jax.random.split(key), attack.training
        draws = jax.random.uniform(first, (len(images),))
        strengths = (
            jnp.floor(low + draws * (high + 1 - low))
            if attack.whole
            else low * (high / low) ** draws
        )
        return _saved(second, images, strengths, attack)

    branches = [functools.partial(batch, ATTACKS[name]) for name in names]
    fixed = lax.stop_gradient(images)
    return lax.switch(turn, branches, fixed) + (images - fixed)


_saved_jitted = jax.jit(_saved, static_argnames="attack")


def damage(container: np.ndarray, name: str, strength: float, seed: int = 0) -> np.ndarray:
    """A uint8 container after one attack, as a file would hold it. JPEG is the real codec."""
    if name == "jpeg":
        return codec.decode(codec.compress(container, int(strength))).frames[0]
    images, strengths = container[None].astype(np.float32), np.array([strength], np.float32)
    damaged = _saved_jitted(jax.random.key(seed), images, strengths, ATTACKS[name])
    return np.array(damaged, np.uint8)[0]


def _quadrant_choices(count: int) -> list[float]:
    return [sum(1 << k for k in chosen) for chosen in itertools.combinations(range(4), count)]


# Each row of the attack table: its attack, and the strengths of which the worst is reported.
# The paper's noise levels of 0.01 to 0.2, on 0..1, are 2.55, 12.75, 25.5 and 51 grey levels.
ROWS: dict[str, tuple[str, list[float]]] = {
    **{f"noise {sigma}": ("noise", [sigma]) for sigma in (1, 2.55, 5, 10, 12.75, 25.5, 51)},
    **{f"salt and pepper {d}": ("salt_pepper", [d]) for d in (0.01, 0.05, 0.1, 0.2)},
    "mask a quarter": ("mask", _quadrant_choices(1)),
    "mask half": ("mask", _quadrant_choices(2)),
    "mask three quarters": ("mask", _quadrant_choices(3)),
    "mask the centre": ("mask", [CENTRE]),
    **{f"pca {rank}": ("pca", [rank]) for rank in (108, 91, 58, 22)},
    **{f"jpeg {quality}": ("jpeg", [quality]) for quality in (90, 75)},
}
