"""A secret's way into a carrier and out again: fitting it, checking it, and finding its model."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from redjax.hiding import containers, pictures
from redjax.hiding.containers import Codec, DestroyedError, NoSecretError
from redjax.hiding.format import recognise
from redjax.hiding.format.header import MAX_SIDE
from redjax.hiding.format.layout import SMALLEST_CARRIER, secret_grid
from redjax.hiding.training.metrics import psnr
from redjax.io.viewing import Shown

log = logging.getLogger(__name__)

# Every value of a secret is in memory at once, and this bounds that to some gigabytes.
LARGEST_CARRIER = 26_000_000
# A secret that comes back worse than this has not survived: its mean colour alone scores 14 dB.
SMALLEST_PSNR = 18


class Hidden(NamedTuple):
    """A container's pixels, and its PSNR and the revealed secret's, in dB."""

    container: np.ndarray
    container_psnr: float
    secret_psnr: float


def _is_carrier(height: int, width: int) -> bool:
    return min(height, width) >= SMALLEST_CARRIER and height * width <= LARGEST_CARRIER


def check_carrier(height: int, width: int) -> None:
    """Refuse a size that cannot hold a secret."""
    if not _is_carrier(height, width):
        raise ValueError(
            f"the carrier is {width}x{height}, but must be at least {SMALLEST_CARRIER} px on each "
            f"side and at most {LARGEST_CARRIER // 10**6} megapixels"
        )


def _fits(size: tuple[int, int], carrier: tuple[int, ...]) -> bool:
    return max(size) <= MAX_SIDE and math.prod(secret_grid(*size)) <= math.prod(
        secret_grid(*carrier[:2])
    )


def fitted(secret: np.ndarray, carrier: tuple[int, ...]) -> np.ndarray:
    """The secret, shrunk in its own shape if it has more blocks than a carrier of that shape."""
    h, w, _ = secret.shape
    if _fits((h, w), carrier):
        return secret
    scale = min(math.sqrt(carrier[0] * carrier[1] / (h * w)), MAX_SIDE / max(h, w))
    while not _fits(size := (max(round(h * scale), 1), max(round(w * scale), 1)), carrier):
        scale *= 0.995
    return pictures.resized(secret, size)


def _opaque(secret: Shown) -> np.ndarray:
    if secret.alpha is None or secret.alpha.min() == 255:
        return secret.pixels
    log.warning("the secret's transparency is not kept: it is laid on white")
    opacity = secret.alpha[..., None] / np.float32(255)
    return (255 + opacity * (secret.pixels - np.float32(255))).round().astype(np.uint8)


def _refuse_container(pixels: np.ndarray, key: str) -> None:
    if recognise.may_hold_secret(pixels, key):
        raise ValueError(
            "the carrier already holds a secret, which a second one would destroy. "
            "Take the picture that it was made from, or another"
        )


def hide(
    codec: Codec,
    carrier: Shown,
    secret: Shown,
    key: str,
    stored: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Hidden:
    """Hide, then reveal from the container as it will be `stored`, and fail if that does.

    An array is not stored, and is checked by the linear path first: that is quicker, and gives a
    slightly lower PSNR. A deep container's PSNR is relative to the range of the carrier's values.
    """
    check_carrier(*carrier.pixels.shape[:2])
    _refuse_container(carrier.pixels, key)
    sent = fitted(_opaque(secret.to_8_bits()), carrier.pixels.shape)
    if sent.shape != secret.pixels.shape:
        sizes = (*secret.pixels.shape[1::-1], *sent.shape[1::-1])
        log.warning("the secret was shrunk from %dx%d to %dx%d to fit the carrier", *sizes)
    container = codec.hide(carrier.pixels, sent, key, peak=carrier.peak)
    if container.shape != carrier.pixels.shape:
        log.warning("this model's networks write colour, so the container is not grey")
    pixels, quality = stored(container) if stored else container, None
    for checker in [codec] if stored else [codec.linear(), codec]:
        with contextlib.suppress(NoSecretError):
            quality = psnr(np.atleast_3d(reveal([checker], pixels, key)), sent)
            if quality >= SMALLEST_PSNR:
                peak = max(int(np.ptp(carrier.pixels)), 255)
                return Hidden(container, psnr(pixels, carrier.pixels, peak), quality)
    outcome = "in this container" if quality is None else f"well: it comes back at {quality:.1f} dB"
    raise ValueError(
        f"the secret would not survive {outcome}. Write a PNG, use the model dra_robust for JPEG, "
        "or take a larger or smoother carrier"
    )


def reveal(codecs: Iterable[Codec], container: np.ndarray, key: str) -> np.ndarray:
    """The secret in a container [H, W, 1 or 3], by whichever of `codecs` wrote it."""
    opened = (
        containers.open_container(container, key) if _is_carrier(*container.shape[:2]) else None
    )
    # A container still opens without the up to 15 px at its edges that hold nothing.
    room = tuple(side + 15 for side in container.shape)
    if opened is None or not _fits(opened.envelope.header[2:4], room):
        raise NoSecretError(
            "found no secret: there is none, the key is not the one it was hidden with, or the "
            "picture has been resized, cropped, turned or compressed"
        )
    profile, header, *_ = opened.envelope
    for codec in codecs:
        if (codec.name, codec.profile(opened.pixels)) == (header.model, profile):
            return codec.reveal(opened)
    raise ValueError(
        f"another model, with fingerprint {header.model:03x}, wrote this container: give that model"
    )


def round_trip(codec: Codec, carrier: np.ndarray, secret: np.ndarray) -> None:
    """Do the work of `hide` and then `reveal` on uint8 pictures [H, W, 3], for timing.

    It does not matter whether the secret survives, so the weights may be untrained.
    """
    _refuse_container(carrier, "")
    container = codec.hide(carrier, secret)
    for each in codec.linear(), codec:
        with contextlib.suppress(DestroyedError):
            psnr(reveal([each], container, ""), secret)
