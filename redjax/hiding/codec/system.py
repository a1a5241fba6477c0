"""`dra` and `dra_robust`: a keyed linear path, and small networks that repair what it delivers."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from redjax.hiding.codec.restorer import ChannelEstimator, Refiner, Shrinker
from redjax.hiding.codec.spectrum import IS_MEAN, UNKNOWN, Spectrum, with_means
from redjax.hiding.format import blocks, layout
from redjax.hiding.format.carrier import Reading, slot_values
from redjax.hiding.format.layout import Grid, Layout
from redjax.hiding.format.profiles import Profile
from redjax.hiding.system import Received, SlotSystem, pilots


class DctSystem(SlotSystem):
    """Our own codec, which is not the paper's network. Its values are the secret's DCT modes.

    Attributes:
        width: The channels of the decoder's networks.
        dense, dra: Keep these modules in the last of them.
    """

    width: int = 64
    dense: bool = True
    dra: bool = True
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.spectrum = Spectrum()
        self.shrinker = Shrinker(self.width, self.dtype)
        self.refiner = Refiner(self.width, self.dense, self.dra, self.dtype)
        # The channel estimator. Stored weights know it by this name.
        self.judge = ChannelEstimator(self.width, len(self.profile.slots))

    @staticmethod
    def value_shape(height: int, width: int) -> tuple[int, int, int]:
        return *layout.secret_grid(height, width), blocks.MODES

    @staticmethod
    def lay_out(profile: Profile, carrier: Grid, secret: Grid, key: str, colours: int) -> Layout:
        return layout.lay_out(profile, carrier, secret, key, colours)

    def analyse(self, secret: Array, sent: Array) -> Array:
        return self.spectrum.to_units(secret, sent) * self.spectrum.amplitudes(*sent.shape[1:3])

    def listen(
        self, profile: Profile, container: Array, reading: Reading, chips: Array
    ) -> Received:
        """The header is a known signal. The estimator refines that, in the profile it knows."""
        lost, trust, energies = reading.lost[..., None], reading.trust(), reading.energies()
        level, variance = pilots(profile, reading.modes, trust, chips)
        more_gain, more_noise = jnp.zeros((2, 1, 1, 1))
        if self.learned and profile == self.profile:
            damage = jnp.average(lost, 1, trust, keepdims=True)
            # The factors bring each of the network's inputs to a size of about 1.
            overall = jnp.log(variance) / 2, 4 * level / profile.amplitude - 4, 10 * damage
            whole = jnp.concatenate([jnp.log(energies + 0.05) / 16, *overall], 2)
            more_gain, more_noise = self.judge(whole, reading.modes, lost)
        # A clean container is left alone: there, the gain has to be right to a hundredth.
        gain = jnp.exp(-more_gain * variance / (variance + profile.amplitude**2))
        # A repaired sample has the carrier's content about right, and none of the signal.
        missing = lost * energies[..., list(profile.slots)].mean(2, keepdims=True)
        noise = (variance + missing) * jnp.exp(2 * more_noise)
        return Received(slot_values(profile, reading.modes), gain * (1 - lost), noise)

    def estimate(self, evidence: Array, precision: Array) -> tuple[Array, ...]:
        """The noisy unit values and their variance, with the block means in place of their DCT."""
        amplitudes = self.spectrum.amplitudes(*evidence.shape[1:3])
        variance = 1 / (precision * amplitudes**2 + 1 / UNKNOWN)
        units = evidence * amplitudes * variance
        means, mean_variance = self.spectrum.restore_means(units, variance)
        return with_means(units, means), with_means(variance, mean_variance)

    def restore(self, *estimates: Array) -> Array:
        units, noise = estimates
        means, mean_error = units[..., ::64], jnp.sqrt(noise[..., ::64])
        units, noise = units * ~IS_MEAN, jnp.where(IS_MEAN, 1, noise)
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
