"""The orders in which tools write bits into pixels, and reading them back."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# The first bytes of every order are read, and the rest only where those look like a message.
HEAD_BYTES = 48
MOST_BYTES = 32 << 20

_PATHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "by rows": lambda values: values,
    "by rows from the bottom": lambda values: values[::-1],  # As BMP stores them.
    "by columns": lambda values: values.swapaxes(0, 1),
    "backwards": lambda values: values[::-1, ::-1],
}
_CHANNELS: dict[int, list[tuple[int, ...]]] = {
    1: [(0,)],
    2: [(0, 1), (0,), (1,)],
    3: [(0, 1, 2), (2, 1, 0), (0,), (1,), (2,)],
    4: [(0, 1, 2), (2, 1, 0), (0, 1, 2, 3), (2, 1, 0, 3), (3, 2, 1, 0), (0,), (1,), (2,), (3,)],
}


class Order(NamedTuple):
    """One way to read bytes from values [H, W, C].

    Attributes:
        channels: The channels, in the order in which each pixel gives them.
        bits: How many of each value's lowest bits are used.
        rising: A value gives its lowest bit first.
        reversed: A byte is filled from its lowest bit.
        path: The order of the pixels.
    """

    channels: tuple[int, ...]
    bits: int = 1
    rising: bool = False
    reversed: bool = False
    path: str = "by rows"

    @property
    def shifts(self) -> np.ndarray:
        return np.arange(self.bits, dtype=np.uint8)[:: 1 if self.rising else -1]

    def words(self, count: int) -> str:
        """For values of `count` channels."""
        names = "".join(("L", "LA", "RGB", "RGBA")[count - 1][channel] for channel in self.channels)
        bits = "the lowest bit" if self.bits == 1 else f"the lowest {self.bits} bits"
        return f"{bits}{f' of {names}' * (count > 1)}, {self.path}"


def _pixels(values: np.ndarray, path: str, count: int) -> np.ndarray:
    """The low bytes [N, C] of the first `count` pixels, or of all if there are fewer."""
    turned = _PATHS[path](values)
    rows = turned[: -(-count // turned.shape[1]), :count]
    return rows.astype(np.uint8).reshape(-1, values.shape[2])[:count]


def samples(values: np.ndarray, order: Order, size: int) -> np.ndarray:
    """The low bits [N] of the values that hold the first `size` bytes."""
    count = -(-8 * size // order.bits)
    pixels = _pixels(values, order.path, -(-count // len(order.channels)))
    return pixels[:, order.channels].ravel()[:count] & (1 << order.bits) - 1


def read(values: np.ndarray, order: Order, size: int = MOST_BYTES) -> bytes:
    """The first `size` bytes, or all if there are fewer."""
    size = min(size, MOST_BYTES)
    bits = (samples(values, order, size)[:, None] >> order.shifts[None] & 1).ravel()
    whole = bits[: min(len(bits) // 8, size) * 8]
    return np.packbits(whole, bitorder="little" if order.reversed else "big").tobytes()


@functools.cache
def _plan(channels: int, depth: int) -> tuple[dict[Order, int], np.ndarray]:
    """Each order's number, and where the bits of its head lie among those of the first pixels."""
    ways = [(1, False, False), (1, False, True), (8, False, False)]
    ways += itertools.product((2, 3, 4), (False, True), (False, True))
    orders: dict[Order, int] = {}
    places = []
    for chosen, way in itertools.product(_CHANNELS[channels], ways):
        if way[0] <= depth:
            order = Order(chosen, *way)
            sample, shift = np.divmod(np.arange(8 * HEAD_BYTES), order.bits)
            pixel, channel = np.divmod(sample, len(chosen))
            bits = 8 * (channels * pixel + np.take(chosen, channel)) + order.shifts[shift]
            places.append(bits.reshape(-1, 8)[:, :: -1 if order.reversed else 1].ravel())
            orders[order] = len(orders)
    # The paths are read side by side, so each order's number tells its path.
    numbered = {
        order._replace(path=path): len(orders) * turn + number
        for turn, path in enumerate(_PATHS)
        for order, number in orders.items()
    }
    return numbered, np.concatenate(places)


def heads(values: np.ndarray, depth: int) -> tuple[dict[Order, int], bytes]:
    """Every order with its number, and their first `HEAD_BYTES` end to end in that order."""
    orders, places = _plan(values.shape[2], min(depth, 8))
    first = np.zeros((len(_PATHS), 8 * HEAD_BYTES, values.shape[2]), np.uint8)
    for row, path in zip(first, _PATHS, strict=True):
        pixels = _pixels(values, path, len(row))
        row[: len(pixels)] = pixels
    bits = np.unpackbits(first.reshape(len(_PATHS), -1), 1, bitorder="little")
    # Four paths' bits make one word, so one look-up serves them all.
    words = np.ascontiguousarray(bits.T).view(np.uint32).ravel().take(places, mode="clip")
    return orders, np.packbits(words.view(np.uint8).reshape(-1, len(_PATHS)).T.ravel()).tobytes()
