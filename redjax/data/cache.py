"""Images decoded once, into a memory-mapped file that only its owner can read."""

import functools
import io
import json
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import filelock
import numpy as np

from redjax.core.digests import digest
from redjax.core.parallel import prefetch
from redjax.core.process import cache_root
from redjax.core.progress import Progress
from redjax.data.config import DataConfig
from redjax.data.planes import Plane, load_planes
from redjax.data.sources import Entry, examples
from redjax.io.files import write_atomically
from redjax.io.image import ImageError

log = logging.getLogger(__name__)

_LAYOUT_VERSION = 2
# One record per plane. The offsets are the cover's and the ready-made stego's.
_RECORD = np.dtype(
    [("offsets", "i8", 2), ("shape", "i4", 2), ("dtype", "S3"), ("peak", "i4"), ("table", "u2", 64)]
)


class Item(NamedTuple):
    """One image: `length` planes from number `first` on."""

    name: str
    patient: str | None
    digest: str
    first: int
    length: int

    @property
    def planes(self) -> range:
        return range(self.first, self.first + self.length)


def _stamps(folder: Path) -> list[list[int]]:
    files = (folder / name for name in ("records.bin", "planes.bin"))
    return [[status.st_size, status.st_mtime_ns] for status in map(Path.stat, files)]


class Cache:
    """The decoded planes of a source."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        listing = json.loads((folder / "items.json").read_bytes())
        self.items = [Item(*item) for item in listing["items"]]
        self.skipped: list[str] = listing["skipped"]
        self._records = np.memmap(folder / "records.bin", _RECORD, "r")
        self._bytes = np.memmap(folder / "planes.bin", np.uint8, "r")
        if _stamps(folder) != listing["stamps"]:
            raise ValueError("the cache has been changed")

    @property
    def shapes(self) -> np.ndarray:
        """Every plane's height and width [planes, 2]."""
        return np.array(self._records["shape"])

    def plane(self, number: int, stego: bool = False) -> Plane:
        record = self._records[number]
        shape, offset = tuple(record["shape"]), record["offsets"][int(stego)]
        values = np.ndarray(shape, record["dtype"].decode(), self._bytes, offset)
        table = np.array(record["table"]).reshape(8, 8) if record["table"].any() else None
        return Plane(values, int(record["peak"]), table)

    def derived(self, key: Iterable[object], compute: Callable[[], np.ndarray]) -> np.ndarray:
        """An array that is computed from the planes once, and is dropped when they change."""
        path = self._folder / f"{digest(key)}.npz"  # A zip file has a checksum.
        try:
            with np.load(path) as stored:
                return stored["array"]
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
            array, output = compute(), io.BytesIO()
        np.savez(output, array=array)
        write_atomically(path, output.getvalue())
        return array


def _load(
    entry: Entry, config: DataConfig, coefficients: bool
) -> tuple[list[list[Plane]], str | None] | str:
    """The planes of a cover and of its stego twin, and the patient; or why there are none."""
    try:
        covers, patient = load_planes(entry.read(), entry.name, config, coefficients)
        if entry.read_stego is None:
            return [covers], entry.group or patient
        stegos, _ = load_planes(entry.read_stego(), entry.name, config, coefficients)
    except (ImageError, OSError) as error:
        return f"{entry.name} ({error})"
    layouts = [
        [(plane.values.shape, plane.values.dtype, str(plane.table)) for plane in planes]
        for planes in (covers, stegos)
    ]
    if layouts[0] != layouts[1]:
        return f"{entry.name} (its stego image differs in size, depth, channels or JPEG table)"
    return [covers, stegos], patient


def _append(twins: tuple[Plane, ...], planes: BinaryIO, records: BinaryIO) -> None:
    record = np.zeros((), _RECORD)
    for side, plane in enumerate(twins):
        record["offsets"][side] = planes.tell()
        planes.write(plane.values.tobytes() + bytes(plane.values.nbytes % 2))
    record["shape"], record["dtype"] = plane.values.shape, plane.values.dtype.str
    record["peak"], record["table"] = plane.peak, 0 if plane.table is None else plane.table.ravel()
    records.write(record.tobytes())


def _write(folder: Path, entries: list[Entry], config: DataConfig, coefficients: bool) -> None:
    items, skipped, count = [], [], 0
    load = functools.partial(_load, config=config, coefficients=coefficients)
    with (
        (folder / "planes.bin").open("wb") as planes,
        (folder / "records.bin").open("wb") as records,
        Progress("decoding", len(entries)) as progress,
    ):
        for entry, loaded in zip(entries, prefetch(load, entries), strict=True):
            progress.advance()
            if isinstance(loaded, str):
                skipped.append(loaded)
                continue
            sides, patient = loaded
            for twins in zip(*sides, strict=True):
                _append(twins, planes, records)
            content = digest(plane.values.tobytes() for plane in sides[0])
            items.append(Item(entry.name, patient, content, count, len(sides[0])))
            count += len(sides[0])
    if not items:
        raise ValueError(f"no image in {config.path} can be used: {examples(skipped)}")
    listing = {"items": items, "skipped": skipped, "stamps": _stamps(folder)}
    (folder / "items.json").write_text(json.dumps(listing))


def open_cache(entries: list[Entry], config: DataConfig, coefficients: bool) -> Cache:
    """The cache of `entries`, built anew if it is missing, damaged or out of date."""
    resizing = config.resize and (config.resize, config.resize_filter)
    recipe = config.path, config.include, resizing, coefficients and config.jpeg_quality
    home = cache_root() / "data" / digest([_LAYOUT_VERSION, *recipe])
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise OSError(f"cannot make the cache ({error}): set REDJAX_CACHE to a folder") from error
    folder = home / digest((entry.name, entry.stamp) for entry in entries)
    with filelock.FileLock(home / ".lock"):
        try:
            cache = Cache(folder)
        except (OSError, ValueError, KeyError, TypeError):
            if folder.exists():
                log.warning("the cache in %s is damaged, and is made again", folder)
            for stale in home.glob("[!.]*"):
                shutil.rmtree(stale)
            with tempfile.TemporaryDirectory(dir=home) as partial:
                try:
                    _write(Path(partial), entries, config, coefficients)
                except OSError as error:
                    advice = "free some space, or set REDJAX_CACHE to another folder"
                    raise OSError(f"cannot write the cache {home} ({error}): {advice}") from error
                Path(partial).rename(folder)
            cache = Cache(folder)
    if cache.skipped:
        log.warning("left out %d unusable files: %s", len(cache.skipped), examples(cache.skipped))
    return cache
