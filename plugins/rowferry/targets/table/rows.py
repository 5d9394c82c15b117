"""Finding the table's rows by their addresses. An address is the exact values of the table's unique key."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec
from sqlalchemy import Connection, types
from xxhash import xxh32_hexdigest

from rowferry.json_text import to_json
from rowferry.targets.table.layout import Layout
from rowferry.targets.table.server import Row, Server

KEYS_AT_ONCE = 1000
STREAMED_ROWS = 10_000


class Rows:
    def __init__(self, server: Server, layout: Layout) -> None:
        self._server = server
        # In an order that all jobs share.
        self.key = sorted(layout.key)
        self._types = [layout.column_type(name) for name in self.key]
        self._prefix = xxh32_hexdigest(to_json(self.key))[:4]
        quote = server.engine.dialect.identifier_preparer.quote_identifier
        self.quote = quote
        self.table = ".".join(map(quote, filter(None, (layout.table.schema, layout.table.name))))
        self.key_list = ", ".join(map(quote, self.key))
        filled = sorted({*self.key, *(column.name for column in layout.columns(layout.fields))})
        self._digest = server.digest(", ".join(map(quote, filled)))

    def address(self, values: Sequence[Any]) -> str:
        """Return the same text for a key as it is sent, and as the driver gives it back."""
        return self._prefix + to_json(list(map(_plain, values, self._types))).decode()

    def values(self, address: str) -> Row | None:
        """None for an address of another unique key, as before the table was altered."""
        if not address.startswith(self._prefix):
            return None
        return tuple(map(_typed, msgspec.json.decode(address.removeprefix(self._prefix))))

    def digests(
        self, connection: Connection, addresses: Sequence[str], *, locks: bool = False
    ) -> dict[str, str]:
        """Return a hash of the columns that the job fills, for each row that is there."""
        found: dict[str, str] = {}
        select = f"SELECT {self.key_list}, {self._digest} FROM {self.table}"
        for some, condition, values in self.conditions(addresses):
            query = f"{select} WHERE {condition}{' FOR UPDATE' * locks}"
            rows = {self.address(row[:-1]): row for row in connection.exec_driver_sql(query, values)}
            found |= {address: rows.pop(address)[-1] for address in some if address in rows}
            # The driver gives some types back in another form, and a collation finds other spellings.
            for address in [address for address in some if address not in found] if rows else ():
                if len(some) > 1:
                    found |= self.digests(connection, [address], locks=locks)
                elif self._is_spelt_alike(values, row := rows.popitem()[1]):
                    found[address] = row[-1]
        return found

    def delete(self, connection: Connection, addresses: Sequence[str]) -> None:
        """Delete exactly these rows, and none whose key only looks like one of them."""
        for _, condition, values in self.conditions(list(self.digests(connection, addresses, locks=True))):
            connection.exec_driver_sql(f"DELETE FROM {self.table} WHERE {condition}", values)

    def addresses(self, connection: Connection) -> Iterator[list[str]]:
        streaming = {"stream_results": True}
        result = connection.exec_driver_sql(f"SELECT {self.key_list} FROM {self.table}", (), streaming)
        for rows in result.partitions(STREAMED_ROWS):
            yield [self.address(row) for row in rows if None not in row]

    def conditions(self, addresses: Sequence[str]) -> Iterator[tuple[list[str], str, Row]]:
        """Yield some of the addresses at a time, with the SQL that finds their rows, and its values."""
        one = "%s" if len(self.key) == 1 else f"({', '.join(['%s'] * len(self.key))})"
        for at in range(0, len(addresses), KEYS_AT_ONCE):
            keys = {
                address: key for address in addresses[at : at + KEYS_AT_ONCE] if (key := self.values(address))
            }
            if keys:
                values = tuple(value for key in keys.values() for value in key)
                yield list(keys), f"({self.key_list}) IN ({', '.join([one] * len(keys))})", values

    def _is_spelt_alike(self, wanted: Row, row: Sequence[Any]) -> bool:
        parts = zip(wanted, row, self._types, strict=False)
        return all(own == _plain(held, type) for own, held, type in parts if isinstance(type, types.String))


def _plain(value: Any, type: Any) -> Any:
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


def _typed(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    return bytes.fromhex(plain["hex"]) if "hex" in plain else Decimal(plain["decimal"])
