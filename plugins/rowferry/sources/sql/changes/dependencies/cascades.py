"""Builds the watches for foreign key cascades, of which MySQL logs only the row that set them off.

There are three ways from that row to the documents, the cheapest first:

1. The logged row itself holds the values that lead to them.
2. After an update, the watched table's rows are still there, and hold its new values.
3. The documents carry a dependency tag of each row whose deletion would reach them.
"""

from collections.abc import Iterable
from dataclasses import replace

from rowferry.sources.sql.changes.dependencies.key_paths import (
    JoinStep,
    KeyPath,
    Lineage,
    QueryLineage,
    TagRule,
    ToKeys,
    ToTagged,
    Trigger,
    Untraceable,
    Watch,
    are_integers,
)
from rowferry.sources.sql.changes.log.types import ANY_TABLE
from rowferry.sources.sql.dialects.catalog import CASCADE, SET_NULL, Catalog, ForeignKey
from rowferry.sources.sql.dialects.table import Table


class Cascades:
    """Collects watches, and adds those for each table whose changes cascade into a watched one."""

    def __init__(self, catalog: Catalog, ignored: frozenset[Table], *, can_tag: bool) -> None:
        self._ignored = ignored
        self._catalog = catalog
        self._can_tag = can_tag
        self.watches: list[Watch] = []
        self.tag_rules: list[TagRule] = []
        # Tables that foreign keys refer to, and that are not there.
        self.missing: list[Table] = []

    def add(self, watch: Watch, root: QueryLineage | None, chain: tuple[Table, ...] = ()) -> None:
        """Add a watch, and watches for the cascades into its table.

        `root` is given where the watched table decides which documents there are.
        """
        if watch in self.watches:
            return
        self.watches.append(watch)
        chain = (*chain, watch.table)
        for key in self._catalog.cascades(watch.table) if watch.table != ANY_TABLE else ():
            if not (trigger := _trigger_of(key, watch.trigger)):
                continue
            if isinstance(watch.path, Untraceable) or self._has_other_labels(key):
                self._add_upstream(key, trigger, _untraceable(key))
                continue
            if key.parent in chain:
                # MySQL refuses an update that would cascade back to a table that it has changed.
                trigger = trigger._replace(columns=())
            elif columns := self._same_values(watch, key):
                self.add(Watch(key.parent, columns, watch.path, trigger), root, chain)
                continue
            elif trigger.columns and key.on_update == CASCADE:
                forward = Watch(
                    key.parent, key.referenced, self._join_back(watch, key), Trigger(key.referenced)
                )
                self.add(forward, root, chain)
                if _are_disjoint(watch.columns, key):
                    trigger = trigger._replace(columns=())
            for part in (Trigger(trigger.columns), Trigger((), trigger.on_delete)):
                if any(part):
                    self._add_tagged(watch, key, part, root, chain)

    def add_hidden(self) -> None:
        """Watch for the cascades that the login can't see whole. Call it last."""
        catalog = self._catalog
        # The list grows meanwhile.
        for watch in (watch for watch in self.watches if watch.table != ANY_TABLE):
            only_deletions = watch.trigger and not watch.trigger.columns
            for key in catalog.foreign_keys(watch.table):
                if key.columns or (only_deletions and key.on_delete != CASCADE):
                    continue
                if catalog.is_missing(key.parent):
                    self.missing.append(key.parent)
                else:
                    self._add_hidden(key, None if key.on_update and not only_deletions else Trigger((), True))

    def _add_hidden(self, key: ForeignKey, trigger: Trigger | None) -> None:
        table, parent = map(self._catalog.spelt, (key.table, key.parent))
        reason = f"the login can't see the whole foreign key that cascades from {parent} to {table}"
        path = Untraceable(reason, f"grant SELECT on {key.table} and {key.parent}")
        if self._catalog.find(key.parent):
            self.add(Watch(key.parent, (), path, trigger), None)
            return
        # Its own foreign keys are hidden too, so the cascade may start anywhere.
        watch = Watch(ANY_TABLE, (), path._replace(hidden=key.parent, ignored=self._ignored), trigger)
        if watch not in self.watches:
            self.watches.append(watch)

    def _add_tagged(
        self,
        watch: Watch,
        key: ForeignKey,
        trigger: Trigger,
        root: QueryLineage | None,
        chain: tuple[Table, ...],
    ) -> None:
        """Trace a cascade by dependency tags, or as untraceable where tags would not find every document."""
        if (
            not self._can_tag
            or _is_loose(watch.path)
            or (root and _may_add_documents(root, watch, key, trigger))
        ):
            self._add_upstream(key, trigger, _untraceable(key))
        elif watch.trigger:
            # Any change of its rows can change the tags.
            self.add(replace(watch, trigger=None), root, chain[:-1])
        else:
            if (rule := TagRule(watch, key)) not in self.tag_rules:
                self.tag_rules.append(rule)
            self._add_upstream(key, trigger, None)

    def _add_upstream(self, key: ForeignKey, trigger: Trigger, path: Untraceable | None) -> None:
        """Watch the key's parent, and every table that cascades into it. Without `path`, tags are used."""
        above = upstream(self._catalog, key)
        if path is None:
            # A row that is given another key or parent changes the tags. It may be deleted before the next
            # sync, and then only the old tags lead to its documents.
            own = key.referenced if key.on_update else ()
            trigger = trigger._replace(columns=(*own, *(c for up in above for c in up.columns)))
        tagged = ToTagged(key.parent, key.referenced, is_intermediate=bool(above))
        watch = Watch(key.parent, key.referenced, path or tagged, trigger)
        if watch not in self.watches:
            self.watches.append(watch)
            for up in above:
                self._add_upstream(
                    up, Trigger(up.referenced if up.on_update else (), bool(up.on_delete)), path
                )

    def _has_other_labels(self, key: ForeignKey) -> bool:
        """Tell whether the key joins ENUMs with different labels, which it matches by position."""
        own = [column.labels for column in self._catalog.columns(key.table, key.columns)]
        return any(own) and own != [c.labels for c in self._catalog.columns(key.parent, key.referenced)]

    def _same_values(self, watch: Watch, key: ForeignKey) -> tuple[str, ...] | None:
        """Return the parent's columns that hold the watched values, if the foreign key has them all."""
        # Text may be spelt otherwise in the two tables, and an id is the exact text.
        if not {*watch.columns} <= {*key.columns} or (
            isinstance(watch.path, ToKeys)
            and not are_integers(*self._catalog.columns(watch.table, watch.columns))
        ):
            return None
        return tuple(key.referenced[key.columns.index(name)] for name in watch.columns)

    def _join_back(self, watch: Watch, key: ForeignKey) -> KeyPath:
        """Return the path from the parent's new values, through the referring rows, to the documents."""
        columns = self._catalog.columns
        return JoinStep(
            self._catalog.origin(key.table).sql,
            columns(key.parent, key.referenced),
            columns(key.table, key.columns),
            columns(key.table, watch.columns),
            watch.path,
        )


