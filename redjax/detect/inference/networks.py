"""A network as a detector."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import jax
import numpy as np
from jax import Array

from redjax.data.planes import Plane
from redjax.detect.inference.tiles import is_one_tile, network_input, over_tiles, places
from redjax.detect.inference.tiling import whole_plane_logits
from redjax.detect.models.base import Network
from redjax.engine.task import Variables
from redjax.ops.programs import stored_jit

# A map has one value for each square of this many pixels.
MAP_CELL = 4

Output = Literal["odds", "features", "map"]


@stored_jit(static=1)
def _tile_stats(network: Network, tiles: Array, tables: Array | None) -> Array:
    return network.image_stats(network_input(tiles, tables), tables)


def plane_image_stats(
    network: Network, planes: Sequence[Plane], batch: int | None = None
) -> np.ndarray:
    """Return the network's `image_stats` [N, 2], a mean and a variance, of each whole plane."""
    if type(network).image_stats is Network.image_stats:
        return np.zeros((len(planes), 2), np.float32)
    tiles = over_tiles(_tile_stats, (network,), planes, batch=batch)
    pooled = [(m[:, 0].mean(), m[:, 1].mean() + m[:, 0].var()) for m in tiles]
    return np.array(pooled, np.float32)


@stored_jit(static=2)
def _tile_outputs(
    network: Network,
    output: Output,
    variables: Variables,
    tiles: Array,
    tables: Array | None,
    image_stats: Array | None = None,
) -> Array:
    images = network_input(tiles, tables)
    result: Any = network.apply(
        variables, images, image_stats=image_stats, table=tables, mutable="intermediates"
    )
    logits, sown = result[0], result[1].get("intermediates")
    if output == "odds":
        return logits[:, 1] - logits[:, 0]
    if output == "features":
        return sown["features"][0]
    changed = 1 - jax.nn.softmax(sown["changes"][0])[..., 1]
    n, side, _ = changed.shape
    cell = MAP_CELL if tables is None else 8  # A coefficient says only in which block it lies.
    means = changed.reshape(n, side // cell, cell, side // cell, cell).mean((2, 4))
    return means.repeat(cell // MAP_CELL, 1).repeat(cell // MAP_CELL, 2)


def _blank_input(size: int, jpeg: bool) -> tuple[np.ndarray, np.ndarray | None]:
    return np.zeros((1, size, size, 1), "f"), np.ones((1, 8, 8), "f") if jpeg else None


@dataclasses.dataclass(frozen=True)
class NetworkDetector:
    """A `Detector` that gives the mean of a plane's tiles, or for RED-Net the whole plane's."""

    module: Network
    learns_by_steps: ClassVar[bool] = True

    @property
    def smallest(self) -> int:
        return self.module.smallest

    @property
    def gives_map(self) -> bool:
        return self.module.gives_map

    def initial_variables(self, key: Array, jpeg: bool) -> Variables:
        images, table = jax.tree.map(jax.numpy.asarray, _blank_input(self.smallest, jpeg))
        logits, variables = self.module.init_with_output(key, images, table=table)
        if (shape := np.shape(logits)[1:]) != (2,):
            name = type(self.module).__name__
            raise ValueError(f"{name} must give two logits for each image, and gives {shape}")
        return dict(variables)

    def variable_shapes(self, jpeg: bool) -> Variables:
        return jax.eval_shape(lambda: self.initial_variables(jax.random.key(0), jpeg))

    def suits(self, jpeg: bool, variables: Variables | None = None) -> bool:
        if variables is None:
            return True
        wanted = jax.tree.map(np.shape, self.variable_shapes(jpeg)["params"])
        return wanted == jax.tree.map(np.shape, variables["params"])

    def gigaflops(self, size: int, jpeg: bool, count: Callable[..., float]) -> float:
        def logits(variables: Variables, images: Array, table: Array | None) -> Any:
            return self.module.apply(variables, images, table=table)

        return count(logits, self.variable_shapes(jpeg), *_blank_input(size, jpeg))

    def tile_program(self, variables: Variables, tiles: Array, tables: Array | None) -> Array:
        return _tile_outputs.jitted(self.module, "odds", variables, tiles, tables)

    def _outputs(
        self, output: Output, variables: Variables, planes: Sequence[Plane], batch: int | None
    ) -> list[np.ndarray]:
        # A plane of one tile gives the network its own image_stats.
        whole = all(map(is_one_tile, planes))
        stats = [] if whole else [plane_image_stats(self.module, planes, batch)]
        constants = self.module, output, variables
        return over_tiles(
            _tile_outputs, constants, planes, *stats, batch=batch, smallest=self.smallest
        )

    def log_odds(
        self, variables: Variables, planes: Sequence[Plane], batch: int | None = None
    ) -> np.ndarray:
        if self.module.judges_whole_plane and not all(map(is_one_tile, planes)):
            logits = [whole_plane_logits(self.module, variables, plane) for plane in planes]
            return np.diff(logits)[:, 0]
        return np.array([odds.mean() for odds in self._outputs("odds", variables, planes, batch)])

    def features(
        self, variables: Variables, planes: Sequence[Plane], batch: int | None = None
    ) -> np.ndarray:
        tiles = self._outputs("features", variables, planes, batch)
        return np.array([features.mean(0) for features in tiles])

    def change_map(self, variables: Variables, plane: Plane) -> np.ndarray:
        result = np.zeros(np.array(plane.values.shape) // MAP_CELL, np.float32)
        (maps,) = self._outputs("map", variables, [plane], None)
        for (rows, columns), tile in zip(places(plane.values.shape), maps, strict=True):
            top, left = rows.start // MAP_CELL, columns.start // MAP_CELL
            result[top : top + len(tile), left : left + len(tile)] = tile
        return result
