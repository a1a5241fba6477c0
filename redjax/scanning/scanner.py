"""A verdict for each file."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from redjax.core.parallel import in_shard, on_devices
from redjax.data.planes import Plane, coefficient_planes, pixel_planes
from redjax.detect.calibration import source_mismatch
from redjax.detect.calibration.thresholds import Calibration
from redjax.detect.inference import scoring
from redjax.detect.inference.tiles import TILE
from redjax.forensics import hiding_places, weighted_stego
from redjax.io import formats
from redjax.io.files import find_images
from redjax.io.image import Image, ImageError, UnsupportedError

Verdict = Literal["clean", "stego", "unsure", "error"]

# The score of data found in an easy hiding place, which is above any network's.
CERTAIN = 1e6
# A file is clean only if all but this share of its frames and channels could be judged.
_UNJUDGED_SHARE = 0.1
_FIT_A_SITE = "To judge such files, fit a model to clean ones: redjax train site data.path=FOLDER"
_ONE_OF_MANY = "too weak to rule out chance among so many. Scan it by itself, or inspect it by hand"
_BY_HAND = "Inspect it by hand"
_TOO_WEAK = (
    "nothing found, but the model misses most stego images like this. "
    "Train it for longer, on more images or at a higher payload"
)


class Result(TypedDict):
    """`score` is higher for more suspect files: 0 where no network ran, and None on an error."""

    path: str
    verdict: Verdict
    score: float | None
    reason: str


@dataclasses.dataclass(frozen=True)
class Detector:
    scorer: scoring.Scorer
    calibration: Calibration


class _UnsureError(Exception):
    """No network can judge the file."""


def _check_kind(image: Image, detector: Detector) -> None:
    """Raise `_UnsureError` for an image of a kind that a model was not calibrated on."""
    is_jpeg, known = image.format == "jpeg", detector.calibration.stored
    if image.lossy and not is_jpeg:
        raise _UnsureError("it has been through lossy compression. Scan the original instead")
    # A palette of greys is only a way to store grey levels.
    if image.palette and (image.format == "dicom" or len(list(image.planes())) > len(image.frames)):
        raise _UnsureError("it stores palette indices. Check it with a tool for palette images")
    if image.bits not in known["bits"]:
        depths = " or ".join(map(str, known["bits"]))
        advice = _FIT_A_SITE if 8 <= image.bits <= 16 and not is_jpeg else _BY_HAND
        raise _UnsureError(f"it has {image.bits} bits, and the model knows {depths}. {advice}")
    smallest = max(min(known["side"], TILE) // 2, detector.scorer.detector.smallest)
    if min(min(frame.shape[:2]) for frame in image.frames) < smallest:
        raise _UnsureError(f"it is too small to judge, at under {smallest} px. {_BY_HAND}")


class Scanner:
    """Judges files, each by the detector of its domain."""

    def __init__(self, detectors: Iterable[Detector]) -> None:
        self._detectors = {each.calibration.stored["domain"]: each for each in detectors}
        self.files_found = 0

    def _planes(self, data: bytes, image: Image) -> tuple[Detector, list[Plane]]:
        """The planes in which something could be hidden, and their detector."""
        is_jpeg = image.format == "jpeg"
        if (detector := self._detectors.get("jpeg" if is_jpeg else "spatial")) is None:
            kind = "lossless" if is_jpeg else "JPEG"
            raise _UnsureError(f"the model is for {kind} files. Scan it without --model")
        _check_kind(image, detector)
        planes = coefficient_planes(data) if is_jpeg else pixel_planes(image)
        smallest = detector.scorer.detector.smallest
        planes = [p for p in planes if min(p.values.shape) >= smallest and not p.is_blank()]
        if not planes:
            raise _UnsureError(f"it is blank, unlike any training image. {_BY_HAND}")
        return detector, planes

    def _by_network(self, data: bytes, image: Image) -> tuple[Verdict, float, str]:
        detector, planes = self._planes(data, image)
        calibration = detector.calibration
        scores = detector.scorer.plane_scores(planes)
        statistics = source_mismatch.describe(planes)
        noise = statistics[0, 0]
        threshold = calibration.threshold(noise)
        doubts = source_mismatch.doubts(statistics, calibration.stored["familiar"])
        judged = np.array([doubt is None for doubt in doubts])
        score = scoring.pooled(scores[judged] if judged.any() else scores)
        # Where most of a file is unfamiliar, the rest only happens to look familiar.
        if score > threshold and judged.mean() >= 0.5:
            worst = np.where(judged, scores, -np.inf).argmax() + 1
            where = f", most in plane {worst} of {len(planes)}" if len(planes) > 1 else ""
            return "stego", score, f"signs of embedding{where} (threshold {threshold:.2f})"
        if judged.mean() < 1 - _UNJUDGED_SHARE or scoring.pooled(scores) > threshold:
            return "unsure", score, f"{next(filter(None, doubts))}. {_FIT_A_SITE}"
        # A frame that would be flagged by itself may be outweighed by many others.
        if scores.max() > threshold + np.log(max(len(planes) / len(image.frames), 1)):
            plane = f"plane {scores.argmax() + 1} of {len(planes)}"
            return "unsure", score, f"{plane} shows signs of embedding, {_ONE_OF_MANY}"
        reach = calibration.reach(noise)
        if calibration.detection_rate <= 0.5 or reach is None:
            return "unsure", score, _TOO_WEAK
        return "clean", score, f"nothing found; in such images the model usually finds {reach}"

    def _judge(self, path: Path) -> tuple[Verdict, float, str]:
        data = formats.read_bytes(path)
        if found := hiding_places.executable_preamble(data):
            return "stego", CERTAIN, found
        try:
            image = formats.decode(data)
            found = hiding_places.trailing_data(data) or hiding_places.unused_bits(image)
            found = found or hiding_places.opaque_alpha(image)
            if found := found or hiding_places.container_header(image):
                return "stego", CERTAIN, found
            if replaced := weighted_stego.replaced_bits(image):
                return "stego", *replaced
            return self._by_network(data, image)
        except _UnsureError as doubt:
            return "unsure", 0.0, str(doubt)
        except UnsupportedError as doubt:
            return "unsure", 0.0, f"{doubt}. Inspect it with another tool"

    def scan_file(self, path: Path | OSError) -> Result:
        """One file's result, or that of a folder that could not be listed."""
        try:
            if isinstance(path, OSError):
                raise path
            verdict, score, reason = self._judge(path)
            return Result(path=str(path), verdict=verdict, score=round(score, 4), reason=reason)
        except OSError as error:
            path, reason = error.filename or path, error.strerror or str(error)
        except Exception as error:  # Whatever one file sets off in a library, the scan goes on.
            reason = str(error) or type(error).__name__
        return Result(path=str(path), verdict="error", score=None, reason=reason)

    def scan(self, paths: Sequence[Path], shard: str | None = None) -> Iterator[Result]:
        """Results in name order. Each worker decodes a file while the others run the network."""
        taken = in_shard(shard)

        def files() -> Iterator[Path | OSError]:
            for path in paths:
                failures: list[OSError] = []
                found = find_images(path, failures.append, hidden=True) if path.is_dir() else [path]
                # Names below the folder, so that hosts may mount it in different places.
                for file in found:
                    self.files_found += 1
                    if taken(file.name if file == path else file.relative_to(path).as_posix()):
                        yield file
                yield from failures

        return on_devices(self.scan_file, files())

    def change_map(self, path: Path) -> tuple[np.ndarray, np.ndarray] | None:
        """Where a file's most suspect plane was changed, and the file's first frame."""
        try:
            data = formats.read_bytes(path)
            image = formats.decode(data)
            detector, planes = self._planes(data, image)
        except (_UnsureError, ImageError, OSError):
            return None
        scorer = detector.scorer
        # The network may not see replaced bits, and its map would then show only the texture.
        if not scorer.detector.gives_map or weighted_stego.replaced_bits(image):
            return None
        plane = planes[scorer.plane_scores(planes).argmax()]
        return scorer.change_map(plane), next(image.planes())
