"""The hiding models inside the package."""

import functools

import jax

from redjax.core.config import build
from redjax.hiding.codec.containers import Codec
from redjax.hiding.codec.system import System
from redjax.hiding.config import HidingConfig
from redjax.io.model_file import SHIPPED, read_model


@functools.cache
def codec(name: str) -> Codec:
    variables, description = read_model(SHIPPED / f"{name}.safetensors")
    system = build(HidingConfig, description["config"]).model.build()
    assert isinstance(system, System)
    return Codec(system, jax.device_put(variables))
