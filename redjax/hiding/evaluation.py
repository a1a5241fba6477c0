"""Scoring a hiding model on whole pictures through 8-bit containers, beside plain baselines."""

import collections
import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from redjax.core.progress import Progress
from redjax.data.cache import Cache, Item
from redjax.data.dataset import Dataset
from redjax.data.seen import Seen
from redjax.engine.task import Variables
from redjax.hiding import figures, messages, pictures
from redjax.hiding.config import HidingConfig
from redjax.hiding.containers import Codec, NoSecretError
from redjax.hiding.format.keys import SALT_BYTES
from redjax.hiding.format.layout import SMALLEST_CARRIER
from redjax.hiding.training import baselines, metrics
from redjax.hiding.training.attacks import ROWS, damage
from redjax.io.model_file import Description
from redjax.io.viewing import Shown
from redjax.report.intervals import mean_interval

Scores = dict[str, float]

_SHOWN_PAIRS = 4
# Nothing found scores as the worst picture there could be.
_NOTHING = {"psnr": 0.0, "ssim": 0.0, "mse": 255.0**2, "ape": 255.0}


class Scheme(NamedTuple):
    """Hides and reveals uint8 pictures [H, W, C]. `reveal` gives None when it finds nothing."""

    hide: Callable[[np.ndarray, np.ndarray], np.ndarray]
    reveal: Callable[[np.ndarray], np.ndarray | None]


_BASELINES = {
    "lsb": Scheme(baselines.hide_lsb, baselines.reveal_lsb),
    "jpeg_in_lsb": Scheme(baselines.hide_jpeg, baselines.reveal_jpeg),
}


def _scheme(codec: Codec, seed: int) -> Scheme:
    salts = np.random.default_rng(seed)

    def reveal(container: np.ndarray) -> np.ndarray | None:
        with contextlib.suppress(NoSecretError):
            return np.atleast_3d(messages.reveal([codec], container, ""))
        return None

    return Scheme(
        lambda carrier, secret: codec.hide(carrier, secret, salt=salts.bytes(SALT_BYTES)), reveal
    )


def _means(pairs: list[Scores]) -> Scores:
    return {name: float(np.mean([pair[name] for pair in pairs])) for name in pairs[0]}


def _intervals(pairs: list[Scores]) -> dict[str, list[float] | None]:
    return {
        name: mean_interval([pair[name] for pair in pairs], (0, 1) if name == "found" else None)
        for name in pairs[0]
    }


class _Scorecard:
    """One scheme's scores, pair by pair, clean and under the attacks of some `rows`."""

    def __init__(self, scheme: Scheme, rows: list[str]) -> None:
        self._scheme, self._rows = scheme, rows
        self._clean: dict[str, list[Scores]] = {"container": [], "secret": []}
        self._attacked: dict[tuple[str, float], list[Scores]] = collections.defaultdict(list)

    def _revealed(self, container: np.ndarray, secret: np.ndarray) -> Scores:
        revealed = self._scheme.reveal(container)
        if revealed is None:
            return _NOTHING | {"found": 0.0}
        return metrics.quality(revealed, secret) | {"found": 1.0}

    def add(self, carrier: np.ndarray, secret: np.ndarray, seed: int) -> None:
        container = self._scheme.hide(carrier, secret)
        carrier = np.broadcast_to(carrier, container.shape)
        self._clean["container"].append(metrics.quality(container, carrier))
        self._clean["secret"].append(self._revealed(container, secret))
        for row in self._rows:
            attack, strengths = ROWS[row]
            for strength in strengths:
                damaged = damage(container, attack, strength, seed)
                self._attacked[row, strength].append(self._revealed(damaged, secret))

    def summary(self, summarise: Callable[[list[Scores]], Mapping[str, Any]]) -> dict[str, Any]:
        """Each row of attacks is for its strength with the lowest mean PSNR."""

        def worst(row: str) -> list[Scores]:
            options = (self._attacked[row, strength] for strength in ROWS[row][1])
            return min(options, key=lambda pairs: _means(pairs)["psnr"])

        clean = {name: summarise(pairs) for name, pairs in self._clean.items()}
        return clean | {"attacks": {row: summarise(worst(row)) for row in self._rows}}


def _pair(cache: Cache, items: tuple[Item, Item]) -> tuple[np.ndarray, np.ndarray]:
    """A carrier, and a secret scaled to its size as the baselines need: grey, if both are."""
    both = [pictures.colour_planes(cache, item) for item in items]
    channels = 3 if any(item.length == 3 for item in items) else 1
    carrier, secret = (
        Shown(np.stack(planes[:channels], -1), peak).to_8_bits().pixels for planes, peak in both
    )
    return carrier, pictures.resized(secret, carrier.shape[:2])


def evaluate(
    config: HidingConfig, variables: Variables, description: Description, seen: Seen, plots: Path
) -> dict[str, Any]:
    """Hide each picture in the one after it by name, and score both pairs under every attack."""
    codec, dataset = config.model.codec(variables, config.precision), Dataset(config.data)
    items = sorted(dataset.to_score(SMALLEST_CARRIER, seen), key=lambda item: item.name)
    rows = [row for row in ROWS if {"all", row} & set(config.scored_attacks)]
    model = _Scorecard(_scheme(codec, config.seed), rows)
    others = {name: _Scorecard(scheme, rows) for name, scheme in _BASELINES.items()}
    flat, shown = [], []
    with Progress("scoring", len(items)) as progress:
        for number, item in enumerate(items):
            carrier, secret = _pair(dataset.cache, (item, items[number - 1]))
            messages.check_carrier(*carrier.shape[:2])
            for scorecard in (model, *others.values()):
                scorecard.add(carrier, secret, seed=config.seed + number)
            flat.append(metrics.quality(baselines.flat_patch(secret), secret))
            shown += [(carrier, secret)] if number < _SHOWN_PAIRS else []
            progress.advance()
    return {
        "task": "hiding",
        "model": config.model.name,
        "pairs": len(items),
        "resize": config.data.resize,
        **model.summary(_means),
        "intervals": model.summary(_intervals),
        "flat_patch": _means(flat),
        "baselines": {
            name: card.summary(_means) | {"intervals": card.summary(_intervals)}
            for name, card in others.items()
        },
        "plots": figures.plot(codec, shown, plots),
    }
