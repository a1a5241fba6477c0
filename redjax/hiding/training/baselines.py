"""Plain ways to hide a uint8 picture [H, W, C] in another of its size, for comparison."""

import bisect

import numpy as np

from redjax.io import formats, jpeg
from redjax.io.image import ImageError

_PAIR_SHIFTS = np.array([6, 4, 2, 0], np.uint8)


def flat_patch(secret: np.ndarray) -> np.ndarray:
    """The secret's mean colour everywhere. A model that scores as this does has learnt nothing."""
    return np.broadcast_to(secret.mean((0, 1)).round().astype(np.uint8), secret.shape)


def hide_lsb(carrier: np.ndarray, secret: np.ndarray) -> np.ndarray:
    """The secret's high four bits become the carrier's low four."""
    return carrier & 0xF0 | secret >> 4


def reveal_lsb(container: np.ndarray) -> np.ndarray:
    return container << 4 | 8


def hide_jpeg(carrier: np.ndarray, secret: np.ndarray) -> np.ndarray:
    """The best JPEG file of the secret that fits becomes the carrier's low two bits."""
    room = carrier.size // 4
    quality = bisect.bisect(range(1, 101), room, key=lambda q: len(jpeg.compress(secret, q)))
    data = np.frombuffer(jpeg.compress(secret, max(quality, 1))[:room], np.uint8)
    pairs = (data[:, None] >> _PAIR_SHIFTS & 3).ravel()
    container = carrier.flatten()
    container[: len(pairs)] = container[: len(pairs)] & 0xFC | pairs
    return container.reshape(carrier.shape)


def reveal_jpeg(container: np.ndarray) -> np.ndarray | None:
    pairs = container.ravel()[: container.size // 4 * 4].reshape(-1, 4) & 3
    try:
        secret = formats.decode((pairs << _PAIR_SHIFTS).sum(1, np.uint8).tobytes()).frames[0]
    except ImageError:
        return None
    return secret if secret.shape == container.shape else None
