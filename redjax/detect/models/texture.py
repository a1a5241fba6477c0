"""Fixed statistics of an image's noise and history, which say what kind of source it is from."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from redjax.ops import dct
from redjax.ops.filters import correlate


def statistics(images: Array, table: Array | None) -> Array:
    """[N, 9] for images [N, H, W, 1] of whole blocks.

    Five describe the noise, the first being the log energy of the finest. Then come the share of
    flat blocks, the blockiness, and for JPEG the table's size and the ratio of twos to ones.
    """
    x = images[..., 0]
    n, h, w = x.shape

    def difference(field: Array, axis: int) -> Array:
        return correlate(field, [1, -2, 1], axis)

    def energy(field: Array) -> Array:
        """Per 8x8 cell."""
        field = jnp.pad(field, ((0, 0), (0, h - field.shape[1]), (0, w - field.shape[2])), "edge")
        return (field**2).reshape(n, h // 8, 8, w // 8, 8).mean((2, 4))

    across, down = difference(x, 2), difference(x, 1)
    finest = energy(difference(across, 1)) / 36
    fine, wide, tall = (jnp.log(e + 0.02) for e in (finest, energy(across) / 6, energy(down) / 6))
    coarse = jnp.log(energy(x[:, 3:, 3:] - x[:, :-3, :-3]) / 2 + 0.02)
    both = jnp.minimum(jnp.abs(across), 4).mean(1), jnp.minimum(jnp.abs(down), 4).mean(2)
    steps = 2 * jnp.concatenate(both, 1) + 0.05
    on_grid = np.r_[: w - 2, : h - 2] % 8 >= 6
    if table is None:
        history = [jnp.zeros(n)] * 2
    else:
        modes = jax.vmap(dct.quantise)(x, table).reshape(n, h // 8, 8, w // 8, 8)
        ones, twos = ((jnp.abs(modes[:, :, :3, :, :3]) == k).sum((1, 2, 3, 4)) + 30 for k in (1, 2))
        history = [jnp.log(table.astype(jnp.float32)).mean((1, 2)), jnp.log(twos / ones)]
    cells = (1, 2)
    columns = [
        fine.mean(cells),
        fine.std(cells),
        ((wide + tall) / 2 - fine).mean(cells),
        (coarse - (wide + tall) / 2).mean(cells),
        jnp.abs((wide - tall).mean(cells)),
        (finest < 1e-4).mean(cells) * (table is None),
        jnp.log(steps[:, on_grid].mean(1) / steps[:, ~on_grid].mean(1)),
        *history,
    ]
    return jnp.stack(columns, -1)


def spectrum(images: Array) -> Array:
    """The mean log energy [N, 64] of each mode of the block DCT."""
    n, h, w, _ = images.shape
    modes = dct.transform(images - 128).reshape(n, h // 8, 8, w // 8, 8)
    return jnp.log(modes * modes + 0.1).mean((1, 3)).reshape(n, 64)
