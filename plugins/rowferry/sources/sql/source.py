"""The SQL source: it cuts a scope into splits, and reads them. A plain table is the case of one shard."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property, partial
from itertools import groupby
from typing import Any, TypeVar

from rowferry.errors import RowferryError
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.job.throttle import ThrottleSpec
from rowferry.model.connections import Connections
from rowferry.model.keys import Key, KeyPart
from rowferry.model.modes import Mode
from rowferry.model.schema import Field
from rowferry.model.scopes import AllKeys, Changes, GivenKey, KeyList, KeyRange, Scope
from rowferry.model.source_identity import Origin
from rowferry.model.table_identity import Overlap, Written
from rowferry.sources.base import FindTagged, GapError, Page, ReadPlan, Retention, Split, pages_of_batches
from rowferry.sources.sql import tail, target_overlap
from rowferry.sources.sql.connection import SourceConnection, modes_of
from rowferry.sources.sql.dialects.columns import Column
from rowferry.sources.sql.overload import Overloads
from rowferry.sources.sql.reading import key_ranges
from rowferry.sources.sql.reading.sampling import sample
from rowferry.sources.sql.reading.splits import list_splits
from rowferry.sources.sql.relations import definition
from rowferry.sources.sql.relations.field_names import with_sampled_names
from rowferry.sources.sql.relations.root import Root
from rowferry.sources.sql.remote.opening import open_remote
from rowferry.sources.sql.shards.opening import given_with_shard, key_with_shard, open_shards
from rowferry.sources.sql.shards.packing import merge_batches
from rowferry.sources.sql.shards.planning import plan_shards, with_findings
from rowferry.sources.sql.shards.positions import for_connection, position_digest, with_later_watermark
from rowferry.sources.sql.shards.reader import CrossShardReader
from rowferry.sources.sql.shards.shard import Shard, refuse_repeated_tables
from rowferry.sources.tail import Point, Postpone, ServerDownError, Tail
from rowferry.util.session_pool import SessionPool

T = TypeVar("T")
S = TypeVar("S", bound=Scope)

# Of one shard.
_SMALLEST_SAMPLE = 10
_POLL_INTERVAL_BESIDE_A_LOG = timedelta(seconds=1)


def open_source(job: Job, connections: Connections, include: Include) -> "SqlSource":
    return SqlSource(job, connections, include)


class SqlSource:
    """Implements the protocols of `sources/base.py` for one table or query, or for many alike."""

    def __init__(self, job: Job, connections: Connections, include: Include) -> None:
        assert isinstance(job.source, SqlSourceSpec)
        self._spec = job.source
        # Empty unless the job file names shards. It decides the stored forms, even if there is only one.
        self._digest = job.shards_digest
        self._position_digest = position_digest(self._digest, job.remote_places)
        self._shards = open_shards(job, connections, include)
        self._of_shards = list(dict.fromkeys(shard.connection for shard in self._shards))
        self._remote = open_remote(job, connections, include, self._of_shards)
        self._connections: list[SourceConnection] = [*self._of_shards, *self._remote]
        self._reader = (
            CrossShardReader(self._shards, self._position_digest) if self._digest else self._shards[0]
        )
        # A follower that waits on a log takes a turn for each commit, and must not poll as often.
        self._poll_interval = _POLL_INTERVAL_BESIDE_A_LOG if job.follow is True else timedelta()
        # 1 if keys start with their shard's name, else 0.
        self._prefix_size = len(self._shards[0].prefix)
        self._are_shards_distinct = not self._digest
        # What `describe` has found on the servers that were up, for the next tail.
        self._described: dict[SourceConnection, ReadPlan] = {}
        self._goes_on_without_servers = False
        self._overloads = Overloads()

    @cached_property
    def root(self) -> Root:
        """The root relation of the first shard. All shards are alike."""
        first = self._first
        return first.connection.gate.call(lambda: first.root)

    @cached_property
    def _first(self) -> Shard:
        """The shard that all must be like. For a follower it is the first whose server is up."""
        if not self._goes_on_without_servers:
            return self._shards[0]
        up = self._on_servers_up(lambda connection: connection.db.check())
        first = next(shard for shard in self._shards if shard.connection in up)
        for shard in self._shards:
            shard.first = first
        return first

    @property
    def modes(self) -> frozenset[Mode]:
        return modes_of(self._spec)

    @property
    def schema(self) -> Field:
        return self.root.record_field()

    @property
    def key(self) -> Sequence[KeyPart]:
        return key_with_shard(self.root, self._shards) if self._prefix_size else self.root.key_parts

    def check(self) -> None:
        self._on_servers_up(lambda connection: connection.db.check())

    def overlaps(self, written: Written) -> list[Overlap]:
        self._describe_first()
        found = self._on_servers_up(lambda connection: target_overlap.overlaps([connection], written))
        return [overlap for overlaps in found.values() for overlap in overlaps]

    def definition(self) -> Any:
        """Return what shapes a record. It names no shard, so shards can come and go without a rebuild."""
        described = definition.of(self.root, self._shards[0].context.include)
        if self._digest:
            described = definition.with_tables(described, None)
        return described | ({"shard_names": self._spec.shard_naming} if self._prefix_size else {})

    def compatible_definitions(self) -> Iterator[Any]:
        """Yield the definitions of the same records from one table in place of shards, or the reverse."""
        described = self.definition()
        for shard in self._shards:
            yield definition.with_tables(described, shard.spec if self._digest else None)

    def column_names(self) -> dict[str, list[str]]:
        return {each.spec_path: list(each.origin.names) for each in self.root.family()}

    def key_names(self) -> list[str]:
        return [part.name for part in self.root.key_parts]

    def format_1_definition(self) -> Any:
        """Return the definition as the first stored format had it. That format knew no shards."""
        return self.definition() if self._digest else self.root.definition()

    def may_have_been_misread(self) -> bool:
        return definition.may_have_been_misread(self.root)

    def read_plan(self, scope: Scope, split_count: Callable[[int], int]) -> ReadPlan:
        if not self._are_shards_distinct:
            refuse_repeated_tables(self._shards)
            self._are_shards_distinct = True
        plan = plan_shards(self._shards, self._remote, self._position_digest, self.schema, scope, split_count)
        if isinstance(scope, KeyList):
            plan.splits = list_splits(self._given_keys(scope), split_count)
        return plan

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        return self._pages(scope, split, cursor, page_size, in_columns=False)

    def pages_in_columns(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        return self._pages(scope, split, cursor, page_size, in_columns=True)

    def first_pages(self, first_size: int, page_size: int) -> Iterator[Page]:
        for shard in self._shards:
            yield from shard.first_pages(first_size, page_size)

    def every_page(self, page_size: int) -> Iterator[Page]:
        return self._reader.every_page(page_size)

    def fetch(self, keys: Sequence[Key]) -> Iterator[Page]:
        self._describe_first()
        return self._reader.fetch(keys)

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        return self._reader.existing(keys)

    def is_empty(self, child: str) -> bool:
        return self._reader.is_empty(child)

    def overload(self, limits: ThrottleSpec) -> str | None:
        shards = self._reader.last_read if isinstance(self._reader, CrossShardReader) else self._shards
        return self._overloads.first([*(shard.connection for shard in shards), *self._remote], limits)

    def has_row(self, key: Key) -> bool:
        size = self._prefix_size
        readers = (shard.key_reader for shard in self._shards if shard.prefix == key[:size])
        return any(root.has_row(key[size:], origin) for root, origin in readers)

    def could_give(self, key: Key) -> bool:
        size = self._prefix_size
        if size and not any(shard.prefix == key[:size] for shard in self._shards):
            return False
        return all(map(Column.could_hold, self.root.key.columns, key[size:]))

    def given_key(self, given: GivenKey) -> Key:
        return self._given_keys(KeyList([given]))[0]

    def sampled_schema(self) -> Field:
        return with_sampled_names(self.root)

    def within(self, scope: Scope, keys: Sequence[Key]) -> set[Key]:
        match scope:
            case AllKeys():
                return set(keys)
            case KeyList():
                return set(keys) & set(self._given_keys(scope))
            case KeyRange() if size := self._prefix_size:
                inside = key_ranges.inside(self.root, scope, list({key[size:] for key in keys}))
                return {key for key in keys if key[size:] in inside}
            case KeyRange():
                return key_ranges.inside(self.root, scope, keys)
        found: set[Key] = set()
        for connection in self._connections:
            found |= connection.changed_among(self._own(scope, connection), keys)
        return found

    def every_key(self) -> Iterator[list[Key]]:
        for shard in self._shards:
            root, origin = shard.key_reader
            for keys in root.every_key(origin):
                yield [shard.prefix + key for key in keys] if shard.prefix else keys

    def sample(self, size: int) -> dict[Key, float]:
        share = max(size // len(self._shards), _SMALLEST_SAMPLE)
        for connection in self._of_shards:
            connection.preload(connection.trees)
        return {
            shard.prefix + key: rows
            for shard in self._shards
            for key, rows in sample(shard.root.keys(), share).items()
        }

    def may_repeat_keys(self) -> bool:
        return bool(self._digest) and not self._prefix_size

    def possible_keys(self, scope: KeyRange, most: int) -> Iterator[list[Key]] | None:
        return None if self._prefix_size else key_ranges.possible_keys(self.root, scope, most)

    def refuse_unstable_key(self) -> None:
        for shard in self._shards:
            shard.root.refuse_unstable_key()

    def take_untraced(self, *, has_dropped: bool) -> str | None:
        reasons = [connection.take_untraced(has_dropped=has_dropped) for connection in self._connections]
        return next(filter(None, reasons), None)

    def describe(self) -> None:
        schema = self.schema
        parts = self._on_servers_up(lambda connection: connection.begin(schema))
        if self._digest:
            refuse_repeated_tables([shard for shard in self._shards if shard.connection in parts])
        self._described = parts

    def tail(self, after: Point, pool: SessionPool, wake: Callable[[], None]) -> Tail:
        if not self._described:
            self.describe()
        parts, self._described = self._described, {}
        described = with_findings(ReadPlan([], None, self.schema), parts.values(), self._position_digest)
        return tail.SqlTail(
            self._connections,
            parts.keys(),
            self._position_digest,
            described,
            after,
            pool,
            wake,
            self._poll_interval,
        )

    def bulk_between(self, after: Any, until: Any) -> list[Any]:
        each = (
            tail.bulk_between(connection, self._position_digest, after, until)
            for connection in self._connections
        )
        return [part for parts in each for part in parts]

    def bulk_keys(self, part: Any) -> Iterator[list[Key]]:
        (connection,) = (each for each in self._connections if each.name == part.connection)
        self._describe_first()
        return connection.document_keys(connection.gate.each(partial(tail.bulk_keys, connection, part)))

    def with_later_watermark(self, position: Any, other: Any) -> Any:
        return with_later_watermark(position, other)

    def origins(self) -> dict[str, Origin]:
        return self.origins_or({})

    def origins_or(self, known: Mapping[str, Origin]) -> dict[str, Origin]:
        found = {}
        for connection in self._connections:
            try:
                found[connection.conn_id] = connection.gate.call(connection.db.origin)
            except ServerDownError:
                if connection.conn_id not in known:
                    raise
                found[connection.conn_id] = known[connection.conn_id]
        return found

    def postpone_with(self, postpone: Postpone) -> None:
        if isinstance(self._reader, CrossShardReader):
            self._reader.finder.postpone = postpone

    def outage(self) -> ServerDownError | None:
        try:
            for connection in self._connections:
                connection.gate.call(connection.db.check)
        except ServerDownError as error:
            return error
        return None

    def expect(self, origins: Mapping[str, Origin]) -> None:
        others = [origins[name] for name in origins.keys() - self._spec.remote_connections.keys()]
        if len(others) == 1 and not self._digest:
            # A job without shards is held to the same database even if its conn_id is edited during a run.
            origins = {str(self._spec.conn_id): others[0], **origins}
        for connection in self._connections:
            connection.expect(origins)

    def find_tagged_with(self, find: FindTagged) -> None:
        for connection in self._connections:
            connection.find_tagged = partial(_find_for_the_caller, connection, find)

    def recheck(self) -> None:
        read = [shard for shard in self._shards if shard.was_read or shard is self._first]
        for connection, shards in groupby(read, lambda shard: shard.connection):
            connection.recheck(list(shards))

    def borrow_from(self, pool: SessionPool) -> None:
        self._goes_on_without_servers = len(self._of_shards) > 1
        for connection in self._connections:
            connection.borrow_from(pool)
        # No document can be built without its remote children, so their servers are waited for.
        for connection in self._of_shards if self._goes_on_without_servers else ():
            connection.stop_waiting_when_down(pool)

    def release(self) -> None:
        for connection in self._connections:
            connection.release()

    def progress_at(self, position: Any, conn_id: str) -> dict[str, int]:
        connection = next(one for one in self._connections if one.conn_id == conn_id)
        try:
            return connection.progress_at(self._own(Changes(position), connection))
        except GapError:
            return {}

    def retain_for(self, job: str, deployment: Callable[[], str]) -> None:
        for connection in self._connections:
            # Two connections may lead to one database.
            connection.name_slot(job, partial(lambda name: deployment() + name, connection.name))
        slots = [connection.slot for connection in self._connections if connection.slot]
        for slot in slots:
            slot.siblings = slots

    def reserve(self) -> None:
        for connection in self._connections:
            connection.reserve_log()

    def acknowledge(self, position: Any, others: Sequence[Any]) -> None:
        errors = []
        for connection in self._connections:
            if connection.slot and (own := self._log_position(connection, position)):
                held = [other and self._log_position(connection, other) for other in others]
                try:
                    connection.slot.acknowledge(own, held)
                except RowferryError as error:
                    errors.append(error)
        if errors:
            raise errors[0]

    def retention(self) -> list[Retention]:
        with_slots = [each for each in self._connections if each.slot]
        for each in with_slots:
            each.gate.call(each.db.check)
        found = (held for each in with_slots if each.slot for held in each.slot.retention(each.db))
        # Two connections to one database both find another target's slot.
        return list({(held.slot, held.is_own and held.conn_id): held for held in found}.values())

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _log_position(self, connection: SourceConnection, position: Any) -> dict[str, Any]:
        """Return a connection's place in its log, as it is stored. Empty if the position holds none."""
        with suppress(GapError):
            return dict(connection.offset(self._own(Changes(position), connection)).log)
        return {}

    def _own(self, scope: S, connection: SourceConnection) -> S:
        return for_connection(scope, self._position_digest, connection.name)

    def _describe_first(self) -> None:
        """Describing any shard needs the first, whose session only its own gate may reach."""
        if self._goes_on_without_servers:
            _ = self.root

    def _on_servers_up(self, ask: Callable[[SourceConnection], T]) -> dict[SourceConnection, T]:
        """Ask each connection. A follower leaves out those whose server is down, unless all are."""
        answers, errors = {}, []
        for connection in self._connections:
            try:
                answers[connection] = connection.gate.call(partial(ask, connection))
            except ServerDownError as error:
                errors.append(error)
        if answers.keys().isdisjoint(self._of_shards):
            raise errors[0]
        return answers

    def _pages(self, scope: Scope, split: Split, cursor: Any, size: int, in_columns: bool) -> Iterator[Page]:
        reader = self._reader
        if isinstance(scope, AllKeys | KeyRange):
            yield from reader.read_range(scope, split, cursor, size, in_columns=in_columns)
        elif isinstance(scope, KeyList):
            keys = self._given_keys(scope)[slice(*split.bounds)]
            yield from reader.read_keys(keys, cursor, size, in_columns=in_columns)
        elif isinstance(split.bounds, dict) and "remote" in split.bounds:
            (remote,) = (each for each in self._remote if each.name == split.bounds["remote"])
            batches = merge_batches(remote.batches(self._own(scope, remote), split.bounds, cursor), size)
            read = partial(reader.read_keys, cursor=None, size=size, in_columns=in_columns)
            yield from pages_of_batches(batches, cursor, lambda keys: read(list(keys)))
        else:
            yield from reader.read_changes(scope, split, cursor, size, in_columns=in_columns)

    def _given_keys(self, scope: KeyList) -> list[Key]:
        if not self._prefix_size:
            return list(dict.fromkeys(self.root.given_key(key, whole=True) for key in scope.keys))
        names = dict.fromkeys(shard.name for shard in self._shards)
        return list(dict.fromkeys(given_with_shard(self.root, names, key) for key in scope.keys))


def _find_for_the_caller(
    connection: SourceConnection, find: FindTagged, tags: Sequence[str], most: int | None
) -> Iterator[list[Key]]:
    return connection.gate.for_the_caller(find(tags, most))
