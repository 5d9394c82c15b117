"""A SQL source's tail: one for each connection, of its log or of its timestamps, joined into one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Protocol

import msgspec

from rowferry.connectors.sql.replica_lag import largest
from rowferry.errors import StartOverError, TransientError
from rowferry.model.keys import Key
from rowferry.model.scopes import Changes
from rowferry.sources.base import GapError, OnTags, ReadPlan, TablesChangedError
from rowferry.sources.sql.changes.bulk import LogRange, LogValues, Polled, PolledKeys
from rowferry.sources.sql.changes.log import tail as log_tail
from rowferry.sources.sql.changes.polling.tail import PollingTail
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.shards.outages import ImpatientGate
from rowferry.sources.sql.shards.positions import for_connection, joint_position
from rowferry.sources.tail import Delta, Point
from rowferry.util.session_pool import SessionPool

SILENCE = timedelta(seconds=2)


class _ConnectionTail(Protocol):
    def take(self, few: int, on_tags: OnTags) -> Delta: ...

    def close(self) -> None: ...


class SqlTail:
    """Joins the connections' tails. One whose server is down stands still, and the others go on."""

    def __init__(
        self,
        connections: Sequence[SourceConnection],
        up: Collection[SourceConnection],
        digest: str,
        described: ReadPlan,
        after: Point,
        pool: SessionPool,
        wake: Callable[[], None],
        poll_interval: timedelta,
    ) -> None:
        self._poll_interval = poll_interval
        self.unseen, self.untraced = described.unseen, described.untraced
        self.has_dependency_tags = described.has_dependency_tags
        has_logs = all(connection.reads_log and connection in up for connection in connections)
        self.sees_all = has_logs and not (self.unseen or self.untraced)
        self._connections, self._digest = connections, digest
        self._gap: str | None = None
        self._points = {connection.name: self._start_of(connection, after) for connection in connections}
        self._tails: dict[SourceConnection, _ConnectionTail] = {}
        # What was taken and is not handed over yet. A call that was left behind may still bring one.
        self._taken: dict[SourceConnection, Delta] = {}
        try:
            for connection in up:
                connection.gate.call(partial(self._open, connection, pool, wake))
        except BaseException:
            self.close()
            raise

    def take(self, few: int, on_tags: OnTags) -> Delta:
        deltas = []
        for connection in self._connections:
            try:
                connection.gate.call(partial(self._take, connection, few, on_tags))
                deltas.append(self._taken.pop(connection))
            except (StartOverError, TablesChangedError):
                raise
            except TransientError as error:
                deltas.append(Delta(self._points[connection.name], errors=[error]))
            self._points[connection.name] = deltas[-1].until
        points = self._points.values()
        position = joint_position(self._digest, {name: at.position for name, at in self._points.items()})
        lag = largest(point.replica_lag for point in points)
        gap, self._gap = self._gap, None
        return Delta(
            Point(position, min(point.as_of for point in points), lag),
            [key for delta in deltas for key in delta.keys],
            [part for delta in deltas for part in delta.bulk],
            sum(delta.weight for delta in deltas),
            gap or next((delta.gap for delta in deltas if delta.gap), None),
            any(delta.is_stale for delta in deltas),
            [error for delta in deltas for error in delta.errors],
        )

    def close(self) -> None:
        for connection in self._connections:
            connection.gate.when_free(partial(self._close, connection))

    def _open(self, connection: SourceConnection, pool: SessionPool, wake: Callable[[], None]) -> None:
        after = self._points[connection.name]
        self._tails[connection] = (
            log_tail.LogTail(connection, after, pool, wake)
            if connection.log_feed
            else PollingTail(connection, after, self._poll_interval)
        )

    def _take(self, connection: SourceConnection, few: int, on_tags: OnTags) -> None:
        if connection not in self._tails:
            connection.db.check()
            raise StartOverError(
                f"Connection '{connection.conn_id}' is back, and its shards are checked now."
            )
        if connection not in self._taken:
            self._taken[connection] = self._tails[connection].take(few, on_tags)
            connection.resolve(self._taken[connection], few)
        delta = self._taken[connection]
        is_silent = datetime.now(UTC) - delta.until.as_of > SILENCE and not delta.errors
        if is_silent and connection.reads_log and isinstance(connection.gate, ImpatientGate):
            # The log's reader takes long to find that its server hangs.
            connection.db.check()

    def _close(self, connection: SourceConnection) -> None:
        if tail := self._tails.pop(connection, None):
            tail.close()

    def _start_of(self, connection: SourceConnection, after: Point) -> Point:
        try:
            scope = for_connection(Changes(after.position), self._digest, connection.name)
        except GapError as gap:
            self._gap, scope = str(gap), Changes(None)
        return after._replace(position=scope.after)


def bulk_between(connection: SourceConnection, digest: str, after: Any, until: Any) -> Sequence[Any]:
    """Return a connection's changes between two joint positions."""
    first, last = (for_connection(Changes(at), digest, connection.name) for at in (after, until))
    if not connection.reads_log:
        return [Polled(connection.name, connection.watermark(first))]
    offsets = map(connection.offset, (first, last))
    return log_tail.bulk_between(connection.name, *offsets, has_clocks=connection.has_clocks)


def bulk_keys(
    connection: SourceConnection, part: LogRange | LogValues | Polled | PolledKeys
) -> Iterator[list[Key]]:
    if isinstance(part, Polled):
        scope = connection.window_after(part.watermark)
        return connection.polled_keys(connection.polled_trees(scope), scope)
    if isinstance(part, PolledKeys):
        return iter([part.keys])
    if isinstance(part, LogValues):
        return connection.values_keys(part.values)
    assert connection.log_feed
    bounds = msgspec.to_builtins({"after": part.after, "until": part.until})
    return (keys for keys, _ in connection.log_feed.batches(bounds, None))
