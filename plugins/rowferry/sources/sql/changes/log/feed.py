"""A log's change feed: turns a log range into splits, and a split into the keys to mend.

It yields keys and never values, so reading a range again is harmless.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec

from rowferry.errors import PermanentError
from rowferry.model.keys import Key
from rowferry.model.scopes import Changes
from rowferry.sources.base import FindTagged, GapError, KeyBatch, ReadPlan, Split
from rowferry.sources.sql.changes.dependencies.affected_keys import (
    ChangedValues,
    KeyResolver,
    UntracedChanges,
)
from rowferry.sources.sql.changes.dependencies.connection_watches import ConnectionWatches
from rowferry.sources.sql.changes.dependencies.watches import Watches
from rowferry.sources.sql.changes.log.base import ChangeLog
from rowferry.sources.sql.changes.log.types import Committed, LogGapError, Position, RowChanges, Wanted
from rowferry.sources.sql.dialects.table import Table

# The most values that wait in memory, and the most keys that are remembered so as not to repeat them.
VALUES_IN_A_BATCH = 20_000
REMEMBERED_KEYS = 100_000
# Splits are cut at commits that lie about this many rows apart.
ROWS_BETWEEN_CUTS = 1000
MAX_SPLIT_POINTS = 4000
# Fewer rows than this are never worth a reconcile.
FEW_ROWS = 100_000
# A split names the shards that its range touched, if fewer than this, so that its task opens no other.
MAX_NAMED_TREES = 64

TABLES_CHANGED = "a table that the job reads was altered, truncated or replaced, or is published otherwise"


class Offset(msgspec.Struct, omit_defaults=True):
    """The stored position of a job that reads a log."""

    # A position of the log, or its stored form.
    log: Any
    # The watermark of `updated_at` and `changed`.
    time: datetime
    watches: str
    # A hash of the stored routines that the job calls. Empty if there are none, or they are not known.
    routines: str = ""
    # The log's `table_versions`.
    tables: str = ""

    @classmethod
    def of(cls, scope: Changes, log_key: str) -> "Offset":
        """Read a stored position. `log_key` is the job file's key that turns the log on."""
        if not isinstance(scope.after, dict):
            raise GapError(f"`{log_key}` was turned on")
        return msgspec.convert(scope.after, cls)


