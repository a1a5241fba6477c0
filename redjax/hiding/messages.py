"""A secret's way into a carrier and out again: fitting it, checking it, and finding its model."""

import logging
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import PIL.Image

from redjax.hiding.codec import containers
from redjax.hiding.codec.containers import Codec
from redjax.hiding.codec.system import System
from redjax.hiding.format.header import FORMAT_VERSION, MAX_SIDE
from redjax.hiding.format.layout import secret_grid
from redjax.hiding.format.profiles import PROFILES
from redjax.hiding.pictures import Picture
from redjax.hiding.training.metrics import psnr

log = logging.getLogger(__name__)

SMALLEST_CARRIER = 128
LARGEST_CARRIER = 26_000_000
# A secret that comes back worse than this has not survived.
SMALLEST_PSNR = 18


class NoSecretError(ValueError):
    """The picture holds no secret for this key."""


class Hidden(NamedTuple):
    """A container's pixels, and its PSNR and the revealed secret's, in dB."""

    container: np.ndarray
    container_psnr: float
    secret_psnr: float


def _is_carrier(height: int, width: int) -> bool:
    return min(height, width) >= SMALLEST_CARRIER and height * width <= LARGEST_CARRIER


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
    return np.array(PIL.Image.fromarray(secret).resize(size[::-1], PIL.Image.Resampling.LANCZOS))


def _opaque(secret: Picture) -> np.ndarray:
    if secret.alpha is None or secret.alpha.min() == 255:
        return secret.rgb
    log.warning("the secret's transparency is not kept: it is laid on white")
    white = PIL.Image.new("RGBA", secret.rgb.shape[1::-1], "white")
    return np.array(PIL.Image.alpha_composite(white, PIL.Image.fromarray(secret.array())))[..., :3]


def hide(
    codec: Codec,
    carrier: Picture,
    secret: Picture,
    key: str,
    stored: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Hidden:
    """Hide, then reveal from the container as it will be `stored`, and fail if that does.

    An array is not stored, and is checked by the linear path first: that is quicker, and gives a
    slightly lower PSNR.
    """
    h, w, _ = carrier.rgb.shape
    if not _is_carrier(h, w):
        raise ValueError(
            f"the carrier is {w}x{h}, but must be at least {SMALLEST_CARRIER} px on each side "
            f"and at most {LARGEST_CARRIER // 10**6} megapixels"
        )
    sent = fitted(_opaque(secret), (h, w))
    if sent.shape != secret.rgb.shape:
        sizes = (*secret.rgb.shape[1::-1], *sent.shape[1::-1])
        log.warning("the secret was shrunk from %dx%d to %dx%d to fit the carrier", *sizes)
    container = carrier._replace(rgb=codec.hide(carrier.rgb, sent, secret.grey, key)).array()
    pixels = (stored(container) if stored else container)[..., :3]
    advice = "Write a PNG, use the model dra_robust for JPEG, or take a larger or smoother carrier"
    try:
        for checker in [codec] if stored else [codec.linear(), codec]:
            quality = psnr(np.atleast_3d(reveal([checker], pixels, key)), sent)
            if quality >= SMALLEST_PSNR:
                break
    except NoSecretError:
        raise ValueError(f"the secret would not survive in this container. {advice}") from None
    if quality < SMALLEST_PSNR:
        raise ValueError(
            f"the secret would not survive: it comes back at {quality:.1f} dB. {advice}"
        )
    return Hidden(container, psnr(pixels, carrier.rgb), quality)


def reveal(codecs: Iterable[Codec], container: np.ndarray, key: str) -> np.ndarray:
    """The secret in uint8 [H, W, 3], by whichever of `codecs` wrote it."""
    reading = containers.read(container) if _is_carrier(*container.shape[:2]) else None
    for profile in PROFILES.values():
        if reading is None or (header := containers.find_header(reading, profile, key)) is None:
            continue
        if header.version > FORMAT_VERSION:
            raise ValueError(
                f"the container has format {header.version}: upgrade redjax to open it"
            )
        if not _fits((header.height, header.width), tuple(side + 15 for side in container.shape)):
            continue
        for codec in codecs:
            if (codec.system.profile, codec.name) == (profile, header.model):
                return codec.reveal(reading, header, key)
        raise ValueError(
            f"another model, with fingerprint {header.model:03x}, wrote this container: "
            "give that model"
        )
    raise NoSecretError(
        "found no secret: there is none, the key is not the one it was hidden with, or the "
        "picture has been resized, cropped, turned or compressed"
    )


def round_trip(codec: Codec, carrier: np.ndarray, secret: np.ndarray) -> np.ndarray:
    """Hide a uint8 picture [H, W, 3] in another, with the check that `hide` makes, and reveal it."""
    if not isinstance(codec.system, System):
        pair = (picture[None].astype(np.float32) for picture in (carrier, secret))
        return np.asarray(codec._call("__call__", *pair)[1][0])
    return reveal([codec], hide(codec, Picture(carrier), Picture(secret), "").container, "")
