"""Detectors and embedders from a user's own Python file."""

import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from redjax.core.config import ADDED
from redjax.core.digests import digest
from redjax.detect import catalogue
from redjax.detect.models.base import Network
from redjax.stego.embedder import Embedder
from redjax.stego.methods import EMBEDDERS


def _add(table: dict[str, Any], name: str, value: object) -> None:
    if name in table and name not in ADDED:
        raise ValueError(f"redjax has its own {name}: choose another name")
    table[name], ADDED[name] = value, ""


def add_detector(name: str, network: type[Network]) -> None:
    """Make a subclass of `redjax.Network` available as `model.name`."""
    if not (isinstance(network, type) and issubclass(network, Network)):
        raise ValueError(f"the detector {name} must be a subclass of redjax.Network")
    _add(catalogue.DETECTORS, name, catalogue.network(network))


def add_embedder(name: str, embedder: Embedder) -> None:
    """Make a `redjax.Embedder` available as `stego.method` and `--method`."""
    if not isinstance(embedder, Embedder):
        raise ValueError(f"the embedder {name} must be a redjax.Embedder")
    _add(EMBEDDERS, name, embedder)


def load_plugin(path: str | Path) -> None:
    """Run a Python file that calls `add_detector` or `add_embedder`. It can do anything you can."""
    path = Path(path).expanduser()
    version = digest([path.read_bytes()])
    spec = importlib.util.spec_from_file_location(f"redjax_plugin_{version}", path)
    if spec is None or spec.loader is None:
        raise ValueError(f"the plugin {path} must be a .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # A user's code may raise anything.
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == spec.origin
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"the plugin {path} failed{where}: {error!r}") from error
    ADDED.update({name: version for name, known in ADDED.items() if not known})
