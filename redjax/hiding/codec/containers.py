"""Hiding in, and revealing from, uint8 RGB arrays of any size, header included."""

import copy
import functools
import hashlib
import itertools
from typing import Any, NamedTuple

import jax
import numpy as np

from redjax.engine.task import Variables
from redjax.hiding.codec import carrier as carriers
from redjax.hiding.codec.system import Signal, System
from redjax.hiding.format import header as headers
from redjax.hiding.format.header import Header
from redjax.hiding.format.layout import Grid, carrier_grid, lay_out, secret_grid
from redjax.hiding.format.profiles import Profile

# The decoder's networks see this many blocks at a time, and trust all but the margin.
_WINDOW, _MARGIN = 64, 4


def fingerprint(variables: Variables) -> int:
    """Ten bits that name the weights. Exporting them as float16 does not change it."""
    state = hashlib.sha256()
    for leaf in jax.tree.leaves(variables["params"]):
        state.update(np.asarray(leaf).astype("<f2").tobytes())
    return int.from_bytes(state.digest()[:2]) >> 6


class Reading(NamedTuple):
    """A container's modes and lost shares (see `carrier.read`), and its grid of blocks."""

    modes: jax.Array
    lost: jax.Array
    grid: Grid


_read = jax.jit(carriers.read)


def read(container: np.ndarray) -> Reading:
    modes, lost = _read(container)
    return Reading(modes, lost, carrier_grid(*container.shape[:2]))


def find_header(reading: Reading, profile: Profile, key: str) -> Header | None:
    slots = (
        np.asarray(reading.modes)[:, list(profile.header)] * (1 - np.asarray(reading.lost))[:, None]
    )
    return headers.decode(slots, profile, reading.grid, key)


@functools.partial(
    jax.jit, static_argnums=(0, 1), static_argnames=("system", "method", "grid", "mutable")
)
def _apply(
    system: System, method: str, variables: Variables, *arguments: Any, **static: Any
) -> Any:
    return system.apply(variables, *arguments, method=method, **static)


# Revealing right after hiding needs the same layout, and so does a batch of one size.
_layout = functools.lru_cache(maxsize=1)(lay_out)


def _windows(side: int) -> list[tuple[slice, slice]]:
    """Equal windows over a side, each with the part of the side that it answers for."""
    if side <= _WINDOW:
        return [(slice(0, side), slice(0, side))]
    step = _WINDOW - 2 * _MARGIN
    parts = [slice(start, min(start + step, side)) for start in range(0, side, step)]
    starts = [min(max(part.start - _MARGIN, 0), side - _WINDOW) for part in parts]
    return [(slice(at, at + _WINDOW), part) for at, part in zip(starts, parts, strict=True)]


class Codec:
    """One trained `System`."""

    def __init__(self, system: System, variables: Variables) -> None:
        self.system, self.variables, self.name = system, variables, fingerprint(variables)

    def linear(self) -> "Codec":
        """The same codec without its networks."""
        other = copy.copy(self)
        other.system = self.system.clone(learned=False)
        return other

    def _call(self, method: str, *arguments: Any, **static: Any) -> Any:
        return _apply(self.system, method, self.variables, *arguments, **static)

    def _chips(self, header: Header, grid: Grid, key: str) -> np.ndarray:
        return headers.encode(header, self.system.profile, grid, key)

    def hide(self, carrier: np.ndarray, secret: np.ndarray, grey: bool, key: str) -> np.ndarray:
        grid, (height, width, _) = carrier_grid(*carrier.shape[:2]), secret.shape
        layout = _layout(self.system.profile, grid, secret_grid(height, width), key)
        values, signal = self._call("encode", carrier, secret, layout)
        header = Header(
            headers.FORMAT_VERSION,
            self.name,
            height,
            width,
            grey,
            *(round(float(x)) for x in signal),
        )
        return np.array(
            self._call("write", carrier, values, signal, layout, self._chips(header, grid, key))
        )

    def _receive(self, reading: Reading, header: Header, key: str) -> tuple[np.ndarray, np.ndarray]:
        grid = secret_grid(header.height, header.width)
        layout = _layout(self.system.profile, reading.grid, grid, key)
        chips, signal = (
            self._chips(header, reading.grid, key),
            Signal(header.gain, header.dropped_modes),
        )
        units, noise = self._call(
            "receive", reading.modes, reading.lost, chips, signal, layout, grid=grid
        )
        return np.asarray(units), np.asarray(noise)

    def attention(self, container: np.ndarray, key: str = "") -> Any:
        """The Flax collections that hold DRA's maps, as it restores a container's secret."""
        reading = read(container)
        header = find_header(reading, self.system.profile, key)
        assert header is not None
        received = self._receive(reading, header, key)
        return self._call("restore", *received, mutable="intermediates")[1]

    def reveal(self, reading: Reading, header: Header, key: str) -> np.ndarray:
        """The secret [H, W, 3], or [H, W] if it was grey."""
        units, noise = self._receive(reading, header, key)
        rows, columns, _ = units.shape
        secret = np.empty((rows, 8, columns, 8, 3), np.uint8)
        for (down, kept_down), (across, kept_across) in itertools.product(
            _windows(rows), _windows(columns)
        ):
            window = np.asarray(self._call("restore", units[down, across], noise[down, across]))
            window = window.mean(-1, keepdims=True) if header.grey else window
            window = window.reshape(len(window) // 8, 8, -1, 8, window.shape[-1])
            window = window[kept_down.start - down.start : kept_down.stop - down.start]
            window = window[
                :, :, kept_across.start - across.start : kept_across.stop - across.start
            ]
            secret[kept_down, :, kept_across] = window.round().clip(0, 255)
        picture = secret.reshape(8 * rows, 8 * columns, 3)[: header.height, : header.width]
        return np.ascontiguousarray(picture[..., 0] if header.grey else picture)
