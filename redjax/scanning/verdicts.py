"""From what the checks made of a file to its verdict. No other place decides one."""

from typing import NamedTuple

from redjax.forensics.findings import Finding
from redjax.report.rows import FindingRow, Verdict, sentence
from redjax.scanning.inspection import NETWORK, Inspection


class Judgement(NamedTuple):
    verdict: Verdict
    score: float | None
    reason: str


def listed(inspection: Inspection) -> list[tuple[str, Finding]]:
    """Each finding with its check. Data that was seen comes first, and the network last."""
    found = [(check, each) for check, findings in inspection.findings.items() for each in findings]
    # The estimate of replaced bits assumes random ones, and errs by up to half on a text. So it is
    # left out where a message that was read explains it.
    read = max((each.size or 0 for each in inspection.findings.get("low_bits", ())), default=-1)
    found = [(c, each) for c, each in found if c != "replaced_bits" or (each.size or 0) > 2 * read]
    return sorted(found, key=lambda pair: (pair[0] == NETWORK, -pair[1].score))


def finding_row(check: str, finding: Finding) -> FindingRow:
    row = FindingRow(check=check, kind=finding.kind, detail=finding.detail)
    if finding.offset is not None:
        row["offset"] = finding.offset
    if finding.size is not None:
        row["bytes"] = finding.size
    return row


def judge(inspection: Inspection) -> Judgement:
    """Any finding makes a file stego. Without one, it is clean only if no check has a doubt."""
    if found := listed(inspection):
        reason, more = sentence(finding_row(*found[0])), len(found) - 1
        reason += f"; and {more} more finding{'s' * (more > 1)}" if more else ""
        reason += f"; also, {inspection.failure}" if inspection.failure else ""
        return Judgement("stego", round(found[0][1].score, 4), reason)
    if inspection.failure:
        return Judgement("error", None, inspection.failure)
    score = round(inspection.score, 4)
    if inspection.reach and not inspection.doubts:
        reason = f"nothing found; in such images the model usually finds {inspection.reach}"
        return Judgement("clean", score, reason)
    first, *others = sorted(inspection.doubts, key=lambda check: check != NETWORK)
    sentences = [inspection.doubts[first], *(f"Also, {inspection.doubts[each]}" for each in others)]
    if passed := [check for check in inspection.checked if check not in inspection.doubts]:
        sentences.append(f"Passed: {', '.join(passed)}")
    return Judgement("unsure", score, ". ".join(sentences))
