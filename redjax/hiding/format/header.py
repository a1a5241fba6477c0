"""A container's header: eight bytes, each sent as one of 256 keyed random codewords."""

import functools
from typing import NamedTuple

import numpy as np

from redjax.hiding.format.layout import HEADER_BYTES, Grid, header_places, keyed_bytes, keyed_signs
from redjax.hiding.format.profiles import Profile

FORMAT_VERSION = 1
MAX_SIDE = 1 << 14
# The bits of each field. A 12-bit check follows them. The version stays first in every format.
_BITS = (3, 10, 14, 14, 1, 7, 3)
_CHECK_BITS = 12
# The correlation that the chosen codewords must reach, in standard deviations. The best of 256
# random ones reaches 2.8 on average, and a header that decodes at all has more than 5.
_SIGNIFICANCE = 3.8


class Header(NamedTuple):
    """What `reveal` needs to know.

    Attributes:
        version: Of the container format.
        model: A fingerprint of the weights.
        height, width: The secret's.
        grey: The secret has one channel.
        gain: A code for the strength of the signal.
        dropped_modes: How many steps of slots were left out, to spare a detailed carrier.
    """

    version: int
    model: int
    height: int
    width: int
    grey: int
    gain: int
    dropped_modes: int


def _check(body: int) -> int:
    return int(keyed_bytes(str(body), "check", 2).view("<u2")[0]) % (1 << _CHECK_BITS)


def _pack(header: Header) -> bytes:
    body = 0
    for value, bits in zip(header, _BITS, strict=True):
        body = body << bits | value % (1 << bits)
    return (body << _CHECK_BITS | _check(body)).to_bytes(HEADER_BYTES)


def _unpack(data: bytes) -> Header | None:
    body, check = divmod(int.from_bytes(data), 1 << _CHECK_BITS)
    if check != _check(body):
        return None
    values: list[int] = []
    for bits in reversed(_BITS):
        body, value = divmod(body, 1 << bits)
        values.insert(0, value)
    header = Header(*values)
    return header._replace(height=header.height or MAX_SIDE, width=header.width or MAX_SIDE)


@functools.lru_cache(maxsize=2)
def _code(key: str, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The codewords [256, chips], and the signs [repeats, bytes, chips] that scramble them."""
    words = keyed_signs(key, "codewords", 256 * shape[-1]).reshape(256, -1)
    return words, keyed_signs(key, "scramble", int(np.prod(shape))).reshape(shape)


def encode(header: Header, profile: Profile, grid: Grid, key: str) -> np.ndarray:
    """The chips for the header's modes [blocks, modes]: ±1, and 0 where a block is not used."""
    places = header_places(profile, grid, key)
    words, signs = _code(key, places.shape)
    slots = np.zeros((grid[0] * grid[1], len(profile.header)), np.int8)
    slots.ravel()[places] = words[list(_pack(header))] * signs
    return slots


def decode(slots: np.ndarray, profile: Profile, grid: Grid, key: str) -> Header | None:
    """The header in the received modes [blocks, modes], if there is one for this key."""
    places = header_places(profile, grid, key)
    words, signs = _code(key, places.shape)
    # What leaks in from the carrier is large in a few blocks, so those are clipped.
    limit = 1.5 * profile.amplitude
    received = (slots.ravel()[places].clip(-limit, limit) * signs).sum(0)
    scores = np.einsum("bc,wc->bw", received, words) / (
        np.linalg.norm(received, axis=1, keepdims=True) + 1e-9
    )
    if scores.max(1).mean() < _SIGNIFICANCE:
        return None
    return _unpack(scores.argmax(1).astype(np.uint8).tobytes())
