"""A source, decoded and split."""

import dataclasses
import functools
import logging

from redjax.core.digests import digest
from redjax.data.cache import Item, open_cache
from redjax.data.config import DataConfig
from redjax.data.preparation import is_jpeg
from redjax.data.seen import Seen
from redjax.data.sources import examples, given_split, list_source
from redjax.data.splits import Grouping, Splits, split_items

log = logging.getLogger(__name__)


class Dataset:
    """The images of one source.

    Args:
        config: The source.
        coefficients: Hold JPEG coefficients and not pixels.
        pairs: Hold the source's ready-made stego images too, if it has any. Their format then
            decides on `coefficients`.
    """

    def __init__(self, config: DataConfig, coefficients: bool = False, pairs: bool = False) -> None:
        entries, unmatched = list_source(config)
        if unmatched:
            log.warning("left out %d unmatched files: %s", len(unmatched), examples(unmatched))
        self.config = config
        self.paired = pairs and bool(entries[0].stegos)
        if not self.paired:
            entries = [dataclasses.replace(entry, stegos={}) for entry in entries]
        elif config.resize is not None:
            raise ValueError("data.resize would destroy ready-made stego images: set it to null")
        self.coefficients = is_jpeg(entries[0].read()) if self.paired else coefficients
        self.cache = open_cache(entries, config, self.coefficients)
        self.presplit = any(given_split(item.name) for item in self.cache.items)
        self._grouping = Grouping(self.cache.items, config)
        self.group = self._grouping.group

    @functools.cached_property
    def splits(self) -> Splits:
        splits = split_items(self.cache.items, self._grouping, self.config.min_val)
        return {name: self._limited(items) for name, items in splits.items()}

    def _limited(self, items: list[Item]) -> list[Item]:
        return sample(items, self.config.limit) if self.config.limit else items

    def fingerprint(self) -> str:
        """Return a digest that changes when the images that a run fits or chooses on do."""
        return digest(
            (item.name, item.digest) for item in self.splits["train"] + self.splits["val"]
        )

    def seen_in_training(self) -> Seen:
        return Seen.of(self.splits["train"] + self.splits["val"], self.config.patient_pattern)

    def to_train(self, smallest: int) -> tuple[list[Item], list[Item]]:
        """Return the train and val images whose sides are at least `smallest`."""
        sizes = ", ".join(f"{len(items)} {name}" for name, items in self.splits.items())
        how = "from the folders' names" if self.presplit else "split 7:2:1"
        how += ", then topped up to data.min_val" if self.config.min_val else ""
        log.info("%s images (%s); %s", sizes, how, self._grouping)
        training, validation = self.splits["train"], self.splits["val"]
        if not training or not validation:
            raise ValueError(
                f"{self.config.path} gives {sizes} images, and training needs the first two kinds. "
                f"Add images of more patients, or check the grouping: {self._grouping}"
            )
        return self._usable(training, smallest), self._usable(validation, smallest)

    def to_score(self, smallest: int, seen: Seen) -> list[Item]:
        """Return the images that `data.split` names, of which `auto` and `test` are never seen."""
        name: str = self.config.split
        everything, pattern = self.cache.items, self.config.patient_pattern
        known = {self.group(item) for item in everything if seen.recognises(item, pattern)}

        def familiar(items: list[Item]) -> list[str]:
            return [item.name for item in items if self.group(item) in known]

        if name not in ("auto", "test"):
            items = self._limited(everything) if name == "all" else self.splits[name]
            if names := familiar(items):
                message = "data.split=%s takes %d images that the model has seen: %s"
                log.warning(message, name, len(names), examples(names))
        else:
            # Of an unsplit folder, any unseen image will do. But where only some are wanted, they
            # are its own test split if that is unseen, so that all models score the same ones.
            some = name == "test" or bool(known and self.config.limit)
            by_split = self.presplit or (some and not familiar(self.splits["test"]))
            name, items = ("test", self.splits["test"]) if by_split else ("unseen", everything)
            if names := familiar(items):
                message = "left out %d images, as the model has seen them or their patients: %s"
                log.info(message, len(names), examples(names))
            items = self._limited([item for item in items if self.group(item) not in known])
            if names and not items:
                raise ValueError(
                    f"the model has seen every {'test ' * by_split}image in {self.config.path}, "
                    "or its patient. Give other images, or data.split=all to score these anyway"
                )
        if not items:
            raise ValueError(f"{self.config.path} has no {name} images: set data.split")
        log.info("scoring %d images (%s)", len(items), name)
        return self._usable(items, smallest)

    def _usable(self, items: list[Item], smallest: int) -> list[Item]:
        sides = self.cache.shapes.min(1)
        large = [item for item in items if sides[list(item.planes)].min() >= smallest]
        if not large:
            raise ValueError(f"every image is smaller than the {smallest} px that are needed")
        if len(large) < len(items):
            log.warning("left out %d images smaller than %d px", len(items) - len(large), smallest)
        return large


def sample(items: list[Item], count: int) -> list[Item]:
    """At most `count` of the items, chosen by their content, so that it is always the same ones."""
    return sorted(items, key=lambda item: item.digest)[:count]
