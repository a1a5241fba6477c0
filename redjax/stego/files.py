"""Writing stego files that differ from their covers only by the embedding."""

import dataclasses
import itertools
import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Required, TypedDict

import numpy as np

from redjax.core.digests import digest
from redjax.core.parallel import in_shard, on_devices
from redjax.core.progress import Progress
from redjax.data.planes import Plane
from redjax.io import formats, jpeg
from redjax.io.files import find_images, naming, refuse_existing, write_atomically
from redjax.io.image import Image, ImageError
from redjax.stego.frames import embed_checked, embed_frame
from redjax.stego.methods import EMBEDDERS, find_embedder

log = logging.getLogger(__name__)

MANIFEST = "manifest.jsonl"


class Record(TypedDict, total=False):
    """A line of the manifest. A file that was refused has only its `path` and `error`."""

    path: Required[str]
    method: str
    payload: float
    seed: int
    chroma: bool
    cover_digest: str
    stego_digest: str
    changes: int
    change_rate: float
    error: str


class _Step(NamedTuple):
    name: str
    source: Path
    target: Path
    failure: OSError | None = None


def _check_suits(image: Image, method: str) -> None:
    embedder, domain = EMBEDDERS[method], "jpeg" if image.format == "jpeg" else "spatial"
    if image.lossy and domain == "spatial":
        kind = image.format.removeprefix("lossless ").upper()
        raise ImageError(f"it is a lossy {kind}, and a spatial embedding needs lossless pixels")
    if embedder.domain != domain:
        works_on = "JPEG coefficients" if embedder.domain == "jpeg" else "lossless pixels"
        others = ", ".join(name for name, other in EMBEDDERS.items() if other.domain == domain)
        kind = image.format.upper().replace("LOSSLESS", "a lossless")
        raise ImageError(f"it is {kind}, but {method} changes {works_on}: use {others}")
    if image.palette:
        raise ImageError("it stores palette indices, not grey levels: convert it to RGB first")


@dataclasses.dataclass(frozen=True)
class _Job:
    """Embeds in one file at a time, unless an `earlier` record shows that this was done."""

    method: str
    payload: float
    seed: int
    chroma: bool
    force: bool
    earlier: dict[str, Record]

    def _in_coefficients(self, data: bytes, name: str) -> tuple[bytes, int, int]:
        planes, changes, elements = [], 0, 0
        for number, (values, table) in enumerate(
            jpeg.components(data)[: None if self.chroma else 1]
        ):
            plane = Plane(values, table=table)
            if number == 0 or not plane.is_blank():  # Grey that is stored as colour stays grey.
                identity = (self.seed, name, number) if number else (self.seed, name)
                done = embed_checked(EMBEDDERS[self.method], plane, self.payload, *identity)
                changes, elements = changes + done.changes, elements + done.elements
                values = done.values
            planes.append(values)
        return jpeg.with_coefficients(data, planes), changes, elements

    def _in_pixels(self, data: bytes, image: Image, name: str) -> tuple[bytes, int, int]:
        identities = ((self.seed, name, plane) for plane in itertools.count())
        counts = np.zeros(2, int)

        def stego_frame(number: int) -> np.ndarray:
            done = embed_frame(
                EMBEDDERS[self.method], image, image.frames[number], self.payload, identities
            )
            counts[:] += done.changes, done.elements
            return done.values

        stego = formats.rewrite_frames(data, stego_frame)
        return stego, int(counts[0]), int(counts[1])

    def _embed(self, data: bytes, name: str) -> tuple[bytes, int, int]:
        """The stego file, its number of changes, and its number of pixels or non-zero ACs."""
        image = formats.open_image(data)
        _check_suits(image, self.method)
        return (
            self._in_coefficients(data, name)
            if image.format == "jpeg"
            else self._in_pixels(data, image, name)
        )

    def __call__(self, step: _Step) -> Record:
        name, source, target, failure = step
        try:
            if failure:
                raise ImageError(failure.strerror)
            data = formats.read_bytes(source)
            record = Record(
                path=name,
                method=self.method,
                payload=self.payload,
                seed=self.seed,
                chroma=self.chroma,
                cover_digest=digest([data]),
            )
            existing = digest([target.read_bytes()]) if target.is_file() else None
            earlier = self.earlier.get(name, Record(path=name))
            if {**record, "stego_digest": existing}.items() <= {"chroma": False, **earlier}.items():
                return earlier
            stego, changes, elements = self._embed(data, name)
            record["stego_digest"] = digest([stego])
            # A run that was killed may have written this very file and not its record.
            if existing != record["stego_digest"]:
                refuse_existing(target, self.force)
                write_atomically(target, stego)
        except (ImageError, OSError) as error:
            log.error("%s: %s", source, error)
            return {"path": name, "error": str(error)}
        return {**record, "changes": changes, "change_rate": changes / elements}