def upstream(catalog: Catalog, key: ForeignKey) -> list[ForeignKey]:
    """Return the foreign keys whose cascades can set this one off."""
    return [
        up
        for up in catalog.cascades(key.parent)
        if up.on_delete == CASCADE or not _are_disjoint(key.referenced, up)
    ]


def _untraceable(key: ForeignKey) -> Untraceable:
    return Untraceable(f"a foreign key of {key.table.name} may change rows that the log does not show")


def _is_loose(path: KeyPath) -> bool:
    return isinstance(path, JoinStep) and (path.is_loose or _is_loose(path.next))


def _trigger_of(key: ForeignKey, wanted: Trigger | None) -> Trigger | None:
    """Return the changes in the key's parent that cause a wanted change in the key's table."""
    is_touched = wanted is None or not _are_disjoint(wanted.columns, key)
    deletes = key.on_delete == CASCADE and (wanted is None or wanted.on_delete)
    on_delete = deletes or (key.on_delete == SET_NULL and is_touched)
    columns = key.referenced if key.on_update and is_touched else ()
    return Trigger(columns, on_delete) if columns or on_delete else None


def _may_add_documents(root: QueryLineage, watch: Watch, key: ForeignKey, trigger: Trigger) -> bool:
    """Tell whether the cascade can create a document, which no tag could then find."""
    if (key.on_delete if trigger.on_delete else key.on_update) == SET_NULL:
        return root.may_grow or not _are_disjoint(root.filtered, key)
    return root.may_grow and root.own != Lineage(watch.table, watch.columns, ())


def _are_disjoint(columns: Iterable[str], key: ForeignKey) -> bool:
    return {*columns}.isdisjoint(key.columns)
