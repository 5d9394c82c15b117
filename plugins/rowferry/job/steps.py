"""The `transform` of a job."""

from typing import Self

from pydantic import model_validator

from rowferry.job.base import ImportPath, Names, Spec, Text


class ConcatSpec(Spec):
    into: Text
    separator: str = " "
    fields: Names | None = None
    """All fields by default. NULL joins as ''."""


class SplitSpec(Spec):
    fields: Names
    separator: Text = ","


class StepSpec(Spec):
    """One step: exactly one of these keys. Fields are dotted paths."""

    rename: dict[Text, Text] | None = None
    """Old path: new path."""
    drop: Names | None = None
    concat: ConcatSpec | None = None
    """Join fields into one text."""
    split: SplitSpec | None = None
    """Turn delimited text into a list."""
    unescape: Names | None = None
    """Decode HTML entities."""
    strip_html: Names | None = None
    """Turn HTML into plain text."""
    python: ImportPath | None = None
    """`module:function`, given a list of documents; it returns those to keep."""

    @model_validator(mode="after")
    def _is_one_step(self) -> Self:
        if len(self.shape()) != 1:
            raise ValueError("give exactly one step in each item of the list; start each step with '- '.")
        return self
