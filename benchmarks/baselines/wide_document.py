"""What include/jobs/wide.yaml makes of a row, written by hand."""

from typing import Any

COLUMNS = ["id", *(f"text_{number:02}" for number in range(1, 31)), "created_ms", "updated_ms"]
_FIELDS = ["title" if column == "text_01" else column for column in COLUMNS]


def wide_document(row: Any) -> dict[str, Any]:
    document = {name: value for name, value in zip(_FIELDS, row, strict=True) if value is not None}
    document["_allFields"] = "$$".join(["" if value is None else str(value) for value in row])
    return document
