"""Hiding and revealing, on arrays and on files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from redjax.api.models import Model, load
from redjax.hiding import messages, pictures, shipped
from redjax.hiding.config import HidingConfig
from redjax.hiding.containers import Codec, DestroyedError, NoSecretError
from redjax.hiding.format.keys import SALT_BYTES
from redjax.hiding.messages import Hidden
from redjax.io.files import refuse_existing, write_atomically

ModelName = str | Path | Model


def _codec(model: ModelName) -> Codec:
    if isinstance(model, str) and model in shipped.NAMES:
        return shipped.codec(model)
    loaded = model if isinstance(model, Model) else load(model)
    if not isinstance(loaded.config, HidingConfig):
        raise ValueError(
            f"{loaded.config.model.name} is a detector, and cannot hide or reveal: "
            f"use {', '.join(shipped.NAMES)} or a hiding run"
        )
    return loaded.config.model.codec(loaded.variables)


def _codecs(model: ModelName | None) -> Iterator[Codec]:
    """The given model, or else each shipped one, which is loaded only if it is reached."""
    return map(_codec, shipped.NAMES) if model is None else iter([_codec(model)])


def hide(
    carrier: ArrayLike, secret: ArrayLike, key: str | None = None, model: ModelName = "dra"
) -> np.ndarray:
    """Hide one picture in another. This hides, and is not encryption.

    Args:
        carrier: Uint8 or uint16, [H, W] or [H, W, C], from 128 px to 26 megapixels.
        secret: The same, of any size. It is kept in 8 bits, and is shrunk, with a warning, if it
            is the larger.
        key: Without it, `reveal` finds nothing.
        model: `dra`, `dra_robust`, `dra_paper`, a run folder or a model file.

    Returns:
        The container, with the carrier's shape, dtype and alpha. Each call gives another.

    Raises:
        ValueError: The carrier holds a secret already, or the new one would not survive.
    """
    cover = pictures.from_array(carrier, "carrier")
    hidden = messages.hide(_codec(model), cover, pictures.from_array(secret, "secret"), key or "")
    container = pictures.with_alpha(hidden.container, cover.alpha)
    return container[..., 0] if np.ndim(carrier) == 2 and container.shape[2] == 1 else container


def reveal(
    container: ArrayLike, key: str | None = None, model: ModelName | None = None
) -> np.ndarray:
    """The secret in a container: uint8 [H, W, 3], or [H, W] if it had one channel.

    A shipped model is recognised from the pixels; any other has to be given.

    Raises:
        NoSecretError: There is none for this key, or it has been destroyed.
    """
    pixels = pictures.from_array(container, "container").pixels
    return messages.reveal(_codecs(model), pixels, key or "")


def container_maker(models: Sequence[ModelName]) -> Callable[[np.ndarray, int], np.ndarray]:
    """A function from a uint8 carrier [H, W, 1 or 3] and a seed to a container of that shape.

    Detectors train on its output. The seed also picks one of `models`.
    """
    codecs = [_codec(model) for model in models]

    def make(carrier: np.ndarray, seed: int) -> np.ndarray:
        messages.check_carrier(*carrier.shape[:2])
        salt = np.random.default_rng(seed).bytes(SALT_BYTES)
        # The secret is the carrier upside down: it is scrambled, so only its statistics matter.
        container = codecs[seed % len(codecs)].hide(carrier, carrier[::-1], salt=salt)
        return container[..., : carrier.shape[2]]

    return make


def _output_path(output: str | Path, force: bool, *inputs: str | Path) -> Path:
    path = Path(output)
    if any(path.resolve() == Path(source).resolve() for source in inputs):
        raise ValueError(f"writing to {path} would replace the input: choose another name")
    refuse_existing(path, force)
    return path


def hide_file(
    carrier: str | Path,
    secret: str | Path,
    output: str | Path,
    key: str | None = None,
    model: ModelName = "dra",
    force: bool = False,
) -> Hidden:
    """`hide`, from file to file. It writes nothing unless those very bytes reveal."""
    path = _output_path(output, force, carrier, secret)
    cover, data = pictures.read_carrier(Path(carrier), path, messages.check_carrier), b""

    def stored(container: np.ndarray) -> np.ndarray:
        nonlocal data
        data = cover.encode(container)
        return next(pictures.container_pixels(data))

    picture = pictures.read_secret(Path(secret))
    hidden = messages.hide(_codec(model), cover.picture, picture, key or "", stored)
    write_atomically(path, data)
    return hidden._replace(container=pictures.with_alpha(hidden.container, cover.picture.alpha))


def reveal_file(
    container: str | Path,
    output: str | Path,
    key: str | None = None,
    model: ModelName | None = None,
    force: bool = False,
) -> np.ndarray:
    """`reveal`, from file to file."""
    path = _output_path(output, force, container)
    pictures.check_writable(path)
    secret = _first_secret(pictures.read_container(Path(container)), key, model)
    write_atomically(path, pictures.encode(pictures.from_array(secret, "secret"), path))
    return secret


def _first_secret(arrays: list[np.ndarray], key: str | None, model: ModelName | None) -> np.ndarray:
    for pixels in arrays[:-1]:
        try:
            return reveal(pixels, key, model)
        except DestroyedError:
            raise
        except NoSecretError:
            continue
    return reveal(arrays[-1], key, model)
