"""Image steganalysis and image hiding on JAX and Flax."""

import importlib
from typing import Any

# Each name is imported on first use, so that no command waits for what it does not need.
_HOMES = {
    "Embedder": "stego.embedder",
    "Model": "models",
    "Network": "detect.models.base",
    "NoSecretError": "hiding.messages",
    "add_detector": "plugins",
    "add_embedder": "plugins",
    "benchmark": "bench.cases",
    "embed": "stego.arrays",
    "embed_files": "stego.files",
    "evaluate": "api",
    "export": "models",
    "hide": "conceal",
    "hide_file": "conceal",
    "load": "models",
    "load_plugin": "plugins",
    "read": "io.formats",
    "reveal": "conceal",
    "reveal_file": "conceal",
    "scan": "scanner",
    "study": "studies.runner",
    "train": "api",
    "tune_process": "process",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'redjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"redjax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
