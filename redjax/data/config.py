"""The `data.*` keys."""

import dataclasses
import re
from typing import Literal

from redjax.core.config import choose, require

FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4}  # Pillow's numbers


@dataclasses.dataclass(frozen=True)
class DataConfig:
    """Where images come from, and what is done to them before anything is embedded.

    Attributes:
        path: A folder, `tfds:NAME`, or `samples:` for the pictures inside installed wheels.
        include: Use only files whose relative path matches this shell pattern.
        patient_pattern: A regular expression whose first group finds the patient in a file name.
        resize: Scale each image's shorter side to this many pixels.
        resize_filter: With several, each image gets one of them. `none` leaves it as it is.
        jpeg_quality: For bitmaps in the JPEG domain. With several, each image gets one of them.
        stego_folders: Of a source with several kinds of ready-made stego images, those to use.
        limit: Use at most this many images of each split: always the same ones.
        min_val: Move patients from train to val until it has this many images, or half of both.
        split: What `evaluate` scores. `auto` is the test split, or all of an unsplit folder that
            the model has not seen.
        version: Of the rules that pair and split images. A stored run keeps its own. Under 1, only
            `stego/` holds stego images, and images without a patient are split after resizing.
    """

    path: str | None = None
    include: str = "*"
    patient_pattern: str = r"^(\d{8})_\d+"
    resize: int | None = None
    resize_filter: list[str] = dataclasses.field(default_factory=lambda: ["bicubic"])
    jpeg_quality: list[int] = dataclasses.field(default_factory=lambda: [75])
    stego_folders: list[str] = dataclasses.field(default_factory=list)
    limit: int | None = None
    min_val: int = 0
    split: Literal["auto", "train", "val", "test", "all"] = "auto"
    version: int = 2

    def __post_init__(self) -> None:
        size, qualities = self.resize, self.jpeg_quality
        require(size is None or 32 <= size <= 8192, "data.resize", size, "from 32 to 8192")
        require(self.limit is None or self.limit >= 2, "data.limit", self.limit, "2 or more")
        require(self.version in (1, 2), "data.version", self.version, "1 or 2")
        require(self.min_val >= 0, "data.min_val", self.min_val, "0 or more")
        in_range = bool(qualities) and all(1 <= quality <= 100 for quality in qualities)
        require(in_range, "data.jpeg_quality", qualities, "from 1 to 100")
        for name in self.resize_filter or [""]:
            choose(FILTERS | {"none": -1}, name, "data.resize_filter")
        try:
            re.compile(self.patient_pattern)
        except re.error as error:
            wanted = f"a regular expression ({error})"
            require(False, "data.patient_pattern", self.patient_pattern, wanted)
