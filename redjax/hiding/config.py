"""The keys of a hiding run."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from jax.typing import DTypeLike

from redjax.core.config import choose, require
from redjax.core.precision import compute_dtype
from redjax.data.config import DataConfig
from redjax.engine.config import TrainConfig
from redjax.engine.task import Variables
from redjax.hiding.codec.system import DctSystem
from redjax.hiding.containers import Codec, SlotCodec
from redjax.hiding.format.profiles import FINE, ROBUST, Profile
from redjax.hiding.networks.baluja import Baluja
from redjax.hiding.networks.guided import GuidedSystem
from redjax.hiding.networks.invertible import Invertible
from redjax.hiding.networks.paper import Arrangement, PaperSystem
from redjax.hiding.networks.tiles import PixelCodec
from redjax.hiding.system import HidingSystem
from redjax.hiding.training.attacks import ATTACKS, ROWS


class Family(NamedTuple):
    """One kind of hiding model.

    Attributes:
        build: Makes its module.
        codec: Makes, from that and its weights, what hides and reveals pictures of any size.
        keys: The `model.*` keys that it reads, beside `name` and `width`.
        smallest_crop: The side of the smallest squares that it can train on.
    """

    build: Callable[["HidingModelConfig", DTypeLike], HidingSystem]
    codec: Callable[..., Codec]
    keys: tuple[str, ...]
    smallest_crop: int = 32


def _own_codec(profile: Profile) -> Family:
    return Family(
        lambda c, dtype: DctSystem(profile, c.psnr, c.learned, c.width, c.dense, c.dra, dtype),
        SlotCodec,
        ("psnr", "learned", "dense", "dra"),
        smallest_crop=128,
    )


FAMILIES = {
    "dra": _own_codec(FINE),
    "dra_robust": _own_codec(ROBUST),
    "dra_paper": Family(
        lambda c, dtype: PaperSystem(c.width, c.dense, c.dra, c.layout, dtype, c.remat),
        PixelCodec,
        ("linear_path", "dense", "dra", "layout", "remat"),
    ),
    "baluja": Family(lambda c, dtype: Baluja(c.width, dtype), PixelCodec, ()),
    "invertible": Family(
        lambda c, dtype: Invertible(c.width, c.blocks, c.wavelet, dtype),
        PixelCodec,
        ("blocks", "wavelet"),
    ),
}
# `dra_paper` with `model.linear_path`.
_GUIDED = Family(
    lambda c, dtype: GuidedSystem(FINE, c.psnr, c.learned, c.width, c.dense, c.dra, dtype, c.remat),
    SlotCodec,
    ("linear_path", "psnr", "learned", "dense", "dra", "remat"),
)


@dataclasses.dataclass(frozen=True)
class HidingModelConfig:
    """The `model.*` keys. `FAMILIES` says which of them each model reads.

    Attributes:
        width: The networks' channels.
        dense, dra: Keep these modules in the recovery network.
        linear_path: The paper's networks correct a fixed linear path, and do not work alone.
        layout: How the secret's wavelet bands meet the carrier, without a linear path.
        psnr: The container's PSNR to aim at.
        learned: Use the networks. Without them the linear path is scored alone.
        blocks, wavelet: An invertible network's depth, and whether it works on Haar bands.
        remat: Recompute each dense module in the backward pass, to save memory.
    """

    name: str = "dra"
    width: int = 64
    dense: bool = True
    dra: bool = True
    linear_path: bool = False
    layout: Arrangement = "aligned"
    psnr: float = 41.5
    learned: bool = True
    blocks: int = 16
    wavelet: bool = True
    remat: bool = False

    def __post_init__(self) -> None:
        choose(FAMILIES, self.name, "model.name")
        require(2 <= self.width <= 512, "model.width", self.width, "from 2 to 512")
        require(1 <= self.blocks <= 64, "model.blocks", self.blocks, "from 1 to 64")
        require(25 <= self.psnr <= 50, "model.psnr", self.psnr, "from 25 to 50")

    @property
    def family(self) -> Family:
        return _GUIDED if self.name == "dra_paper" and self.linear_path else FAMILIES[self.name]

    def build(self, precision: str = "float32") -> HidingSystem:
        """The Flax module."""
        return self.family.build(self, compute_dtype(precision))

    def codec(self, variables: Variables, precision: str = "float32") -> Codec:
        """What hides and reveals pictures of any size with these weights."""
        return self.family.codec(self.build(precision), variables)


@dataclasses.dataclass(frozen=True)
class HidingConfig(TrainConfig):
    """Training a hiding model.

    Attributes:
        crop: The side of the squares that training cuts from each image.
        attacks: The steps take these in turn. Name one twice to weigh it more.
        scored_attacks: The rows of the attack table that `evaluate` scores, `all` or `none`.
    """

    task: str = "hiding"
    crop: int = 256
    attacks: list[str] = dataclasses.field(default_factory=lambda: ["clean"])
    scored_attacks: list[str] = dataclasses.field(default_factory=lambda: ["all"])
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    model: HidingModelConfig = dataclasses.field(default_factory=HidingModelConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        smallest = self.model.family.smallest_crop
        fits = self.crop >= smallest and self.crop % 16 == 0
        require(fits, "crop", self.crop, f"a multiple of 16, from {smallest}")
        for name in self.attacks or [""]:
            choose(ATTACKS, name, "attack")
        for row in self.scored_attacks:
            choose(dict.fromkeys(["all", "none", *ROWS]), row, "row of scored_attacks")

    def unused_keys(self) -> dict[str, str]:
        """The keys that this model does not read, each with the reason."""
        model, read = self.model, ("name", "width", *self.model.family.keys)
        reason = f"{model.name} has no such setting"
        if model.name == "dra_paper":
            reason += f" with model.linear_path={str(model.linear_path).lower()}"
        return {f"model.{f.name}": reason for f in dataclasses.fields(model) if f.name not in read}