class LogFeed:
    """The change feed of all table trees on one connection, which share one read of the log."""

    def __init__(
        self,
        open_log: Callable[[Wanted], ChangeLog],
        trees: Sequence[Watches],
        find_tagged: FindTagged | None,
        log_key: str,
    ) -> None:
        """`find_tagged` is None for a target that is no index, and so has no reconcile."""
        self._trees = trees
        self._log_key = log_key
        self._is_for_an_index = find_tagged is not None
        self.watches = ConnectionWatches(trees)
        self.log = open_log(self.watches.wanted)
        self.resolver = KeyResolver({tree.prefix: tree.root for tree in trees}, trees[0].tagger, find_tagged)
        self.untraced_changes = UntracedChanges()
        # For an audit: the start and end of the range read so far, and the keys in it.
        self._audited: tuple[Position, Position, set[Key]] | None = None

    def advice(self) -> list[str]:
        """Return advice on settings and indexes. Raise if the log can't be used at all."""
        if problems := self.log.problems():
            raise PermanentError("\n  ".join([f"{self.log.title} can't be used yet.", *problems]))
        return self.log.advice() + self.watches.advice

    def begin(self, read_plan: ReadPlan) -> None:
        """Put the log's end into the plan. Call it before reading rows, so that no change is missed."""
        time = datetime.fromisoformat(read_plan.position)
        now = Offset(
            self.log.end(), time, self.watches.digest, self.watches.routines, self.log.table_versions()
        )
        read_plan.position, read_plan.unseen = msgspec.to_builtins(now), self.watches.unseen
        read_plan.has_dependency_tags = self.watches.has_dependency_tags
        instead = "" if self._is_for_an_index else "; this target has no reconcile, and gets a rebuild"
        read_plan.untraced = [line + instead for line in self.watches.untraced]

    def offset_of(self, scope: Changes) -> Offset:
        """Return the stored offset, with a position of this log's type."""
        offset = Offset.of(scope, self._log_key)
        offset.log = self._position(offset.log)
        return offset

    def stored(self, scope: Changes) -> Offset:
        """Return the stored offset. Raise GapError if it was taken with other watches, routines or tables."""
        offset = self.offset_of(scope)
        if offset.watches != self.watches.digest:
            raise GapError("the tables or columns to watch have changed")
        if offset.routines not in ("", self.watches.routines):
            raise GapError("a stored routine or a column's default that the job uses was defined anew")
        if offset.tables != self.log.table_versions():
            raise GapError(TABLES_CHANGED)
        return offset

    def splits(self, read_plan: ReadPlan, scope: Changes, split_count: Callable[[int], int]) -> list[Split]:
        """Cut the range from the stored offset to the plan's into splits with about equal row counts."""
        after, until = self.stored(scope).log, self.offset_of(Changes(read_plan.position)).log
        # Discard the untraced changes of an earlier range, which have been dealt with.
        self.untraced_changes.take(has_dropped=False)
        read_plan.fans_out = True
        points, tables = self._split_points(after, until)
        if not (rows := points[-1][0]):
            return []
        splits: list[Split] = []
        share, start, done = rows / split_count(rows), after, 0
        for passed, position in points:
            if position is until or (passed < rows and passed >= share * (len(splits) + 1)):
                splits.append(_split(start, position, passed - done, until))
                start, done = position, passed
        numbers = [at for at, tree in enumerate(self._trees) if not tables.isdisjoint(tree.wanted)]
        for split in splits if len(numbers) < min(len(self._trees), MAX_NAMED_TREES) else ():
            split.bounds["trees"] = numbers
        return splits

    def batches(self, bounds: Any, cursor: Any) -> Iterator[KeyBatch]:
        """Yield a split's keys. Each batch's cursor is the last commit whose keys have all been yielded."""
        after, until = map(self._position, (cursor or bounds["after"], bounds["until"]))
        checked = self._position(bounds["checked"]) if "checked" in bounds else None
        for keys, passed in self._keys(after, until, checked):
            yield keys, msgspec.to_builtins(passed)

    def pending(self, scope: Changes) -> set[Key]:
        """Return the keys that the next sync will visit."""
        start, end = self.stored(scope).log, self.log.end()
        _, reached, found = (
            self._audited if self._audited and self._audited[0] == start else (0, start, set())
        )
        for some, _ in self._keys(reached, end):
            found.update(some)
        if reason := self.untraced_changes.take(has_dropped=False):
            raise GapError(reason)
        self._audited = start, end, found
        return found

    def release(self) -> None:
        self.log.release()

    def close(self) -> None:
        self.log.close()

    def _position(self, stored: Any) -> Position:
        try:
            return msgspec.convert(stored, self.log.position_type)
        except msgspec.ValidationError:
            raise GapError("the stored position is of another kind of log") from None

    def _keys(
        self, after: Position, until: Position, checked: Position | None = None
    ) -> Iterator[tuple[list[Key], Position]]:
        """Yield a range's keys in batches, each with a position before which no key is left to come."""
        changed_values, done, passed = ChangedValues(self.watches, self.untraced_changes), after, after
        # The whole range is visible already, so one visit of a key covers all its changes.
        seen: set[Key] = set()
        with _raising_gap_error():
            for item in self.log.read(after, until, self.watches.wanted, checked):
                if isinstance(item, Committed):
                    passed = item.position
                else:
                    changed_values.add(item)
                if passed is until or len(changed_values) >= VALUES_IN_A_BATCH:
                    waiting: list[Key] = []
                    for keys in without_repeats(self.resolver.keys_of(changed_values.take()), seen):
                        if len(waiting) >= VALUES_IN_A_BATCH:
                            yield waiting, done
                            waiting = []
                        waiting += keys
                    yield waiting, (done := passed)

    def _split_points(
        self, after: Position, until: Position
    ) -> tuple[list[tuple[int, Position]], set[Table]]:
        """Return commits to split at, each with the number of rows before it, and the changed tables.

        This first pass also finds any gap.
        """
        tables: set[Table] = set()
        points: list[tuple[int, Position]] = []
        changed_values, rows, apart, limit = (
            ChangedValues(self.watches, self.untraced_changes),
            0,
            ROWS_BETWEEN_CUTS,
            FEW_ROWS,
        )
        with _raising_gap_error():
            for item in self.log.read(after, until, self.watches.wanted):
                if isinstance(item, RowChanges):
                    changed_values.add(item)
                    if self.untraced_changes.untraced:
                        raise GapError(self.untraced_changes.take(has_dropped=False))
                    tables.add(item.table)
                    rows += max(len(item.before), len(item.after)) if changed_values.values else 0
                    changed_values.values.clear()
                elif rows >= (points[-1][0] if points else 0) + apart and item.position is not until:
                    points.append((rows, item.position))
                    if len(points) > MAX_SPLIT_POINTS:
                        points, apart = points[1::2], apart * 2
                if rows > limit and self._is_for_an_index and rows > (limit := self._reconcile_threshold):
                    raise GapError(f"the log holds over {limit:,} changed rows, so that is cheaper")
        return [*points, (rows, until)], tables

    @cached_property
    def _reconcile_threshold(self) -> int:
        """Return the number of changed rows above which a reconcile is cheaper than a sync.

        A reconcile reads each row once, and a sync twice, the second time to see whether it has moved.
        """
        return max(FEW_ROWS, sum(tree.root.keys().count() for tree in self._trees) // 2)


def _split(after: Position, until: Position, rows: int, checked: Position) -> Split:
    label = f"log ({after.label}, {until.label}]"
    return Split(label, rows, msgspec.to_builtins({"after": after, "until": until, "checked": checked}))


def without_repeats(chunks: Iterator[list[Key]], seen: set[Key]) -> Iterator[list[Key]]:
    for keys in chunks:
        if len(seen) > REMEMBERED_KEYS:
            seen.clear()
        yield [key for key in dict.fromkeys(keys) if key not in seen]
        seen.update(keys)


@contextmanager
def _raising_gap_error() -> Iterator[None]:
    try:
        yield
    except LogGapError as error:
        raise GapError(str(error)) from None
