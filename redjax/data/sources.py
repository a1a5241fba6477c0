"""Listing the images of a folder, a tensorflow-datasets data set or the built-in samples."""

import dataclasses
import fnmatch
import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from redjax.data import samples
from redjax.data.config import DataConfig
from redjax.io.files import find_images

log = logging.getLogger(__name__)

_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PAIR_FOLDERS = {"cover": "cover", "covers": "cover", "stego": "stego", "stegos": "stego"}

Reader = Callable[[], bytes | np.ndarray]


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """One cover, not yet decoded.

    Attributes:
        name: Its path below the source.
        stamp: Changes when its content does.
        read: Gives a file's bytes, or pixels [H, W, C].
        read_stego: The same for its ready-made stego image.
        group: Images that must share a split, where the source knows.
    """

    name: str
    stamp: str
    read: Reader
    read_stego: Reader | None = None
    group: str | None = None


def examples(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _folder_role(name: str, roles: dict[str, str]) -> str | None:
    folders = PurePosixPath(name.lower()).parts[:-1]
    return next((roles[folder] for folder in folders if folder in roles), None)


def given_split(name: str) -> str | None:
    """The split that a folder in the path `name` puts it in."""
    return _folder_role(name, _SPLIT_FOLDERS)


def _pair_key(name: str) -> str:
    parts = PurePosixPath(name.lower()).with_suffix("").parts
    return "/".join([*(part for part in parts[:-1] if part not in _PAIR_FOLDERS), parts[-1]])


def _match_pairs(entries: list[Entry]) -> list[Entry]:
    """Pair `cover/` with `stego/` by name, whatever the suffix or letter case."""
    sides: dict[str | None, dict[str, Entry]] = {"cover": {}, "stego": {}}
    for entry in entries:
        side = sides.get(_folder_role(entry.name, _PAIR_FOLDERS))
        if side is not None and (twin := side.setdefault(_pair_key(entry.name), entry)) != entry:
            raise ValueError(f"{twin.name} and {entry.name} have the same name: remove one")
    covers, stegos = sides.values()
    matched = covers.keys() & stegos.keys()
    used = {side[key].name for side in (covers, stegos) for key in matched}
    if unmatched := [entry.name for entry in entries if entry.name not in used]:
        log.warning("left out %d unmatched files: %s", len(unmatched), examples(unmatched))
    if not matched:
        raise ValueError("no file in cover/ has a file of the same name in stego/")
    return [
        dataclasses.replace(
            cover, stamp=cover.stamp + stegos[key].stamp, read_stego=stegos[key].read
        )
        for key, cover in covers.items()
        if key in matched
    ]


def _read_file(folder: Path, name: str) -> bytes:
    return (folder / name).read_bytes()


def _folder(folder: Path, include: str) -> list[Entry]:
    if not folder.is_dir():
        raise ValueError(f"data.path={folder} is not a folder")
    entries = []
    for path in find_images(folder):
        name = path.relative_to(folder).as_posix()
        if fnmatch.fnmatchcase(name.lower(), include.lower()):
            status = path.stat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns};"
            entries.append(Entry(name, stamp, functools.partial(_read_file, folder, name)))
    if not entries:
        matching = "" if include == "*" else f" that match data.include={include}"
        raise ValueError(f"{folder} holds no images{matching}")
    paired = any(_folder_role(entry.name, _PAIR_FOLDERS) == "stego" for entry in entries)
    return _match_pairs(entries) if paired else entries


def _read_record(records: Any, index: int, feature: str) -> np.ndarray:
    return records[index][feature]


def _tfds(name: str) -> Iterator[Entry]:
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise ValueError("data.path=tfds:NAME needs the extra: pip install '.[tfds]'") from error
    try:
        splits = tfds.data_source(name)
    except Exception as error:  # Its loaders and downloaders each have their own exceptions.
        raise ValueError(f"tensorflow-datasets cannot open {name}: {error}"[:400]) from error
    for split, records in splits.items():
        info = records.dataset_info
        images = [
            key for key, kind in info.features.items() if isinstance(kind, tfds.features.Image)
        ]
        if not images:
            raise ValueError(f"tfds:{name} has no image feature")
        feature = "image" if "image" in images else images[0]
        stamp = f"{info.data_dir} {info.splits[split].num_bytes}"
        for index in range(len(records)):
            read = functools.partial(_read_record, records, index, feature)
            yield Entry(f"{split}/{index}", stamp, read)


def is_folder(path: str) -> bool:
    return not path.startswith(("tfds:", "samples:"))


def list_entries(config: DataConfig) -> list[Entry]:
    """Every cover of the configured source, in a fixed order."""
    if config.path is None:
        raise ValueError("give a folder of images with data.path=FOLDER")
    if is_folder(config.path):
        return _folder(Path(config.path), config.include)
    kind, _, name = config.path.partition(":")
    if kind == "tfds":
        return list(_tfds(name))
    return [
        Entry(name, str(tile.sum()), tile.copy, group=picture)
        for name, picture, tile in samples.tiles(colour=name == "colour")
    ]
