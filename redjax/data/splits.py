"""Splitting images into train, val and test so that no patient or picture is in two of them."""

import collections
import logging
import re
from pathlib import PurePosixPath

import numpy as np

from redjax.core.digests import digest
from redjax.data.cache import Item
from redjax.data.sources import examples, given_split

log = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
_SHARES = (7, 2, 1)


def patient_of(item: Item, pattern: str) -> str | None:
    """The patient from DICOM, or else from the file's name."""
    found = re.search(pattern, PurePosixPath(item.name).name)
    return item.patient or (found[min(found.re.groups, 1)] if found else None)


def group_of(item: Item, pattern: str) -> str:
    """What an image shares with those that are not independent of it."""
    return patient_of(item, pattern) or item.digest


def describe_grouping(items: list[Item], pattern: str) -> str:
    counts = collections.Counter(
        "by PatientID or source picture"
        if item.patient
        else f"by the file-name pattern {pattern}"
        if patient_of(item, pattern)
        else f"singly, as their names do not match data.patient_pattern={pattern}"
        for item in items
    )
    return "; ".join(f"{count} images grouped {how}" for how, count in counts.items())


def _deal(items: list[Item], pattern: str, shares: tuple[int, ...]) -> list[list[Item]]:
    """Deal whole groups out by `shares` of the groups, in an order that only their names decide."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[group_of(item, pattern)].append(item)
    order = sorted(groups, key=lambda group: digest([group]))
    sizes = [max(round(len(order) * share / sum(shares)), 1) for share in shares[1:]]
    ends = np.cumsum([max(len(order) - sum(sizes), 1), *sizes])
    return [
        [item for group in order[start:end] for item in groups[group]]
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _drop_copies(splits: dict[str, list[Item]]) -> None:
    earlier: dict[str, str] = {}
    for name, items in splits.items():
        if copies := [f"{i.name} = {earlier[i.digest]}" for i in items if i.digest in earlier]:
            message = "left %d images out of %s, as identical ones are in another split: %s"
            log.warning(message, len(copies), name, examples(copies))
        splits[name] = [item for item in items if item.digest not in earlier]
        earlier |= {item.digest: item.name for item in splits[name]}


def _warn_of_shared_patients(splits: dict[str, list[Item]], pattern: str) -> None:
    earlier: set[str] = set()
    for name, items in splits.items():
        if shared := [item.name for item in items if group_of(item, pattern) in earlier]:
            message = "%d images in %s/ show patients who are also in another split: %s"
            log.warning(message, len(shared), name, examples(shared))
        earlier |= {group_of(item, pattern) for item in items}


def _top_up(splits: dict[str, list[Item]], pattern: str, wanted: int) -> None:
    wanted = min(wanted, (len(splits["train"]) + len(splits["val"])) // 2) - len(splits["val"])
    sizes = collections.Counter(group_of(item, pattern) for item in splits["train"])
    moved = set()
    for group in sorted(sizes, key=lambda group: digest([group]))[:0:-1]:
        if wanted > 0:
            moved.add(group)
            wanted -= sizes[group]
    splits["val"] += [item for item in splits["train"] if group_of(item, pattern) in moved]
    splits["train"] = [item for item in splits["train"] if group_of(item, pattern) not in moved]


def split_items(items: list[Item], pattern: str, min_val: int) -> dict[str, list[Item]]:
    """Follow train/val/test folders if there are any, and otherwise split 7:2:1 by patient."""
    splits = {name: [item for item in items if given_split(item.name) == name] for name in SPLITS}
    if not any(splits.values()):
        splits = dict(zip(SPLITS, _deal(items, pattern, _SHARES), strict=True))
    elif outside := [item.name for item in items if not given_split(item.name)]:
        message = "left out %d images that are outside train/, val/ and test/: %s"
        log.warning(message, len(outside), examples(outside))
    if splits["train"] and not splits["val"]:
        shares = _SHARES[:2] if splits["test"] else _SHARES
        splits |= dict(zip(SPLITS, _deal(splits["train"], pattern, shares), strict=False))
    _top_up(splits, pattern, min_val)
    _drop_copies(splits)
    _warn_of_shared_patients(splits, pattern)
    return splits
