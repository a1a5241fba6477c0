"""What every hiding model is, and the steps that those which write into slots share."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from redjax.hiding.format import carrier as carriers
from redjax.hiding.format import header, signal
from redjax.hiding.format.carrier import Reading
from redjax.hiding.format.keys import SALT_BYTES
from redjax.hiding.format.layout import Grid, Layout, carrier_grid
from redjax.hiding.format.profiles import Profile
from redjax.hiding.format.signal import Budget, Signal
from redjax.hiding.training.losses import Errors
from redjax.nn.modules import Channel


class HidingSystem(nn.Module):
    """A Flax module that hides pictures in others, and reveals them."""

    def __call__(
        self, carrier: Array, secret: Array, channel: Channel = jnp.asarray
    ) -> tuple[Array, Array]:
        """The container, and what is revealed from it after `channel` has damaged it.

        Pictures are float32 [N, H, W, 3] on 0..255, with sides a multiple of 16. The container is
        rounded to 8 bits; the secret is neither rounded nor clipped.
        """
        raise NotImplementedError

    def objective(self, container: Errors, secret: Errors, progress: Array) -> Array:
        """The loss [N] to train by, when the share `progress` [N] of the steps has been taken."""
        raise NotImplementedError


class Received(NamedTuple):
    """Slots [N, blocks, slots] as they arrived, which is `gain` times what was sent plus noise."""

    values: Array
    gain: Array
    noise: Array


def pilots(profile: Profile, modes: Array, trust: Array, chips: Array) -> tuple[Array, Array]:
    """The mean and the variance [N, 1, 1] of the header's chips, whose signs are known."""
    values = carriers.header_values(profile, modes) * chips[None]
    weights = trust * (chips != 0)[None]
    level = jnp.average(values, (1, 2), weights, keepdims=True)
    return level, jnp.average((values - level) ** 2, (1, 2), weights, keepdims=True) + 0.01


