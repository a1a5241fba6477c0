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
    """A detector's covers in its domain, with their ready-made stego images if there are any.

    Args:
        config: The source and the embedding.
        chroma: Whether the detector sees the chrominance of JPEG images. By default it does if
            that is embedded in. Otherwise it would learn nothing there, and score only noise.

    Attributes:
        make_container: Hides a picture in a cover. The caller sets it if `config.containers` is.
    """

    def __init__(self, config: DetectConfig, chroma: bool | None = None) -> None:
        super().__init__(config.data, config.stego.domain == "jpeg", pairs=True)
        self.make_container: ContainerMaker | None = None
        if not config.model.detector().suits(self.coefficients):
            raise ValueError(f"{config.model.name} {self.wrong_domain(config)}")
        if chroma is None:
            chroma = self.cache.has_changed_chroma() if self.paired else config.stego.chroma
        self.chroma = chroma

    def wrong_domain(self, config: DetectConfig) -> str:
        """Return the end of a sentence about a detector that cannot judge these images."""
        needed, other = ("spatial", "JPEG") if self.coefficients else ("jpeg", "lossless")
        if self.paired:
            return f"is for the {needed} domain, and the ready-made pairs are {other} files"
        methods = ", ".join(name for name, each in EMBEDDERS.items() if each.domain == needed)
        given = ",".join(config.stego.method)
        return f"needs a {needed} method, which stego.method={given} is not: use {methods}"

    def _usable(self, items: list[Item], smallest: int) -> list[Item]:
        if not self.chroma:
            is_chroma = self.cache.is_chroma
            items = [i._replace(planes=[n for n in i.planes if not is_chroma(n)]) for i in items]
        return super()._usable(items, smallest)

    def to_learn_from(self, items: list[Item], every_kind: bool = False) -> list[Item]:
        """Return the items with only those planes in which cover and stego image differ.

        A cover with several kinds of ready-made stego images gives an item for one, or for every.
        """
        if not self.paired:
            return items
        pairs = []
        for item in items:
            for kind, shift in item.stegos if every_kind else [_ready_made(item, 0)]:
                if planes := [n + shift for n in item.planes if self.cache.is_changed(n + shift)]:
                    pairs.append(item._replace(planes=planes, stegos=[(kind, 0)]))
        if not pairs:
            raise ValueError("every ready-made stego image is identical to its cover")
        return pairs


def _ready_made(item: Item, draw: int) -> tuple[str, int]:
    """Successive draws take an item's kinds in turn, from one that its pixels decide."""
    return item.stegos[(zlib.crc32(item.digest.encode()) + draw) % len(item.stegos)]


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
        _, shift = _ready_made(item, draw)
        return [dataset.cache.plane(item.planes[index] + shift, stego=True) for index in indices]
    embeddings = list(itertools.product(config.stego.method, config.stego.payload))
    random = np.random.default_rng([config.seed, zlib.crc32(item.digest.encode())])
    order = random.permutation(len(embeddings))
    if random.random(draw + 1)[-1] < config.containers:
        planes = container_planes(dataset, item, draw)
        return [planes[index] for index in indices]
    method, payload = embeddings[order[draw % len(embeddings)]]

    def embedded(index: int) -> Plane:
        plane, identity = dataset.cache.plane(item.planes[index]), (config.seed, item.digest, draw)
        if plane.chroma and not config.stego.chroma:
            return plane
        return embed_plane(EMBEDDERS[method], plane, payload, identity, index)[0]

    return [embedded(index) for index in indices]


def stego_count(config: DetectConfig, dataset: DetectionSet, item: Item) -> int:
    """Return how many stego images of an item an evaluation scores."""
    return len(item.stegos) if dataset.paired else config.stego.draws
