"""Images decoded once, into a memory-mapped file that only its owner can read."""

import functools
import io
import json
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

import filelock
import numpy as np

from redjax.core.digests import digest
from redjax.core.parallel import prefetch
from redjax.core.process import cache_root
from redjax.core.progress import Progress
from redjax.data.config import DataConfig
from redjax.data.planes import Plane
from redjax.data.preparation import Prepared, content_digest, is_jpeg, prepare
from redjax.data.ready_made import is_called_stego
from redjax.data.sources import Entry, Reader, examples
from redjax.io.files import write_atomically
from redjax.io.image import ImageError

log = logging.getLogger(__name__)

_LAYOUT_VERSION = 3
# One record for each plane, or pair of planes. The offsets are the cover's and the stego image's.
_RECORD = np.dtype(
    [
        ("offsets", "i8", 2),
        ("shape", "i4", 2),
        ("dtype", "S3"),
        ("peak", "i4"),
        ("table", "u2", 64),
        ("chroma", "?"),
        ("changed", "?"),
    ]
)
# No embedding moves values by this share of their range, in the root mean square (20 dB).
_MOST_DISTORTION = 0.1


class Item(NamedTuple):
    """One cover.

    Attributes:
        name: Its path below the source.
        patient: From DICOM, or the source's own group.
        digest: Of its planes, as they are cached.
        source, look: Of its picture before it was resized or compressed. See `Prepared`.
        planes: The numbers of its planes in the cache, or of those that are in use.
        stegos: For each ready-made stego image, its kind, and what to add to a plane's number.
    """

    name: str
    patient: str | None
    digest: str
    source: str
    look: int
    planes: Sequence[int]
    stegos: Sequence[tuple[str, int]]

    @property
    def first(self) -> int:
        return self.planes[0]

    @property
    def length(self) -> int:
        return len(self.planes)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem.lower()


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

    def is_chroma(self, number: int) -> bool:
        return bool(self._records[number]["chroma"])

    def is_changed(self, number: int) -> bool:
        """Return whether a ready-made stego plane differs from its cover."""
        return bool(self._records[number]["changed"])

    def has_changed_chroma(self) -> bool:
        return bool((self._records["chroma"] & self._records["changed"]).any())

    def plane(self, number: int, stego: bool = False) -> Plane:
        record = self._records[number]
        shape, offset = tuple(record["shape"]), record["offsets"][int(stego)]
        values = np.ndarray(shape, record["dtype"].decode(), self._bytes, offset)
        table = np.array(record["table"]).reshape(8, 8) if record["table"].any() else None
        return Plane(values, int(record["peak"]), table, bool(record["chroma"]))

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


def _distortion(cover: Plane, stego: Plane) -> float:
    difference = stego.values.astype(np.float32) - cover.values
    if cover.table is not None:
        difference *= np.tile(cover.table, np.array(difference.shape) // 8)
    return float(np.sqrt(np.mean(difference**2))) / cover.peak


def _check_twin(covers: list[Plane], stegos: list[Plane], kind: str) -> None:
    layouts = [
        [(plane.values.shape, plane.values.dtype, str(plane.table)) for plane in planes]
        for planes in (covers, stegos)
    ]
    if layouts[0] != layouts[1]:
        raise ImageError("it differs from its cover in size, depth, channels or JPEG table")
    if not is_called_stego(kind) and _distortion(covers[0], stegos[0]) > _MOST_DISTORTION:
        raise ImageError(
            "it is another picture than its cover. For covers alone, name their folder"
        )


class _Loaded(NamedTuple):
    """A cover unless it is unusable, its usable stego images, and what is wrong with the rest."""

    cover: Prepared | None
    stegos: dict[str, list[Plane]]
    faults: list[str]


def _load(entry: Entry, config: DataConfig, coefficients: bool) -> _Loaded:
    def load(read: Reader) -> Prepared:
        source = read()
        if entry.stegos and is_jpeg(source) != coefficients:
            raise ImageError("ready-made pairs must be all JPEG or all lossless")
        return prepare(source, entry.name, config, coefficients)

    try:
        cover = load(entry.read)
    except (ImageError, OSError) as error:
        return _Loaded(None, {}, [f"{entry.name} ({error})"])
    stegos, faults = {}, []
    for kind, read in entry.stegos.items():
        try:
            planes = load(read).planes
            _check_twin(cover.planes, planes, kind)
            stegos[kind] = planes
        except (ImageError, OSError) as error:
            faults.append(f"{entry.name} in {kind}/ ({error})")
    return _Loaded(cover if stegos or not entry.stegos else None, stegos, faults)


def _store(plane: Plane, file: BinaryIO) -> int:
    offset = file.tell()
    file.write(plane.values.tobytes() + bytes(plane.values.nbytes % 2))
    return offset


def _append(covers: list[Plane], twins: list[list[Plane]], file: BinaryIO) -> np.ndarray:
    """Store planes, and return their records: a set for each twin, which share the cover's."""
    records = np.zeros((max(len(twins), 1), len(covers)), _RECORD)
    for column, cover, *stegos in zip(records.T, covers, *twins, strict=True):
        column["offsets"], column["shape"] = _store(cover, file), cover.values.shape
        column["dtype"], column["peak"] = cover.values.dtype.str, cover.peak
        column["table"] = 0 if cover.table is None else cover.table.ravel()
        column["chroma"] = cover.chroma
        for record, stego in zip(column, stegos, strict=False):
            if not np.array_equal(cover.values, stego.values):
                record["offsets"][1], record["changed"] = _store(stego, file), True
    return records


def _write(folder: Path, entries: list[Entry], config: DataConfig, coefficients: bool) -> None:
    items, skipped, count = [], [], 0
    load = functools.partial(_load, config=config, coefficients=coefficients)
    with (
        (folder / "planes.bin").open("wb") as planes,
        (folder / "records.bin").open("wb") as records,
        Progress("decoding", len(entries)) as progress,
    ):
        for entry, (cover, stegos, faults) in zip(entries, prefetch(load, entries), strict=True):
            progress.advance()
            skipped += faults
            if cover is None:
                continue
            added, length = _append(cover.planes, list(stegos.values()), planes), len(cover.planes)
            records.write(added.tobytes())
            identity = content_digest(cover.planes), cover.source, cover.look
            numbers = list(range(count, count + length))
            shifts = [(kind, number * length) for number, kind in enumerate(stegos)]
            items.append(Item(entry.name, entry.group or cover.patient, *identity, numbers, shifts))
            count += added.size
    if not items:
        raise ValueError(f"no image in {config.path} can be used: {examples(skipped)}")
    listing = {"items": items, "skipped": skipped, "stamps": _stamps(folder)}
    (folder / "items.json").write_text(json.dumps(listing))


def open_cache(entries: list[Entry], config: DataConfig, coefficients: bool) -> Cache:
    """The cache of `entries`, built anew if it is missing, damaged or out of date."""
    resizing = config.resize and (config.resize, config.resize_filter)
    recipe = config.path, config.include, resizing, coefficients and config.jpeg_quality
    kinds = sorted({kind for entry in entries for kind in entry.stegos})
    home = cache_root() / "data" / digest([_LAYOUT_VERSION, *recipe, kinds])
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
