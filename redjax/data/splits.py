"""Splitting images into train, val and test so that no patient or picture is in two of them."""

import collections
import functools
import logging
import re
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np

from redjax.core.digests import digest
from redjax.data.cache import Item
from redjax.data.config import DataConfig
from redjax.data.preparation import LookIndex
from redjax.data.sources import examples, given_split

log = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
_SHARES = (7, 2, 1)

Splits = dict[str, list[Item]]
Label = Callable[[Item], str]


def patient_in_name(name: str, pattern: str) -> str | None:
    found = re.search(pattern, PurePosixPath(name).name)
    return found[min(found.re.groups, 1)] if found else None


def patient_of(item: Item, pattern: str) -> str | None:
    """Return the patient from DICOM, or else from the file's name."""
    return item.patient or patient_in_name(item.name, pattern)


class Grouping:
    """Which of a source's images are not independent of each other."""

    def __init__(self, items: list[Item], config: DataConfig) -> None:
        self._items, self._config = items, config

    @functools.cached_property
    def _originals(self) -> dict[str, str]:
        """From each image's source digest to that of the first of its name which looks like it."""
        originals: dict[str, str] = {}
        index = LookIndex()
        for item in sorted(self._items, key=lambda item: item.source):
            if patient_of(item, self._config.patient_pattern) is None:
                if (original := index.find(item.stem, item.look)) is None:
                    index.add(item.stem, item.look, original := item.source)
                originals.setdefault(item.source, originals.get(original, original))
        return originals

    def picture(self, item: Item) -> str:
        """Return a label that an image shares with its copies."""
        if self._config.version == 1:
            return item.digest
        return self._originals.get(item.source, item.source)

    def group(self, item: Item) -> str:
        """Return a label that an image shares with its copies and its patient's other images."""
        return patient_of(item, self._config.patient_pattern) or self.picture(item)

    def __str__(self) -> str:
        pattern = self._config.patient_pattern
        counts = collections.Counter(
            "by PatientID or source picture"
            if item.patient
            else f"by the file-name pattern {pattern}"
            if patient_of(item, pattern)
            else f"singly, as their names do not match data.patient_pattern={pattern}"
            for item in self._items
        )
        return "; ".join(f"{count} images grouped {how}" for how, count in counts.items())


def _deal(items: list[Item], group_of: Label, shares: tuple[int, ...]) -> list[list[Item]]:
    """Deal whole groups out by `shares` of the groups, in an order that only their names decide."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[group_of(item)].append(item)
    order = sorted(groups, key=lambda group: digest([group]))
    sizes = [max(round(len(order) * share / sum(shares)), 1) for share in shares[1:]]
    ends = np.cumsum([max(len(order) - sum(sizes), 1), *sizes])
    return [
        [item for group in order[start:end] for item in groups[group]]
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _drop_copies(splits: Splits, picture_of: Label) -> None:
    earlier: dict[str, str] = {}
    for name, items in splits.items():
        copies = [f"{i.name} = {earlier[picture_of(i)]}" for i in items if picture_of(i) in earlier]
        if copies:
            message = "left %d images out of %s, as the same pictures are in another split: %s"
            log.warning(message, len(copies), name, examples(copies))
        splits[name] = [item for item in items if picture_of(item) not in earlier]
        earlier |= {picture_of(item): item.name for item in splits[name]}


def _warn_of_shared_patients(splits: Splits, group_of: Label) -> None:
    earlier: set[str] = set()
    for name, items in splits.items():
        if shared := [item.name for item in items if group_of(item) in earlier]:
            message = "%d images in %s/ show patients who are also in another split: %s"
            log.warning(message, len(shared), name, examples(shared))
        earlier |= set(map(group_of, items))


def _top_up(splits: Splits, group_of: Label, wanted: int) -> None:
    wanted = min(wanted, (len(splits["train"]) + len(splits["val"])) // 2) - len(splits["val"])
    sizes = collections.Counter(map(group_of, splits["train"]))
    moved = set()
    for group in sorted(sizes, key=lambda group: digest([group]))[:0:-1]:
        if wanted > 0:
            moved.add(group)
            wanted -= sizes[group]
    splits["val"] += [item for item in splits["train"] if group_of(item) in moved]
    splits["train"] = [item for item in splits["train"] if group_of(item) not in moved]


def split_items(items: list[Item], grouping: Grouping, min_val: int) -> Splits:
    """Follow train/val/test folders if there are any, and otherwise split 7:2:1 by patient."""
    splits = {name: [item for item in items if given_split(item.name) == name] for name in SPLITS}
    if not any(splits.values()):
        splits = dict(zip(SPLITS, _deal(items, grouping.group, _SHARES), strict=True))
    elif outside := [item.name for item in items if not given_split(item.name)]:
        message = "left out %d images that are outside train/, val/ and test/: %s"
        log.warning(message, len(outside), examples(outside))
    if splits["train"] and not splits["val"]:
        shares = _SHARES[:2] if splits["test"] else _SHARES
        splits |= dict(zip(SPLITS, _deal(splits["train"], grouping.group, shares), strict=False))
    _top_up(splits, grouping.group, min_val)
    _drop_copies(splits, grouping.picture)
    _warn_of_shared_patients(splits, grouping.group)
    return splits
