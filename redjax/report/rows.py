"""A scan's rows: as they are returned, printed as JSON, and written as CSV."""

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from redjax.report.table import csv_line

Verdict = Literal["clean", "stego", "unsure", "error"]
# The score of data that was seen and not inferred. It is above any network's.
CERTAIN = 1e6


class FindingRow(TypedDict):
    """One thing that a check found. It holds none of the data, which may be a patient's.

    Attributes:
        kind: archive, program, script, document, picture, text, random, data or embedding.
        offset: Where in the file the data lies, or the part that it was unpacked from.
        bytes: Its size. For replaced bits, an estimate.
        extracted: The name of its file in the folder that `extract` gave.
    """

    check: str
    kind: str
    detail: str
    offset: NotRequired[int]
    bytes: NotRequired[int]
    extracted: NotRequired[str]


class Result(TypedDict):
    """One file's row.

    Attributes:
        score: Higher for more suspect files: 0 where no network ran, and None on an error.
        sha256: None if the file could not be read.
        checked: The checks that ran to their end.
        version: redjax's.
        models: The name and fingerprint of each model of the scan.
    """

    path: str
    verdict: Verdict
    score: float | None
    reason: str
    sha256: str | None
    checked: list[str]
    findings: list[FindingRow]
    version: str
    models: list[str]


CSV_HEADER = csv_line(Result.__annotations__)


def amount(finding: FindingRow) -> str:
    """A finding's size and place in words, as far as they are known."""
    about = "about " * (finding["kind"] == "embedding")
    size = f"{about}{finding['bytes']:,} bytes" if "bytes" in finding else ""
    return size + (f" at offset {finding['offset']:,}" if "offset" in finding else "")


def sentence(finding: FindingRow) -> str:
    return finding["detail"] + (f" ({words})" if (words := amount(finding)) else "")


def csv_row(result: Result) -> str:
    findings = (
        f"{each['check']}: {sentence(each)}"
        + (f" -> {each['extracted']}" if "extracted" in each else "")
        for each in result["findings"]
    )
    lists = {"checked": result["checked"], "findings": findings, "models": result["models"]}
    return csv_line(({**result} | {name: "; ".join(each) for name, each in lists.items()}).values())


def csv_bytes(results: Iterable[Result]) -> bytes:
    return "".join([CSV_HEADER, *map(csv_row, results)]).encode()
