"""`dra_paper`: the paper's two networks, each correcting a fixed linear path.

From a random start the networks learn almost nothing. Here they begin by changing nothing, and
work on the Haar coefficients of the pictures, at half their size.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from redjax.hiding.format import carrier as carriers
from redjax.hiding.format.blocks import product
from redjax.hiding.format.carrier import Reading, slot_values
from redjax.hiding.format.layout import Grid, Layout
from redjax.hiding.format.profiles import Profile
from redjax.hiding.format.signal import ROUNDING_VARIANCE
from redjax.hiding.networks import linear_path
from redjax.hiding.networks.linear_path import VALUES, pack, split_level, to_depth, unpack
from redjax.hiding.networks.paper import HidingNetwork, RecoveryNetwork, join, quadrants
from redjax.hiding.system import Received, SlotSystem, pilots
from redjax.nn.modules import enlarge, pixel_shuffle
from redjax.ops.pool import square_means

# A block that has lost more than this share of its samples is not read.
_MOST_LOST = 0.6
# The noise variances among which that of a repaired block is interpolated.
_NOISE_GRID = np.geomspace(1e-3, 1e3, 25, dtype=np.float32)
# The hiding network's output of 1 changes a value by this share of the values' mean size.
_REACH = 0.25
# In grey levels: an error that is smaller than the rounding's is not worth magnifying.
_SMALLEST_ERROR = 0.3


def _dealt(levels: list[Array]) -> list[Array]:
    """What each quadrant holds of some levels, with all enlarged to [N, H/4, W/4, C]."""
    parts = [jnp.split(to_depth(level, 2), 4, -1) for level in levels]
    return [
        jnp.concatenate([enlarge(part[quadrant], 2**n) for n, part in enumerate(parts)], -1)
        for quadrant in range(4)
    ]


def _collected(parts: list[Array]) -> list[Array]:
    """The three levels from four quadrants' 27 channels: the opposite way to `_dealt`."""
    return [
        pixel_shuffle(
            jnp.concatenate([square_means(part[..., channels], 2**n) for part in parts], -1), 2
        )
        for n, channels in enumerate([slice(0, 3), slice(3, 12), slice(12, 27)])
    ]


def _usual(values: Array) -> list[Array]:
    """The levels without the first's colour, for which there is seldom room."""
    first, second, rest = unpack(values)
    return [first[..., :3], second, rest]


def _guide(coefficients: list[Array], errors: list[Array], whitened: list[Array]) -> Array:
    """The linear estimate [N, H/2, W/2, 16], on the scale of its errors.

    Beside level 1 are the slopes of the half-size picture, which predict that level's bands.
    """
    x = linear_path.half_size(coefficients)
    # Not jnp.pad: it also takes the edge of the batch, whose gradient then moves between devices.
    x = jnp.concatenate([x[:, :1], x, x[:, -1:]], 1)
    x = jnp.concatenate([x[:, :, :1], x, x[:, :, -1:]], 2)
    up, down, left, right = x[:, :-2, 1:-1], x[:, 2:, 1:-1], x[:, 1:-1, :-2], x[:, 1:-1, 2:]
    scale = errors[0][..., 0::3]
    slopes = (
        (up - down) / 8,
        (left - right) / 8,
        (up + down + left + right) / 8 - x[:, 1:-1, 1:-1] / 2,
    )
    coarser = [whitened[0], whitened[1], whitened[2].at[..., 12:].set(0)]
    return jnp.concatenate(
        [
            whitened[0][..., :3],
            linear_path.half_size(coarser),
            *(jnp.arcsinh(slope / scale) for slope in slopes),
            jnp.log(scale[..., :1]) / 2,
        ],
        -1,
    )


