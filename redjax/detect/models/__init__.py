"""The detector networks, by name."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jax.typing import DTypeLike

from redjax.config import choose, require
from redjax.detect.models.lite import REDNetLite
from redjax.detect.models.rednet import REDNet

Network = REDNet | REDNetLite


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """The `model.*` keys of a detector. See `REDNet` for the switches."""

    name: str = "rednet"
    siem: bool = True
    instance_norm: bool = True
    sidm: bool = True
    highpass: bool = False
    width: float = 1.0
    epsilon: float = 1e-5

    def __post_init__(self) -> None:
        choose(NETWORKS, self.name, "model.name")
        require(0 < self.width <= 8, "model.width", self.width, "above 0 and at most 8")
        require(0 < self.epsilon <= 1e12, "model.epsilon", self.epsilon, "above 0")

    def build(self, precision: str = "float32") -> Network:
        return NETWORKS[self.name](self, jnp.dtype(precision))


def _rednet(config: ModelConfig, dtype: DTypeLike) -> REDNet:
    switches = config.siem, config.instance_norm, config.sidm, config.highpass
    return REDNet(*switches, config.width, config.epsilon, dtype)


def _srnet(config: ModelConfig, dtype: DTypeLike) -> REDNet:
    return _rednet(config, dtype).clone(siem=False, instance_norm=False, sidm=False)


NETWORKS: dict[str, Callable[[ModelConfig, DTypeLike], Network]] = {
    "rednet": _rednet,
    "rednet_lite": lambda config, dtype: REDNetLite(config.width, dtype),
    "srnet": _srnet,
}
