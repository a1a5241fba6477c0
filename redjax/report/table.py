"""Results as text, in which a file's name stays text."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

COLUMNS = ("path", "verdict", "score", "reason")


def printable(text: str) -> str:
    """Text whose control characters, such as a file name may hold, are spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def csv_line(cells: Iterable[object]) -> str:
    """One row. A leading apostrophe keeps a spreadsheet from running text as a formula."""
    texts = [printable(cell) if isinstance(cell, str) else cell for cell in cells]
    output = io.StringIO()
    csv.writer(output).writerow(
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
        for cell in texts
    )
    return output.getvalue()


def csv_bytes(results: Iterable[Mapping[str, Any]]) -> bytes:
    rows = [COLUMNS, *([result[column] for column in COLUMNS] for result in results)]
    return "".join(map(csv_line, rows)).encode()
