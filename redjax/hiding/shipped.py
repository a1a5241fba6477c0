"""The hiding models inside the package."""

import functools

import jax

from redjax.core.config import build
from redjax.hiding.config import HidingConfig
from redjax.hiding.containers import Codec
from redjax.io.model_file import SHIPPED, read_model

NAMES = "dra", "dra_robust", "dra_paper"


@functools.cache
def codec(name: str) -> Codec:
    """One of `NAMES`, loaded once."""
    variables, description = read_model(SHIPPED / f"{name}.safetensors")
    return build(HidingConfig, description["config"]).model.codec(jax.device_put(variables))
