"""The `target` of a job."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from rowferry.job.base import Spec, Text
from rowferry.keys import Ids, JoinedIds, KeyPart, TemplateIds

FieldType = Literal[
    "text", "keyword", "sortable", "stored", "long", "double", "boolean", "date", "point", "json"
]


class BaseTargetSpec(Spec):
    # It adds rows and replaces none, so no record may stand in for another.
    only_adds: ClassVar[bool] = False

    id: Text | None = None
    """The document id, as a template over the key: `film-{film_id}`."""
    fields: dict[Text, FieldType | tuple[FieldType]] = Field(default_factory=dict)
    """Types by dotted path: overrides, and fields that Python adds. `[keyword]` is a list."""

    @field_validator("fields", mode="before")
    @classmethod
    def _name_the_types(cls, fields: object) -> object:
        known = FieldType.__args__  # type: ignore[attr-defined]
        for name, given in fields.items() if isinstance(fields, dict) else ():
            if (given[0] if isinstance(given, list | tuple) and len(given) == 1 else given) not in known:
                raise ValueError(f"'{name}' has the unknown type {given!r}. Use one of: {', '.join(known)}.")
        return fields

    def ids(self, parts: Sequence[KeyPart]) -> Ids:
        return TemplateIds(parts, self.id) if self.id else JoinedIds(parts)


class SearchTargetSpec(BaseTargetSpec):
    type: Literal["solr", "elasticsearch"]
    """`solr` is SolrCloud; `elasticsearch` also serves OpenSearch."""
    conn_id: Text
    """The Airflow connection."""
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=150)]
    """The alias that applications query."""
    own_schema: Text | None = Field(None, alias="schema")
    """Your own mapping file or configset folder under include/, or the name of a configset in Solr."""
    shards: Annotated[int, Field(ge=1)] | None = None
    replicas: Annotated[int, Field(ge=0)] | None = None
    """As the engine means it: Solr counts the leader, Elasticsearch does not."""