class GuidedSystem(SlotSystem):
    """The hiding network corrects the values sent, and the recovery network their Wiener estimate.

    Attributes:
        width: The channels of the recovery network. The hiding network has half as many.
        dense, dra: Keep these modules in the recovery network (the paper's Table 4).
        remat: Recompute each dense module in the backward pass, to save memory.
    """

    width: int = 32
    dense: bool = True
    dra: bool = True
    dtype: DTypeLike = jnp.float32
    remat: bool = False

    def setup(self) -> None:
        self.hiding = HidingNetwork(self.width // 2, "aligned", outputs=27, gain=0)
        self.recovery = RecoveryNetwork(
            self.width, self.dense, self.dra, self.remat, outputs=30, gain=0
        )

    @staticmethod
    def value_shape(height: int, width: int) -> tuple[int, int, int]:
        return -(-height // 16) * 2, -(-width // 16) * 2, VALUES

    @staticmethod
    def lay_out(profile: Profile, carrier: Grid, secret: Grid, key: str, colours: int) -> Layout:
        return linear_path.lay_out(profile, carrier, secret, key, colours)

    def analyse(self, secret: Array, sent: Array) -> Array:
        return linear_path.analyse(secret)

    @property
    def adapts(self) -> bool:
        return self.learned

    def adapt(self, values: Array, content: Array, size: Array) -> Array:
        first, second, rest = _usual(jnp.arcsinh(values / size))
        bands = jnp.concatenate([to_depth(first, 2), second, enlarge(rest, 2)], -1)
        carrier = join(_dealt(_usual(jnp.arcsinh(content / 2))))
        change = self.hiding(carrier.astype(self.dtype), bands.astype(self.dtype))
        first, second, rest = _collected(quadrants(change.astype(jnp.float32)))
        first = jnp.pad(first, ((0, 0), (0, 0), (0, 0), (0, 6)))
        return values + _REACH * size * pack([first, second, rest])

    def listen(
        self, profile: Profile, container: Array, reading: Reading, chips: Array
    ) -> Received:
        """Read again, with the lost samples at their likeliest values.

        That acts on every mode as a Wiener filter for a noise whose variance v makes the mean of
        v / (energy + v) over the modes equal to the block's lost share.
        """
        energies = reading.energies() + ROUNDING_VARIANCE
        modes = lax.cond(
            reading.lost.sum() > 0,
            lambda: jax.vmap(carriers.read)(container, energies).modes,
            lambda: reading.modes,
        )
        grid = _NOISE_GRID[None, :, None]
        shares = (grid / (energies + grid)).mean(2)
        repair = jax.vmap(jnp.interp, (0, 0, None))(reading.lost, shares, _NOISE_GRID)[..., None]
        repair *= reading.lost[..., None] > 0
        modes *= 1 + repair / energies
        trust = reading.trust()
        _, variance = pilots(profile, modes, trust, chips)
        explained = jnp.average(repair, 1, trust, keepdims=True)
        noise = jnp.maximum(variance - explained, variance / 4) + repair
        gain = (reading.lost[..., None] < _MOST_LOST).astype(jnp.float32)
        return Received(slot_values(profile, modes), gain, noise)

    def estimate(self, evidence: Array, precision: Array) -> tuple[Array, ...]:
        return linear_path.estimate(evidence, precision)

    def restore(self, *estimates: Array) -> Array:
        coefficients, error, trust = estimates
        if self.learned:
            error += _SMALLEST_ERROR
            gates, change = self._corrections(coefficients, error)
            # The Wiener filter again, with each coefficient's variance multiplied by its gate.
            coefficients = coefficients * gates / (1 - trust + trust * gates) + error * change
        return linear_path.synthesise(unpack(coefficients))

    def _corrections(self, coefficients: Array, error: Array) -> tuple[Array, Array]:
        """For each coefficient, a factor on its variance, and a change in units of its error."""
        # An area's mean is not whitened by its error: it tells the network the brightness.
        whitened = jnp.arcsinh(coefficients / error.at[..., 192:].set(256)) / 2
        guide = _guide(unpack(coefficients), unpack(error), unpack(whitened)).astype(self.dtype)
        doubts = [jnp.log(level[..., :2]) / 2 - 1 for level in unpack(error)]
        doubts[2] = doubts[2][..., :1]
        own = [jnp.concatenate(pair, -1) for pair in zip(_usual(whitened), doubts, strict=True)]
        shared = to_depth(guide[..., :12], 2)
        output = self.recovery([[part.astype(self.dtype), shared] for part in _dealt(own)], guide)
        output = output.astype(jnp.float32)

        x, second = split_level(output[..., 9:12])
        x, third = split_level(x)
        change = pack([output[..., :9], second, jnp.concatenate([third, x, 0 * x], -1)])
        # Each level has a gate for each band in brightness, and one for each band in colour.
        spread = np.eye(6, dtype=np.float32)[:, [0, 1, 2, 3, 4, 5, 3, 4, 5]]
        logs = [
            product(square_means(part, 2**n), spread)
            for n, part in enumerate(jnp.split(output[..., 12:], 3, -1))
        ]
        logs[2] = jnp.pad(logs[2], ((0, 0), (0, 0), (0, 0), (0, 6)))
        return jnp.exp(5 * jnp.tanh(pack(logs) / 2.5)), change
