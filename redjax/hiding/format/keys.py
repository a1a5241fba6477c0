"""From a key to the random bytes that scramble a container.

All of it comes from scrypt and SHAKE-256, so it is the same on every machine and with every
version of every library.
"""

import functools
import hashlib
import unicodedata

import numpy as np

SALT_BYTES = 6
# What everybody may read is scrambled by this key, only so that it looks like noise.
PUBLIC = "public preamble"
# scrypt's cost: 128 MiB and about a quarter of a second for each guess at a key.
_COST, _BLOCK_SIZE = 2**17, 8


def _encoded(key: str) -> bytes:
    """Accents give the same bytes however a keyboard composes them."""
    return unicodedata.normalize("NFC", key).encode(errors="surrogateescape")


@functools.lru_cache(maxsize=4)
def derive(key: str, salt: bytes) -> str:
    """The key of one container. It is slow, unless there is no key and so nothing to guess."""
    if not key:
        return f"no key {salt.hex()}"
    memory = 256 * _COST * _BLOCK_SIZE
    return hashlib.scrypt(
        _encoded(key), salt=b"redjax 2" + salt, n=_COST, r=_BLOCK_SIZE, p=1, maxmem=memory, dklen=32
    ).hex()


def keyed_bytes(key: str, purpose: str, count: int) -> np.ndarray:
    """Random uint8 [count]. Each `purpose` has a stream of its own."""
    stream = hashlib.shake_256(f"redjax {purpose}\0".encode() + _encoded(key)).digest(count)
    return np.frombuffer(stream, np.uint8)


def keyed_signs(key: str, purpose: str, count: int) -> np.ndarray:
    """Random int8 [count], each 1 or -1."""
    bits = np.unpackbits(keyed_bytes(key, purpose, -(-count // 8)), count=count)
    return 1 - 2 * bits.astype(np.int8)
