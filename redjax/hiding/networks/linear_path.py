"""The fixed linear path of `dra_paper`: eight Haar levels, dealt out to four quadrants.

A secret is turned to three colour axes and transformed. Every coefficient is scaled by a power of
its band's typical size. Of each 2x2 neighbours in a band, one goes to each quadrant, so a quadrant
holds the transform of a half-size picture. Levels 5 to 8 and the mean go to all four.

Each 8 px block of the secret has 195 values, of 33 kinds:

| Kinds | Each block has | They are |
|---|---|---|
| 0 to 8 | 4x4 of each | Level 1: three bands for each colour axis in turn |
| 9 to 17 | 2x2 | Level 2 |
| 18 to 26 | 1 | Level 3 |
| 27 to 29 | 1 | Level 4, synthesised: the block's mean less that of its 16 px area |
| 30 to 32 | 1 | The area's mean, which is synthesised from the remaining levels |

The sizes and the order are part of the container format.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.hiding.format import layout
from redjax.hiding.format.blocks import AXES, product
from redjax.hiding.format.layout import Grid, Layout
from redjax.hiding.format.profiles import Profile
from redjax.nn.modules import enlarge, pixel_shuffle
from redjax.ops import haar
from redjax.ops.filters import Values

VALUES = 195
# In the training photographs, a coefficient's root mean square is about 24 in the finest
# brightness bands, and 2.4 times as much in each coarser level.
_LEVEL_SIZES = 24 * 2.4 ** np.arange(8)
_COLOUR_SIZES = np.array([1, 0.23, 0.11])
# Horizontal, vertical and diagonal; and the three together, for the synthesised levels.
_BAND_SIZES, _POOLED_SIZE = np.array([1, 1, 0.47]), 0.86
# A picture's mean differs from mid-grey by about this much.
_MEAN_SIZE = 55
# A value is sent at its size to this power. A half is best with no damage; this gives up 0.1 dB
# there, on the validation photographs, for 0.3 dB under noise.
_POWER = 0.6
# Makes the gain of a typical picture about 1, in the middle of what the header can state.
_SCALE = 0.25

KIND = np.concatenate([np.tile(np.arange(9), 16), np.tile(np.arange(9, 18), 4), np.arange(18, 33)])
COLOUR = np.concatenate([np.arange(27) // 3 % 3, np.arange(6) % 3])
_DETAIL_SIZES = np.einsum("l,c,b->lcb", _LEVEL_SIZES[:3], _COLOUR_SIZES, _BAND_SIZES).ravel()
_SIZES = np.append(_DETAIL_SIZES, np.outer(_LEVEL_SIZES[3:5], _POOLED_SIZE * _COLOUR_SIZES))
SIZE = _SIZES[KIND].astype(np.float32).reshape(1, 1, 1, VALUES)
_LEVEL_4, _COARSE = np.s_[..., 189:192], np.s_[..., 192:]


class Estimate(NamedTuple):
    """The Wiener estimate [N, rows, columns, 195] of a secret's coefficients.

    Attributes:
        error: Its standard deviation.
        trust: The Wiener gain: the share of what arrived that is taken for signal.
    """

    coefficients: Array
    error: Array
    trust: Array


def to_depth(x: Values, factor: int) -> Values:
    """[N, H, W, C] to [N, H/factor, W/factor, factor * factor * C]."""
    n, h, w, c = x.shape
    x = x.reshape(n, h // factor, factor, w // factor, factor * c).swapaxes(2, 3)
    return x.reshape(n, h // factor, w // factor, -1)


def unpack(values: Array) -> list[Array]:
    """Level 1 [N, H/2, W/2, 9], level 2 [N, H/4, W/4, 9], and the rest [N, H/8, W/8, 15]."""
    return [
        pixel_shuffle(values[..., :144], 4),
        pixel_shuffle(values[..., 144:180], 2),
        values[..., 180:],
    ]


def pack(levels: list[Array]) -> Array:
    """Invert `unpack`."""
    return jnp.concatenate([to_depth(levels[0], 4), to_depth(levels[1], 2), levels[2]], -1)


def split_level(x: Array) -> tuple[Array, Array]:
    """One Haar level: the approximation [N, H/2, W/2, 3], and the details [N, H/2, W/2, 9]."""
    bands = haar.analyse(x)
    return bands[..., 0], bands[..., 1:].reshape(*bands.shape[:3], 9)


def join_level(approximation: Array, details: Array) -> Array:
    """Invert `split_level`."""
    details = details.reshape(*approximation.shape, 3)
    return haar.synthesise(jnp.concatenate([approximation[..., None], details], -1))


def half_size(levels: list[Array]) -> Array:
    """The approximation [N, H/2, W/2, 3] that all levels but the first stand for."""
    means = levels[2][..., 9:12] + levels[2][..., 12:]
    return join_level(join_level(means, levels[2][..., :9]), levels[1])


def synthesise(levels: list[Array]) -> Array:
    """The picture [N, H, W, 3] on 0..255."""
    return product(join_level(half_size(levels), levels[0]), AXES) + 128


def _cell_means(x: Array, side: int) -> Array:
    """Each entry of x [N, H, W, C] replaced by its cell's mean. Cells at the edge are smaller."""
    for axis in (1, 2):
        cells = np.arange(x.shape[axis]) // side
        members = (cells[:, None] == np.arange(cells[-1] + 1)).astype(np.float32)
        means = product(jnp.moveaxis(x, axis, -1), members / members.sum(0))
        x = jnp.moveaxis(means.repeat(side, -1)[..., : len(cells)], -1, axis)
    return x


