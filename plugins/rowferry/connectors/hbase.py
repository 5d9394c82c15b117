"""An HBase client, through the Thrift gateway. Every call can be repeated on a new connection."""

import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

import happybase
from thriftpy2.thrift import TException

from rowferry.errors import FIRST_CONTACT_SECONDS, PermanentError, TransientError, suggest, with_retries
from rowferry.model.connections import Connection
from rowferry.model.table_identity import Identity

T = TypeVar("T")
# A row key, and values by `family:qualifier`.
Row = tuple[bytes, Mapping[bytes, bytes]]
# The same, where None deletes a cell or, under a bare `family`, all of the family's cells.
Change = tuple[bytes, Mapping[bytes, bytes | None]]

DEFAULT_PORT = 9090
SCAN_BYTES = 8_000_000
ROWS_AT_ONCE = 100
KEYS_AT_ONCE = 5000

_DEFAULTS = {"transport": "buffered", "protocol": "binary", "timeout": 60}
_PERMANENT = re.compile(r"TableNotFound|TableNotEnabled|NoSuchColumnFamily|NamespaceNotFound|AccessDenied")
_TOO_LARGE = re.compile(r"KeyValue size too large|Cell.* exceeds limit")


class TooLargeError(PermanentError):
    """A cell is larger than the server allows."""


class HBase:
    def __init__(self, connection: Connection) -> None:
        self._conn_id = connection.of_type("generic", "hbase").conn_id
        self._address = f"{connection.host}:{connection.port or DEFAULT_PORT}"
        self._client = _unopened(connection)
        self._given = connection
        # The writer's thread and the task's own share one connection.
        self._lock = threading.Lock()

    def table_names(self, at_once: bool = False) -> list[str]:
        names = self._call(lambda client: client.tables(), FIRST_CONTACT_SECONDS if at_once else None)
        return [name.decode() for name in names]

    def has_table(self, table: str) -> bool:
        return table.removeprefix("default:") in self.table_names()

    def families(self, table: str) -> list[str]:
        return sorted(name.decode() for name in self._call(lambda client: client.table(table).families()))

    def require_family(self, table: str, family: str) -> None:
        if family not in (families := self.families(table)):
            raise PermanentError(f"'{table}' has no column family '{family}'. {suggest(family, families)}")

    def ensure_table(self, table: str, family: str) -> None:
        # Thrift's own defaults are those of HBase 0.9x.
        settings = {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}

        def create(client: Any) -> None:
            try:
                client.create_table(table, {family: settings})
            except TException as error:
                if type(error).__name__ != "AlreadyExists":
                    raise

        if not self.has_table(table):
            self._call(create)

    def region_starts(self, table: str) -> list[bytes]:
        return sorted(
            region["start_key"] for region in self._call(lambda client: client.table(table).regions())
        )

    def identities(self, table: str, family: str) -> set[Identity]:
        """Identify the family by its regions, whose names hold their creation time. Empty without a table."""
        regions = self._call(lambda client: client.table(table).regions()) if self.has_table(table) else []
        return {Identity(region["name"].hex(), (family,)) for region in regions}

    def row(self, table: str, key: bytes) -> Mapping[bytes, bytes]:
        return self._call(lambda client: dict(client.table(table).row(key)))

    def rows(self, table: str, keys: Sequence[bytes], columns: Sequence[bytes]) -> list[Row]:
        return self._call(lambda client: list(client.table(table).rows(list(keys), list(columns))))

    def add(self, table: str, key: bytes, column: bytes, amount: int) -> None:
        """Add to a counter. If the answer is lost, the amount may be added twice."""
        self._call(lambda client: client.table(table).counter_inc(key, column, amount))

    def scan(
        self,
        table: str,
        columns: Sequence[bytes],
        start: bytes,
        stop: bytes,
        limit: int,
        at_once: int = ROWS_AT_ONCE,
    ) -> list[Row]:
        """Return up to `limit` rows from `start`, and before `stop` if given; fewer if they are large."""

        def read(client: Any) -> list[Row]:
            rows, size = [], 0
            scanner = client.table(table).scan(
                start, stop, columns=list(columns), limit=limit, batch_size=at_once
            )
            with closing(scanner):
                for row in scanner:
                    rows.append(row)
                    if (size := size + sum(map(len, row[1].values()))) >= SCAN_BYTES:
                        break
            return rows

        return self._call(read)

    def keys(self, table: str, family: str, start: bytes, stop: bytes, limit: int) -> list[bytes]:
        options = {"filter": "FirstKeyOnlyFilter() AND KeyOnlyFilter()", "batch_size": KEYS_AT_ONCE}
        return self._call(
            lambda client: [
                key
                for key, _ in client.table(table).scan(start, stop, columns=[family], limit=limit, **options)
            ]
        )

    def change(self, table: str, changes: Sequence[Change]) -> None:
        """Put and delete cells in one batch. Each row key may occur only once."""

        def send(client: Any) -> None:
            batch = client.table(table).batch()
            for key, cells in changes:
                batch.put(key, {column: value for column, value in cells.items() if value is not None})
                batch.delete(key, [column for column, value in cells.items() if value is None])
            batch.send()

        self._call(send)
        # A delete also hides what is put later within the same millisecond.
        time.sleep(0.002)

    def close(self) -> None:
        with suppress(TException, OSError):
            self._client.close()

    def _call(self, request: Callable[[Any], T], seconds: float | None = None) -> T:
        def once() -> T:
            try:
                self._client.open()
                return request(self._client)
            except (TException, OSError) as error:
                # Reconnect, or the rest of this answer would be read as the next one.
                self.close()
                self._client = _unopened(self._given)
                raise self._failure(error) from None

        with self._lock:
            return with_retries(once, seconds)

    def _failure(self, error: Exception) -> Exception:
        message = getattr(error, "message", None) or str(error)
        message = message.decode(errors="replace") if isinstance(message, bytes) else message
        reason = message.strip().partition("\n")[0][:500]  # a Java stack follows
        text = f"HBase at {self._address} (connection '{self._conn_id}') failed: {reason}."
        if _TOO_LARGE.search(message):
            return TooLargeError(reason)
        if _PERMANENT.search(message) or type(error).__name__ == "IllegalArgument":
            return PermanentError(f"{text} Check that the namespace, table and family exist and are open.")
        return TransientError(
            f"{text} Check that HBase and its Thrift gateway (`hbase thrift`, not thrift2) are up, and that "
            "the extras `transport` and `protocol` match the gateway's."
        )


def _unopened(connection: Connection) -> Any:
    name = f"Connection '{connection.conn_id}'"
    if not connection.host:
        raise PermanentError(f"{name} has no host. Set it to that of HBase's Thrift gateway.")
    if connection.login or connection.password:
        raise PermanentError(f"{name} has a login or password, which the gateway does not take. Remove them.")
    for extra in connection.extra.keys() - _DEFAULTS.keys():
        raise PermanentError(f"{name} has the unknown extra '{extra}'. {suggest(extra, _DEFAULTS)}")
    options: dict[str, Any] = {**_DEFAULTS, **connection.extra}
    try:
        options["timeout"] = int(float(options["timeout"]) * 1000)
        return happybase.Connection(
            connection.host, connection.port or DEFAULT_PORT, autoconnect=False, **options
        )
    except (TypeError, ValueError) as error:
        raise PermanentError(f"{name} has a wrong extra: {error}. Correct it.") from None
