"""Containers of any size, with a header and a key, from networks that write pixels.

The networks work on equal tiles of a carrier whose finest colour detail has been shuffled by the
key. The shuffle is then undone, which scatters whatever they wrote there.
"""

from collections.abc import Callable

import jax
import numpy as np

from redjax.hiding import pictures
from redjax.hiding.containers import Codec, DestroyedError, Opened, to_pixels
from redjax.hiding.format import blocks
from redjax.hiding.format import carrier as carriers
from redjax.hiding.format.header import Envelope
from redjax.hiding.format.keys import keyed_signs
from redjax.hiding.format.layout import Grid, block_order, carrier_grid
from redjax.hiding.format.profiles import FINE, PIXELS, Profile
from redjax.hiding.networks.pixels import PixelSystem

# Tiles have from this side to twice it, or are the whole of a smaller picture.
_TILE = 256
# The header states the secret's roughness in steps of this many grey levels.
_ROUGHNESS_STEP = 2
# White noise that takes a secret to 18 dB adds this to the square of its roughness.
_NOISE = 2 * 255**2 / 10**1.8

_write = jax.jit(carriers.write, static_argnums=0)


def _tiles(height: int, width: int) -> tuple[Grid, list[tuple[slice, slice]]]:
    """The size of the part of a carrier that tiles cover, and the tiles."""
    cuts = []
    for side in (height, width):
        count = max(side // _TILE, 1)
        tile = side // count // 16 * 16
        cuts.append([slice(n * tile, (n + 1) * tile) for n in range(count)])
    return (cuts[0][-1].stop, cuts[1][-1].stop), [(a, b) for a in cuts[0] for b in cuts[1]]


def _shuffled(picture: np.ndarray, key: str, undo: bool = False) -> np.ndarray:
    """A picture [H, W, 3] with each of its weak modes shuffled within the quadrants."""
    grid, basis = carrier_grid(*picture.shape[:2]), blocks.BASIS[list(FINE.slots)]
    samples = np.asarray(blocks.split(picture.astype(np.float32))).reshape(-1, blocks.MODES)  # type: ignore[arg-type]
    before = basis @ samples.T
    after = np.empty_like(before)
    for slot, mode in enumerate(FINE.slots):
        order = block_order(grid, key, mode, turned=False).reshape(-1, 4)
        source, target = (np.sort(order, 0), order)[:: 1 if undo else -1]
        signs = keyed_signs(key, f"signs {mode}", order.size).reshape(-1, 4)
        after[slot, target] = signs * before[slot, source]
    return np.asarray(blocks.join((samples + (after - before).T @ basis).reshape(*grid, -1)))


def _roughness(picture: np.ndarray) -> float:
    """The root mean square of the differences between neighbouring pixels in a column."""
    return float(np.sqrt(np.mean(np.diff(picture.astype(np.float32), axis=0) ** 2)))


def _held(secret: Grid, area: Grid) -> Grid:
    """The size at which a secret is hidden. A side that is too long is squeezed to fit."""
    return min(secret[0], area[0]), min(secret[1], area[1])


class PixelCodec(Codec[PixelSystem]):
    """A model whose networks take and give whole pictures."""

    def profile(self, carrier: np.ndarray) -> Profile | None:
        return PIXELS if carrier.itemsize == 1 else None

    def _by_tiles(
        self, method: str, tiles: list[tuple[slice, slice]], *parts: np.ndarray
    ) -> np.ndarray:
        result = np.empty(parts[0].shape, np.float32)
        for tile in tiles:
            result[tile] = self.call(method, *(part[tile][None] for part in parts))[0]
        return result

    def _write(
        self,
        carrier: np.ndarray,
        peak: int,
        secret: np.ndarray,
        blank: Envelope,
        seal: Callable[[int, int], np.ndarray],
    ) -> np.ndarray:
        (height, width), tiles = _tiles(*carrier.shape[:2])
        h, w = _held(secret.shape[:2], (height, width))
        padding = (0, height - h), (0, width - w), (0, 0)
        canvas = np.pad(pictures.resized(secret, (h, w)), padding, "edge").astype(np.float32)
        container = carrier.repeat(3 // carrier.shape[2], 2).astype(np.float32)
        written = self._by_tiles(
            "embed", tiles, _shuffled(container[:height, :width], blank.key), canvas
        )
        container[:height, :width] = _shuffled(written, blank.key, undo=True).clip(0, 255)
        chips = seal(min(int(_roughness(canvas) / _ROUGHNESS_STEP) + 1, 127), 0)
        return np.array(_write(PIXELS, container, PIXELS.amplitude * chips, chips != 0))

    def _restore(self, opened: Opened) -> np.ndarray:
        header, key = opened.envelope.header, opened.envelope.key
        (height, width), tiles = _tiles(*opened.pixels.shape[:2])
        canvas = self._by_tiles("reveal", tiles, _shuffled(opened.pixels[:height, :width], key))
        canvas = to_pixels(canvas, header.grey)
        if _roughness(canvas) ** 2 > (_ROUGHNESS_STEP * header.gain) ** 2 + _NOISE:
            raise DestroyedError
        h, w = _held((header.height, header.width), (height, width))
        return pictures.resized(canvas[:h, :w], (header.height, header.width))
