"""Training pairs: cut on the host, and embedded and turned on the device.

The payload is solved once on each whole plane. A step then needs only a window, which is its
crop and the margin that the costs reach, to draw exactly the changes that the whole plane would.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from redjax.core.config import ADDED
from redjax.core.parallel import prefetch
from redjax.core.progress import Progress
from redjax.data.cache import Item
from redjax.data.dataset import Dataset, sample, shuffled
from redjax.data.planes import Plane
from redjax.detect.config import DetectConfig
from redjax.detect.inference.scoring import plane_image_stats
from redjax.detect.inference.tiles import network_input
from redjax.detect.stego_sources import container_planes
from redjax.engine.task import Batch, stacked
from redjax.stego import sender
from redjax.stego.cover import Cover
from redjax.stego.embedder import Embedder
from redjax.stego.methods import EMBEDDERS
from redjax.stego.planes import solve_plane

_PLANES_AT_ONCE = 256
# Containers are made before training, and held in memory, for this many images.
_CONTAINERS = 1200


def _turn(images: Array, choices: Array) -> Array:
    """One of the eight symmetries of the square, on images [K, H, W, 1]."""
    images = jnp.where(choices[0], images[:, ::-1], images)
    images = jnp.where(choices[1], images[:, :, ::-1], images)
    return jnp.where(choices[2], images.swapaxes(1, 2), images)


class Pairs:
    """Covers from `items`, each with a ready-made or a freshly drawn stego image."""

    def __init__(self, config: DetectConfig, dataset: Dataset, items: list[Item]) -> None:
        self._config, self._dataset = config, dataset
        self._planes = [number for item in items for number in item.planes]
        self._images = np.cumsum([0] + [item.length for item in items])
        stego = config.stego
        self._methods = [] if dataset.paired or config.containers == 1 else stego.method
        self._embedders = [EMBEDDERS[method] for method in self._methods]
        self._stages = [payload for payload in stego.curriculum if payload > min(stego.payload)]
        self._solutions = [self._solve(method) for method in self._methods]
        self._image_stats = self._measure()
        self._containers = self._hide(items) if config.containers else []
        margin = max((embedder.margin for embedder in self._embedders), default=0)
        self._margin = -(-margin // 8) * 8
        largest = int(dataset.cache.shapes[self._planes].max())
        self._window = min(config.crop + 2 * self._margin, largest)

    def _solve(self, method: str) -> np.ndarray:
        """[planes, payloads, 2], for the curriculum's payloads and then the final ones."""
        embedder, cache = EMBEDDERS[method], self._dataset.cache
        payloads = [min(p, embedder.capacity) for p in self._stages + self._config.stego.payload]

        def compute() -> np.ndarray:
            rows = []
            with Progress(f"solving {method}", len(self._planes)) as progress:
                planes = map(cache.plane, self._planes)
                for row in prefetch(lambda plane: solve_plane(embedder, plane, payloads), planes):
                    rows.append(row.copy())
                    progress.advance()
            return np.array(rows)

        key = [method, payloads, self._planes]
        return cache.derived(key, compute) if method not in ADDED else compute()

    def _measure(self) -> np.ndarray:
        model, cache = self._config.model, self._dataset.cache

        def compute() -> np.ndarray:
            chunks = np.array_split(self._planes, -(-len(self._planes) // _PLANES_AT_ONCE))
            planes = (list(map(cache.plane, chunk)) for chunk in chunks)
            return np.vstack([plane_image_stats(model.build(), chunk) for chunk in planes])

        key = [model.name, model.siem, self._planes]
        return cache.derived(key, compute) if model.name not in ADDED else compute()

    def _hide(self, items: list[Item]) -> list[tuple[int, Plane]]:
        """Container planes, each with the index of its cover."""
        indices = {number: index for index, number in enumerate(self._planes)}
        items, containers = sample(items, _CONTAINERS), []
        with Progress("making containers", len(items)) as progress:
            made = prefetch(lambda item: container_planes(self._dataset, item), items)
            for item, planes in zip(items, made, strict=True):
                containers += [(indices[n], p) for n, p in zip(item.planes, planes, strict=True)]
                progress.advance()
        return containers

    def _payload_number(self, step: int, random: np.random.Generator) -> int:
        stego = self._config.stego
        curriculum_steps = stego.curriculum_share * self._config.steps
        if self._stages and step < curriculum_steps:
            return int(step / curriculum_steps * len(self._stages))
        return len(self._stages) + int(random.integers(len(stego.payload)))

    def _cut(self, index: int, step: int, random: np.random.Generator) -> Batch:
        crop, window, cache = self._config.crop, self._window, self._dataset.cache
        ready = cache.plane(self._planes[index], stego=True) if self._dataset.paired else None
        if self._containers and random.random() < self._config.containers:
            index, ready = self._containers[random.integers(len(self._containers))]
        plane = cache.plane(self._planes[index])
        shape = np.array(plane.values.shape)
        # Crops stay on the JPEG grid, or else on the grid of SIEM's Haar transform.
        grid = 2 if plane.table is None else 8
        corner = random.integers((shape - crop) // grid + 1) * grid
        top, left = origin = np.clip(corner - self._margin, 0, np.maximum(shape - window, 0))
        size = np.minimum(shape, window)
        values = np.zeros((2, window, window), np.float32)
        for target, side in zip(values, (plane, ready or plane), strict=True):
            target[: size[0], : size[1]] = side.values[top : top + window, left : left + window]
        row = {
            "values": values,
            "ready": ready is not None,
            "peak": np.float32(plane.peak),
            "size": size,
            "corner": corner - origin,
            "image_stats": self._image_stats[index],
            # A transposed JPEG would have a transposed table, which no real file has.
            "turn": random.random(3) < [0.5, 0.5, 0.5 if plane.table is None else 0],
        }
        if plane.table is not None:
            row["table"] = plane.table
        if self._embedders:
            row["method"] = method = random.integers(len(self._embedders))
            row["solution"] = self._solutions[method][index, self._payload_number(step, random)]
        row["kind"] = len(self._embedders) if row["ready"] else row["method"]
        return row

    def batch(self, step: int, rows: range) -> Batch:
        config = self._config
        # Each image counts once, however many frames and channels it has.
        numbers = shuffled(config.seed, step, config.batch_size // 2, len(self._images) - 1)

        def pair(row: int) -> Batch:
            random = np.random.default_rng([config.seed, step, row])
            return self._cut(random.integers(*self._images[numbers[row] :][:2]), step, random)

        return stacked(map(pair, rows))

    def _crop(self, planes: Array, row: Batch) -> Array:
        crop = self._config.crop
        return lax.dynamic_slice(planes, (0, *row["corner"]), (len(planes), crop, crop))

    def probabilities(self, row: Batch) -> Array:
        """The probabilities [2, crop, crop] of +1 and -1 for one row of a batch."""
        cover = Cover(row["values"][0], row["peak"], row.get("table"), row["size"])

        def of(embedder: Embedder) -> Array:
            return self._crop(embedder.probabilities(cover, row["solution"]), row)

        return jnp.stack([of(embedder) for embedder in self._embedders])[row["method"]]

    def _pair(self, row: Batch, key: Array) -> Array:
        planes = self._crop(row["values"], row)
        if self._embedders:
            changes = sender.draw(key, self.probabilities(row))
            planes = planes.at[1].add(jnp.where(row["ready"], 0, changes))
        tables = jnp.stack([row["table"]] * 2) if "table" in row else None
        # Flipping unrounded pixels on the block grid is the same as flipping coefficients.
        return _turn(network_input(planes, tables), row["turn"])

    def images(self, batch: Batch, key: Array) -> Array:
        """Float32 images [pairs, 2, crop, crop, 1]: each cover, then its stego image."""
        return jax.vmap(self._pair)(batch, jax.random.split(key, len(batch["values"])))
