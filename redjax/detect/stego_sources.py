"""A cover and its stego images, as whole planes."""

import itertools
import zlib
from collections.abc import Sequence

import numpy as np

from redjax.data.cache import Item
from redjax.data.dataset import Dataset
from redjax.data.planes import Plane
from redjax.detect.config import DetectConfig
from redjax.stego.methods import EMBEDDERS
from redjax.stego.planes import embed_plane


def container_planes(dataset: Dataset, item: Item, draw: int = 0) -> list[Plane]:
    """An item's planes once one of our shipped hiding models has hidden a picture in it."""
    from redjax.hiding import messages, pictures, shipped

    cache, chance = dataset.cache, zlib.crc32(f"{item.digest} {draw}".encode())
    carrier = pictures.from_cache(cache, item)
    if (
        min(carrier.shape[:2]) < messages.SMALLEST_CARRIER
        or item.length not in (1, 3)
        or cache.plane(item.first).peak != 255
    ):
        raise ValueError(
            f"containers needs single 8-bit pictures from 128 px, and {item.name} is not"
        )
    # The secret is the carrier upside down: it is scrambled, so only its statistics matter.
    codec = shipped.codec("dra" if chance % 3 else "dra_robust")
    container = codec.hide(carrier, carrier[::-1], grey=False, key=str(chance))
    return [Plane(container[..., channel]) for channel in range(item.length)]


def cover_planes(dataset: Dataset, item: Item) -> list[Plane]:
    return [dataset.cache.plane(number) for number in item.planes]


def stego_planes(
    config: DetectConfig, dataset: Dataset, item: Item, draw: int = 0, only: Sequence[int] = ()
) -> list[Plane]:
    """One stego image, or `only` some of its planes. It depends on the cover's pixels alone."""
    only, cache = only or range(item.length), dataset.cache
    if dataset.paired:
        return [cache.plane(item.first + number, stego=True) for number in only]
    recipes = list(itertools.product(config.stego.method, config.stego.payload))
    random = np.random.default_rng([config.seed, zlib.crc32(item.digest.encode())])
    order = random.permutation(len(recipes))
    if random.random(draw + 1)[-1] < config.containers:
        planes = container_planes(dataset, item, draw)
        return [planes[number] for number in only]
    method, payload = recipes[order[draw % len(recipes)]]
    embedder, identity = EMBEDDERS[method], (config.seed, item.digest, draw)
    return [
        embed_plane(embedder, cache.plane(item.first + n), payload, identity, n)[0] for n in only
    ]


def versions(config: DetectConfig, dataset: Dataset, item: Item) -> list[list[Plane]]:
    """The cover, then each stego draw."""
    draws = range(1 if dataset.paired else config.stego.draws)
    return [cover_planes(dataset, item), *(stego_planes(config, dataset, item, d) for d in draws)]
