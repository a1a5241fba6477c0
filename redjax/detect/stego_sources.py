"""Where a cover's stego images come from: an embedder, a hiding model, or a ready-made file."""

import itertools
import zlib
from collections.abc import Callable

import numpy as np

from redjax.data.cache import Item
from redjax.data.dataset import Dataset
from redjax.data.planes import Plane
from redjax.detect.config import DetectConfig
from redjax.stego.methods import EMBEDDERS
from redjax.stego.planes import embed_plane

# From a uint8 carrier [H, W, 1 or 3] and a seed, to a container of the same shape.
ContainerMaker = Callable[[np.ndarray, int], np.ndarray]


class DetectionSet(Dataset):
    """A detector's covers, in its domain.

    Args:
        config: The source and the embedding.
        make_container: Hides a picture in a cover. It is needed if `config.containers` is set.
    """

    def __init__(self, config: DetectConfig, make_container: ContainerMaker | None = None) -> None:
        super().__init__(config.data, coefficients=config.stego.domain == "jpeg")
        self.make_container = make_container


def cover_planes(dataset: Dataset, item: Item) -> list[Plane]:
    return [dataset.cache.plane(number) for number in item.planes]


def container_planes(dataset: DetectionSet, item: Item, draw: int = 0) -> list[Plane]:
    """Return an item's planes once a hiding model has hidden a picture in it."""
    planes = cover_planes(dataset, item)
    assert dataset.make_container is not None
    if len(planes) not in (1, 3) or planes[0].peak != 255:
        raise ValueError(f"containers needs single 8-bit pictures, and {item.name} is not one")
    carrier = np.stack([plane.values for plane in planes], -1)
    container = dataset.make_container(carrier, zlib.crc32(f"{item.digest} {draw}".encode()))
    return [Plane(channel) for channel in np.moveaxis(container, -1, 0)]


def stego_planes(
    config: DetectConfig, dataset: DetectionSet, item: Item, draw: int = 0, only: int | None = None
) -> list[Plane]:
    """Return the planes of one stego image of an item, or `only` the one with that index.

    The image depends on the seed, the `draw` and the cover's pixels, and not on its place in the
    set. Successive draws take the methods and payloads in turn.
    """
    indices = range(item.length) if only is None else [only]
    if dataset.paired:
        return [dataset.cache.plane(item.planes[index], stego=True) for index in indices]
    embeddings = list(itertools.product(config.stego.method, config.stego.payload))
    random = np.random.default_rng([config.seed, zlib.crc32(item.digest.encode())])
    order = random.permutation(len(embeddings))
    if random.random(draw + 1)[-1] < config.containers:
        planes = container_planes(dataset, item, draw)
        return [planes[index] for index in indices]
    method, payload = embeddings[order[draw % len(embeddings)]]

    def embedded(index: int) -> Plane:
        plane, identity = dataset.cache.plane(item.planes[index]), (config.seed, item.digest, draw)
        return embed_plane(EMBEDDERS[method], plane, payload, identity, index)[0]

    return [embedded(index) for index in indices]


def stego_count(config: DetectConfig, dataset: DetectionSet, item: Item) -> int:
    """Return how many stego images of an item an evaluation scores."""
    return 1 if dataset.paired else config.stego.draws
