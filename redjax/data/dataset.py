"""A source, decoded and split."""

import functools
import logging
from collections.abc import Collection

import numpy as np

from redjax.core.digests import digest
from redjax.data.cache import Item, open_cache
from redjax.data.config import DataConfig
from redjax.data.sources import examples, given_split, list_entries
from redjax.data.splits import describe_grouping, group_of, patient_of, split_items
from redjax.io.formats import identify

log = logging.getLogger(__name__)


class Dataset:
    """The images of one source.

    Args:
        config: The source.
        coefficients: Hold JPEG coefficients and not pixels. Ready-made pairs decide for
            themselves, by their format.
    """

    def __init__(self, config: DataConfig, coefficients: bool = False) -> None:
        entries = list_entries(config)
        self.config = config
        self.paired = entries[0].read_stego is not None
        if self.paired:
            if config.resize is not None:
                raise ValueError(
                    "data.resize would destroy ready-made stego images: set it to null"
                )
            coefficients = identify(bytes(entries[0].read())) == "jpeg"
        self.coefficients = coefficients
        self.cache = open_cache(entries, config, coefficients)
        self._presplit = any(given_split(item.name) for item in self.cache.items)

    @functools.cached_property
    def splits(self) -> dict[str, list[Item]]:
        splits = split_items(self.cache.items, self.config.patient_pattern, self.config.min_val)
        return {name: self._limited(items) for name, items in splits.items()}

    def _limited(self, items: list[Item]) -> list[Item]:
        return sample(items, self.config.limit) if self.config.limit else items

    def group(self, item: Item) -> str:
        return group_of(item, self.config.patient_pattern)

    def fingerprint(self) -> str:
        """Changes when the images that a run fits or chooses on do."""
        return digest(
            (item.name, item.digest) for item in self.splits["train"] + self.splits["val"]
        )

    def _marks(self, item: Item) -> set[str]:
        patient = patient_of(item, self.config.patient_pattern)
        return {item.digest, *([digest([self.config.path, patient])] if patient else [])}

    def marks(self) -> list[str]:
        """Fingerprints of the images and patients in train and val, for `to_score`."""
        items = self.splits["train"] + self.splits["val"]
        return sorted({mark for item in items for mark in self._marks(item)})

    def to_train(self, smallest: int) -> tuple[list[Item], list[Item]]:
        """The train and val images whose sides are at least `smallest`."""
        grouping = describe_grouping(self.cache.items, self.config.patient_pattern)
        sizes = ", ".join(f"{len(items)} {name}" for name, items in self.splits.items())
        how = "from the folders' names" if self._presplit else "split 7:2:1"
        how += ", then topped up to data.min_val" if self.config.min_val else ""
        log.info("%s images (%s); %s", sizes, how, grouping)
        if not self.splits["train"] or not self.splits["val"]:
            raise ValueError(
                f"{self.config.path} gives {sizes} images, and training needs the first two kinds. "
                f"Add images of more patients, or check the grouping: {grouping}"
            )
        return self._large(self.splits["train"], smallest), self._large(
            self.splits["val"], smallest
        )

    def to_score(self, smallest: int, seen: Collection[str]) -> list[Item]:
        """The images that `data.split` names. `auto` and `test` leave out what a run has `seen`."""
        name, seen = self.config.split, set(seen)
        unsplit = not self._presplit and not any(self._marks(i) & seen for i in self.cache.items)
        if name == "all" or (name == "auto" and unsplit):
            name, items = "all", self._limited(self.cache.items)
        else:
            name = "test" if name == "auto" else name
            items = self.splits[name]
        if name == "test" and (known := [i.name for i in items if self._marks(i) & seen]):
            message = "left out %d test images, as the run has seen them or their patients: %s"
            log.warning(message, len(known), examples(known))
            items = [item for item in items if not self._marks(item) & seen]
        if not items:
            raise ValueError(f"{self.config.path} has no unseen {name} images: set data.split")
        log.info("scoring %d images (%s)", len(items), name)
        return self._large(items, smallest)

    def _large(self, items: list[Item], smallest: int) -> list[Item]:
        sides = self.cache.shapes.min(1)
        large = [item for item in items if sides[item.planes].min() >= smallest]
        if not large:
            raise ValueError(f"every image is smaller than the {smallest} px that are needed")
        if len(large) < len(items):
            log.warning("left out %d images smaller than %d px", len(items) - len(large), smallest)
        return large


def sample(items: list[Item], count: int) -> list[Item]:
    """At most `count` of the items, chosen by their content, so that it is always the same ones."""
    return sorted(items, key=lambda item: item.digest)[:count]


@functools.lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def shuffled(seed: int, step: int, size: int, count: int) -> list[int]:
    """Which `size` of `count` examples a step takes. Each epoch takes every one once.

    It depends on nothing but its arguments, so a resumed run needs no reader state.
    """
    places = range(step * size, (step + 1) * size)
    return [_epoch_order(seed, place // count, count)[place % count] for place in places]
