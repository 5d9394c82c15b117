"""A table with a log of changed keys, and the source that reads it as the SQL source reads MySQL."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property

from rowferry.model.keys import ANY_TEXT, INTEGER_TEXT, KeyPart
from rowferry.model.modes import Mode
from rowferry.model.schema import Field, Kind
from rowferry.model.scopes import AllKeys, Changes, KeyList, KeyRange
from rowferry.sources.base import GapError, Page, ReadPlan, Split, TablesChangedError
from rowferry.sources.tail import Delta, Point
from tests.support.memory.server import Server, reads

# In the log, a stretch that can't be read.
GAP = None


class Database(Server):
    """Its key is `id`, an unsigned integer until it is made a text."""

    def __init__(self, *columns):
        self.columns = {"id": Kind.LONG} | dict.fromkeys(columns, Kind.KEYWORD)
        # By the key's text.
        self.rows = {}
        self.log = []
        # By where it begins in the log, a transaction's end and whether it fans out. Other keys stand alone.
        self.transactions = {}
        self.tails = []

    @contextmanager
    def transaction(self, *, fans_out=False):
        """Make one commit of the changes. One that fans out stands for a change of what the rows share."""
        start = len(self.log)
        yield
        if len(self.log) > start:
            self.transactions[start] = len(self.log), fans_out

    def put(self, key, **values):
        self.rows[key] = values
        self._log(key)

    def delete(self, key):
        if self.rows.pop(key, None):
            self._log(key)

    def lose_log(self):
        self.log = [GAP] * len(self.log)
        self._log(GAP)

    def alter(self, column, kind=Kind.KEYWORD):
        """Add a column, whose default is its name, or change one's type."""
        self.columns = self.columns | {column: kind}
        self._log(GAP)

    @property
    def has_text_key(self):
        return self.columns["id"] is not Kind.LONG

    def _log(self, entry):
        self.log.append(entry)
        for tail in self.tails:
            tail.wake()


class MemoryTail:
    """A large transaction is a range of the log, which may get lost. A fan-out holds its keys."""

    sees_all = True
    has_dependency_tags = False

    def __init__(self, server, after, wake):
        self.server, self.wake = server, wake
        self.unseen, self.untraced = [], []
        self._at = after.position and after.position["log"]
        self._columns = server.columns
        server.tails.append(self)

    @reads
    def take(self, few, on_tags):
        as_of, log = datetime.now(UTC), list(self.server.log)
        delta = Delta(Point({"log": len(log)}, as_of), is_stale=self._columns is not self.server.columns)
        at, self._at = self._at, len(log)
        if at is None or GAP in log[at:]:
            delta.gap = "the log has a gap"
        while at is not None and at < len(log):
            end, fans_out = self.server.transactions.get(at, (at + 1, False))
            keys = [(key,) for key in log[at:end] if key is not GAP]
            if len(keys) <= few:
                delta.keys += keys
            else:
                delta.bulk.append(keys if fans_out else range(at, end))
                delta.weight += len(keys) * fans_out
            at = end
        return delta

    def close(self):
        self.server.tails = [tail for tail in self.server.tails if tail is not self]


