"""One connection, and what the trees of tables on it share: a session, a clock, a log and a position."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from rowferry.connectors.sql.source_identity import mysql_progress
from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.model.connections import Connections
from rowferry.model.keys import Key
from rowferry.model.modes import Mode
from rowferry.model.schema import Field
from rowferry.model.scopes import AllKeys, Changes, KeyRange, TimeWindow
from rowferry.sources.base import NEEDS_CLOCKS, FindTagged, GapError, KeyBatch, ReadPlan
from rowferry.sources.sql.changes.dependencies.watches import Watches
from rowferry.sources.sql.changes.log.base import ChangeLog
from rowferry.sources.sql.changes.log.feed import LogFeed, Offset
from rowferry.sources.sql.changes.log.types import Wanted
from rowferry.sources.sql.changes.polling.feed import TimestampFeed, unseen_by_clocks
from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.dialects.mysql.catalog import MySqlCatalog
from rowferry.sources.sql.dialects.pooled_session import PooledSession
from rowferry.sources.sql.dialects.postgres.catalog import PostgresCatalog
from rowferry.sources.sql.reading.pages import Pager
from rowferry.sources.sql.relations.field_names import list_names
from rowferry.sources.sql.relations.index_advice import advise
from rowferry.sources.sql.relations.relation import RelationContext
from rowferry.sources.sql.relations.time_uses import TimeUses
from rowferry.sources.sql.relations.tree import Tree
from rowferry.sources.sql.shards.outages import Gate, ImpatientGate, Probe
from rowferry.sources.sql.statements import now
from rowferry.sources.sql.statements.page_dependent import refuse_variables
from rowferry.sources.sql.time_zones.offsets import is_utc
from rowferry.sources.sql.time_zones.relations import in_zone, refuse_unconverted
from rowferry.util.extras import import_extra
from rowferry.util.session_pool import SessionPool
from rowferry.util.sql_names import TableName

if TYPE_CHECKING:
    from rowferry.sources.sql.changes.wal.slot import Slot

# By connection type, which is also the module's name: the class, and the extra that brings its driver.
_DATABASES = {"postgres": ("Postgres", "sql"), "oracle": ("Oracle", "oracle"), "mysql": ("MySql", "mysql")}


def modes_of(spec: SqlSourceSpec) -> frozenset[Mode]:
    """Return the modes that the source supports. A sync needs a change feed."""
    return frozenset(Mode) - (set() if spec.reads_log or spec.has_clocks else {Mode.SYNC})


def _kind_of(spec: SqlSourceSpec, connections: Connections, conn_id: str) -> str:
    """Return the kind of database, as a key of `_DATABASES`."""
    return "mysql" if spec.type == "mysql" else str(connections.get(conn_id).of_type(*_DATABASES).conn_type)


def _open_database(
    kind: str, connections: Connections, conn_id: str, zone: ZoneInfo, *, is_sharded: bool
) -> Database:
    class_name, extra = _DATABASES[kind]
    module_name = f"dialects.{kind}.session"
    if is_sharded and kind == "mysql":
        module_name, class_name = "shards.alike_tables", "ShardedMySql"
    module = import_extra(f"{__package__}.{module_name}", extra)
    database: Database = getattr(module, class_name)(connections, conn_id, zone)
    return database


class SourceConnection:
    """Holds a connection's session and change feeds. Each of its `trees` is one shard."""

    def __init__(self, job: Job, connections: Connections, include: Include, conn_id: str) -> None:
        assert isinstance(job.source, SqlSourceSpec)
        self.conn_id = conn_id
        self.kind = _kind_of(job.source, connections, conn_id)
        if job.source.wal and self.kind != "postgres":
            raise PermanentError(
                f"`wal` needs PostgreSQL, and connection '{conn_id}' is of another type. Remove it, or set "
                "`binlog` on a source of the type mysql."
            )
        zone = ZoneInfo(job.source.timezone)
        self._open = partial(_open_database, self.kind, connections, conn_id, zone, is_sharded=job.is_sharded)
        self.db = self._open()
        # Whatever a follower calls goes through it.
        self.gate = Gate()
        self.reads_log, self.has_clocks = job.source.reads_log, job.source.has_clocks
        self._catalog = (PostgresCatalog if self.kind == "postgres" else MySqlCatalog)(self.db, zone)
        has_now = now.is_ours(job.source, include)
        self.db.zone_of_now = zone if has_now else None
        self.context = RelationContext(self.db, include, zone, job.target.type == "table", has_now)
        if self.kind == "mysql":
            refuse_variables(job.source, include)
            if isinstance(self._catalog, MySqlCatalog) and not is_utc(zone):
                self.context = replace(self.context, in_zone=partial(in_zone, zone, self._catalog))
        self.trees: list[Tree] = []
        self.find_tagged: FindTagged | None = None
        # The job's replication slot, if it has `wal`.
        self.slot: Slot | None = None
        self._spec = job.source
        self.connections = connections
        self._lookback = job.lookback
        self._watches = cache(self._find_watches)
        self._preloaded: set[Tree] = set()

    @cached_property
    def log_feed(self) -> LogFeed | None:
        """The feed of all trees, or None if the job reads no log."""
        return self._open_log_feed(self.trees) if self.reads_log else None

    def begin(self, schema: Field) -> ReadPlan:
        """Start a read plan: take the position and gather advice. It has no splits yet."""
        self.preload(self.trees)
        # A row that a replica has yet to get will bear a time that has passed by then.
        time, lag = self.db.now(), self.db.replica_lag()
        watermark = time - timedelta(seconds=lag or 0)
        read_plan = ReadPlan([], watermark.isoformat(), schema, list(self._advice), replica_lag=lag)
        if self.log_feed:
            self.log_feed.begin(read_plan)
        else:
            read_plan.unseen = unseen_by_clocks(self._spec)
        read_plan.unseen = read_plan.unseen + [line for uses in self._time_uses for line in uses.unseen()]
        return read_plan

    def preload(self, trees: Sequence[Tree]) -> None:
        """Ask the catalog about the tables of these shards at once, before each is described."""
        if not (new := [tree for tree in trees if tree not in self._preloaded]):
            return
        self._find_alike_tables(new)
        # Before version 8, MySQL opens every table of the database for this, which only shards repay.
        names = self._table_names(new) if self.reads_log else []
        if len(names) > 1 and (len(new) > 1 or self.db.has_windows):
            self._catalog.preload(names)
        self._preloaded.update(new)

    def recheck(self, trees: Sequence[Tree]) -> None:
        """Describe the shards again, and raise TablesChangedError if the tables of one have changed."""
        self.db.forget_tables()
        self._find_alike_tables(trees)
        for tree in trees:
            tree.refuse_changed_tables()

    def verify(self, read_plan: ReadPlan, scope: AllKeys | KeyRange) -> None:
        """Run the checks that may read whole tables, and list the field names that come from the data."""
        for relation in self.trees[0].root.family():
            if relation.own_sql.is_opaque:
                refuse_unconverted(relation, self.context.zone)
        for tree in self.trees:
            tree.root.verify_key()
            tree.root.verify_clocks()
            if isinstance(scope, AllKeys):
                list_names(read_plan, tree.root)
                if tree.spec.changed:
                    # A wrong query fails the first run, and not the first sync.
                    self.timestamp_feed(tree, Changes(read_plan.position)).keys()

    def pager(self, tree: Tree, page_size: int) -> Pager:
        return Pager(tree.root, page_size, self._watches(tree).tag_page if self.reads_log else None)

    def polled_trees(self, scope: Changes | TimeWindow) -> list[Tree]:
        """Return the trees whose timestamps must be polled for this scope."""
        if isinstance(scope, TimeWindow) and not self._spec.has_clocks:
            raise PermanentError(NEEDS_CLOCKS)
        return [tree for tree in self.trees if tree.spec.has_clocks]

    def timestamp_feed(self, tree: Tree, scope: Changes | TimeWindow) -> TimestampFeed:
        """Return the tree's feed for a time window, or for all since the watermark less `lookback`."""
        if isinstance(scope, Changes):
            scope = self.window_after(self.watermark(scope))
        return TimestampFeed(self.context, tree.root, scope)

    def window_after(self, watermark: datetime) -> TimeWindow:
        return TimeWindow(watermark - self._lookback)

    def watermark(self, scope: Changes) -> datetime:
        """Return the time from which this connection's position polls."""
        if self.reads_log:
            return self.offset(scope).time
        if not isinstance(scope.after, str):
            raise GapError(f"`{self._spec.log_key}` was turned off")
        return datetime.fromisoformat(scope.after)

    def offset(self, scope: Changes) -> Offset:
        return Offset.of(scope, self._spec.log_key)

    def name_slot(self, job: str, deployment: Callable[[], str]) -> None:
        from rowferry.sources.sql.changes.wal.slot import Slot

        self.slot = Slot(self.connections, self.conn_id, job, deployment)

    def reserve_log(self) -> None:
        """Create the slot if it is missing or lost, unless the server is not set up for it."""
        if self.slot and self.log_feed:
            self.slot.reserve(self.db, self.log_feed.advice)

    def log_batches(self, bounds: Any, cursor: Any) -> Iterator[KeyBatch]:
        """Yield the changed keys of a split of the log. If it names trees, only those are described."""
        if "trees" in bounds and "log_feed" not in vars(self) and self.reads_log:
            with closing(self._open_log_feed([self.trees[at] for at in bounds["trees"]])) as log_feed:
                yield from log_feed.batches(bounds, cursor)
        elif self.log_feed:
            yield from self.log_feed.batches(bounds, cursor)
        else:
            raise GapError(f"`{self._spec.log_key}` was turned off")

    def changed_among(self, scope: Changes | TimeWindow, keys: Sequence[Key]) -> set[Key]:
        """Return those of the keys that a run of this scope visits."""
        found = self.log_feed.among(scope, keys) if self.log_feed and isinstance(scope, Changes) else set()
        for tree in self.polled_trees(scope):
            size = len(tree.prefix)
            if own := [key[size:] for key in keys if key[:size] == tree.prefix]:
                found |= {tree.prefix + key for key in self.timestamp_feed(tree, scope).keys().among(own)}
        return found & set(keys)

    def take_untraced(self, *, has_dropped: bool) -> str | None:
        log_feed: LogFeed | None = vars(self).get("log_feed")
        return log_feed.untraced_changes.take(has_dropped=has_dropped) if log_feed else None

    def progress_at(self, scope: Changes) -> dict[str, int]:
        """Return the GTIDs of the scope's position, if it has any, as an origin's progress."""
        gtids = scope.after["log"].get("gtids") if isinstance(scope.after, dict) else None
        return mysql_progress(gtids or "", self.connections.get(self.conn_id))

    def borrow_from(self, pool: SessionPool) -> None:
        if isinstance(self.db, PooledSession):
            self.db.borrow_from(pool, is_pinned=self.reads_log)

    def stop_waiting_when_down(self, pool: SessionPool) -> None:
        to = self.connections.get(self.conn_id)
        server = Probe, to.conn_type, to.host, to.port, to.login, to.password, to.schema, repr(to.extra)
        probe = pool.shared(server, lambda: Probe(self._open()))
        self.gate = ImpatientGate(self.conn_id, probe, self._release_session)

    def release(self) -> None:
        if self.gate.is_free:
            if log_feed := vars(self).get("log_feed"):
                log_feed.release()
            self._release_session()

    def close(self) -> None:
        self.gate.when_free(self._close)

    def _release_session(self) -> None:
        if isinstance(self.db, PooledSession):
            self.db.release()

    def _close(self) -> None:
        if log_feed := vars(self).get("log_feed"):
            log_feed.close()
        self.db.close()

    @cached_property
    def _time_uses(self) -> list[TimeUses]:
        """The first shard's uses of the clock, since all have the same SQL. Only a sync needs them."""
        if Mode.SYNC not in modes_of(self._spec):
            return []
        return [TimeUses(self.context, relation) for relation in self.trees[0].root.family()]

    @cached_property
    def _advice(self) -> list[str]:
        advice = [line for tree in self.trees for line in advise(tree.root)]
        advice += [line for uses in self._time_uses for line in uses.advice()]
        return advice + (self.log_feed.advice() if self.log_feed else [])

    def _find_alike_tables(self, trees: Sequence[Tree]) -> None:
        if self.kind == "mysql" and len(trees) > 1:
            from rowferry.sources.sql.shards.alike_tables import ShardedMySql

            assert isinstance(self.db, ShardedMySql)
            self.db.find_alike_tables(self._table_names(trees))

    def _table_names(self, trees: Sequence[Tree]) -> list[TableName]:
        tables = (str(spec.table) for tree in trees for spec in tree.spec.family() if spec.table)
        return list(map(self.db.table_name, dict.fromkeys(tables)))

    def _open_log_feed(self, trees: Sequence[Tree]) -> LogFeed:
        self.preload(trees)
        return LogFeed(self._open_log, list(map(self._watches, trees)), self.find_tagged)

    def _open_log(self, wanted: Wanted) -> ChangeLog:
        """Each log is imported late, with its driver."""
        if self._spec.wal:
            from rowferry.sources.sql.changes.wal.change_log import WalChangeLog

            assert self.slot
            return WalChangeLog(self.slot, self._spec.publication, self._catalog, wanted)
        from rowferry.sources.sql.changes.binlog.change_log import BinlogChangeLog
        from rowferry.sources.sql.dialects.mysql.session import MySql

        assert isinstance(self.db, MySql)
        return BinlogChangeLog(self.connections, self.conn_id, self.db)

    def _find_watches(self, tree: Tree) -> Watches:
        self.preload([tree])
        return Watches(tree.root, self._catalog, tree.prefix, can_tag=self.find_tagged is not None)
