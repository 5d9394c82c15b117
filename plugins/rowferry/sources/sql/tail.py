"""A SQL source's tail: one for each connection, of its log or of its timestamps, joined into one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import msgspec

from rowferry.errors import StartOverError, TransientError
from rowferry.model.keys import Key
from rowferry.model.scopes import Changes
from rowferry.sources.base import GapError, OnTags, ReadPlan, TablesChangedError
from rowferry.sources.sql.changes.bulk import LogRange, LogValues, Polled, PolledKeys
from rowferry.sources.sql.changes.polling.tail import PollingTail, polled_keys
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.shards.positions import for_connection, joint_position
from rowferry.sources.tail import Delta, Point, Readers


class _ConnectionTail(Protocol):
    def take(self, few: int, on_tags: OnTags) -> Delta: ...

    def close(self) -> None: ...


class SqlTail:
    """Joins the connections' tails. One whose server is down stands still, and the others go on."""

    def __init__(
        self,
        connections: Sequence[SourceConnection],
        digest: str,
        described: ReadPlan,
        after: Point,
        readers: Readers,
        wake: Callable[[], None],
    ) -> None:
        self.unseen, self.untraced = described.unseen, described.untraced
        self.has_dependency_tags = described.has_dependency_tags
        has_logs = all(connection.binlog_feed for connection in connections)
        self.sees_all = has_logs and not (self.unseen or self.untraced)
        self._digest = digest
        self._gap: str | None = None
        self._points: dict[str, Point] = {}
        self._tails: dict[str, _ConnectionTail] = {}
        try:
            for connection in connections:
                point = self._points[connection.conn_id] = self._start_of(connection, after)
                self._tails[connection.conn_id] = _tail_of(connection, point, readers, wake)
        except BaseException:
            self.close()
            raise

    def take(self, few: int, on_tags: OnTags) -> Delta:
        deltas = []
        for conn_id, tail in self._tails.items():
            try:
                deltas.append(tail.take(few, on_tags))
            except (StartOverError, TablesChangedError):
                raise
            except TransientError as error:
                deltas.append(Delta(self._points[conn_id], errors=[error]))
            self._points[conn_id] = deltas[-1].until
        points = self._points.values()
        position = joint_position(self._digest, {name: at.position for name, at in self._points.items()})
        lags = [point.replica_lag for point in points]
        lag = None if None in lags else max(filter(None, lags), default=0.0)
        gap, self._gap = self._gap, None
        return Delta(
            Point(position, min(point.as_of for point in points), lag),
            [key for delta in deltas for key in delta.keys],
            [part for delta in deltas for part in delta.bulk],
            sum(delta.weight for delta in deltas),
            gap or next((delta.gap for delta in deltas if delta.gap), None),
            any(delta.is_last for delta in deltas),
            [error for delta in deltas for error in delta.errors],
        )

    def close(self) -> None:
        for tail in self._tails.values():
            tail.close()

    def _start_of(self, connection: SourceConnection, after: Point) -> Point:
        try:
            scope = for_connection(Changes(after.position), self._digest, connection.conn_id)
        except GapError as gap:
            self._gap, scope = str(gap), Changes(None)
        return after._replace(position=scope.after)


def _tail_of(
    connection: SourceConnection, after: Point, readers: Readers, wake: Callable[[], None]
) -> _ConnectionTail:
    if not connection.binlog_feed:
        return PollingTail(connection, after)
    from rowferry.sources.sql.changes.binlog.tail import BinlogTail

    return BinlogTail(connection.binlog_feed, connection.connections, after, readers, wake)


def bulk_between(connection: SourceConnection, digest: str, after: Any, until: Any) -> Sequence[Any]:
    """Return a connection's changes between two joint positions."""
    first, last = (for_connection(Changes(at), digest, connection.conn_id) for at in (after, until))
    if not connection.binlog_feed:
        return [Polled(connection.conn_id, connection.watermark(first))]
    from rowferry.sources.sql.changes.binlog import tail

    return tail.bulk_between(connection.binlog_feed, first.after, last.after)


def bulk_keys(
    connection: SourceConnection, part: LogRange | LogValues | Polled | PolledKeys
) -> Iterator[list[Key]]:
    if isinstance(part, Polled):
        scope = connection.window_after(part.watermark)
        return polled_keys(connection, connection.polled_trees(scope), scope)
    if isinstance(part, PolledKeys):
        return iter([part.keys])
    assert connection.binlog_feed
    if isinstance(part, LogValues):
        return connection.binlog_feed.resolver.keys_of(part.values)
    bounds = msgspec.to_builtins({"after": part.after, "until": part.until})
    return (keys for keys, _ in connection.binlog_feed.batches(bounds, None))
