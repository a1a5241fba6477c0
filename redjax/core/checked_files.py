"""Files of a cache that start with their own checksum, so that damage counts as absence."""

import contextlib
import uuid
from pathlib import Path

from redjax.core.digests import digest


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` stored, unless it is missing or damaged."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if checksum == digest([content]).encode() else None


def write_checked(path: Path, content: bytes) -> None:
    """Store `content` if the disk allows it. If not, the next process has to make it again."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.write_bytes(digest([content]).encode() + b"\n" + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
