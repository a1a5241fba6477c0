"""Listing the images of a folder, a tensorflow-datasets data set or the built-in samples."""

import dataclasses
import fnmatch
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from redjax.data import samples
from redjax.data.config import DataConfig
from redjax.data.ready_made import SPLIT_FOLDERS, choose_kinds, match_pairs
from redjax.io.files import find_images

log = logging.getLogger(__name__)

Reader = Callable[[], bytes | np.ndarray]


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """One cover, not yet decoded.

    Attributes:
        name: Its path below the source.
        stamp: Changes when its content does.
        read: Gives a file's bytes, or pixels [H, W, C].
        stegos: The same for each kind of its ready-made stego images.
        group: Images that must share a split, where the source knows.
    """

    name: str
    stamp: str
    read: Reader
    stegos: Mapping[str, Reader] = dataclasses.field(default_factory=dict)
    group: str | None = None


class Source(NamedTuple):
    """Every cover in a fixed order and, beside ready-made pairs, the files that are in none."""

    entries: list[Entry]
    unmatched: list[str]


def examples(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def given_split(name: str) -> str | None:
    """Return the split that a folder in the path `name` puts it in."""
    folders = PurePosixPath(name.lower()).parts[:-1]
    return next((SPLIT_FOLDERS[folder] for folder in folders if folder in SPLIT_FOLDERS), None)


def _paired(files: dict[str, Entry], config: DataConfig) -> Source:
    pairs = match_pairs(files, any_folder=config.version > 1)
    if not pairs:
        return Source(list(files.values()), [])
    kinds = choose_kinds((kind for twins in pairs.values() for kind in twins), config.stego_folders)
    entries = []
    for name, cover in files.items():
        if twins := {kind: files[n] for kind, n in pairs.get(name, {}).items() if kind in kinds}:
            stamp = cover.stamp + "".join(kind + twin.stamp for kind, twin in twins.items())
            readers = {kind: twin.read for kind, twin in twins.items()}
            entries.append(dataclasses.replace(cover, stamp=stamp, stegos=readers))
    matched = {*pairs, *(name for twins in pairs.values() for name in twins.values())}
    return Source(entries, [name for name in files if name not in matched])


def _read_file(folder: Path, name: str) -> bytes:
    return (folder / name).read_bytes()


def _is_a_runs_plot(path: Path) -> bool:
    return path.parent.name == "plots" and (path.parents[1] / "run.json").is_file()


def _report_link(error: OSError) -> None:
    """A link that leads nowhere is one more unusable file. A folder that is closed is an error."""
    if isinstance(error, PermissionError):
        raise error
    log.warning("left out %s: %s", error.filename, error.strerror)


def _folder(folder: Path, config: DataConfig) -> Source:
    if not folder.is_dir():
        raise ValueError(f"data.path={folder} is not a folder")
    files, include = {}, config.include
    for path in find_images(folder, _report_link):
        name = path.relative_to(folder).as_posix()
        if fnmatch.fnmatchcase(name.lower(), include.lower()) and not _is_a_runs_plot(path):
            status = path.stat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns};"
            files[name] = Entry(name, stamp, functools.partial(_read_file, folder, name))
    if not files:
        matching = "" if include == "*" else f" that match data.include={include}"
        raise ValueError(f"{folder} holds no images{matching}")
    return _paired(files, config)


def _read_record(records: Any, index: int, feature: str) -> bytes | np.ndarray:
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
        if (dtype := np.dtype(info.features[feature].np_dtype)) == np.uint16:
            # Its own decoder of 16 bits needs OpenCV, and ours reads the stored PNG.
            records.decoders = {feature: tfds.decode.SkipDecoding()}
        elif dtype != np.uint8:
            raise ValueError(f"tfds:{name} holds {dtype} pixels, and only integers are supported")
        stamp = f"{info.data_dir} {info.splits[split].num_bytes}"
        for index in range(len(records)):
            read = functools.partial(_read_record, records, index, feature)
            yield Entry(f"{split}/{index}", stamp, read)


def is_folder(path: str) -> bool:
    return not path.startswith(("tfds:", "samples:"))


def list_source(config: DataConfig) -> Source:
    """List the configured source, without reading any image."""
    if config.path is None:
        raise ValueError("give a folder of images with data.path=FOLDER")
    if is_folder(config.path):
        return _folder(Path(config.path), config)
    kind, _, name = config.path.partition(":")
    if kind == "tfds":
        return Source(list(_tfds(name)), [])
    if name not in ("", "colour"):
        raise ValueError(f"data.path={config.path} is neither samples: nor samples:colour")
    tiles = samples.tiles(colour=name == "colour")
    return Source([Entry(n, str(tile.sum()), tile.copy, group=of) for n, of, tile in tiles], [])
