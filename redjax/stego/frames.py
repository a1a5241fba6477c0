"""Embedding in a decoded frame: each colour channel, and nothing that has another meaning."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from redjax.data.planes import Plane
from redjax.io.image import Image, ImageError, is_grey
from redjax.stego.embedder import Embedder
from redjax.stego.planes import embed_plane

# A payload of exactly the room must pass, though both are rounded.
_ROUNDING = 1e-4


class Embedded(NamedTuple):
    """Stego values, how many differ from the cover's, and how many the payload is relative to."""

    values: np.ndarray
    changes: int
    elements: int


def embed_checked(
    embedder: Embedder,
    plane: Plane,
    payload: float,
    *identity: object,
    allowed: np.ndarray | None = None,
) -> Embedded:
    """Embed in a plane, or refuse if it has no room for the payload."""
    stego, room = embed_plane(embedder, plane, payload, *identity, allowed=allowed)
    if payload > room * (1 + _ROUNDING):
        raise ImageError(f"it has room for a payload of only {room:.3g}")
    elements = plane.values.size if plane.table is None else plane.nonzero_ac()
    return Embedded(stego.values, int(np.count_nonzero(stego.values != plane.values)), elements)


def _allowed(
    image: Image, colours: np.ndarray, channel: int, values: np.ndarray
) -> np.ndarray | None:
    """Where [2, H, W] one channel's `values` may rise and fall, if the file reserves any."""
    key, bounds = image.reserved
    if key:
        # No pixel may leave the transparent colour, or arrive at it.
        candidates = np.stack(
            [(values == key[channel]) | (values == key[channel] + side) for side in (-1, 1)]
        )
        for other in set(range(len(key))) - {channel}:
            candidates &= (
                colours[..., other] == key[other] if colours.shape[-1] > 1 else key[other] == key[0]
            )
        return ~candidates
    if bounds:
        # No value may pass a bound, and one stays on each, so that the file's tags remain true.
        at_low, at_high = (values == bound for bound in bounds)
        allowed = np.stack([~at_high, ~at_low])
        for at_bound in at_low, at_high:
            allowed.reshape(2, -1)[:, np.flatnonzero(at_bound)[:1]] = False
        return allowed
    return None


def embed_frame(
    embedder: Embedder,
    image: Image,
    frame: np.ndarray,
    payload: float,
    identities: Iterator[tuple[object, ...]],
) -> Embedded:
    """Embed the payload in each colour channel of a `frame` of `image`, leaving alpha alone.

    Grey that is stored as RGB stays grey. Each channel takes the next of `identities`.
    """
    if not 8 <= image.bits <= 16:
        raise ImageError(f"it has {image.bits} bits per value, and embedding needs 8 to 16")
    stego, changes, elements = frame.copy(), 0, 0
    grey = is_grey(frame[..., : image.channels]) and not image.halved_chroma
    colours = stego[..., : 1 if grey else image.channels]
    unsigned = np.dtype(f"u{frame.itemsize}")
    offset = unsigned.type(-image.lowest)
    for channel in range(colours.shape[-1]):
        step = 2 if image.halved_chroma and channel else 1
        values = colours[:, ::step, channel]
        plane = Plane(values.view(unsigned) + offset, image.span)
        allowed = _allowed(image, colours, channel, values)
        done = embed_checked(embedder, plane, payload, *next(identities), allowed=allowed)
        fresh = (done.values - offset).view(frame.dtype)
        for target in range(image.channels) if grey else [channel]:
            stego[..., target] = fresh if step == 1 else fresh.repeat(step, 1)
        changes, elements = changes + done.changes, elements + done.elements
    return Embedded(stego, changes, elements)
