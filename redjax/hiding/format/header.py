"""A container's preamble and header: eight bytes each, every byte one of 256 random codewords.

Anybody can read the preamble, which holds the salt. The header needs the key that is derived with
that salt. Format 1 has a header alone, under the user's key itself.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from redjax.hiding.format import keys
from redjax.hiding.format.keys import PUBLIC, SALT_BYTES, keyed_bytes, keyed_signs
from redjax.hiding.format.layout import Grid, block_order
from redjax.hiding.format.profiles import PROFILES, Profile

FORMAT_VERSION = 2
MAX_SIDE = 1 << 14
_BYTES = 8
# The bits of each field. A check fills the rest of the bytes. The version stays first.
_PREAMBLE_BITS = (3, 3, 8 * SALT_BYTES)
_HEADER_BITS = {1: (3, 10, 14, 14, 1, 7, 3), 2: (3, 10, 14, 14, 2, 7, 3)}
_BLOCKS_AT_256_PX = 1024
# The correlation that the chosen codewords must reach, in standard deviations. The best of 256
# random ones reaches 2.8 on average, and a header that decodes at all has more than 5.
_SIGNIFICANCE = 3.8


class Preamble(NamedTuple):
    """The format's `version`, the place of the container's `profile` in `PROFILES`, its `salt`."""

    version: int
    profile: int
    salt: int


class Header(NamedTuple):
    """What `reveal` needs to know.

    Attributes:
        version: Of the container format.
        model: A fingerprint of the weights.
        height, width: The secret's.
        grey: 1 if the secret has one channel, and 2 if it has three equal ones.
        gain: A code for the strength of the signal; or, for a network that writes pixels, for
            the roughness of the secret.
        dropped_modes: How many steps of slots were left out, to spare a detailed carrier.
    """

    version: int
    model: int
    height: int
    width: int
    grey: int
    gain: int
    dropped_modes: int


class Envelope(NamedTuple):
    """All that a container holds beside the secret.

    Attributes:
        key: What scrambles the secret.
        chips: The values [blocks, header modes] that were sent: ±1, and 0 where unused.
    """

    profile: Profile
    header: Header
    key: str
    chips: np.ndarray


def _check(body: int, bits: int) -> int:
    return int(keyed_bytes(str(body), "check", 2).view("<u2")[0]) % (1 << bits)


def _pack(values: Sequence[int], widths: Sequence[int]) -> bytes:
    body, spare = 0, 8 * _BYTES - sum(widths)
    for value, bits in zip(values, widths, strict=True):
        body = body << bits | value % (1 << bits)
    return (body << spare | _check(body, spare)).to_bytes(_BYTES)


def _unpack(data: bytes, widths: Sequence[int]) -> list[int] | None:
    spare = 8 * _BYTES - sum(widths)
    body, check = divmod(int.from_bytes(data), 1 << spare)
    if check != _check(body, spare):
        return None
    values: list[int] = []
    for bits in reversed(widths):
        body, value = divmod(body, 1 << bits)
        values.insert(0, value)
    return values


def _shape(profile: Profile, block_count: int, parts: int) -> tuple[int, int, int]:
    """[repeats, bytes, chips in each mode]. Small carriers have fewer chips, large ones repeat."""
    chips = min(profile.chips // len(profile.header), block_count // (parts * _BYTES))
    return max(block_count // (parts * _BLOCKS_AT_256_PX), 1), parts * _BYTES, chips


def chip_count(profile: Profile, block_count: int, parts: int = 2) -> int:
    """How many values the preamble and the header take; or with one part, format 1's header."""
    return int(np.prod(_shape(profile, block_count, parts))) * len(profile.header)


@functools.lru_cache(maxsize=4 * len(PROFILES))
def places(profile: Profile, grid: Grid, key: str = PUBLIC, parts: int = 2) -> np.ndarray:
    """Indices [parts, repeats, bytes, chips] into the flattened [blocks, header modes]."""
    shape, modes = _shape(profile, grid[0] * grid[1], parts), len(profile.header)
    each = [
        (block_order(grid, key, mode)[: np.prod(shape)] * modes + number).reshape(shape)
        for number, mode in enumerate(profile.header)
    ]
    return np.stack(np.split(np.concatenate(each, -1), parts, 1))


