"""Training pairs, as the host draws and cuts them.

The payload is solved once on each whole plane. A step then needs only a window, which is its
crop and the margin that the costs reach, to draw exactly the changes that the whole plane would.
"""

import functools
from collections.abc import Callable

import numpy as np
from jax import Array

from redjax.core.config import ADDED
from redjax.core.parallel import on_devices, prefetch
from redjax.core.progress import Progress
from redjax.data import sampling
from redjax.data.cache import Item
from redjax.data.dataset import sample
from redjax.data.planes import Plane
from redjax.detect.config import DetectConfig
from redjax.detect.inference.networks import plane_image_stats
from redjax.detect.stego_sources import DetectionSet, container_planes
from redjax.detect.training.batches import PairBatch, change_probabilities, pair_images
from redjax.engine import cluster
from redjax.stego.methods import EMBEDDERS
from redjax.stego.planes import solve_plane

_PLANES_AT_ONCE = 256
# Containers are made before training, and held in memory, for this many images.
_CONTAINERS = 1200


def _below(limit: np.ndarray | int, draws: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to `limit` - 1, from uniform `draws`."""
    return (draws * limit).astype(np.int32)


class Pairs:
    """Covers from `items`, each with a ready-made or a freshly drawn stego image."""

    def __init__(self, config: DetectConfig, dataset: DetectionSet, items: list[Item]) -> None:
        self._config, self._dataset = config, dataset
        cache, stego = dataset.cache, config.stego
        self._numbers = [number for item in items for number in item.planes]
        self._firsts = np.cumsum([0] + [item.length for item in items])
        self._covers = list(map(cache.plane, self._numbers))
        self._shapes = cache.shapes[self._numbers]
        # Ready-made stego planes, and the index of each one's cover.
        self._stegos: list[Plane] = []
        self._cover_of = np.arange(len(self._covers))
        if dataset.paired:
            self._stegos = [cache.plane(number, stego=True) for number in self._numbers]
        if config.containers:
            self._add_containers(items)
        self._dtype = np.result_type(*{plane.values.dtype for plane in self._covers + self._stegos})
        methods = [] if dataset.paired or config.containers == 1 else stego.method
        self._embedders = [EMBEDDERS[method] for method in methods]
        self._stages = [payload for payload in stego.curriculum if payload > min(stego.payload)]
        self._solutions = np.array([self._solve(method) for method in methods])
        self._image_stats = self._measure()
        margin = max((embedder.margin for embedder in self._embedders), default=0)
        self._margin = -(-margin // 8) * 8
        self._window = min(config.crop + 2 * self._margin, int(self._shapes.max()))

    def _for_each_plane(
        self, name: str, settings: object, compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """A row for each plane. Each host computes a share, which it caches but for a plugin."""

        def share(numbers: list[int]) -> np.ndarray:
            rows = functools.partial(compute, numbers)
            key = [name, settings, numbers]
            return rows() if name in ADDED else self._dataset.cache.derived(key, rows)

        return cluster.shared_out(share, self._numbers)

    def _solve(self, method: str) -> np.ndarray:
        """[planes, payloads, 2], for the curriculum's payloads and then the final ones."""
        embedder, cache = EMBEDDERS[method], self._dataset.cache
        payloads = [min(p, embedder.capacity) for p in self._stages + self._config.stego.payload]

        def solve(numbers: list[int]) -> np.ndarray:
            rows = []
            with Progress(f"solving {method}", len(numbers)) as progress:
                for row in on_devices(
                    lambda n: solve_plane(embedder, cache.plane(n), payloads), numbers
                ):
                    rows.append(row.copy())
                    progress.advance()
            return np.array(rows)

        return self._for_each_plane(method, payloads, solve)

    def _measure(self) -> np.ndarray:
        """The network's statistics [planes, 2] of each whole plane."""
        model, cache = self._config.model, self._dataset.cache

        def measure(numbers: list[int]) -> np.ndarray:
            chunks = np.array_split(numbers, -(-len(numbers) // _PLANES_AT_ONCE))
            planes = (list(map(cache.plane, chunk)) for chunk in chunks)
            return np.vstack([plane_image_stats(model.build(), chunk) for chunk in planes])

        return self._for_each_plane(model.name, model.siem, measure)

    def _add_containers(self, items: list[Item]) -> None:
        indices = {number: index for index, number in enumerate(self._numbers)}
        items, covers = sample(items, _CONTAINERS), list(range(len(self._stegos)))
        with Progress("making containers", len(items)) as progress:
            made = prefetch(lambda item: container_planes(self._dataset, item), items)
            for item, planes in zip(items, made, strict=True):
                self._stegos += planes
                covers += [indices[number] for number in item.planes]
                progress.advance()
        self._cover_of = np.array(covers)

    def _payload_numbers(self, step: int, draws: np.ndarray) -> np.ndarray | int:
        stego = self._config.stego
        curriculum_steps = stego.curriculum_share * self._config.steps
        if self._stages and step < curriculum_steps:
            return int(step / curriculum_steps * len(self._stages))
        return len(self._stages) + _below(len(stego.payload), draws)

    def _choose(self, pairs: range, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index of each pair's cover, and that of its ready-made stego plane or else -1."""
        # Each image counts once, however many frames and channels it has.
        images = sampling.shuffled(self._config.seed, pairs, len(self._firsts) - 1)
        first, after = self._firsts[images], self._firsts[images + 1]
        covers = first + _below(after - first, draws[:, 0])
        twins = len(self._covers) if self._dataset.paired else 0
        containers = twins + _below(len(self._stegos) - twins, draws[:, 1])
        is_container = draws[:, 2] < self._config.containers
        stegos = np.where(is_container, containers, covers if twins else -1)
        return np.where(stegos < 0, covers, self._cover_of[stegos]), stegos

    def batch(self, step: int, pairs: range) -> PairBatch:
        """The pairs with these numbers, as `engine.task.Task.batch` asks."""
        config, window, in_jpeg = self._config, self._window, self._dataset.coefficients
        draws = sampling.uniform(config.seed, pairs, 10)
        which, place, turn, method, payload = np.split(draws, [3, 5, 8, 9], axis=1)
        indices, ready = self._choose(pairs, which)
        covers, shapes = [self._covers[index] for index in indices], self._shapes[indices]
        # Crops stay on the JPEG grid, or else on the grid of SIEM's Haar transform.
        grid = 8 if in_jpeg else 2
        corners = _below((shapes - config.crop) // grid + 1, place) * grid
        origins = np.clip(corners - self._margin, 0, np.maximum(shapes - window, 0))
        cut = functools.partial(sampling.windows, corners=origins, side=window, dtype=self._dtype)
        methods, solutions, stegos = _below(len(self._embedders), method[:, 0]), None, None
        if self._embedders:
            payloads = self._payload_numbers(step, payload[:, 0])
            solutions = self._solutions[methods, indices, payloads]
        if self._stegos:
            stegos = cut([self._stegos[index].values if index >= 0 else None for index in ready])
        return PairBatch(
            cover=cut([plane.values for plane in covers]),
            stego=stegos,
            table=np.array([plane.table for plane in covers]) if in_jpeg else None,
            peak=np.array([plane.peak for plane in covers], np.float32),
            size=np.minimum(shapes, window),
            corner=corners - origins,
            # A transposed JPEG would have a transposed table, which no real file has.
            turn=turn < [0.5, 0.5, 0 if in_jpeg else 0.5],
            image_stats=self._image_stats[indices],
            kind=np.where(ready < 0, methods, len(self._embedders)).astype(np.int32),
            solution=solutions,
        )

    def probabilities(self, pair: PairBatch) -> Array:
        """The probabilities [2, crop, crop] of +1 and -1 for one row of a batch."""
        return change_probabilities(pair, self._embedders, self._config.crop)

    def images(self, batch: PairBatch, key: Array) -> Array:
        """Float32 images [pairs, 2, crop, crop, 1]: each cover, then its stego image."""
        return pair_images(batch, key, self._embedders, self._config.crop)
