"""The keys of a detection run."""

import dataclasses

from redjax.core.config import require
from redjax.data.config import DataConfig
from redjax.detect.catalogue import ModelConfig
from redjax.engine.config import TrainConfig
from redjax.stego.config import StegoConfig

SMALLEST_SIDE = 32


@dataclasses.dataclass(frozen=True)
class DetectConfig(TrainConfig):
    """Training a detector.

    Attributes:
        crop: The side of the squares that training cuts from each image, or the network's smallest.
        map_weight: On the loss of the map of changes, for a network that gives one.
        containers: The share of the stego images that are containers of a hiding model.
        container_models: Those hiding models: names, runs or files. Each image gets one of them.
        refit: After training, fit `rednet_lite`'s verdict to whole images.
        refit_hidden: Give that fit a hidden layer, for a mixture of sources or embedders.
        calibrate: After training, set the threshold and the rest that `scan` needs.
    """

    task: str = "detect"
    crop: int = 64
    map_weight: float = 20.0
    containers: float = 0.0
    container_models: list[str] = dataclasses.field(
        default_factory=lambda: ["dra_robust", "dra", "dra"]
    )
    refit: bool = False
    refit_hidden: bool = False
    calibrate: bool = True
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    stego: StegoConfig = dataclasses.field(default_factory=StegoConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = self.crop >= SMALLEST_SIDE and self.crop % 8 == 0
        require(fits, "crop", self.crop, f"a multiple of 8, from {SMALLEST_SIDE}")
        require(self.map_weight >= 0, "map_weight", self.map_weight, "0 or more")
        possible = self.containers == 0 or (
            0 < self.containers <= 1 and self.stego.domain == "spatial"
        )
        require(possible, "containers", self.containers, "from 0 to 1, and 0 with a JPEG method")
        require(bool(self.container_models), "container_models", self.container_models, "given")
        stego = self.stego
        if self.model.reads("method"):
            # What maxSRMd2 assumes is fixed here, so that no evaluation changes it.
            method = self.model.method or stego.method[0]
            payload = self.model.payload or stego.payload[len(stego.payload) // 2]
            assumed = dataclasses.replace(self.model, method=method, payload=payload)
            object.__setattr__(self, "model", assumed)
        object.__setattr__(self, "crop", max(self.crop, self.model.detector().smallest))

    def unused_keys(self, paired: bool = False) -> dict[str, str]:
        """Return the keys that have no effect on this run, each with the reason.

        Args:
            paired: Whether its source has ready-made stego images.
        """
        model, stego, detector = self.model, self.stego, self.model.detector()
        unread = [f"model.{f.name}" for f in dataclasses.fields(model) if not model.reads(f.name)]
        embedding = [f"stego.{field.name}" for field in dataclasses.fields(stego)]
        curriculum = ["stego.curriculum", "stego.curriculum_share"]
        rules = [
            (True, unread, f"model.name={model.name} does not depend on it"),
            (not detector.gives_map, ["map_weight", "refit"], "it is for rednet_lite"),
            (not (self.refit and detector.gives_map), ["refit_hidden"], "there is no refit"),
            (not self.containers, ["container_models"], "it needs containers=1, or a share"),
            (not stego.curriculum, curriculum, "there is no stego.curriculum"),
            (
                stego.domain == "spatial",
                ["stego.chroma", "data.jpeg_quality"],
                "it is for JPEG methods, and stego.method is spatial",
            ),
            (
                self.containers == 1,
                ["stego.method", "stego.payload", *curriculum],
                "with containers=1, no embedder is used",
            ),
            (
                not detector.learns_by_steps,
                ["init", "precision", *curriculum],
                f"{model.name} is a feature set, which is fitted at once in float32",
            ),
            (
                paired,
                [*embedding, "containers", "container_models", "data.jpeg_quality"],
                f"the stego images in {self.data.path} are ready-made. Choose among their folders "
                "with data.stego_folders, or set data.path to the covers alone",
            ),
        ]
        return {key: reason for applies, keys, reason in rules if applies for key in keys}
