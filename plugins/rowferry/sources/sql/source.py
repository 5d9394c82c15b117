"""The SQL source: it cuts a scope into splits, and reads them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from rowferry.connections import Connections
from rowferry.errors import PermanentError
from rowferry.extras import import_extra
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.keys import Key, KeyPart
from rowferry.modes import Mode, Scope
from rowferry.schema import ANY_NAME, Field, Path
from rowferry.sources.base import Page, Split, Survey
from rowferry.sources.sql.advice import advise
from rowferry.sources.sql.changes import Window, changed_keys
from rowferry.sources.sql.database import Database
from rowferry.sources.sql.fragments import Sql, joined, sql, where
from rowferry.sources.sql.keyset import KeyOrder, KeySet
from rowferry.sources.sql.pages import Pager
from rowferry.sources.sql.records import MOST_NAMES, too_many_names
from rowferry.sources.sql.relation import Context, Relation
from rowferry.sources.sql.root import Root

CHANGED_KEYS_AT_ONCE = 100_000
LOOKUP_PAGE_SIZE = 2000
# By connection type, which is also the module's name: the class, and the extra that brings its driver.
_DATABASES = {"postgres": ("Postgres", "sql"), "oracle": ("Oracle", "oracle"), "mysql": ("MySql", "mysql")}


def open_source(job: Job, connections: Connections, include: Include) -> "SqlSource":
    assert isinstance(job.source, SqlSourceSpec)
    return SqlSource(job.source, _open_database(job.source, connections), include, job.lookback)


def _open_database(spec: SqlSourceSpec, connections: Connections) -> Database:
    kind = "mysql" if spec.type == "mysql" else connections.get(spec.conn_id).of_type(*_DATABASES).conn_type
    class_name, extra = _DATABASES[str(kind)]
    module = import_extra(f"{__package__}.{kind}", extra)
    database: Database = getattr(module, class_name)(connections, spec.conn_id)
    return database


class SqlSource:
    def __init__(self, spec: SqlSourceSpec, db: Database, include: Include, lookback: timedelta) -> None:
        self._spec = spec
        self._db = db
        self._context = Context(db, include, ZoneInfo(spec.timezone))
        self._lookback = lookback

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
        return self.root.definition()

    def survey(self, scope: Scope, split_count: Callable[[int], int]) -> Survey:
        survey = Survey([], self._db.now().isoformat(), self.schema, advise(self.root))
        if scope.keys is not None:
            survey.splits = _list_splits(self._given_keys(scope), split_count)
            return survey
        if not _follows_changes(scope):
            self.root.verify_key()
        if scope == Scope():
            survey.schema = _with_names(survey.schema, self.root, ())
            if self._spec.changed:
                # A wrong query fails the first run, and not the first sync.
                self._keys(Scope(after=survey.position))
        survey.splits = _range_splits(self._keys(scope), split_count)
        if scope.is_range and not survey.splits:
            self._refuse_reversed(scope)
        return survey

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        pager = Pager(self.root, page_size)
        if scope.keys is not None:
            keys = self._given_keys(scope)[slice(*split.bounds)]
            yield from pager.of_keys(keys[keys.index(tuple(cursor)) + 1 :] if cursor else keys)
            return
        lower, upper = cursor or split.bounds[0], split.bounds[1]
        key_set = self._keys(scope)
        if not _follows_changes(scope):
            yield from pager.in_range(key_set, lower, upper)
            return
        while keys := key_set.first(CHANGED_KEYS_AT_ONCE, lower, upper):
            yield from pager.of_keys(keys)
            if len(keys) < CHANGED_KEYS_AT_ONCE:
                break
            lower = keys[-1]

    def fetch(self, keys: Sequence[Key]) -> Iterator[Page]:
        return Pager(self.root, LOOKUP_PAGE_SIZE).of_keys(keys)

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        return self.root.keys().among(keys)

    def within(self, scope: Scope, keys: Sequence[Key]) -> set[Key]:
        if scope.keys is not None:
            return set(keys) & set(self._given_keys(scope))
        if _follows_changes(scope):
            return set(keys) & self._keys(scope).among(keys)
        return self._in_range(scope, keys) if scope.is_range else set(keys)

    def close(self) -> None:
        self._db.close()

    def _keys(self, scope: Scope) -> KeySet:
        if not _follows_changes(scope):
            return self.root.keys(*self._range(self.root.key, scope))
        since = datetime.fromisoformat(scope.after) - self._lookback if scope.after else scope.since
        return changed_keys(self._context, self.root, Window(since, scope.until, self._context.zone))

    def _given_keys(self, scope: Scope) -> list[Key]:
        return list(dict.fromkeys(self.root.given_key(key, whole=True) for key in scope.keys or ()))

    def _range(self, key: KeyOrder, scope: Scope) -> list[Sql | None]:
        return [
            key.compare(operator, self.root.given_key(given, whole=False))
            for operator, given in ((">=", scope.from_key), ("<=", scope.to_key))
            if given is not None
        ]

    def _in_range(self, scope: Scope, keys: Sequence[Key]) -> set[Key]:
        """The keys may have no row, so the server is handed them to compare."""
        columns = self.root.key.columns
        literal = ", ".join(
            f"{self._db.comparable(c.placeholder, c)} AS k{at}" for at, c in enumerate(columns)
        )
        selects = [
            Sql(f"SELECT {number} AS n, {literal}{self._db.no_table}", tuple(values))
            for number, values in enumerate(map(self.root.key.values, keys))
            if None not in values
        ]
        if not selects:
            return set()
        order = KeyOrder([replace(column, sql=f"k{at}") for at, column in enumerate(columns)])
        query = sql(
            "SELECT n FROM (", joined(" UNION ALL ", selects), ") t", where(*self._range(order, scope))
        )
        return {keys[number] for (number,) in self._db.rows(query, planning=True)}

    def _refuse_reversed(self, scope: Scope) -> None:
        if scope.from_key is None or scope.to_key is None:
            return
        first = self.root.given_key(scope.from_key, whole=False)
        if len(first) == len(self.key) and not self._in_range(scope, [first]):
            raise PermanentError(f"from_key {scope.from_key!r} is after to_key {scope.to_key!r}. Swap them.")


def _follows_changes(scope: Scope) -> bool:
    return scope.after is not None or scope.is_window


def _range_splits(keys: KeySet, split_count: Callable[[int], int]) -> list[Split]:
    rows = keys.count()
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


def _with_names(schema: Field, relation: Relation, path: Path) -> Field:
    """The schema, with the names that each `by` gives today listed beside the wildcard."""
    for name, child in relation.children.items():
        here = path if getattr(relation, "value", None) else (*path, name)
        schema = _with_names(schema, child, (*here, ANY_NAME) if child.by else here)
        if child.by:
            is_named = f"{child.by.sql} IS NOT NULL"
            query = sql(
                f"SELECT DISTINCT {child.by.select} FROM {child.origin.sql}", where(child.filter, is_named)
            )
            rows = child.db.rows(sql(query, child.db.limit(MOST_NAMES + 1)), planning=True)
            if len(rows) > MOST_NAMES:
                with child.blamed():
                    raise too_many_names(child)
            for (value,) in rows:
                schema = schema.with_field((*here, child.by.to_text(value)), schema.find((*here, ANY_NAME)))
    return schema
