"""Image steganalysis and image hiding on JAX and Flax."""

import importlib
from typing import Any

# Each name is imported on first use, so that no command waits for what it does not need.
_HOMES = {
    "Embedder": "stego.embedder",
    "Model": "api.models",
    "Network": "detect.models.base",
    "NoSecretError": "hiding.messages",
    "add_detector": "api.plugins",
    "add_embedder": "api.plugins",
    "benchmark": "bench.cases",
    "embed": "stego.arrays",
    "embed_files": "stego.files",
    "evaluate": "api.training",
    "export": "api.models",
    "hide": "api.hiding",
    "hide_file": "api.hiding",
    "load": "api.models",
    "load_plugin": "api.plugins",
    "read": "io.formats",
    "reveal": "api.hiding",
    "reveal_file": "api.hiding",
    "scan": "api.scanning",
    "study": "studies.runner",
    "train": "api.training",
    "tune_process": "core.process",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'redjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"redjax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
