"""Deleting the rows of ids that should have none."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, tuple_
from sqlalchemy.types import NullType

from rowferry.errors import PermanentError
from rowferry.keys import JoinedIds, KeyPart
from rowferry.schema import Field, Kind
from rowferry.targets.table.layout import Layout
from rowferry.targets.table.server import Destination, Row, Server

_KEYS_AT_ONCE = 1000


class Deleter:
    def __init__(
        self, layout: Layout, to: Destination, fields: Sequence[str], schema: Field, zone: str
    ) -> None:
        """`fields` hold the parts of an id. `zone` is that of the source's times."""
        self._layout = layout
        self._to = to
        self._fields = fields
        self._ids = JoinedIds([KeyPart(name) for name in fields])
        by_column = {layout.column_name(name): field.kind for name, field in schema.fields.items()}
        self._kinds = [by_column.get(layout.column_name(name)) for name in fields]
        self._zone = zone

    def _check(self) -> None:
        if not (self._fields and all(map(self._layout.column_name, self._fields))):
            raise PermanentError(
                f"Rows can't be deleted from '{self._to.name}', since no column is known to hold the "
                "source's key. Copy the key too, or set target.key to the columns that hold it."
            )
        if Kind.DATETIME in self._kinds and self._zone != "UTC":
            raise PermanentError(
                f"Rows can't be deleted from '{self._to.name}' by a key that holds a time of the zone "
                f"{self._zone}. Choose another source.key, or run only rebuilds."
            )

    def keys(self, ids: Sequence[str]) -> list[Row | None]:
        """The key's values for each id; None if no row can have them."""
        self._check()
        columns = self._layout.columns(self._fields)
        keys: list[Row | None] = []
        for id in ids:
            try:
                parts = zip(columns, self._kinds, self._ids.decode(id) or (), strict=True)
                keys.append(tuple(column.convert(_value(kind, text)) for column, kind, text in parts))
            except ValueError:
                keys.append(None)
        return keys

    def delete(self, server: Server, connection: Connection, some: Sequence[Row]) -> int:
        table = self._to.table([str(self._layout.column_name(name)) for name in self._fields])
        spellings = [self._to.spellings.get(column.name) for column in table.c]

        def spelt(parts: Iterable[ColumnElement[Any]]) -> ColumnElement[Any]:
            pairs = zip(parts, spellings, strict=True)
            return tuple_(*(server.spelt(part, how) if how else part for part, how in pairs))

        deleted = 0
        for at in range(0, len(some), _KEYS_AT_ONCE):
            # Without a type, so that the server reads a text as a uuid or an enum where the column is one.
            keys = [
                [bindparam(None, value, NullType()) for value in key] for key in some[at : at + _KEYS_AT_ONCE]
            ]
            statement = delete(table).where(tuple_(*table.c).in_([tuple_(*key) for key in keys]))
            if any(spellings):
                # The index finds the rows, and this spares those of keys that only look like ours.
                statement = statement.where(spelt(table.c).in_(list(map(spelt, keys))))
            deleted += connection.execute(statement).rowcount
        return deleted


def _value(kind: Kind | None, text: str) -> Any:
    """The field's value, from the way that an id writes it."""
    if kind is Kind.BINARY:
        return bytes.fromhex(text)
    if kind is Kind.DATETIME:
        return datetime.fromisoformat(text if datetime.fromisoformat(text).tzinfo else f"{text}Z")
    return text == "t" if kind is Kind.BOOLEAN and text in ("t", "f") else text
