"""Running every check on one file's bytes."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from redjax.data.planes import coefficient_planes
from redjax.forensics.checks import FILE_CHECKS, FRAME_CHECKS
from redjax.forensics.findings import Doubt, File, Finding, Frame, Outcomes
from redjax.io import formats
from redjax.io.image import Image, UnsupportedError
from redjax.io.structure.regions import regions
from redjax.scanning import networks

NETWORK = "network"
# A check is dropped once it has found so much in one file, which keeps rows and extracts in bounds.
MOST_FINDINGS = 100


@dataclasses.dataclass
class Inspection:
    """What the checks made of a file.

    Attributes:
        checked: The checks that applied and ran to their end.
        findings: By check.
        doubts: The first reason why each check cannot clear the file.
        failure: Why the file, or a part of it, could not be read.
        score: The network's log odds, or 0.
        reach: What the network usually finds in such files, if it cleared this one.
    """

    checked: list[str] = dataclasses.field(default_factory=list)
    findings: dict[str, list[Finding]] = dataclasses.field(default_factory=dict)
    doubts: dict[str, str] = dataclasses.field(default_factory=dict)
    failure: str | None = None
    score: float = 0.0
    reach: str | None = None

    def note(self, check: str, outcomes: Outcomes, where: str = "") -> None:
        for outcome in outcomes:
            if isinstance(outcome, Doubt):
                self.doubts.setdefault(check, outcome.reason)
                continue
            found = self.findings.setdefault(check, [])
            found.append(dataclasses.replace(outcome, detail=outcome.detail + where))
            if len(found) >= MOST_FINDINGS:
                return

    @contextlib.contextmanager
    def surviving(self) -> Iterator[None]:
        """Whatever one file sets off in a library, what was found stays and the scan goes on."""
        try:
            yield
        except UnsupportedError as error:
            self.doubts[NETWORK] = f"{error}. Inspect it with another tool"
        except OSError as error:
            self.failure = self.failure or error.strerror or str(error)
        except Exception as error:
            self.failure = self.failure or str(error) or type(error).__name__


def frames(data: bytes, image: Image) -> Iterator[Frame]:
    """A file's frames, decoded one at a time."""
    has_coefficients = image.format == "jpeg" and image.bits == 8
    coefficients = coefficient_planes(data) if has_coefficients else ()
    for index in range(len(image.frames)):
        yield Frame(image.frame(index), index + 1, len(image.frames), coefficients)


def _check_bytes(data: bytes, inspection: Inspection) -> None:
    file = File(data, regions(data))
    for name, check in FILE_CHECKS.items() if file.regions else ():
        if (outcomes := check(file)) is not None:
            inspection.note(name, outcomes)
            inspection.checked.append(name)


def _check_frames(
    data: bytes, detectors: Sequence[networks.Detector], inspection: Inspection
) -> None:
    image = formats.open_image(data)
    chosen = networks.choose(detectors, image) if detectors else Doubt("no model was given")
    tally, applied = None if isinstance(chosen, Doubt) else networks.Tally(chosen), set()
    for frame in frames(data, image):
        for name, check in FRAME_CHECKS.items():
            has_room = len(inspection.findings.get(name, ())) < MOST_FINDINGS
            if has_room and (outcomes := check(frame)) is not None:
                inspection.note(name, outcomes, f", in frame {frame.number}" * (frame.total > 1))
                applied.add(name)
        if tally:
            tally.add(frame)
    inspection.checked += [name for name in FRAME_CHECKS if name in applied]
    outcome: object = chosen
    if tally:
        inspection.score, outcome = tally.outcome()
        inspection.checked += [NETWORK] * tally.has_scores
    if isinstance(outcome, networks.Cleared):
        inspection.reach = outcome.reach
    elif isinstance(outcome, Finding | Doubt):
        inspection.note(NETWORK, iter([outcome]))


def inspect(data: bytes, detectors: Sequence[networks.Detector] = ()) -> Inspection:
    """Run all checks. Those of the bytes run even if the picture cannot be decoded."""
    inspection = Inspection()
    with inspection.surviving():
        _check_bytes(data, inspection)
    with inspection.surviving():
        _check_frames(data, detectors, inspection)
    return inspection
