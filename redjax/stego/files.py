"""Writing stego files that differ from their covers only by the embedding."""

import dataclasses
import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from redjax.core.digests import digest
from redjax.core.parallel import in_shard, on_devices
from redjax.core.progress import Progress
from redjax.data.planes import coefficient_planes
from redjax.io import formats, jpeg
from redjax.io.files import find_images, naming, refuse_existing, write_atomically
from redjax.io.image import ImageError
from redjax.stego.arrays import embed_checked, embed_image
from redjax.stego.methods import EMBEDDERS, find_embedder

log = logging.getLogger(__name__)

MANIFEST = "manifest.jsonl"
Record = dict[str, Any]


def _embed_bytes(
    data: bytes, method: str, payload: float, *identity: object
) -> tuple[bytes, int, int]:
    """The stego file, its number of changes, and its number of pixels or non-zero ACs."""
    embedder, image = EMBEDDERS[method], formats.decode(data)
    domain = "jpeg" if image.format == "jpeg" else "spatial"
    if image.lossy and domain == "spatial":
        raise ImageError(
            f"it is a lossy {image.format.upper()}, and a spatial embedding needs lossless pixels"
        )
    if embedder.domain != domain:
        works_on = "JPEG coefficients" if embedder.domain == "jpeg" else "lossless pixels"
        others = ", ".join(name for name, other in EMBEDDERS.items() if other.domain == domain)
        raise ImageError(
            f"it is {image.format.upper()}, but {method} changes {works_on}: use {others}"
        )
    if image.palette:
        raise ImageError("it stores palette indices, not grey levels: convert it to RGB first")
    if domain == "jpeg":
        plane = coefficient_planes(data)[0]
        values = embed_checked(embedder, plane, payload, *identity)
        changes = int((values != plane.values).sum())
        return jpeg.with_coefficients(data, [values]), changes, plane.nonzero_ac()
    stego = embed_image(embedder, image, payload, *identity)
    changed = [a != b for a, b in zip(image.planes(), stego.planes(), strict=True)]
    changes, size = sum(int(c.sum()) for c in changed), sum(c.size for c in changed)
    return formats.rewrite(data, stego), changes, size


@dataclasses.dataclass(frozen=True)
class _Job:
    settings: Record
    force: bool
    earlier: dict[str, Record]

    def __call__(self, paths: tuple[str, Path, Path]) -> Record:
        name, source, target = paths
        try:
            data = formats.read_bytes(source)
            record = {"path": name, **self.settings, "cover_digest": digest([data])}
            existing = digest([target.read_bytes()]) if target.is_file() else None
            earlier = self.earlier.get(name, {})
            if (record | {"stego_digest": existing}).items() <= earlier.items():
                return earlier
            method, payload, seed = self.settings.values()
            stego, changes, elements = _embed_bytes(data, method, payload, seed, name)
            # A run that was killed may have written this very file and not its record.
            if existing != digest([stego]):
                refuse_existing(target, self.force)
                write_atomically(target, stego)
        except (ImageError, OSError) as error:
            log.error("%s: %s", source, error)
            return {"path": name, "error": str(error)}
        counts = {"changes": changes, "change_rate": changes / elements}
        return {**record, "stego_digest": digest([stego]), **counts}


def _plan(source: Path, target: Path) -> tuple[list[tuple[str, Path, Path]], Path]:
    """Each input's name, path and output path; and where the manifest goes."""
    manifest = target / MANIFEST
    if source.is_dir():
        inner = target.resolve() if source.resolve() in target.resolve().parents else None
        inputs = [path for path in find_images(source) if inner not in path.resolve().parents]
        plan = [
            (p.relative_to(source).as_posix(), p, target / p.relative_to(source)) for p in inputs
        ]
    elif not source.is_file():
        raise FileNotFoundError(f"{source} does not exist")
    elif target.is_dir() or not formats.named_as(target):
        plan = [(source.name, source, target / source.name)]
    elif formats.named_as(target) == formats.identify(formats.read_bytes(source)):
        plan, manifest = [(source.name, source, target)], Path(f"{target}.{MANIFEST}")
    else:
        raise ValueError(f"a stego file keeps its cover's format, so it cannot be {target.name}")
    if not plan:
        raise ValueError(f"{source} holds no images")
    if {path.resolve() for _, path, _ in plan} & {path.resolve() for _, _, path in plan}:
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
) -> list[Record]:
    """Embed in a file, or in every image below a folder. The same call resumes.

    With a `shard` of `I/N`, it takes only that job's share, and keeps a manifest of its own.
    Returns one manifest record per input, or its `path` and `error` if it was refused.
    """
    find_embedder(method, payload)
    plan, manifest = _plan(Path(source).expanduser(), Path(target).expanduser())
    if shard:
        taken = in_shard(shard)
        plan = [step for step in plan if taken(step[0])]
        manifest = manifest.with_stem(f"{manifest.stem}-{shard.replace('/', '-of-')}")
    known = _read_manifest(manifest)
    job = _Job({"method": method, "payload": payload, "seed": seed}, force, dict(known))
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
