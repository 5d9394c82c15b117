"""The timestamp change feed: turns a time window into splits and keys, and lists what polling misses."""

from collections.abc import Callable, Iterator
from typing import Any

from rowferry.job.sources import RelationSpec, SqlSourceSpec
from rowferry.model.keys import Key
from rowferry.model.scopes import TimeWindow
from rowferry.sources.base import Split
from rowferry.sources.sql.changes.polling import range_scan
from rowferry.sources.sql.changes.polling.changed_keys import Window, changed_keys
from rowferry.sources.sql.reading.keyset import KeySet
from rowferry.sources.sql.reading.splits import range_splits
from rowferry.sources.sql.relations.keyed import Keyed
from rowferry.sources.sql.relations.relation import RelationContext

CHANGED_KEYS_AT_ONCE = 100_000
# Follows the bounds of a split that finds its changed keys by a range scan. Stored with the split.
_RANGE_SCAN = "walks"


class TimestampFeed:
    def __init__(self, context: RelationContext, root: Keyed, times: TimeWindow) -> None:
        self._context = context
        self._root = root
        self._window = Window(times.since, times.until, context.zone)

    def keys(self) -> KeySet:
        return changed_keys(self._context, self._root, self._window)

    def splits(self, split_count: Callable[[int], int]) -> list[Split]:
        """Return one split, or several if range scans are cheaper.

        Without a range scan, any share of the changed keys costs the server as much as all of them.
        """
        keys = self.keys()
        rows = keys.count()
        if rows <= CHANGED_KEYS_AT_ONCE or not range_scan.is_cheaper(self._root, rows):
            return range_splits(keys, rows, lambda _: 1)
        splits = range_splits(range_scan.keys(self._root, self._window), rows, split_count)
        return [Split(split.label, split.rows, [*split.bounds, _RANGE_SCAN]) for split in splits]

    def batches(self, bounds: Any, cursor: Any) -> Iterator[list[Key]]:
        """Yield a split's keys in order. The cursor is the last key that was visited."""
        lower, upper = cursor or bounds[0], bounds[1]
        key_set = range_scan.keys(self._root, self._window) if _RANGE_SCAN in bounds else self.keys()
        while keys := key_set.first(CHANGED_KEYS_AT_ONCE, lower, upper):
            yield keys
            if len(keys) < CHANGED_KEYS_AT_ONCE:
                break
            lower = keys[-1]


def unseen_by_clocks(spec: RelationSpec) -> list[str]:
    """Describe the changes that polling can't see, in a relation and its children on the same connection."""
    is_source, family = isinstance(spec, SqlSourceSpec), list(spec.local_family())
    unseen = [f"rows deleted from {spec.label}"] if is_source else []
    if children := [each.label for each in family[is_source:] if each.updated_at]:
        unseen.append(f"rows of {', '.join(dict.fromkeys(children))} that are deleted or moved")
    if clockless := [each.label for each in family if not each.updated_at]:
        unseen.append(f"any change in {', '.join(dict.fromkeys(clockless))} (no `updated_at`)")
    has_queries = isinstance(spec, SqlSourceSpec) and spec.changed
    return [f"{each}, unless `changed` finds it" for each in unseen] if has_queries else unseen
