"""An entry of `target.checks`."""

import re
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rowferry.job.base import Spec, Text
from rowferry.util.lucene_syntax import embeds_a_query

FIRST_HITS = 10

_PERCENTAGE = re.compile(r"\d{1,9}(\.\d{1,9})?\s?%")


def _as_ids(given: Any) -> Any:
    ids = [str(id) if type(id) is int else id for id in (given if isinstance(given, list) else [given])]
    if len(ids) > FIRST_HITS:
        raise ValueError(f"only the first {FIRST_HITS} hits count, so name at most {FIRST_HITS} ids.")
    return ids


DocumentIds = Annotated[
    list[Text],
    BeforeValidator(_as_ids, json_schema_input_type=str | int | list[str | int]),
    Field(min_length=1),
]


class CheckSpec(Spec):
    query: Text
    """A query in Lucene's syntax, such as `kettle` or `brand:Fernworks AND price:[10 TO *]`."""
    at_least: Annotated[int, Field(ge=1, strict=True)] | None = None
    """The query finds this many documents, or more."""
    finds: DocumentIds | None = None
    """The documents with these ids are all among the first ten hits."""
    within: str | None = None
    """The number of hits differs from the live generation's by this percentage at most, as in `10%`."""

    @field_validator("query")
    @classmethod
    def _is_one_query(cls, query: str) -> str:
        if not query.strip():
            raise ValueError("this is blank. Write a query; `*:*` finds every document.")
        if embeds_a_query(query):
            raise ValueError("`{!...}`, `_query_` and `_val_` are Solr's own. Use Lucene's syntax alone.")
        return query.strip()

    @field_validator("within", mode="before")
    @classmethod
    def _is_a_percentage(cls, given: Any) -> Any:
        if given is not None and not _PERCENTAGE.fullmatch(str(given)):
            raise ValueError("should be a percentage with its sign, such as 10% or 0.5%.")
        return given

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not (self.at_least or self.finds or self.within):
            raise ValueError("this check expects nothing of its query. Add `at_least`, `finds` or `within`.")
        return self

    def tolerates(self, count: int, live_count: int) -> bool:
        """Tell whether a count is as near to the live generation's as `within` asks."""
        return not self.within or abs(count - live_count) * 100 <= Fraction(self.within[:-1]) * live_count
