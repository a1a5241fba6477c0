"""Hiding in, and revealing from, arrays of any size, header included.

A carrier is uint8 or uint16 [H, W, 1 or 3], and a secret uint8 [H, W, 1 or 3].
"""

import abc
import copy
import functools
import hashlib
import itertools
import secrets
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, NamedTuple, Self, TypeVar

import jax
import numpy as np

from redjax.engine.task import Variables
from redjax.hiding.format import carrier as carriers
from redjax.hiding.format import header as headers
from redjax.hiding.format import integrity, keys, profiles
from redjax.hiding.format.carrier import Reading
from redjax.hiding.format.header import Envelope, Header
from redjax.hiding.format.layout import Layout, carrier_grid
from redjax.hiding.format.profiles import FINE, PROFILES, ROBUST, Profile
from redjax.hiding.format.signal import Signal
from redjax.hiding.pictures import is_grey
from redjax.hiding.system import HidingSystem, SlotSystem
from redjax.ops.programs import stored_jit

System = TypeVar("System", bound=HidingSystem)

# The networks see this many blocks at a time, and trust all but the margin.
_WINDOW, _MARGIN = 64, 4
# The arguments of a module's methods that are not arrays.
_SETTINGS = "profile", "shape", "mutable"


class NoSecretError(ValueError):
    """The picture holds no secret for this key."""


class DestroyedError(NoSecretError):
    """The header is there, but the secret is not."""

    def __init__(self) -> None:
        super().__init__(
            "found no secret: one was hidden here with this key, but it has been overwritten or "
            "destroyed. Use an earlier copy of the container"
        )


class Opened(NamedTuple):
    """A container whose envelope has been read with the right key."""

    pixels: np.ndarray
    reading: Reading
    envelope: Envelope


def fingerprint(variables: Variables) -> int:
    """Ten bits that name the weights. Exporting them as float16 does not change it."""
    state = hashlib.sha256()
    for leaf in jax.tree.leaves(variables["params"]):
        state.update(np.asarray(leaf).astype("<f2").tobytes())
    return int.from_bytes(state.digest()[:2]) >> 6


_read = stored_jit()(carriers.read)


def _views(container: np.ndarray) -> Iterator[np.ndarray]:
    """A grey container may have been stored, and then damaged, in three channels."""
    if is_grey(container):
        yield container[..., :1]
    else:
        yield container
        # Samples that are marked as lost count only where all three are.
        weights = ((container != 0) & (container != 255)) + np.float32(1e-4)
        yield np.average(container, 2, weights, keepdims=True).round().astype(container.dtype)


def open_container(container: np.ndarray, key: str) -> Opened | None:
    """Read the envelope, of whichever format and profile, if there is one for this key.

    Raises:
        DestroyedError: Another has been written over it.
    """
    grid = carrier_grid(*container.shape[:2])
    for pixels in _views(container):
        reading = _read(pixels)
        modes, kept = np.asarray(reading.modes), 1 - np.asarray(reading.lost)[:, None]
        ways = [(profile, headers.unseal) for profile in PROFILES]
        ways += [(profile, headers.unseal_format_1) for profile in (FINE, ROBUST)]
        for profile, unseal in ways:
            if (profile.channels, profile.deep) != (pixels.shape[2], pixels.itemsize > 1):
                continue
            chips = kept * carriers.header_values(profile, modes) / profile.amplitude
            if envelope := unseal(chips, profile, grid, key):
                if integrity.header_overwritten(chips, envelope.chips):
                    raise DestroyedError
                return Opened(pixels, reading, envelope)
    return None


@stored_jit(static=3)
def _apply(
    system: HidingSystem,
    method: str,
    settings: tuple[tuple[str, Any], ...],
    variables: Variables,
    arrays: tuple[Any, ...],
    named: dict[str, Any],
) -> Any:
    return system.apply(variables, *arrays, method=method, **dict(settings), **named)