class MemorySource:
    """It knows one form of `where`: column = 'text'."""

    modes = frozenset(Mode)

    def __init__(self, server, spec):
        self.server = server
        self._spec = spec
        self._where = re.findall(r"(\w+) = '(\w+)'", spec.where or "")

    @cached_property
    def _columns(self):
        return self._columns_now

    @property
    def _columns_now(self):
        columns, pinned = self.server.columns, self._spec.pinned
        return {name: kind for name, kind in columns.items() if pinned is None or name in pinned}

    @property
    def schema(self):
        return Field(Kind.OBJECT, {name: Field(kind) for name, kind in self._columns.items()})

    @property
    def key(self):
        return [KeyPart("id", INTEGER_TEXT if self._is_numbered else ANY_TEXT)]

    def definition(self):
        return {"where": self._spec.where, "columns": self._columns, "key": self._columns["id"]}

    def column_names(self):
        return {"source": list(self._columns)}

    def key_names(self):
        return ["id"]

    @reads
    def read_plan(self, scope, split_count):
        end = len(self.server.log)
        if isinstance(scope, Changes):
            after = scope.after["log"]
            rows = len(self._logged(after, end))
            splits = [Split(f"log to {end}", rows, [after, end])] if rows else []
        else:
            keys = self._keys(scope)
            size = max(1, -(-len(keys) // split_count(len(keys))))
            cuts = [None, *keys[size - 1 : -1 : size], None]
            splits = [Split(f"to {cuts[at + 1]}", size, cuts[at : at + 2]) for at in range(len(cuts) - 1)]
        return ReadPlan(splits, {"log": end}, self.schema, fans_out=isinstance(scope, Changes))

    def pages(self, scope, split, cursor, page_size):
        after, until = split.bounds[0] if cursor is None else cursor, split.bounds[1]
        read = self._log_page if isinstance(scope, Changes) else self._range_page
        while page := read(scope, after, until, page_size):
            yield page
            after = page.cursor

    def describe(self):
        _ = self._columns

    def tail(self, after, pool, wake):
        return MemoryTail(self.server, after, wake)

    def bulk_between(self, after, until):
        return [range(after["log"], until["log"])]

    @reads
    def bulk_keys(self, part):
        is_range = isinstance(part, range)
        return iter([[(key,) for key in self._logged(part.start, part.stop)] if is_range else part])

    def with_later_watermark(self, position, other):
        return position

    @reads
    def fetch(self, keys):
        return iter([self._page(sorted(key for (key,) in keys))] if keys else [])

    @reads
    def existing(self, keys):
        return {key for key in keys if self._has(key[0])}

    @reads
    def has_row(self, key):
        return key[0] in self.server.rows

    def could_give(self, key):
        return not self._is_numbered or bool(re.fullmatch("0|[1-9][0-9]*", key[0]))

    def given_key(self, given):
        return (given,)

    def first_pages(self, first_size, page_size):
        return self.pages(AllKeys(), Split("all", 0, [None, None]), None, page_size)

    def sampled_schema(self):
        return self.schema

    @reads
    def within(self, scope, keys):
        if isinstance(scope, Changes):
            logged = self._logged(scope.after["log"], None)
            return {key for key in keys if key[0] in logged}
        return {key for key in keys if self._is_in(scope, key[0])}

    @reads
    def every_key(self):
        return iter([[(key,) for key in self.server.rows if self._has(key)]])

    def may_repeat_keys(self):
        return False

    def possible_keys(self, scope, most):
        return None

    def is_empty(self, child):
        return False

    def refuse_unstable_key(self):
        """Its keys are stored."""

    @reads
    def recheck(self):
        if self._columns != self._columns_now:
            raise TablesChangedError("The table was altered.")

    def check(self):
        pass

    def find_tagged_with(self, find):
        pass

    def close(self):
        pass

    @property
    def _is_numbered(self):
        return self._columns["id"] is Kind.LONG

    @reads
    def _log_page(self, scope, after, until, size):
        end = min(after + size, until)
        return self._page(list(dict.fromkeys(self._logged(after, end))), end) if after < until else None

    @reads
    def _range_page(self, scope, after, until, size):
        keys = [key for key in self._keys(scope) if key != after and self._is_between(after, key, until)]
        return self._page(keys[:size], keys[:size][-1]) if keys else None

    def _page(self, keys, cursor=None):
        found = list(filter(self._has, keys))
        gone = [(key,) for key in keys if key not in found]
        return Page(list(map(self._record, found)), [(key,) for key in found], cursor, gone)

    def _record(self, key):
        row = self.server.rows[key] | {"id": self._typed(key)}
        return {name: row.get(name, name) for name in self._columns}

    def _logged(self, after, until):
        if GAP in (keys := self.server.log[after:until]):
            raise GapError("the log has a gap")
        return keys

    def _keys(self, scope):
        keys = {*scope.keys} if isinstance(scope, KeyList) else filter(self._has, self.server.rows)
        return sorted((key for key in keys if self._is_in(scope, key)), key=self._typed)

    def _has(self, key):
        row = self.server.rows.get(key)
        return bool(row) and self.could_give((key,)) and all(row[name] == text for name, text in self._where)

    def _is_in(self, scope, key):
        if not self.could_give((key,)):
            return False
        if isinstance(scope, KeyRange):
            return self._is_between(scope.first, key, scope.last)
        return key in scope.keys if isinstance(scope, KeyList) else True

    def _is_between(self, first, key, last):
        bounded = [self._typed(each) for each in (first, key, last) if each is not None]
        return bounded == sorted(bounded)

    def _typed(self, key):
        return int(key) if self._is_numbered else key
