"""The SQL source: it cuts a scope into splits, and reads them."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from xxhash import xxh3_64_hexdigest

from rowferry.connections import Connections
from rowferry.errors import TransientError
from rowferry.extras import import_extra
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.keys import Key, KeyPart
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.scopes import AllKeys, Changes, KeyList, KeyRange, Scope, TimeWindow
from rowferry.sources.base import Page, Split, Survey, TablesChangedError
from rowferry.sources.sql import change_walk, definition, ranges
from rowferry.sources.sql.advice import advise
from rowferry.sources.sql.changes import Window, changed_keys
from rowferry.sources.sql.columns import among
from rowferry.sources.sql.database import Database, Row
from rowferry.sources.sql.fragments import sql, where
from rowferry.sources.sql.keyset import KeySet
from rowferry.sources.sql.names import list_names
from rowferry.sources.sql.pages import Pager
from rowferry.sources.sql.relation import Child, Context
from rowferry.sources.sql.root import Root

CHANGED_KEYS_AT_ONCE = 100_000
# Follows the bounds of a split that finds its changed keys by walking its range.
_WALKS = "walks"
LOOKUP_PAGE_SIZE = 2000
# By connection type, which is also the module's name: the class, and the extra that brings its driver.
_DATABASES = {"postgres": ("Postgres", "sql"), "oracle": ("Oracle", "oracle"), "mysql": ("MySql", "mysql")}


def open_source(job: Job, connections: Connections, include: Include) -> "SqlSource":
    assert isinstance(job.source, SqlSourceSpec)
    db = _open_database(job.source, connections)
    return SqlSource(job.source, db, include, job.lookback, keeps_json_null=job.target.type == "table")


def _open_database(spec: SqlSourceSpec, connections: Connections) -> Database:
    kind = "mysql" if spec.type == "mysql" else connections.get(spec.conn_id).of_type(*_DATABASES).conn_type
    class_name, extra = _DATABASES[str(kind)]
    module = import_extra(f"{__package__}.{kind}", extra)
    database: Database = getattr(module, class_name)(connections, spec.conn_id)
    return database


class SqlSource:
    def __init__(
        self, spec: SqlSourceSpec, db: Database, include: Include, lookback: timedelta, keeps_json_null: bool
    ) -> None:
        self._spec = spec
        self._db = db
        self._context = Context(db, include, ZoneInfo(spec.timezone), keeps_json_null)
        self._lookback = lookback
        self._witnesses: dict[str, Sequence[Row]] = {}

    @cached_property
    def root(self) -> Root:
        return Root(self._context, self._spec)

    @property
    def modes(self) -> frozenset[Mode]:
        sees_changes = self._spec.changed or any(relation.updated_at for relation in self._spec.family())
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
        survey = Survey([], self._db.now().isoformat(), self.schema, advise(self.root))
        if isinstance(scope, KeyList):
            survey.splits = _list_splits(self._given_keys(scope), split_count)
            return survey
        if isinstance(scope, Changes | TimeWindow):
            survey.splits = self._change_splits(scope, split_count)
            return survey
        self.root.verify_key()
        self.root.verify_clocks()
        if isinstance(scope, AllKeys):
            list_names(survey, self.root)
            if self._spec.changed:
                # A wrong query fails the first run, and not the first sync.
                self._keys(Changes(survey.position))
        keys = self._keys(scope)
        survey.splits = _range_splits(keys, keys.count(), split_count)
        if isinstance(scope, KeyRange) and not survey.splits:
            ranges.refuse_reversed(self.root, scope)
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
        return set(keys) & self._keys(scope).among(keys)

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
        return [xxh3_64_hexdigest(mark.encode()) for mark in self._db.marks()]

    def recheck(self) -> None:
        described = definition.reading_of(self.root)
        self._db.forget_tables()
        now = definition.reading_of(Root(self._context, self._spec))
        self._db.take_surprise()
        if changed := [place for place in described if described[place] != now[place]]:
            raise TablesChangedError(f"The columns of {changed[0]} keep changing. Run again after that ends.")

    def close(self) -> None:
        self._db.close()

    @cached_property
    def _lookup_pager(self) -> Pager:
        return Pager(self.root, LOOKUP_PAGE_SIZE)

    def _pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        pager = Pager(self.root, page_size)
        if isinstance(scope, KeyList):
            keys = self._given_keys(scope)[slice(*split.bounds)]
            yield from pager.of_keys(keys[keys.index(tuple(cursor)) + 1 :] if cursor else keys)
            return
        lower, upper = cursor or split.bounds[0], split.bounds[1]
        if isinstance(scope, AllKeys | KeyRange):
            yield from pager.in_range(self._keys(scope), lower, upper)
            return
        walks = _WALKS in split.bounds
        key_set = change_walk.keys(self.root, self._window(scope)) if walks else self._keys(scope)
        while keys := key_set.first(CHANGED_KEYS_AT_ONCE, lower, upper):
            yield from pager.of_keys(keys)
            if len(keys) < CHANGED_KEYS_AT_ONCE:
                break
            lower = keys[-1]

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

    def _keys(self, scope: AllKeys | KeyRange | Changes | TimeWindow) -> KeySet:
        match scope:
            case AllKeys():
                return self.root.keys()
            case KeyRange():
                return self.root.keys(*ranges.conditions(self.root, self.root.key, scope))
        return changed_keys(self._context, self.root, self._window(scope))

    def _window(self, scope: Changes | TimeWindow) -> Window:
        if isinstance(scope, Changes):
            scope = TimeWindow(datetime.fromisoformat(scope.after) - self._lookback)
        return Window(scope.since, scope.until, self._context.zone)

    def _change_splits(self, scope: Changes | TimeWindow, split_count: Callable[[int], int]) -> list[Split]:
        """Any share of the changed keys costs the server as much as all, unless each split can walk."""
        rows = self._keys(scope).count()
        if rows <= CHANGED_KEYS_AT_ONCE or not change_walk.pays(self.root, rows):
            return [Split(_label(None, None), rows, [None, None])] if rows else []
        splits = _range_splits(change_walk.keys(self.root, self._window(scope)), rows, split_count)
        return [Split(split.label, split.rows, [*split.bounds, _WALKS]) for split in splits]

    def _given_keys(self, scope: KeyList) -> list[Key]:
        return list(dict.fromkeys(self.root.given_key(key, whole=True) for key in scope.keys))


def _range_splits(keys: KeySet, rows: int, split_count: Callable[[int], int]) -> list[Split]:
    if not rows:
        return []
    count = min(rows, split_count(rows))
    share = math.ceil(rows / count)
    marks = keys.marks(share)[: math.ceil(rows / share) - 1] if count > 1 else []
    return [
        Split(_label(lower, upper), min(share, rows - at * share), [lower, upper])
        for at, (lower, upper) in enumerate(pairwise([None, *marks, None]))
    ]


def _list_splits(keys: Sequence[Key], split_count: Callable[[int], int]) -> list[Split]:
    share = math.ceil(len(keys) / split_count(len(keys)))
    shares = {at: keys[at : at + share] for at in range(0, len(keys), share)}
    return [
        Split(f"listed: {_shown(some[0])} … {_shown(some[-1])}", len(some), [at, at + share])
        for at, some in shares.items()
    ]


def _label(lower: Key | None, upper: Key | None) -> str:
    return f"({_shown(lower) if lower else 'start'}, {_shown(upper) + ']' if upper else 'end)'}"


def _shown(key: Key) -> str:
    return ":".join(key)[:100]
