"""Short fingerprints, which name cached things."""

import hashlib
from collections.abc import Iterable


def digest(parts: Iterable[object]) -> str:
    """A short fingerprint of some values."""
    state = hashlib.blake2b(digest_size=12)
    for part in parts:
        state.update(part if isinstance(part, bytes) else ascii(part).encode())
    return state.hexdigest()
