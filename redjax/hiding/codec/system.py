"""Our hiding system: a keyed linear path, and a small network that repairs what it delivers."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from redjax.hiding.codec import carrier as carriers
from redjax.hiding.codec.restorer import ChannelEstimator, Refiner, Shrinker
from redjax.hiding.codec.spectrum import UNKNOWN, Spectrum, with_means
from redjax.hiding.format import blocks, header
from redjax.hiding.format.blocks import MODES
from redjax.hiding.format.layout import (
    Grid,
    Layout,
    carrier_grid,
    header_size,
    lay_out,
    secret_grid,
)
from redjax.hiding.format.profiles import Profile
from redjax.nn.modules import Channel

_DROP_STEPS = 8
_ROUNDING_VARIANCE = 1 / 12
# However much overwriting the carrier costs, the secret gets this share of the allowed error.
_SMALLEST_SHARE = 0.45
# A small secret in a large carrier gets at most this many times the power it would in its own size.
_SPARE_POWER = 3
# No value is larger than this many times the allowed error's root: it would show as a speck.
_PEAK = 130


class Signal(NamedTuple):
    """The two fields of a header that say how the values were written."""

    gain: ArrayLike
    dropped_modes: ArrayLike

    def factor(self) -> Array:
        return 2 ** (jnp.asarray(self.gain) / 16 - 3)


class System(nn.Module):
    """Works on one image of any size. `redjax.hide` and `redjax.reveal` add the header.

    Attributes:
        profile: Where it writes.
        psnr: The container's PSNR that it aims at.
        learned: Use the decoder's networks. Without them only the linear path is left.
    """

    profile: Profile
    psnr: float
    width: int = 64
    dense: bool = True
    dra: bool = True
    learned: bool = True
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.spectrum = Spectrum()
        self.shrinker = Shrinker(self.width, self.dtype)
        self.refiner = Refiner(self.width, self.dense, self.dra, self.dtype)
        self.judge = ChannelEstimator(self.width, len(self.profile.slots))

    def _content(self, carrier: Array) -> Array:
        """What the carrier has in the slots, and then in the header's modes [blocks, modes]."""
        basis = blocks.BASIS[list(self.profile.slots + self.profile.header)]
        return blocks.product(carriers.used_blocks(carrier).astype(jnp.float32), basis.T)

    def _budget(self, carrier: Array, used: Array) -> tuple[Array, Array]:
        """The dropped_modes, and the energy that is left once the slots' own content has been removed."""
        profile, count = self.profile, len(self.profile.slots)
        content = (profile.removed * self._content(carrier)) ** 2
        chip_cost = content[:, count:].mean() + profile.amplitude**2
        header_cost = header_size(profile, len(content)) * chip_cost
        slot_costs = (content[:, :count] * used).sum(0)
        removal = (profile.in_use(jnp.arange(_DROP_STEPS)) * slot_costs).sum(1)
        total = self._allowed_error() * carrier.size
        left = total - _ROUNDING_VARIANCE * carrier.size - header_cost - removal
        dropped_modes = (left[:-1] < _SMALLEST_SHARE * total).sum()
        return dropped_modes, left[dropped_modes].clip(_SMALLEST_SHARE * total)

    def _allowed_error(self) -> float:
        return 255**2 / 10 ** (self.psnr / 10)

    def encode(self, carrier: Array, secret: Array, layout: Layout) -> tuple[Array, Signal]:
        """The slots' values [blocks, slots] for a carrier and a secret [H, W, 3] on 0..255."""
        h, w, _ = secret.shape
        rows, columns = secret_grid(h, w)
        padded = jnp.pad(secret, ((0, -h % 8), (0, -w % 8), (0, 0)), "edge")
        dropped_modes, energy = self._budget(carrier, layout.weight != 0)
        weight = layout.weight * self.profile.in_use(dropped_modes)
        sent = jnp.zeros(rows * columns * MODES, bool).at[layout.source].max(weight != 0)
        units = self.spectrum.to_units(padded, sent.reshape(rows, columns, MODES))
        scaled = units * self.spectrum.amplitudes(rows, columns)
        values = scaled.ravel()[layout.source] * weight / 2
        energy = energy.clip(max=_SPARE_POWER * self._allowed_error() * padded.size)
        gain = jnp.minimum(
            jnp.sqrt(energy / ((values**2).sum() + 1e-9)),
            _PEAK * self._allowed_error() ** 0.5 / (jnp.abs(values).max() + 1e-9),
        )
        code = (16 * (jnp.log2(gain) + 3)).clip(0, 127)
        signal = Signal(code + lax.stop_gradient(code.round() - code), dropped_modes)
        return values * signal.factor(), signal

    def write(
        self, carrier: Array, values: Array, signal: Signal, layout: Layout, chips: Array
    ) -> Array:
        """The uint8 container for the slots' `values` and the header's `chips` [blocks, modes]."""
        values = jnp.concatenate([values, self.profile.amplitude * chips.astype(jnp.float32)], 1)
        return carriers.write(
            carrier,
            self.profile.slots + self.profile.header,
            values + (1 - self.profile.removed) * self._content(carrier),
            jnp.concatenate([layout.weight * self.profile.in_use(signal.dropped_modes), chips], 1)
            != 0,
        )

    def _estimate_channel(self, modes: Array, lost: Array, chips: Array) -> tuple[Array, Array]:
        """Each slot's gain and noise [blocks, slots], with the header as a known signal."""
        profile, count = self.profile, len(self.profile.slots)
        trust = (1 - lost[:, None]) ** 8 + 1e-9
        pilots, weights = modes[:, list(profile.header)] * chips, trust * (chips != 0)
        level = jnp.average(pilots, weights=weights)
        variance = jnp.average((pilots - level) ** 2, weights=weights) + 0.01
        energies = (modes**2 * trust).sum(0) / trust.sum()
        damage = jnp.average(lost, weights=trust[:, 0])
        more_gain, more_noise = jnp.zeros((2, 1, count))
        if self.learned:
            overall = [jnp.log(variance) / 2, 4 * level / profile.amplitude - 4, 10 * damage]
            whole = jnp.append(jnp.log(energies + 0.05) / 16, jnp.array(overall))
            more_gain, more_noise = self.judge(whole, modes, lost)
        # A clean container is left alone: there, the gain has to be right to a hundredth.
        gain = jnp.exp(-more_gain * variance / (variance + profile.amplitude**2))
        # A repaired sample has the carrier's content about right, and none of the signal.
        missing = lost[:, None] * energies.take(jnp.array(profile.slots)).mean()
        return gain, (variance + missing) * jnp.exp(2 * more_noise)

    def receive(
        self, modes: Array, lost: Array, chips: Array, signal: Signal, layout: Layout, grid: Grid
    ) -> tuple[Array, Array]:
        """The secret's noisy unit values and their variance, from what `carrier.read` gives.

        In the place of the means' DCT, both hold the block means themselves.
        """
        channel_gain, noise = self._estimate_channel(lax.stop_gradient(modes), lost, chips)
        weight = layout.weight * self.profile.in_use(signal.dropped_modes)
        factor = channel_gain * (1 - lost[:, None]) * signal.factor() * weight / 2
        zeros, shape = jnp.zeros(grid[0] * grid[1] * MODES), (*grid, MODES)
        received = modes[:, list(self.profile.slots)]
        evidence = zeros.at[layout.source].add(factor * received / noise)
        precision = zeros.at[layout.source].add(factor**2 / noise)
        amplitudes = self.spectrum.amplitudes(*grid)
        variance = 1 / (precision.reshape(shape) * amplitudes**2 + 1 / UNKNOWN)
        units = evidence.reshape(shape) * amplitudes * variance
        means, mean_variance = self.spectrum.restore_means(units, variance)
        return with_means(units, means), with_means(variance, mean_variance)

    def restore(self, units: Array, noise: Array) -> Array:
        """The secret [H, W, 3] on 0..255 from what `receive` gives, or from any window of it."""
        means, mean_error = units[..., ::64], jnp.sqrt(noise[..., ::64])
        units, noise = units * ~blocks.IS_MEAN, jnp.where(blocks.IS_MEAN, 1, noise)
        variance, scale = self.spectrum.unflatten(units, noise)
        if self.learned:
            more_variance, more_scale, features = self.shrinker(units, noise, variance)
            doubt = jnp.sqrt(noise / (noise + variance))
            variance = variance * jnp.exp(6 * jnp.tanh(more_variance / 3))
            scale = scale * jnp.exp(jnp.tanh(more_scale) * doubt)
        trust = variance / (variance + noise)
        modes = with_means(units * trust * scale, means)
        if self.learned:
            error = with_means(jnp.sqrt(trust * noise) * scale, mean_error)
            modes += error * self.refiner(modes, features)
        return blocks.synthesise(modes) + 128

    def _send(self, carrier: Array, secret: Array) -> tuple[Array, Signal]:
        layout, chips = _training_layout(self.profile, carrier.shape[:2])
        values, signal = self.encode(carrier, secret, layout)
        container = self.write(carrier, lax.stop_gradient(values), signal, layout, chips)
        # The gradient takes the container to be linear in the values, as it is until it clips.
        basis, grid = blocks.BASIS[list(self.profile.slots)], carrier_grid(*carrier.shape[:2])
        change = blocks.product(values - lax.stop_gradient(values), basis)
        return container + blocks.join(change.reshape(*grid, -1)), signal

    def _recover(self, container: Array, signal: Signal) -> Array:
        layout, chips = _training_layout(self.profile, container.shape[:2])
        modes, lost = carriers.read(container)
        grid = secret_grid(*container.shape[:2])
        return self.restore(*self.receive(modes, lost, chips, signal, layout, grid))

    def __call__(
        self, carrier: Array, secret: Array, channel: Channel = jnp.asarray
    ) -> tuple[Array, Array]:
        """For training: the container, and what is revealed after `channel` has damaged it.

        Images are [N, H, W, 3] with sides a multiple of 16. The header is taken as read.
        """
        batched = functools.partial(
            nn.vmap,
            variable_axes={"params": None, "intermediates": 0},
            split_rngs={"params": False},
        )
        containers, signals = batched(System._send)(self, carrier, secret)
        return containers, batched(System._recover)(self, channel(containers), signals)


@functools.lru_cache(maxsize=4)
def _training_layout(profile: Profile, size: tuple[int, int]) -> tuple[Layout, Any]:
    """No network sees the layout or the header's content, so one of each serves for training."""
    grid = carrier_grid(*size)
    chips = header.encode(header.Header(0, 0, *size, 0, 0, 0), profile, grid, "")
    return lay_out(profile, grid, grid, ""), chips
