"""Joins between two servers. Python compares their values, so they must mean the same on both."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any
from uuid import UUID

from rowferry.errors import PermanentError
from rowferry.model.schema import Kind
from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.dialects.columns import Column, Family


class _Type(StrEnum):
    INTEGER = "an integer"
    BINARY = "a binary value"
    UUID = "a UUID"
    TEXT = "text"
    OTHER = "of another type"


@dataclass(frozen=True)
class RemoteJoin:
    """Converts the values of one pair of joined columns, in both directions."""

    child: Column
    parent: Column

    @classmethod
    def of(cls, db: Database, child: Column, parent: Column, *, is_exact: bool) -> "RemoteJoin":
        """Refuse a pair whose meaning would depend on a server. `db` is the child's."""
        own, other = _type_of(child), _type_of(parent)
        types = {own, other}
        if _Type.OTHER in types or (own is not other and (_Type.UUID not in types or _Type.INTEGER in types)):
            raise PermanentError(
                f"'{child.name}' ({own}) and '{parent.name}' ({other}) can't be joined across connections. "
                "Join integers, binary values, UUIDs or text, or computed columns that CAST to one of those."
            )
        if own is _Type.TEXT and not is_exact and (collation := _loose_collation(db, child)):
            raise PermanentError(
                f"'{child.name}' compares by {collation}, in which different texts may be equal, and the "
                f"server of '{parent.name}' need not agree. If both spell their values alike, set "
                "`exact: true` on this child. Otherwise join computed columns, such as LOWER() of each."
            )
        return cls(child, parent)

    def to_child(self, value: Any) -> Any:
        """Return the child's value that a parent's is joined to, or None."""
        if value is None:
            return None
        value = unpadded(self.parent, value)
        if (own := _type_of(self.child)) is _type_of(self.parent):
            return self.child.coerce(value) if self.child.parse else value
        if (uuid := _as_uuid(value)) is None:
            return None
        return uuid.bytes if own is _Type.BINARY else str(uuid)

    def to_parents(self, value: Any) -> list[Any]:
        """Return every value of the parent's that is joined to a child's."""
        value = unpadded(self.child, value)
        if (other := _type_of(self.parent)) is _type_of(self.child):
            return [value]
        if (uuid := _as_uuid(value)) is None:
            return []
        if other is _Type.TEXT:
            return _spellings(uuid)
        return [uuid.bytes if other is _Type.BINARY else str(uuid)]


def as_exact(db: Database, column: Column) -> Column:
    """Return the column in a form whose values are equal, in SQL and in Python, only if they are the same."""
    if _type_of(column) is not _Type.TEXT or db.sql_dialect == "oracle":
        return column
    if db.sql_dialect == "postgres":
        text = f"COALESCE(CAST({column.sql} AS text))"
        return replace(column, sql=text, select=text, type_name="text", collation='"C"', placeholder="%s")
    data = db.as_bytes(f"CONVERT({column.sql} USING utf8mb4)")
    return Column(column.name, data, data, column.field, Family.BINARY, placeholder="_binary %s")


def unpadded(column: Column, value: Any) -> Any:
    """Return a value without the spaces that PostgreSQL adds to fill a CHAR."""
    return value.rstrip(" ") if column.type_name == "bpchar" else value


def _type_of(column: Column) -> _Type:
    if column.field.kind is Kind.BOOLEAN or column.type_name.startswith("inet"):
        return _Type.OTHER
    if column.type_name == "uuid":
        return _Type.UUID
    types = {Family.INTEGER: _Type.INTEGER, Family.BINARY: _Type.BINARY, Family.TEXT: _Type.TEXT}
    return types.get(column.family, _Type.OTHER)


def _loose_collation(db: Database, column: Column) -> str | None:
    """Name what makes different texts equal in the column, apart from trailing spaces."""
    if db.sql_dialect == "mysql":
        return None if str(column.collation).endswith("_bin") else column.collation
    try:
        db.match_form(column.sql, column)
    except PermanentError:
        return column.collation
    return "citext" if column.type_name.endswith("citext") else None


def _as_uuid(value: str | bytes) -> UUID | None:
    with suppress(ValueError):
        uuid = UUID(bytes=value) if isinstance(value, bytes) else UUID(value)
        # Only what `to_parents` would find again.
        return uuid if isinstance(value, bytes) or value in _spellings(uuid) else None
    return None


def _spellings(uuid: UUID) -> list[str]:
    return [str(uuid), str(uuid).upper(), uuid.hex, uuid.hex.upper()]
