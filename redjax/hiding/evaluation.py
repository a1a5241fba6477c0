"""Scoring a hiding model on 8-bit containers, beside two plain baselines."""

import collections
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from redjax.core.progress import Progress
from redjax.data.dataset import Dataset
from redjax.engine.task import Variables
from redjax.hiding import messages
from redjax.hiding.codec.containers import Codec
from redjax.hiding.config import HidingConfig
from redjax.hiding.networks.direct import Direct
from redjax.hiding.pictures import from_cache
from redjax.hiding.training import baselines, metrics
from redjax.hiding.training.attacks import CENTRE, damage

_MAGNIFICATION = 20
_RESAMPLES = 1000
_SHOWN_PAIRS = 4
_SHOWN_SIDE = 256


def _quadrant_choices(count: int) -> list[int]:
    return [sum(1 << k for k in chosen) for chosen in itertools.combinations(range(4), count)]


# Each row of the attack table: its attack, and the strengths of which the worst is reported.
ROWS: dict[str, tuple[str, list[Any]]] = {
    **{f"noise {sigma}": ("noise", [sigma]) for sigma in (1, 2.55, 5, 10)},
    **{f"salt and pepper {d}": ("salt_pepper", [d]) for d in (0.01, 0.05, 0.1, 0.2)},
    "mask a quarter": ("mask", _quadrant_choices(1)),
    "mask half": ("mask", _quadrant_choices(2)),
    "mask three quarters": ("mask", _quadrant_choices(3)),
    "mask the centre": ("mask", [CENTRE]),
    **{f"pca {rank}": ("pca", [rank]) for rank in (108, 91, 58, 22)},
    **{f"jpeg {quality}": ("jpeg", [quality]) for quality in (90, 75)},
}


class Scheme(NamedTuple):
    """Hides and reveals uint8 pictures [H, W, 3]. `reveal` gives None when it finds nothing."""

    hide: Callable[[np.ndarray, np.ndarray], np.ndarray]
    reveal: Callable[[np.ndarray], np.ndarray | None]
    attention: Callable[[np.ndarray], list[np.ndarray]] = lambda _: []


_BASELINES = {
    "lsb": Scheme(baselines.hide_lsb, baselines.reveal_lsb),
    "jpeg_in_lsb": Scheme(baselines.hide_jpeg, baselines.reveal_jpeg),
}


def _first_maps(collections: Any) -> list[np.ndarray]:
    return [np.asarray(weights[0]) for weights in jax.tree.leaves(collections)]


def _ours(codec: Codec) -> Scheme:
    def reveal(container: np.ndarray) -> np.ndarray | None:
        try:
            return messages.reveal([codec], container, "")
        except messages.NoSecretError:
            return None

    def attention(container: np.ndarray) -> list[np.ndarray]:
        return _first_maps(codec.attention(container))

    return Scheme(functools.partial(codec.hide, grey=False, key=""), reveal, attention)


def direct_scheme(system: Direct, variables: Variables) -> Scheme:
    apply = jax.jit(system.apply, static_argnames=("method", "mutable"))

    def run(method: str, *pictures: np.ndarray) -> np.ndarray:
        output = apply(variables, *(p[None].astype(np.float32) for p in pictures), method=method)
        return np.asarray(output)[0].round().clip(0, 255).astype(np.uint8)

    def attention(container: np.ndarray) -> list[np.ndarray]:
        pixels = container[None].astype(np.float32)
        return _first_maps(apply(variables, pixels, method="reveal", mutable="intermediates")[1])[
            :4
        ]

    return Scheme(functools.partial(run, "hide"), functools.partial(run, "reveal"), attention)


