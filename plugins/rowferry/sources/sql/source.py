"""The SQL source: it cuts a scope into splits, and reads them."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from xxhash import xxh3_64_hexdigest

from rowferry.connections import Connections
from rowferry.errors import PermanentError, TransientError
from rowferry.extras import import_extra
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.keys import Key, KeyPart
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.scopes import AllKeys, Changes, KeyList, KeyRange, Scope, Tail, TimeWindow
from rowferry.sources.base import (
    NEEDS_CLOCKS,
    FindMarked,
    LapseError,
    Page,
    Split,
    Survey,
    TablesChangedError,
)
from rowferry.sources.sql import definition, ranges
from rowferry.sources.sql.advice import advise
from rowferry.sources.sql.clocked import ClockedChanges, unseen_by_clocks
from rowferry.sources.sql.columns import among
from rowferry.sources.sql.database import Database, Row
from rowferry.sources.sql.fragments import sql, where
from rowferry.sources.sql.keyset import KeySet
from rowferry.sources.sql.names import list_names
from rowferry.sources.sql.pages import Pager
from rowferry.sources.sql.relation import Child, Context
from rowferry.sources.sql.root import Root
from rowferry.sources.sql.splits import list_splits, range_splits

if TYPE_CHECKING:
    from rowferry.sources.sql.logged import LoggedChanges

LOOKUP_PAGE_SIZE = 2000
# By connection type, which is also the module's name: the class, and the extra that brings its driver.
_DATABASES = {"postgres": ("Postgres", "sql"), "oracle": ("Oracle", "oracle"), "mysql": ("MySql", "mysql")}


def open_source(job: Job, connections: Connections, include: Include) -> "SqlSource":
    return SqlSource(job, connections, include)


def _open_database(spec: SqlSourceSpec, connections: Connections) -> Database:
    kind = "mysql" if spec.type == "mysql" else connections.get(spec.conn_id).of_type(*_DATABASES).conn_type
    class_name, extra = _DATABASES[str(kind)]
    module = import_extra(f"{__package__}.{kind}", extra)
    database: Database = getattr(module, class_name)(connections, spec.conn_id)
    return database


class SqlSource:
    def __init__(self, job: Job, connections: Connections, include: Include) -> None:
        assert isinstance(job.source, SqlSourceSpec)
        self._spec = job.source
        self._connections = connections
        self._db = _open_database(job.source, connections)
        zone = ZoneInfo(job.source.timezone)
        self._context = Context(self._db, include, zone, keeps_json_null=job.target.type == "table")
        self._lookback = job.lookback
        self._find_marked: FindMarked | None = None
        self._witnesses: dict[str, Sequence[Row]] = {}

    @cached_property
    def root(self) -> Root:
        return Root(self._context, self._spec)

    @property
    def modes(self) -> frozenset[Mode]:
        sees_changes = self._spec.binlog or self._spec.has_clocks
        return frozenset(Mode) - (set() if sees_changes else {Mode.SYNC})

    @property
    def schema(self) -> Field:
        return self.root.record_field()

    @property
    def key(self) -> Sequence[KeyPart]:
        return self.root.key_parts

    def check(self) -> None:
        self._db.check()

    def definition(self) -> Any:
        return definition.of(self.root, self._context.include)

    def format_1_definition(self) -> Any:
        return self.root.definition()

    def survey(self, scope: Scope, split_count: Callable[[int], int]) -> Survey:
        survey = Survey([], self._db.now().isoformat(), self.schema, list(self._advice))
        if self._logged:
            self._logged.begin(survey)
        else:
            survey.unseen = unseen_by_clocks(self.root)
        match scope:
            case KeyList():
                survey.splits = list_splits(self._given_keys(scope), split_count)
            case TimeWindow():
                survey.splits = self._clocked(scope).splits(split_count)
            case Tail(None):
                pass
            case Changes():
                self._survey_changes(survey, scope, split_count)
            case _:
                self._survey_range(survey, scope, split_count)
        return survey

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        return self._watched(self._pages(scope, split, cursor, page_size))

    def fetch(self, keys: Sequence[Key]) -> Iterator[Page]:
        return self._watched(self._lookup_pager.of_keys(keys))

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        return self.root.keys().among(keys)

    def within(self, scope: Scope, keys: Sequence[Key]) -> set[Key]:
        match scope:
            case AllKeys():
                return set(keys)
            case KeyList():
                return set(keys) & set(self._given_keys(scope))
            case KeyRange():
                return ranges.inside(self.root, scope, keys)
        found = self._logged.among(scope, keys) if self._logged and isinstance(scope, Changes) else set()
        return found | (
            set(keys) & self._clocked(scope).keys().among(keys) if self._spec.has_clocks else found
        )

    def every_key(self) -> Iterator[list[Key]]:
        root = self.root
        query = sql(f"SELECT {root.key.select} FROM {root.origin.sql}", where(root.filter))
        for rows in self._db.stream(query):
            if any(None in row for row in rows):
                raise root.bad_key(None)
            yield root.key.texts(rows)

    def possible_keys(self, scope: KeyRange, most: int) -> Iterator[list[Key]] | None:
        return ranges.possible_keys(self.root, scope, most)

    def is_empty(self, child: str) -> bool:
        (found,) = (each for each in self.root.family() if each.place == child and isinstance(each, Child))
        # A query that groups is cheap for one parent, but not for any one row. So a row is remembered.
        columns, witness = [link.column for link in found.links], self._witnesses.get(child)
        rows = f"SELECT {', '.join(column.select for column in columns)} FROM {found.origin.sql}"
        if witness and self._db.rows(sql(rows, where(among(columns, witness)), self._db.limit(1))):
            return False
        self._witnesses[child] = self._db.rows(sql(rows, self._db.limit(1)), planning=True)
        return not self._witnesses[child]

    def origin(self) -> list[str]:
        marks = self._db.marks() + (self._logged.marks() if self._logged else [])
        return [xxh3_64_hexdigest(mark.encode()) for mark in dict.fromkeys(marks)]

    def find_marked_with(self, find: FindMarked) -> None:
        self._find_marked = find

    def recheck(self) -> None:
        described = definition.reading_of(self.root)
        self._db.forget_tables()
        now = definition.reading_of(Root(self._context, self._spec))
        self._db.take_surprise()
        if changed := [place for place in described if described[place] != now[place]]:
            raise TablesChangedError(f"The columns of {changed[0]} keep changing. Run again after that ends.")

    def close(self) -> None:
        if logged := vars(self).get("_logged"):
            logged.close()
        self._db.close()

    @cached_property
    def _logged(self) -> "LoggedChanges | None":
        if not self._spec.binlog:
            return None
        from rowferry.sources.sql.logged import LoggedChanges

        return LoggedChanges(self._context, self.root, self._connections, self._find_marked)

    @cached_property
    def _advice(self) -> list[str]:
        return advise(self.root) + (self._logged.advice() if self._logged else [])

    @cached_property
    def _lookup_pager(self) -> Pager:
        return self._pager(LOOKUP_PAGE_SIZE)

    def _pager(self, page_size: int) -> Pager:
        return Pager(self.root, page_size, self._logged.mark if self._logged else None)

    def _pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        pager = self._pager(page_size)
        if isinstance(scope, KeyList):
            keys = self._given_keys(scope)[slice(*split.bounds)]
            yield from pager.of_keys(keys[keys.index(tuple(cursor)) + 1 :] if cursor else keys)
        elif isinstance(scope, AllKeys | KeyRange):
            yield from pager.in_range(self._keys(scope), cursor or split.bounds[0], split.bounds[1])
        elif isinstance(split.bounds, list):
            yield from self._clocked(scope).pages(split, cursor, pager)
        elif self._logged:
            yield from self._logged.pages(split, cursor, pager)
        else:
            raise LapseError("`binlog` was turned off")

    def _watched(self, pages: Iterator[Page]) -> Iterator[Page]:
        """A page that was read while a column had a new type is never handed on."""
        try:
            for page in pages:
                if self._db.take_surprise():
                    self.recheck()
                yield page
        except TransientError:
            raise
        except Exception:
            self.recheck()
            raise

    def _keys(self, scope: AllKeys | KeyRange) -> KeySet:
        if isinstance(scope, AllKeys):
            return self.root.keys()
        return self.root.keys(*ranges.conditions(self.root, self.root.key, scope))

    def _clocked(self, scope: Changes | TimeWindow) -> ClockedChanges:
        if isinstance(scope, Changes):
            if self._logged:
                since = self._logged.stored(scope).time
            elif isinstance(scope.after, str):
                since = datetime.fromisoformat(scope.after)
            else:
                raise LapseError("`binlog` was turned off")
            scope = TimeWindow(since - self._lookback)
        elif not self._spec.has_clocks:
            raise PermanentError(NEEDS_CLOCKS)
        return ClockedChanges(self._context, self.root, scope)

    def _survey_range(
        self, survey: Survey, scope: AllKeys | KeyRange, split_count: Callable[[int], int]
    ) -> None:
        self.root.verify_key()
        self.root.verify_clocks()
        if isinstance(scope, AllKeys):
            list_names(survey, self.root)
            if self._spec.changed:
                # A wrong query fails the first run, and not the first sync.
                self._clocked(Changes(survey.position)).keys()
        keys = self._keys(scope)
        survey.splits = range_splits(keys, keys.count(), split_count)
        if isinstance(scope, KeyRange) and not survey.splits:
            ranges.refuse_reversed(self.root, scope)

    def _survey_changes(self, survey: Survey, scope: Changes, split_count: Callable[[int], int]) -> None:
        if self._logged:
            survey.splits = self._logged.splits(survey, scope, split_count)
        # Beside the log, a follower leaves the clocks to the job's own runs.
        if self._spec.has_clocks and not (self._logged and isinstance(scope, Tail)):
            survey.splits += self._clocked(scope).splits(split_count)

    def _given_keys(self, scope: KeyList) -> list[Key]:
        return list(dict.fromkeys(self.root.given_key(key, whole=True) for key in scope.keys))
