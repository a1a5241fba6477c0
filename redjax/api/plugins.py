"""Detectors and embedders from a user's own Python file."""

import contextlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from redjax.core.config import ADDED
from redjax.core.digests import digest
from redjax.stego.embedder import Embedder
from redjax.stego.methods import EMBEDDERS

if TYPE_CHECKING:
    from redjax.detect.models.base import Network

_LOADED_FILES: set[str] = set()


def _add(table: dict[str, Any], name: str, value: object) -> None:
    if name in table and name not in ADDED:
        raise ValueError(f"redjax has its own {name}: choose another name")
    table[name], ADDED[name] = value, ""


def add_detector(name: str, network: "type[Network]") -> None:
    """Make a subclass of `redjax.Network` available as `model.name`."""
    from redjax.detect import catalogue
    from redjax.detect.models.base import Network

    if not (isinstance(network, type) and issubclass(network, Network)):
        raise ValueError(f"the detector {name} must be a subclass of redjax.Network")
    _add(catalogue.DETECTORS, name, catalogue.network(network))


def add_embedder(name: str, embedder: Embedder) -> None:
    """Make a `redjax.Embedder` available as `stego.method` and `--method`."""
    if not isinstance(embedder, Embedder):
        raise ValueError(f"the embedder {name} must be a redjax.Embedder")
    _add(EMBEDDERS, name, embedder)


@contextlib.contextmanager
def naming_plugins() -> Iterator[None]:
    """Turn whatever a plugin's code raises into a `ValueError` that names its file and line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename in _LOADED_FILES]
        if not own:
            raise
        where = f"{own[-1].filename} failed at line {own[-1].lineno}"
        raise ValueError(f"the plugin {where}: {type(error).__name__}: {error}") from error


def load_plugin(path: str | Path) -> None:
    """Run a Python file that calls `add_detector` or `add_embedder`. It can do anything you can."""
    path = Path(path).expanduser()
    version = digest([path.read_bytes()])
    spec = importlib.util.spec_from_file_location(f"redjax_plugin_{version}", path)
    if spec is None or spec.loader is None:
        raise ValueError(f"the plugin {path} must be a .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    _LOADED_FILES.add(str(spec.origin))
    try:
        with naming_plugins():
            spec.loader.exec_module(module)
    except SyntaxError as error:
        raise ValueError(f"the plugin {path} is not valid Python: {error}") from error
    ADDED.update({name: version for name, known in ADDED.items() if not known})
