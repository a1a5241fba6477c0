"""Hiding and revealing, on arrays and on files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from redjax.api.models import Model, load
from redjax.hiding import messages, pictures, shipped
from redjax.hiding.codec.containers import Codec
from redjax.hiding.codec.system import System
from redjax.hiding.format.profiles import PROFILES
from redjax.hiding.messages import Hidden
from redjax.io import formats
from redjax.io.files import refuse_existing, write_atomically

ModelName = str | Path | Model


def _codec(model: Model) -> Codec:
    if not isinstance(system := model.module, System):
        raise ValueError(
            f"{model.config.model.name} cannot hide or reveal: use {' or '.join(PROFILES)}"
        )
    return Codec(system, model.variables)


def _codecs(model: ModelName | None) -> Iterator[Codec]:
    """The given model, or else each shipped one. Each is loaded only if it is reached."""
    if model is None:
        yield from map(shipped.codec, PROFILES)
    elif isinstance(model, str) and model in PROFILES:
        yield shipped.codec(model)
    else:
        yield _codec(model if isinstance(model, Model) else load(model))


def hide(
    carrier: ArrayLike, secret: ArrayLike, key: str | None = None, model: ModelName = "dra"
) -> np.ndarray:
    """Hide one picture in another. This hides, and is not encryption.

    Args:
        carrier: Uint8 [H, W] or [H, W, C], from 128 px to 26 megapixels.
        secret: The same, of any size. It is shrunk, with a warning, if it is the larger.
        key: Without it, `reveal` finds nothing.
        model: `dra`, `dra_robust`, a run folder or a model file.

    Returns:
        The container: uint8 RGB of the carrier's size, with the carrier's alpha if it has one.
    """
    arrays = pictures.from_array(carrier, "carrier"), pictures.from_array(secret, "secret")
    return messages.hide(next(_codecs(model)), *arrays, key or "").container


def reveal(
    container: ArrayLike, key: str | None = None, model: ModelName | None = None
) -> np.ndarray:
    """The secret in a uint8 container: [H, W, 3], or [H, W] if it was grey.

    A shipped model is recognised from the pixels; any other has to be given.

    Raises:
        NoSecretError: There is none for this key.
    """
    return messages.reveal(
        _codecs(model), pictures.from_array(container, "container").rgb, key or ""
    )


def container_maker(models: Sequence[ModelName]) -> Callable[[np.ndarray, int], np.ndarray]:
    """A function from a uint8 carrier [H, W, 1 or 3] and a seed to a container of that shape.

    Detectors train on its output. The seed also picks one of `models`.
    """
    codecs = [next(_codecs(model)) for model in models]

    def make(carrier: np.ndarray, seed: int) -> np.ndarray:
        if min(carrier.shape[:2]) < messages.SMALLEST_CARRIER:
            raise ValueError(f"a carrier needs {messages.SMALLEST_CARRIER} px on each side")
        rgb = pictures.from_array(carrier, "carrier").rgb
        # The secret is the carrier upside down: it is scrambled, so only its statistics matter.
        container = codecs[seed % len(codecs)].hide(rgb, rgb[::-1], grey=False, key=str(seed))
        return container[..., : carrier.shape[2]]

    return make


def _output_path(output: str | Path, force: bool, *inputs: str | Path) -> Path:
    path = Path(output)
    pictures.check_writable(path)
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
    cover, data = pictures.read_picture(Path(carrier), "carrier"), b""

    def stored(container: np.ndarray) -> np.ndarray:
        nonlocal data
        data = pictures.encode_picture(container, path, cover.profile)
        return formats.decode(data).frames[0]

    hidden = messages.hide(
        next(_codecs(model)),
        cover,
        pictures.read_picture(Path(secret), "secret"),
        key or "",
        stored,
    )
    write_atomically(path, data)
    return hidden


def reveal_file(
    container: str | Path,
    output: str | Path,
    key: str | None = None,
    model: ModelName | None = None,
    force: bool = False,
) -> np.ndarray:
    """`reveal`, from file to file."""
    path = _output_path(output, force, container)
    secret = reveal(
        pictures.read_picture(Path(container), "container", upright=False).rgb, key, model
    )
    write_atomically(path, pictures.encode_picture(secret, path))
    return secret
