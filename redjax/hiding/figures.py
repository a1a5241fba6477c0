"""The paper's picture figures for one model: results, attacks, attention and feature maps."""

import collections
import contextlib
from pathlib import Path

import numpy as np

from redjax.core.config import flatten
from redjax.hiding import messages
from redjax.hiding.containers import Codec, NoSecretError
from redjax.hiding.format.keys import SALT_BYTES
from redjax.hiding.training.attacks import ROWS, damage

Panels = dict[str, np.ndarray]

_MAGNIFICATION = 20
_SIDE = 256
_ATTACKS = "noise 2.55", "salt and pepper 0.2", "mask half", "mask the centre", "pca 108"


def _centre(picture: np.ndarray, side: int) -> np.ndarray:
    top, left = (np.array(picture.shape[:2]) - side) // 2
    return picture[top : top + side, left : left + side].repeat(3 // picture.shape[2], 2)


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (_MAGNIFICATION * np.abs(a.astype(np.int16) - b)).clip(0, 255).astype(np.uint8)


def _revealed(codec: Codec, container: np.ndarray) -> np.ndarray:
    """The secret, or black if none is found."""
    with contextlib.suppress(NoSecretError):
        return messages.reveal([codec], container, "")
    return np.zeros_like(container)


def _maps(codec: Codec, carrier: np.ndarray, secret: np.ndarray) -> tuple[Panels, Panels]:
    """The weights of each network's last DRA modules, and the features before and after one."""
    sown, weights, features = flatten(codec.intermediates(carrier, secret)), {}, {}
    for name, values in sown.items():
        *path, kind = name.split(".")
        if kind == "attention" and not path[-1].startswith("a1"):
            weights[" ".join(path)] = np.asarray(values[-1][0])
        elif kind == "features":
            for moment, x in zip(("before", "after"), values[-1], strict=True):
                features[f"{path[0]}, {moment} DRA"] = np.abs(np.asarray(x[0], np.float32)).mean(-1)
    return weights, features


def plot(codec: Codec, pairs: list[tuple[np.ndarray, np.ndarray]], stem: Path) -> list[str]:
    """Draw each figure for the centres of some pairs of one size, and return the files' paths."""
    from redjax.report.plots import plot_grid

    grids: dict[str, list[Panels]] = collections.defaultdict(list)
    for pair in pairs:
        side = min(*pair[0].shape[:2], _SIDE) // 16 * 16
        carrier, secret = (_centre(picture, side) for picture in pair)
        container = codec.hide(carrier, secret, salt=bytes(SALT_BYTES))
        revealed = _revealed(codec, container)
        grids["pictures"].append(
            {
                "carrier": carrier,
                "container": container,
                f"difference x{_MAGNIFICATION}": _difference(container, carrier),
                "secret": secret,
                "revealed": revealed,
                f"error x{_MAGNIFICATION}": _difference(revealed, secret),
            }
        )
        for name, maps in zip(
            ("attention", "features"), _maps(codec, carrier, secret), strict=True
        ):
            if maps:
                grids[name].append({"container": container, "secret": secret, **maps})
        if "attacks" not in grids:
            damaged = {row: damage(container, ROWS[row][0], ROWS[row][1][0]) for row in _ATTACKS}
            grids["attacks"] = [damaged, {r: _revealed(codec, x) for r, x in damaged.items()}]
    paths = {name: stem.with_name(f"{stem.name}-{name}.png") for name in grids}
    for name, rows in grids.items():
        plot_grid(paths[name], rows)
    return [str(path) for path in paths.values()]
