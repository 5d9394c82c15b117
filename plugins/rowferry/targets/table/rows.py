"""Finding the table's rows by their addresses. An address is the exact values of one unique key."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, types
from sqlalchemy.dialects import postgresql
from xxhash import xxh32_hexdigest

from rowferry.connectors.sql.catalog import Definition
from rowferry.targets.table.server import ConflictError, Row, Server
from rowferry.util.json_text import to_json

KEYS_AT_ONCE = 1000
STREAMED_ROWS = 10_000
_SIMPLE_TYPES = (types.Integer, types.String, types.Uuid)


class Stored(NamedTuple):
    # The row's address by the table's first unique key. Jobs that find it by different keys agree on this.
    anchor: str
    # A hash of the columns that the job fills.
    digest: str


class Rows:
    def __init__(
        self, server: Server, table: Definition, key: Sequence[str], filled: Sequence[str] = ()
    ) -> None:
        self._server = server
        self.definition = table
        # Sorted, so that all jobs give a row the same address.
        self.key = sorted(key)
        self._types = list(map(self.type_of, self.key))
        self._is_simple = len(self.key) == 1 and isinstance(self._types[0], _SIMPLE_TYPES)
        self._prefix = xxh32_hexdigest(to_json(self.key))[:4]
        self.quote = server.engine.dialect.identifier_preparer.quote_identifier
        self.table = ".".join(map(self.quote, filter(None, (table.schema, table.name))))
        self.key_list = self.listed(self.key)
        self._digest = server.digest(self.listed(sorted({*self.key, *filled})))
        first = next(key for key in table.unique_keys if all(key))
        self._anchors = None if sorted(first) == self.key else Rows(server, table, first)

    def listed(self, columns: Sequence[str]) -> str:
        return ", ".join(map(self.quote, columns))

    def type_of(self, column: str) -> Any:
        type = next(about["type"] for about in self.definition.columns if about["name"] == column)
        while isinstance(type, postgresql.DOMAIN):
            type = type.data_type
        return type

    def address(self, values: Sequence[Any]) -> str:
        """Return the same text for a key as it is sent, and as the driver gives it back.

        Values after the key's are ignored.
        """
        return self._prefix + to_json(list(map(plain, values, self._types))).decode()

    def values(self, address: str) -> Row | None:
        """Return the key values in an address; None if it is of another unique key, as before an ALTER."""
        if not address.startswith(self._prefix):
            return None
        return tuple(map(_typed, msgspec.json.decode(address.removeprefix(self._prefix))))

    def find(
        self, connection: Connection, addresses: Sequence[str], *, locks: bool = False
    ) -> dict[str, Stored]:
        """Return the rows that have exactly these keys."""
        found: dict[str, Stored] = {}
        size, anchor_list = len(self.key), f", {self._anchors.key_list}" if self._anchors else ""
        select = f"SELECT {self.key_list}, {self._digest}{anchor_list} FROM {self.table}"

        def stored(address: str, row: Sequence[Any]) -> Stored:
            if self._anchors and None not in row[size + 1 :]:
                return Stored(self._anchors.address(row[size + 1 :]), row[size])
            return Stored(address, row[size])

        for some, condition, values in self.conditions(addresses):
            query = f"{select} WHERE {condition}{' FOR UPDATE' * locks}"
            rows = {self.address(row): row for row in connection.exec_driver_sql(query, values).all()}
            found |= {address: stored(address, rows.pop(address)) for address in some if address in rows}
            # The driver gives some types back in another form, and a collation finds other spellings.
            for address in [address for address in some if address not in found] if rows else ():
                if len(some) > 1:
                    found |= self.find(connection, [address], locks=locks)
                elif self._is_spelt_alike(values, row := rows.popitem()[1]):
                    found[address] = stored(address, row)
        return found

    def anchors(self, connection: Connection, addresses: Sequence[str]) -> list[str]:
        """Return the anchors under which these rows may be recorded."""
        return (
            [row.anchor for row in self.find(connection, addresses).values()]
            if self._anchors
            else [*addresses]
        )

    def delete(self, connection: Connection, addresses: Sequence[str]) -> None:
        """Delete rows that `find` has found and locked."""
        self._refuse_own_cascades(connection, addresses)
        for _, condition, values in self.conditions(addresses):
            connection.exec_driver_sql(f"DELETE FROM {self.table} WHERE {condition}", values)

    def _refuse_own_cascades(self, connection: Connection, addresses: Sequence[str]) -> None:
        """Fail if a foreign key from the table to itself would delete or change rows that should stay."""
        doomed = set(addresses)
        for columns, referred in self.definition.own_cascades:
            for _, condition, values in self.conditions(addresses):
                parents = f"SELECT {self.listed(referred)} FROM {self.table} WHERE {condition}"
                query = (
                    f"SELECT {self.key_list} FROM {self.table} WHERE ({self.listed(columns)}) IN ({parents})"
                )
                if any(
                    self.address(row) not in doomed for row in connection.exec_driver_sql(query, values).all()
                ):
                    raise ConflictError(f"rows that stay refer to it by {', '.join(columns)}, which cascades")

    def addresses(self, connection: Connection) -> Iterator[list[str]]:
        streaming = {"stream_results": True}
        result = connection.exec_driver_sql(f"SELECT {self.key_list} FROM {self.table}", (), streaming)
        for rows in result.partitions(STREAMED_ROWS):
            yield [self.address(row) for row in rows if None not in row]

    def every_anchor(self, connection: Connection) -> Iterator[list[str]]:
        return (self._anchors or self).addresses(connection)

    def conditions(self, addresses: Sequence[str]) -> Iterator[tuple[list[str], str, Row]]:
        """Yield some of the addresses at a time, with the SQL that finds their rows, and its values."""
        one = "%s" if len(self.key) == 1 else f"({', '.join(['%s'] * len(self.key))})"
        for at in range(0, len(addresses), KEYS_AT_ONCE):
            keys = {
                address: key for address in addresses[at : at + KEYS_AT_ONCE] if (key := self.values(address))
            }
            values = tuple(value for key in keys.values() for value in key)
            if self._is_simple and set(map(type, values)) in ({int}, {str}):
                yield list(keys), *self._server.among(self.key_list, values)
            elif keys:
                yield list(keys), f"({self.key_list}) IN ({', '.join([one] * len(keys))})", values

    def _is_spelt_alike(self, wanted: Row, row: Sequence[Any]) -> bool:
        parts = zip(wanted, row, self._types, strict=False)
        return all(own == plain(held, type) for own, held, type in parts if isinstance(type, types.String))


def plain(value: Any, type: Any) -> Any:
    """Return a key's value in one form, which JSON can hold."""
    match value:
        case str() if isinstance(type, types.CHAR):
            return value.rstrip(" ")
        case str() if isinstance(type, types.Uuid):
            return value.lower()
        case int() | str():
            return bool(value) if isinstance(type, types.Boolean) else value
        case Decimal() if value.is_finite():
            return int(value) if value == int(value) else {"decimal": f"{value:f}".rstrip("0")}
        case bytes():
            return {"hex": value.hex()}
        case datetime() if value.tzinfo:
            return str(value.astimezone(UTC).replace(tzinfo=None))
    return str(value)


def _typed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return bytes.fromhex(value["hex"]) if "hex" in value else Decimal(value["decimal"])
