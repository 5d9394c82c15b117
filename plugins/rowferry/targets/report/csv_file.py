"""A result as a CSV file that is safe to open in a spreadsheet."""

import csv
import re
from decimal import Decimal
from pathlib import Path

from rowferry.targets.report.result import Cell, Result

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_csv(result: Result, path: Path) -> None:
    # Without the byte order mark, Excel reads the file in the machine's legacy encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_field, result.headings))
        writer.writerows(map(_field, row) for row in result)


def _field(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    return format(cell, "f") if isinstance(cell, Decimal) else cell