class SlotSystem(HidingSystem):
    """A model that turns a secret into values, which are shuffled into modes of the carrier.

    The values lie in an array [N, rows, columns, K], with K for each 8 px block of the secret.
    Methods take the container's own `profile`, as a grey or deep carrier has another than training.

    Attributes:
        profile: Where it writes in an 8-bit colour carrier.
        psnr: The container's PSNR that it aims at.
        learned: Use the networks. Without them only the linear path is left.
    """

    profile: Profile
    psnr: float
    learned: bool = True

    @staticmethod
    def value_shape(height: int, width: int) -> tuple[int, int, int]:
        """The rows, columns and K of a secret's values."""
        raise NotImplementedError

    @staticmethod
    def lay_out(profile: Profile, carrier: Grid, secret: Grid, key: str, colours: int) -> Layout:
        """Where the values of the secret's first `colours` colour axes go."""
        raise NotImplementedError

    def analyse(self, secret: Array, sent: Array) -> Array:
        """The values of secrets [N, H, W, 3], given which of the values will be `sent`."""
        raise NotImplementedError

    @property
    def adapts(self) -> bool:
        """Whether it has a hiding network, which `adapt` runs."""
        return False

    def adapt(self, values: Array, content: Array, size: Array) -> Array:
        """Better values, from any window of them, of what they overwrite, and their mean `size`."""
        raise NotImplementedError

    def listen(
        self, profile: Profile, container: Array, reading: Reading, chips: Array
    ) -> Received:
        """The slots, and an estimate of what damage has done to each."""
        raise NotImplementedError

    def estimate(self, evidence: Array, precision: Array) -> tuple[Array, ...]:
        """What `restore` needs, from each value's precision and the value times that."""
        raise NotImplementedError

    def restore(self, *estimates: Array) -> Array:
        """The secret [N, H, W, 3] on 0..255 from what `estimate` gives, or any window of it."""
        raise NotImplementedError

    def draft(
        self, profile: Profile, carrier: Array, secret: Array, layout: Layout
    ) -> tuple[Array, Budget]:
        """The secret's values, and what may be spent on them."""
        n, h, w, _ = secret.shape
        rows, columns, _ = shape = self.value_shape(h, w)
        padded = jnp.pad(secret, ((0, 0), (0, 8 * rows - h), (0, 8 * columns - w), (0, 0)), "edge")
        content = jax.vmap(functools.partial(carriers.content, profile))(carrier)
        sizes = carrier.size // n, padded.size // n
        budget = signal.budget(profile, self.psnr, content, layout.weight != 0, *sizes)
        sent = _gathered(_weights(profile, layout, budget.dropped_modes) ** 2, layout, shape) > 0
        return self.analyse(padded.astype(jnp.float32), sent), budget

    def context(
        self, profile: Profile, carrier: Array, values: Array, layout: Layout
    ) -> tuple[Array, Array]:
        """The `content` and the `size` that `adapt` takes."""
        content = jax.vmap(functools.partial(carriers.content, profile))(carrier)
        content = content[..., : len(profile.slots)] * layout.weight[None] / 2 * (not profile.deep)
        size = jnp.sqrt((values**2).mean((1, 2, 3), keepdims=True) + 1e-6)
        return _gathered(content, layout, values.shape[1:]), jnp.tile(size, (*values.shape[1:3], 1))

    def amplify(
        self, profile: Profile, values: Array, layout: Layout, budget: Budget
    ) -> tuple[Array, Signal]:
        """What the slots [N, blocks, slots] are to hold, and the header's fields for it."""
        slots = values.reshape(len(values), -1)[:, layout.source]
        weights = _weights(profile, layout, budget.dropped_modes)
        return signal.amplify(profile, self.psnr, slots * weights, budget)

    def write(
        self,
        profile: Profile,
        carrier: Array,
        slots: Array,
        sent: Signal,
        layout: Layout,
        chips: Array,
        peak: ArrayLike = 255,
    ) -> Array:
        """The containers for the slots' values and the header's `chips` [blocks, modes]."""
        chips = jnp.tile(chips.astype(jnp.float32), (len(slots), 1, 1))
        values = jnp.concatenate([slots, profile.amplitude * chips], 2)
        used = jnp.concatenate([_weights(profile, layout, sent.dropped_modes), chips], 2) != 0
        write = functools.partial(carriers.write, profile, peak=peak)
        return jax.vmap(write)(carrier, values, used)

    def receive(
        self,
        profile: Profile,
        received: Received,
        sent: Signal,
        layout: Layout,
        shape: tuple[int, int, int],
    ) -> tuple[Array, ...]:
        """Undo the shuffle, join the copies, and `estimate`."""
        factor = received.gain * sent.factor() * _weights(profile, layout, sent.dropped_modes)
        evidence = _gathered(factor * received.values / received.noise, layout, shape)
        precision = _gathered(factor**2 / received.noise, layout, shape)
        return self.estimate(evidence, precision)

    def __call__(
        self, carrier: Array, secret: Array, channel: Channel = jnp.asarray
    ) -> tuple[Array, Array]:
        """As in training, where the header is taken as read."""
        profile, size = self.profile, carrier.shape[1:3]
        shape = self.value_shape(*size)
        layout, signs = training_layout(self.lay_out, profile, size)
        chips = jnp.asarray(signs)
        values, budget = self.draft(profile, carrier, secret, layout)
        if self.adapts:
            values = self.adapt(values, *self.context(profile, carrier, values, layout))
        slots, sent = self.amplify(profile, values, layout, budget)
        fixed = lax.stop_gradient(slots)
        container = self.write(profile, carrier, fixed, sent, layout, chips).astype(jnp.float32)
        damaged = channel(container)
        received = self.listen(profile, damaged, jax.vmap(carriers.read)(damaged), chips)
        # The gradient takes what arrives to be linear in what was sent, as it is until it clips.
        change = lax.stop_gradient(received.gain) * (slots - fixed)
        received = received._replace(values=received.values + change)
        return container, self.restore(*self.receive(profile, received, sent, layout, shape))

    def objective(self, container: Errors, secret: Errors, progress: Array) -> Array:
        """The container's error is set by its budget. In dB, every attack counts alike."""
        return -secret.psnr / 10


def _weights(profile: Profile, layout: Layout, dropped_modes: Array) -> Array:
    """The factor [N, blocks, slots] on the value in each slot."""
    return layout.weight[None] * signal.in_use(profile, dropped_modes) / 2


def _gathered(slots: Array, layout: Layout, shape: tuple[int, ...]) -> Array:
    """For each of a secret's values [N, *shape], the sum over the slots that hold it."""
    sums = jnp.zeros((len(slots), int(np.prod(shape)))).at[:, layout.source].add(slots)
    return sums.reshape(-1, *shape)


@functools.lru_cache(maxsize=4)
def training_layout(
    lay_out: Callable[..., Layout], profile: Profile, size: tuple[int, ...]
) -> tuple[Layout, np.ndarray]:
    """No network sees the shuffle or the header's content, so one of each serves for training."""
    grid, blank = carrier_grid(*size), header.Header(header.FORMAT_VERSION, 0, 0, 0, 0, 0, 0)
    envelope = header.seal(profile, grid, blank, "", bytes(SALT_BYTES))
    return lay_out(profile, grid, grid, envelope.key, 3), envelope.chips
