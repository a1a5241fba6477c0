"""Writing what was found to a folder. Nothing here opens or runs it."""

import os
import tempfile
from pathlib import Path

from redjax.io.files import check_writable, naming


class Extracts:
    """A folder of findings. Neither a file's name nor its content has a say in a name here."""

    def __init__(self, folder: Path, force: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"{folder} is not a folder, so findings cannot be extracted to it")
        check_writable(folder / "finding")
        self._folder, self._force = folder, force

    def write(self, sha256: str, number: int, data: bytes | memoryview) -> str:
        """Keep a file's finding, for its owner alone, under a suffix that no program claims."""
        path = self._folder / f"{sha256[:16]}-{number}.bin"
        with naming(path):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            # A copy of the file, or an earlier scan, has left the same bytes.
            is_new = not os.path.lexists(path)
            is_same = not is_new and path.is_file() and path.read_bytes() == data
        if not (is_new or is_same or self._force):
            raise FileExistsError(f"{path} exists already: choose another folder, or add --force")
        with naming(path), tempfile.TemporaryDirectory(dir=self._folder, prefix=".") as scratch:
            partial = Path(scratch, path.name)
            partial.touch(0o600)
            partial.write_bytes(data)
            partial.replace(path)
        return path.name