class Codec(abc.ABC, Generic[System]):
    """One trained model, of any kind.

    Attributes:
        name: The fingerprint of its weights, which its containers hold.
    """

    def __init__(self, system: System, variables: Variables) -> None:
        self.system, self.variables, self.name = system, variables, fingerprint(variables)

    def call(self, method: str, *arrays: Any, **named: Any) -> Any:
        """Run one of the module's methods, compiled."""
        settings = tuple((name, named.pop(name)) for name in _SETTINGS if name in named)
        return _apply(self.system, method, settings, self.variables, arrays, named)

    def linear(self) -> Self:
        """The same codec without its networks, if it has a linear path."""
        return self

    @abc.abstractmethod
    def profile(self, carrier: np.ndarray) -> Profile | None:
        """Where it writes in this kind of carrier, if it can."""

    @abc.abstractmethod
    def _write(
        self,
        carrier: np.ndarray,
        peak: int,
        secret: np.ndarray,
        blank: Envelope,
        seal: Callable[[int, int], np.ndarray],
    ) -> np.ndarray:
        """The container for an RGB secret. `seal` gives the chips for a gain and dropped modes."""

    @abc.abstractmethod
    def _restore(self, opened: Opened) -> np.ndarray:
        """The secret as uint8 RGB, in at least its own size."""

    def intermediates(self, carrier: np.ndarray, secret: np.ndarray) -> Variables:
        """What the networks sow for a pair of one size, whose sides are multiples of 16."""
        pair = (picture[None].astype(np.float32) for picture in (carrier, secret))
        return self.call("__call__", *pair, mutable="intermediates")[1].get("intermediates", {})

    def hide(
        self,
        carrier: np.ndarray,
        secret: np.ndarray,
        key: str = "",
        salt: bytes | None = None,
        peak: int = 255,
    ) -> np.ndarray:
        """The container, with the carrier's shape and dtype. Nothing checks that it reveals.

        Only a network that writes pixels makes a grey carrier's container in colour.

        Args:
            salt: Random unless given. With the key, it decides the shuffle.
            peak: The largest value that a uint16 carrier may hold.
        """
        # A flat colour is no grey picture, and has more room in three channels.
        as_grey = is_grey(carrier) and carrier.min() < carrier.max()
        planes = carrier[..., :1] if as_grey else carrier
        if (profile := self.profile(planes)) is None:
            raise ValueError(
                "this model's networks write 8-bit pixels, and the carrier has more. "
                "The models dra and dra_paper take such carriers"
            )
        salt, grid = salt or secrets.token_bytes(keys.SALT_BYTES), carrier_grid(*carrier.shape[:2])
        grey = is_grey(secret) * (1 if secret.shape[2] == 1 else 2)
        height, width, _ = secret.shape
        header = Header(headers.FORMAT_VERSION, self.name, height, width, grey, 0, 0)

        def seal(gain: int, dropped_modes: int) -> np.ndarray:
            filled = header._replace(gain=gain, dropped_modes=dropped_modes)
            return headers.seal(profile, grid, filled, key, salt).chips

        blank = headers.seal(profile, grid, header, key, salt)
        container = self._write(planes, peak, secret.repeat(3 // secret.shape[2], 2), blank, seal)
        return container.repeat(max(carrier.shape[2] // container.shape[2], 1), 2)

    def reveal(self, opened: Opened) -> np.ndarray:
        """The secret [H, W, 3], or [H, W] if it had one channel.

        Raises:
            DestroyedError: Only noise would come out.
        """
        header = opened.envelope.header
        secret = self._restore(opened)[: header.height, : header.width]
        return np.ascontiguousarray(secret[..., 0] if header.grey == 1 else secret)


def to_pixels(picture: np.ndarray, grey: int) -> np.ndarray:
    """A revealed picture [..., 3] as uint8, and with equal channels if it is `grey`."""
    picture = picture.mean(-1, keepdims=True).repeat(3, -1) if grey else picture
    return picture.round().clip(0, 255).astype(np.uint8)


def _windows(side: int) -> list[tuple[slice, slice]]:
    """Equal windows over a side, each with the part of the side that it answers for."""
    if side <= _WINDOW:
        return [(slice(0, side), slice(0, side))]
    step = _WINDOW - 2 * _MARGIN
    parts = [slice(start, min(start + step, side)) for start in range(0, side, step)]
    starts = [min(max(part.start - _MARGIN, 0), side - _WINDOW) for part in parts]
    return [(slice(at, at + _WINDOW), part) for at, part in zip(starts, parts, strict=True)]


def _in_windows(function: Callable[..., np.ndarray], *arrays: jax.Array) -> np.ndarray:
    """Map arrays [1, rows, columns, K] to one whose rows and columns are a multiple of theirs."""
    inputs, result = [np.asarray(array) for array in arrays], None
    _, rows, columns, _ = inputs[0].shape
    for (down, kept_down), (across, kept_across) in itertools.product(
        _windows(rows), _windows(columns)
    ):
        window = function(*(array[:, down, across] for array in inputs))[0]
        scale = len(window) // (down.stop - down.start)
        window = window.reshape(len(window) // scale, scale, -1, scale, window.shape[-1])
        if result is None:
            result = np.empty((rows, scale, columns, scale, window.shape[-1]), window.dtype)
        result[kept_down, :, kept_across] = window[
            kept_down.start - down.start : kept_down.stop - down.start,
            :,
            kept_across.start - across.start : kept_across.stop - across.start,
        ]
    assert result is not None
    return result.reshape(1, rows * scale, columns * scale, -1)


@functools.lru_cache(maxsize=2)
def _layout(lay_out: Callable[..., Layout], *arguments: Hashable) -> Layout:
    """Cached, since revealing right after hiding needs the same one."""
    return lay_out(*arguments)


def _colours(header: Header) -> int:
    """How many colour axes are sent. Format 1 sent all three, even of a grey secret."""
    return 1 if header.grey and header.version > 1 else 3


class SlotCodec(Codec[SlotSystem]):
    """A model that writes its values into the slots of a profile."""

    def linear(self) -> Self:
        other = copy.copy(self)
        other.system = self.system.clone(learned=False)
        return other

    def profile(self, carrier: np.ndarray) -> Profile:
        return profiles.for_carrier(self.system.profile, carrier.shape[2], carrier.itemsize > 1)

    def _layout(self, carrier: np.ndarray, envelope: Envelope) -> Layout:
        profile, header, key, _ = envelope
        grids = carrier_grid(*carrier.shape[:2]), self.system.value_shape(*header[2:4])[:2]
        return _layout(self.system.lay_out, profile, *grids, key, _colours(header))

    def _write(
        self,
        carrier: np.ndarray,
        peak: int,
        secret: np.ndarray,
        blank: Envelope,
        seal: Callable[[int, int], np.ndarray],
    ) -> np.ndarray:
        layout, one = jax.device_put((self._layout(carrier, blank), carrier[None]))
        call = functools.partial(self.call, profile=blank.profile, layout=layout)
        values, budget = call("draft", carrier=one, secret=secret[None])
        if self.system.adapts:
            context = call("context", carrier=one, values=values)
            values = _in_windows(lambda *x: np.asarray(self.call("adapt", *x)), values, *context)
        slots, sent = call("amplify", values=values, budget=budget)
        chips = seal(*(round(np.asarray(field).item()) for field in sent))
        return np.array(call("write", carrier=one, slots=slots, sent=sent, chips=chips, peak=peak))[
            0
        ]

    def _restore(self, opened: Opened) -> np.ndarray:
        profile, header, _, chips = opened.envelope
        layout = self._layout(opened.pixels, opened.envelope)
        modes, lost = map(np.asarray, opened.reading)
        reading = Reading(modes[None], lost[None])  # type: ignore[arg-type]
        if not integrity.copies_agree(carriers.slot_values(profile, modes), lost, layout):
            raise DestroyedError
        call = functools.partial(self.call, profile=profile)
        estimates = call(
            "receive",
            received=call("listen", container=opened.pixels[None], reading=reading, chips=chips),
            sent=Signal(*np.array([[header.gain], [header.dropped_modes]])),
            layout=layout,
            shape=self.system.value_shape(header.height, header.width),
        )

        def restore(*window: np.ndarray) -> np.ndarray:
            return to_pixels(np.asarray(self.call("restore", *window)), header.grey)

        return _in_windows(restore, *estimates)[0]
