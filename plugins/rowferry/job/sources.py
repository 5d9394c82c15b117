"""The `source` of a job."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from rowferry.job.base import Names, Spec, Text


def _is_a_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{name}' is no time zone. Use a name such as Europe/Berlin.") from None
    return name


ZoneName = Annotated[str, AfterValidator(_is_a_zone)]


class BaseSourceSpec(Spec):
    """What a target may know of any source."""

    # It holds a key's versions in order, deletions among them.
    is_log: ClassVar[bool] = False
    # Its values have a database's types. If not, bytes may come as base64.
    has_types: ClassVar[bool] = False

    @property
    def has_key(self) -> bool:
        return True


class RelationSpec(Spec):
    """Rows of a table, view or query, with their children."""

    table: Text | None = None
    """A table or view; `database.table` names one in another database."""
    sql: Text | None = None
    """A file under include/sql/ that holds one SELECT."""
    columns: list[Text | dict[Text, Text]] | None = None
    """The columns to keep; all by default. `{name: SQL expression}` computes one."""
    where: Text | None = None
    """A SQL condition, run as written."""
    updated_at: Text | None = None
    """The column that tells when a row last changed: DATETIME, TIMESTAMP, epoch seconds or millis."""
    watch: dict[Text, Names] = Field(default_factory=dict)
    """With `binlog`, for a view or query: a table that it reads, and that table's columns for the join.
    On the source itself, its columns for the key."""
    children: dict[Text, "ChildSpec"] = Field(default_factory=dict)
    """Field names, and the related rows that fill them."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.table is None) == (self.sql is None):
            raise ValueError("give either 'table' or 'sql'.")
        return self

    def record_shape(self) -> dict[str, Any]:
        """The given keys that shape a record, less those whose files and children are described apart."""
        return self.shape("children", "sql", "type", "conn_id", "updated_at", "changed", "binlog", "watch")

    def family(self) -> Iterator["RelationSpec"]:
        yield self
        for child in self.children.values():
            yield from child.family()


class ChildSpec(RelationSpec):
    join: Annotated[dict[Text, Text], Field(min_length=1)]
    """Child column: parent column."""
    one: bool = False
    """One object, not a list."""
    value: Text | None = None
    """Just this column or child, not an object."""
    order_by: Text | None = None
    """SQL that orders the rows; by default the primary key, else all columns."""
    by: Text | None = None
    """The column whose values become field names."""
    default: Any = None
    """The value of a `one` child that has no row."""
    nested: bool = False
    """Index as Solr child documents, or as Elasticsearch's `nested` type."""

    @model_validator(mode="after")
    def _options_fit_together(self) -> Self:
        if self.default is not None and (not self.one or self.by):
            raise ValueError("'default' needs 'one: true', and does not go with 'by'.")
        if self.nested and (self.value or self.by):
            raise ValueError("'nested' needs whole objects. Remove 'value' and 'by', or 'nested'.")
        return self


class SqlSourceSpec(RelationSpec, BaseSourceSpec):
    has_types = True

    type: Literal["mysql", "sql"] = "mysql"
    """`sql` is PostgreSQL or Oracle, by the connection's type."""
    conn_id: Text
    """The Airflow connection; its schema is the database."""
    key: Names | None = None
    """The column or columns that identify a row; by default the primary key."""
    changed: Names | None = None
    """Files under include/sql/ whose queries return changed keys, given @since and @until."""
    binlog: bool = False
    """A sync learns from MySQL's binary log which rows changed, deleted ones included."""
    timezone: ZoneName = "UTC"
    """The zone that DATETIME columns are written in."""

    @model_validator(mode="after")
    def _query_has_a_key(self) -> Self:
        if self.sql and not self.key:
            raise ValueError("'sql' needs 'key': the column or columns that identify a row.")
        return self

    @model_validator(mode="after")
    def _log_is_mysqls(self) -> Self:
        if self.binlog and self.type != "mysql":
            raise ValueError("only MySQL has a binary log. Remove 'binlog', and set 'updated_at'.")
        return self

    @property
    def has_clocks(self) -> bool:
        return bool(self.changed) or any(relation.updated_at for relation in self.family())

    def sql_files(self) -> list[str]:
        return [relation.sql for relation in self.family() if relation.sql] + (self.changed or [])