def _folder_plan(folder: Path, target: Path) -> list[_Step]:
    """A step for each image below `folder` but earlier outputs, and for what cannot be reached."""
    failures: list[OSError] = []
    inner = target.resolve() if folder.resolve() in target.resolve().parents else None
    paths = [p for p in find_images(folder, failures.append) if inner not in p.resolve().parents]
    causes = dict.fromkeys(paths) | {Path(failure.filename): failure for failure in failures}
    names = {path: path.relative_to(folder) for path in causes}
    return [
        _Step(name.as_posix(), path, target / name, causes[path]) for path, name in names.items()
    ]


def _plan(source: Path, target: Path) -> tuple[list[_Step], Path]:
    """Each input's name, path and output path; and where the manifest goes."""
    manifest = target / MANIFEST
    if source.is_dir():
        plan = _folder_plan(source, target)
    elif not source.is_file():
        raise FileNotFoundError(f"{source} does not exist")
    elif target.is_dir() or not formats.named_as(target):
        plan = [_Step(source.name, source, target / source.name)]
    elif formats.named_as(target) == formats.identify(formats.read_bytes(source)):
        plan, manifest = [_Step(source.name, source, target)], Path(f"{target}.{MANIFEST}")
    else:
        raise ValueError(f"a stego file keeps its cover's format, so it cannot be {target.name}")
    if not plan:
        raise ValueError(f"{source} holds no images")
    if {os.path.realpath(s.source) for s in plan} & {os.path.realpath(s.target) for s in plan}:
        raise ValueError(f"writing to {target} would replace the input: choose another place")
    return plan, manifest


def _read_manifest(path: Path) -> dict[str, Record]:
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return {record["path"]: record for record in map(json.loads, lines)}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a redjax manifest: move it away") from error


def _lines(records: Iterable[Record]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def embed_files(
    source: str | Path,
    target: str | Path,
    method: str,
    payload: float,
    seed: int = 0,
    force: bool = False,
    shard: str | None = None,
    chroma: bool = False,
) -> list[Record]:
    """Embed in a file, or in every image below a folder. The same call resumes.

    With a `shard` of `I/N`, it takes only that job's share, and keeps a manifest of its own.
    In a colour JPEG only the luminance is changed; `chroma` gives every component the payload.
    Returns one manifest record per input, or its `path` and `error` if it was refused.
    """
    if find_embedder(method, payload).domain != "jpeg" and chroma:
        raise ValueError(f"--chroma is for JPEG methods: {method} always changes every channel")
    plan, manifest = _plan(Path(source).expanduser(), Path(target).expanduser())
    if shard:
        taken = in_shard(shard)
        plan = [step for step in plan if taken(step.name)]
        manifest = manifest.with_stem(f"{manifest.stem}-{shard.replace('/', '-of-')}")
    known = _read_manifest(manifest)
    job = _Job(method, payload, seed, chroma, force, dict(known))
    if known:  # This drops a last line that a crash cut short.
        write_atomically(manifest, _lines(known.values()))
    records = []
    with Progress("embedding", len(plan)) as progress:
        for record in on_devices(job, plan):
            records.append(record)
            progress.advance()
            if "error" not in record and known.get(record["path"]) != record:
                known[record["path"]] = record
                with naming(manifest), manifest.open("ab") as file:
                    file.write(_lines([record]))
    if known:
        write_atomically(manifest, _lines(known.values()))
    return records
