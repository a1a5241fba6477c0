"""The check by a trained detector, and what its calibration lets it claim."""

import ctypes
import dataclasses
import platform
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from redjax.data.planes import Plane, pixel_planes
from redjax.detect.calibration import source_mismatch
from redjax.detect.calibration.thresholds import Calibration
from redjax.detect.inference.scoring import Scorer, pooled
from redjax.detect.inference.tiles import TILE
from redjax.forensics.findings import Doubt, Finding, Frame
from redjax.io.image import Image

# A file is clean only if all but this share of its frames and channels could be judged. The
# first and last slices of a volume are often nearly empty.
_UNJUDGED_SHARE = 0.1
# Where most of a file is unfamiliar, the rest only happens to look familiar.
_JUDGED_TO_FLAG = 0.5
# A model that misses most of its own validation stego images cannot clear a file.
_LEAST_DETECTION_RATE = 0.5
# Frames wait until they have so many pixels, so that small ones share a batch.
_BATCH_PIXELS = 16 * TILE**2
_BATCHES_BETWEEN_TRIMS = 8
_BY_HAND = "Inspect it by hand"


@dataclasses.dataclass(frozen=True)
class Detector:
    """A calibrated model. Its `label` is its name and fingerprint."""

    label: str
    scorer: Scorer
    calibration: Calibration

    @property
    def is_for_jpeg(self) -> bool:
        return self.calibration.stored["domain"] == "jpeg"

    @property
    def advice(self) -> str:
        preset = "site_jpeg" if self.is_for_jpeg else "site"
        command = f"redjax train {preset} data.path=FOLDER"
        return f"To judge such files, fit a model to clean ones: {command}"

    def planes(self, frame: Frame) -> list[Plane]:
        """The planes of a frame in which the model could see something."""
        planes = frame.coefficients if self.is_for_jpeg else pixel_planes(frame.image)
        known = (plane for plane in planes if self.scorer.chroma or not plane.chroma)
        smallest = self.scorer.detector.smallest
        return [p for p in known if min(p.values.shape) >= smallest and not p.is_blank()]


def choose(detectors: Sequence[Detector], image: Image) -> Detector | Doubt:
    """The detector that was calibrated on this kind of image, or why there is none."""
    is_jpeg = image.format == "jpeg"
    detector = next((each for each in detectors if each.is_for_jpeg == is_jpeg), None)
    if detector is None:
        kind = "lossless" if is_jpeg else "JPEG"
        return Doubt(f"the model is for {kind} files. Scan it without --model")
    known = detector.calibration.stored
    if image.lossy and not is_jpeg:
        return Doubt("it has been through lossy compression. Scan the original instead")
    # A palette of greys is only a way to store grey levels.
    if image.palette and (image.format == "dicom" or any(c.shape[2] > 1 for c in image.colours())):
        return Doubt(f"it has a palette, and the model knows none. {_BY_HAND}")
    if image.bits not in known["bits"]:
        depths = " or ".join(map(str, known["bits"]))
        advice = detector.advice if 8 <= image.bits <= 16 and not is_jpeg else _BY_HAND
        has = f"{image.bits} bit{'s' * (image.bits > 1)}"
        return Doubt(f"it has {has}, and the model knows {depths}. {advice}")
    # Under half the side that it was calibrated on, a score rests on too few pixels.
    smallest = max(min(known["side"], TILE) // 2, detector.scorer.detector.smallest)
    if min(map(min, image.shapes)) < smallest:
        return Doubt(f"it is too small for the model, at under {smallest} px. {_BY_HAND}")
    return detector


class Cleared(NamedTuple):
    """The model found nothing, and usually finds what `reach` lists in such images."""

    reach: str


class Tally:
    """Scores a file's frames as they pass, and keeps a few numbers for each plane."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._frames = detector, 0
        self._waiting: list[Plane] = []
        self._scores: list[np.ndarray] = []
        self._statistics: list[np.ndarray] = []

    @property
    def has_scores(self) -> bool:
        return bool(self._scores)

    def add(self, frame: Frame) -> None:
        self._frames += 1
        self._waiting += self._detector.planes(frame)
        if sum(plane.values.size for plane in self._waiting) >= _BATCH_PIXELS:
            self._score_waiting()

    def _score_waiting(self) -> None:
        planes, self._waiting = self._waiting, []
        if planes:
            self._scores.append(self._detector.scorer.plane_scores(planes))
            self._statistics.append(source_mismatch.describe(planes))
            # glibc leaves holes between a network's large aligned buffers, which add up in a
            # long file. This gives their pages back.
            if (
                len(self._scores) % _BATCHES_BETWEEN_TRIMS == 0
                and platform.libc_ver()[0] == "glibc"
            ):
                ctypes.CDLL(None).malloc_trim(0)

    def outcome(self) -> tuple[float, Finding | Doubt | Cleared]:
        """The file's log odds of being stego, and what may be concluded from them."""
        self._score_waiting()
        if not self._scores:
            return 0.0, Doubt(f"it is blank, unlike any training image. {_BY_HAND}")
        calibration, advice = self._detector.calibration, self._detector.advice
        scores, statistics = np.concatenate(self._scores), np.concatenate(self._statistics)
        noise, count = statistics[0, 0], len(scores)
        threshold = calibration.threshold(noise)
        doubts = source_mismatch.doubts(statistics, calibration.stored["familiar"])
        judged = np.array([doubt is None for doubt in doubts])
        score = pooled(scores[judged] if judged.any() else scores)
        if score > threshold and judged.mean() >= _JUDGED_TO_FLAG:
            worst = np.where(judged, scores, -np.inf).argmax() + 1
            where = f", most in plane {worst} of {count}" if count > 1 else ""
            detail = (
                f"signs of embedding{where}: {score:.2f} against a threshold of {threshold:.2f}"
            )
            caveat = "Editing or compressing again can leave the same signs"
            return score, Finding(f"{detail}. {caveat}", "embedding", score=score)
        if judged.mean() < 1 - _UNJUDGED_SHARE or pooled(scores) > threshold:
            return score, Doubt(f"{next(filter(None, doubts))}. {advice}")
        # A frame that would be flagged by itself may be outweighed by many others.
        if scores.max() > threshold + np.log(max(count / self._frames, 1)):
            return score, Doubt(
                f"plane {scores.argmax() + 1} of {count} shows signs of embedding, too weak to "
                "rule out chance among so many. Scan it by itself, or inspect it by hand"
            )
        reach = calibration.reach(noise)
        if calibration.detection_rate <= _LEAST_DETECTION_RATE or reach is None:
            return score, Doubt(
                "nothing found, but the model misses most stego images like this. "
                "Train it for longer, on more images or at a higher payload"
            )
        return score, Cleared(reach)
