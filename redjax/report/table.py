"""Results as text, in which a name that a user chose stays text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple


def printable(text: str) -> str:
    """Text whose control characters, such as a file name may hold, are spelt out."""
    if text.isprintable():
        return text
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


class Table(NamedTuple):
    """The first of the `rows` is the header."""

    title: str
    rows: list[list[str]]


def markdown(tables: Iterable[Table], note: str) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~]|\b_|_\b", r"\\\g<0>", printable(cell))

    parts = []
    for title, rows in tables:
        lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
        lines.insert(1, "|---" * len(rows[0]) + "|")
        parts += [f"### {text(title)}", "\n".join(lines)]
    return "\n\n".join(filter(None, [*parts, text(note)])) + "\n"


_LATEX_NAMES = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[*"}  # At a row's start, they would be options of its rule.
    | {c: f"\\text{name}{{}}" for c, name in _LATEX_NAMES.items()}
)


def latex(tables: Iterable[Table], note: str) -> str:
    """Floats that need the booktabs package."""

    def text(cell: str) -> str:
        return printable(cell).translate(_LATEX)

    lines = []
    for title, rows in tables:
        header, *body = (" & ".join(map(text, row)) + r" \\" for row in rows)
        lines += [
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{text(title)}. {text(note)}}}",
        ]
        lines += [rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\toprule", header, r"\midrule"]
        lines += [*body, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(lines)