@functools.lru_cache(maxsize=16)
def _code(key: str, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The codewords [256, chips], and the signs [repeats, bytes, chips] that scramble them."""
    words = keyed_signs(key, "codewords", 256 * shape[-1]).reshape(256, -1).astype(np.float32)
    return words, keyed_signs(key, "scramble", int(np.prod(shape))).reshape(shape)


def _spread(data: bytes, key: str, shape: tuple[int, ...]) -> np.ndarray:
    words, signs = _code(key, shape)
    return words[list(data)] * signs


def _scores(received: np.ndarray, key: str, shape: tuple[int, ...]) -> np.ndarray:
    """How well each codeword fits [bytes, 256], in the first bytes of chips of this `shape`."""
    words, signs = _code(key, shape)
    # What leaks in from the carrier is large in a few blocks, so those are clipped.
    summed = (received.clip(-1.5, 1.5) * signs[:, : received.shape[1]]).sum(0)
    lengths = np.sqrt((summed**2).sum(1, keepdims=True)) + 1e-9
    return np.einsum("bc,wc->bw", summed, words) / lengths


def may_start_preamble(received: np.ndarray) -> bool:
    """Whether the chips [repeats, 1, chips] of one byte make it worth reading the other seven."""
    shape = len(received), _BYTES, received.shape[2]
    return bool(_scores(received, PUBLIC, shape).max() > _SIGNIFICANCE)


def _despread(received: np.ndarray, key: str, widths: Sequence[int]) -> list[int] | None:
    """The fields in chips [repeats, bytes, chips] of size 1, if they were spread with this key."""
    scores = _scores(received, key, received.shape)
    if scores.max(1).mean() < _SIGNIFICANCE:
        return None
    return _unpack(scores.argmax(1).astype(np.uint8).tobytes(), widths)


def _chips(
    profile: Profile, grid: Grid, where: np.ndarray, parts: Sequence[tuple[bytes, str]]
) -> np.ndarray:
    chips = np.zeros((grid[0] * grid[1], len(profile.header)), np.int8)
    chips.ravel()[where] = [_spread(data, key, where.shape[1:]) for data, key in parts]
    return chips


def seal(profile: Profile, grid: Grid, header: Header, key: str, salt: bytes) -> Envelope:
    """The envelope of a new container."""
    preamble = Preamble(header.version, PROFILES.index(profile), int.from_bytes(salt))
    derived = keys.derive(key, salt)
    parts = (_pack(preamble, _PREAMBLE_BITS), PUBLIC), (_pack(header, _HEADER_BITS[2]), derived)
    return Envelope(profile, header, derived, _chips(profile, grid, places(profile, grid), parts))


def read_preamble(received: np.ndarray, profile: Profile) -> Preamble | None:
    """This profile's preamble in the chips at its first `places`, or at their first repeats."""
    fields = _despread(received, PUBLIC, _PREAMBLE_BITS)
    return Preamble(*fields) if fields and fields[1] == PROFILES.index(profile) else None


def read_header(received: np.ndarray, key: str, version: int) -> Header | None:
    """The header of that format in the chips at its `places`, or at their first repeats."""
    if (fields := _despread(received, key, _HEADER_BITS[version])) is None:
        return None
    header = Header(*fields)
    return header._replace(height=header.height or MAX_SIDE, width=header.width or MAX_SIDE)


def unseal(received: np.ndarray, profile: Profile, grid: Grid, key: str) -> Envelope | None:
    """The envelope in received chips [blocks, header modes], if there is one for this key.

    Raises:
        ValueError: The container is of a format that is newer than this one.
    """
    public, private = received.ravel()[places(profile, grid)]
    if (preamble := read_preamble(public, profile)) is None:
        return None
    if preamble.version > FORMAT_VERSION:
        raise ValueError(f"the container has format {preamble.version}: upgrade redjax to open it")
    salt = preamble.salt.to_bytes(SALT_BYTES)
    header = read_header(private, keys.derive(key, salt), 2)
    return header and seal(profile, grid, header, key, salt)


def unseal_format_1(
    received: np.ndarray, profile: Profile, grid: Grid, key: str
) -> Envelope | None:
    """As `unseal`, for a container with no preamble."""
    where = places(profile, grid, key, parts=1)
    if (header := read_header(received.ravel()[where[0]], key, 1)) is None:
        return None
    chips = _chips(profile, grid, where, [(_pack(header, _HEADER_BITS[1]), key)])
    return Envelope(profile, header, key, chips)
