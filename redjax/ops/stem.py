"""A network's first two layers in training, without the first one's wide float32 output.

That output, 64 channels at full size, would be a fifth of all that RED-Net moves through a GPU's
memory. But it is a sum of nine shifted copies of one image, its taps. So its statistics follow
from those of the taps, and it is written only once, with its norm and ReLU applied.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from redjax.ops import backend
from redjax.ops.features import Features, per_channel
from redjax.ops.norm import Norm, Statistics, conv_norm

_TAPS, _CENTRE = 9, 4


def _taps(image: Array) -> list[Array]:
    """The nine windows [N, H, W, 1] of a padded image [N, H + 2, W + 2, 1]."""
    height, width = image.shape[1] - 2, image.shape[2] - 2
    return [image[:, i : i + height, j : j + width] for i, j in np.ndindex(3, 3)]


def _relative(taps: list[Array], base: int) -> list[Array]:
    """The tap `base`, and the others less that one: small numbers, whose products round less."""
    return [tap if number == base else tap - taps[base] for number, tap in enumerate(taps)]


def _statistics(image: Array, rows: Array) -> Statistics:
    """Those of the taps' combinations, whose factors are the columns of `rows` [9, O]."""
    taps, rows = _relative(_taps(image), 0), rows.at[0].set(rows.sum(0))
    first, second = np.triu_indices(_TAPS)
    terms = taps + [taps[t] * taps[u] for t, u in zip(first, second, strict=True)]
    zeros = [np.float32(0)] * len(terms)
    sums = lax.reduce(terms, zeros, lambda a, b: list(map(lax.add, a, b)), (1, 2))  # In one pass.
    means = jnp.stack(sums).sum(1) / taps[0].size
    products = rows[first] * rows[second] * (1 + (first != second))[:, None]
    mean, square = (means[:_TAPS] * rows).sum(0), (means[_TAPS:] * products).sum(0)
    return Statistics(mean, jnp.maximum(square - mean * mean, 0))


def _combination(image: Array, rows: Array) -> Array:
    return jnp.asarray(sum(map(jnp.multiply, _taps(image), map(per_channel, rows))))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _activation(dtype: DTypeLike, image: Array, rows: Array, shift: Array) -> Array:
    return jnp.maximum(_combination(image, rows) + per_channel(shift), 0).astype(dtype)


def _save(dtype: DTypeLike, image: Array, rows: Array, shift: Array) -> tuple[Array, tuple]:
    return _activation(dtype, image, rows, shift), (image, rows, shift)


def _gradient(dtype: DTypeLike, saved: tuple, cotangent: Array) -> tuple[Array, Array, Array]:
    """All ten sums are one matrix product: a GPU's reductions would take five passes."""
    image, rows, shift = saved
    # Negated, or XLA would see the forward pass's sum in it, and store that to read it here.
    active = jnp.where(_combination(image, -rows) < per_channel(shift), cotangent, 0)
    patches = jnp.concatenate(
        [*_relative(_taps(image), _CENTRE), jnp.ones_like(image[:, 2:, 2:])], -1
    )
    exact = "highest" if active.dtype == jnp.float32 else None
    product = functools.partial(jnp.einsum, precision=exact, preferred_element_type=jnp.float32)
    sums = product("nhwt,nhwo->to", patches.astype(dtype), active)
    of_rows = (sums[:_TAPS] + sums[_CENTRE][None]).at[_CENTRE].set(sums[_CENTRE])
    (of_image,) = jax.vjp(lambda x: _combination(x, rows), image)[1](active.astype(image.dtype))
    return of_image, of_rows, sums[_TAPS]


_activation.defvjp(_save, _gradient)


def stem(
    image: Array, kernels: Sequence[Array], norms: Sequence[Norm], padded: bool, dtype: DTypeLike
) -> tuple[Features, list[Statistics]]:
    """Two 3x3 `conv_norm` with ReLUs and the batch's own statistics, which it also returns.

    Args:
        image: Float32 [N, H, W, 1]. The first layer is in true float32, and `padded` or not.
        dtype: That of the second layer.
    """

    def second(x: Features, of_first: Statistics) -> tuple[Features, list[Statistics]]:
        y, of_second = conv_norm(x.astype(dtype), kernels[1], norms[1], relu=True)
        return y, [of_first, of_second]

    def layer_by_layer() -> tuple[Features, list[Statistics]]:
        return second(*conv_norm(Features(image), kernels[0], norms[0], 1, padded, relu=True))

    def by_taps() -> tuple[Features, list[Statistics]]:
        ringed = jnp.pad(image, ((0, 0), (1, 1), (1, 1), (0, 0))) if padded else image
        rows = kernels[0].reshape(_TAPS, -1)
        statistics = _statistics(ringed, rows)
        gain, shift = norms[0].gain_and_shift(statistics)
        return second(Features(_activation(dtype, ringed, rows * gain[None], shift)), statistics)

    return backend.for_each_platform(layer_by_layer, by_taps)