def coarse_sizes(rows: int, columns: int) -> np.ndarray:
    """The typical sizes [5, 3] of levels 5 to 8 and of the mean, in so many areas of 16 px."""
    side = 16 * np.sqrt(min(rows, 16) * min(columns, 16))
    sizes = np.outer([*_POOLED_SIZE * _LEVEL_SIZES[4:], _MEAN_SIZE * side], _COLOUR_SIZES)
    return sizes.astype(np.float32)


def _coarse_levels(areas: Array) -> list[tuple[Array, np.ndarray]]:
    """Levels 5 to 8 and the mean, which add up to `areas` [N, H/16, W/16, 3], with their sizes."""
    means = [areas, *(_cell_means(areas, side) for side in (2, 4, 8, 16))]
    parts = [means[n] - means[n + 1] for n in range(4)] + means[-1:]
    sizes = coarse_sizes(*areas.shape[1:3])
    return list(zip(parts, sizes.reshape(-1, 1, 1, 1, 3), strict=True))


def _gain(size: np.ndarray) -> np.ndarray:
    return _SCALE * size ** (_POWER - 1)


def _area_sums(x: Array) -> Array:
    n, rows, columns, c = x.shape
    return x.reshape(n, rows // 2, 2, columns // 2, 2, c).sum((2, 4))


def analyse(secret: Array) -> Array:
    """The values [N, H/8, W/8, 195] to send for secrets [N, H, W, 3] on 0..255."""
    x, first = split_level(product(secret - 128, AXES.T))
    x, second = split_level(x)
    x, third = split_level(x)
    areas = _area_sums(x) / 4
    fine = pack([first, second, jnp.concatenate([third, x - enlarge(areas, 2)], -1)])
    coarse = sum(part * _gain(size) for part, size in _coarse_levels(areas))
    return jnp.concatenate([fine * _gain(SIZE[..., :192]), enlarge(jnp.asarray(coarse), 2)], -1)


def _variances(units: Array, noise: Array) -> Array:
    """The variance [N, 1, 1, 195] of each kind in each picture, relative to its typical one.

    A kind that was not received takes that of the others on its colour axis.
    """
    weights = 1 / (1 + noise) ** 2
    sums = jnp.stack([(weights * (units**2 - noise)).mean((1, 2)), weights.mean((1, 2))])
    is_detail = KIND[:, None] < 27
    excess, weight = product(sums, KIND[:, None] == KIND)
    colour = product(sums, (COLOUR[KIND][:, None] == COLOUR[KIND]) & is_detail)
    fallback = colour[0] / (colour[1] + 1e-6)
    variances = (excess + 1e-3 * fallback) / (weight + 1e-3)
    return lax.stop_gradient(variances).clip(1e-4)[:, None, None]


def estimate(evidence: Array, precision: Array) -> Estimate:
    """Wiener-filter values of which each has a `precision`, and `evidence` that times its value."""
    amplitude = SIZE * _gain(SIZE)
    noise = 1 / (precision * amplitude**2 + 1e-4)
    units = evidence * amplitude * noise
    variance = _variances(units, noise)
    trust = variance / (variance + noise)
    coefficients, error = units * trust * SIZE, jnp.sqrt(trust * noise) * SIZE
    # Level 4 sums to zero in each area, and so three quadrants give the fourth.
    level_4, doubt = coefficients[_LEVEL_4], error[_LEVEL_4] ** 2
    level_4 -= doubt * enlarge(_area_sums(level_4) / _area_sums(doubt), 2)

    joint = _area_sums(precision[_COARSE]) + 1e-6
    coarse_noise = 4 / joint.mean((1, 2), keepdims=True)
    areas = sum(
        part / _gain(size) / (1 + coarse_noise / (size * _gain(size)) ** 2)
        for part, size in _coarse_levels(_area_sums(evidence[_COARSE]) / joint)
    )
    parts = coefficients[..., :189], level_4, enlarge(jnp.asarray(areas), 2)
    return Estimate(jnp.concatenate(parts, -1), error, trust)


def lay_out(profile: Profile, carrier: Grid, secret: Grid, key: str, colours: int) -> Layout:
    """Send the kinds by falling size: the copies first, and level 1 in colour only if it fits."""
    # Rounded, so that the order is the same on every machine.
    kinds = sorted(range(33), key=lambda kind: (kind < 30, -round(100 * _SIZES[kind]), kind))
    blocks = VALUES * np.arange(secret[0] * secret[1], dtype=np.int32).reshape(*secret, 1)
    stream, room = [], carrier[0] * carrier[1] * len(profile.slots)
    for kind in kinds:
        if COLOUR[kind] < colours and room > 0:
            within = np.flatnonzero(kind == KIND).astype(np.int32)
            plane = pixel_shuffle((blocks + within)[None], int(len(within) ** 0.5))
            fours = to_depth(plane, 2).reshape(-1, 4)
            # Every eighth four comes first, so that a kind which fits in part is thinned evenly.
            stream += [fours[start::8].ravel() for start in (0, 4, 2, 6, 1, 5, 3, 7)]
            room -= fours.size
    copied = colours * secret[0] * secret[1] // 4
    return layout.fill_slots(
        profile, carrier, key, np.concatenate(stream), copied, copy_weight=2, turned=False
    )