def _centre(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = max(picture.shape[0] - height, 0) // 2, max(picture.shape[1] - width, 0) // 2
    return np.ascontiguousarray(picture[top : top + height, left : left + width])


class _Scores:
    """One scheme's scores, pair by pair."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self._clean: dict[str, list[dict[str, float]]] = {"container": [], "secret": []}
        self._attacked: dict[tuple[str, float], list[float]] = collections.defaultdict(list)

    def add(self, carrier: np.ndarray, secret: np.ndarray, seed: int) -> None:
        container = self._scheme.hide(carrier, secret)
        revealed = self._scheme.reveal(container)
        # Nothing found scores as the worst picture there could be: 0 dB.
        nothing = {"psnr": 0.0, "ssim": 0.0, "mse": 255.0**2, "ape": 255.0}
        self._clean["container"].append(metrics.quality(container, carrier))
        self._clean["secret"].append(
            nothing if revealed is None else metrics.quality(revealed, secret)
        )
        for row, (attack, strengths) in ROWS.items():
            for strength in strengths:
                revealed = self._scheme.reveal(damage(container, attack, strength, seed))
                self._attacked[row, strength].append(
                    0 if revealed is None else metrics.psnr(revealed, secret)
                )

    def means(self) -> dict[str, Any]:
        """The mean over the pairs of every score, and under `intervals` its 95% interval."""
        scores: dict[str, Any] = {
            pair: {name: np.array([row[name] for row in rows]) for name in rows[0]}
            for pair, rows in self._clean.items()
        }
        scores["attacks"] = {}
        for row, (_, strengths) in ROWS.items():
            worst = min((np.array(self._attacked[row, s]) for s in strengths), key=np.mean)
            scores["attacks"][row] = {"psnr": worst, "found": worst > 0}
        count = len(worst)
        resamples = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))

        def each(summary: Callable, tree: Any = scores) -> Any:
            is_branch = isinstance(tree, dict)
            return {k: each(summary, v) for k, v in tree.items()} if is_branch else summary(tree)

        intervals = each(lambda x: np.percentile(x[resamples].mean(1), [2.5, 97.5]).tolist())
        return {**each(lambda x: float(x.mean())), "intervals": intervals}


def _plot(scheme: Scheme, pairs: list[tuple[np.ndarray, np.ndarray]], plots: Path) -> list[str]:
    from redjax.report.plots import plot_grid

    def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (_MAGNIFICATION * np.abs(a.astype(np.int16) - b)).clip(0, 255).astype(np.uint8)

    grids: dict[str, list[dict[str, np.ndarray]]] = collections.defaultdict(list)
    for pair in pairs:
        carrier, secret = (_centre(picture, _SHOWN_SIDE, _SHOWN_SIDE) for picture in pair)
        secret = messages.fitted(secret, carrier.shape)
        container = scheme.hide(carrier, secret)
        if (revealed := scheme.reveal(container)) is None:
            continue
        grids["pictures"].append(
            {
                "carrier": carrier,
                "container": container,
                f"difference x{_MAGNIFICATION}": difference(container, carrier),
                "secret": secret,
                "revealed": revealed,
                f"error x{_MAGNIFICATION}": difference(revealed, secret),
            }
        )
        if maps := {
            f"DRA {n}": weights for n, weights in enumerate(scheme.attention(container), 1)
        }:
            grids["attention"].append({"container": container, "secret": secret, **maps})
    paths = {name: plots.with_name(f"{plots.name}-{name}.png") for name in grids}
    for name, rows in grids.items():
        plot_grid(paths[name], rows)
    return [str(path) for path in paths.values()]


def evaluate(
    config: HidingConfig,
    variables: Variables,
    description: dict[str, Any],
    seen: list[str],
    plots: Path,
) -> dict[str, Any]:
    """Hide each picture in the one after it by name, and score both pairs under every attack."""
    system, dataset = config.model.build(config.precision), Dataset(config.data)
    is_direct = isinstance(system, Direct)
    scheme = (
        direct_scheme(system, variables)
        if isinstance(system, Direct)
        else _ours(Codec(system, variables))
    )
    items = dataset.to_score(config.crop if is_direct else messages.SMALLEST_CARRIER, seen)
    items = sorted(items, key=lambda item: item.name)

    def pair(number: int) -> tuple[np.ndarray, np.ndarray]:
        """The baselines need pictures of one size, and direct systems of their own."""
        both = [from_cache(dataset.cache, items[n]) for n in (number, number - 1)]
        height, width = (config.crop,) * 2 if is_direct else np.min([p.shape[:2] for p in both], 0)
        return _centre(both[0], height, width), _centre(both[1], height, width)

    scores = {name: _Scores(each) for name, each in {"model": scheme, **_BASELINES}.items()}
    with Progress("scoring", len(items)) as progress:
        for number in range(len(items)):
            for score in scores.values():
                score.add(*pair(number), seed=config.seed + number)
            progress.advance()
    means = {name: score.means() for name, score in scores.items()}
    return {
        "task": "hiding",
        "model": config.model.name,
        "pairs": len(items),
        "resize": config.data.resize,
        **means.pop("model"),
        "baselines": means,
        "plots": _plot(scheme, [pair(n) for n in range(min(len(items), _SHOWN_PAIRS))], plots),
    }
