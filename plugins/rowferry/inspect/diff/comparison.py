"""Builds the documents of some ids, compares them with the live ones, and counts what differs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rowferry.core.compare import missing_or_stale
from rowferry.core.context import JobContext
from rowferry.core.documents import build_ids
from rowferry.inspect.diff.report import Change, Example, FieldCount, Report
from rowferry.model.batch import Batch
from rowferry.state.records import Generation
from rowferry.targets.base import Diff, FieldDiff

# Names may come from the data.
MAX_FIELDS = 1000


class Comparison:
    """Rows show what is added, changed or rejected, and live documents show what is removed."""

    def __init__(self, ctx: JobContext, live: Generation | None, report: Report, *, is_edited: bool) -> None:
        assert ctx.index
        self._ctx, self._index, self._report = ctx, ctx.index, report
        self._generation = report.generation
        self._is_edited = is_edited
        self._rejects = ctx.rejects(live.name) if live else None
        self._schema = ctx.pipeline.built_schema
        # In place, a fingerprint covers the definition too.
        self._trusts_fingerprints = not ctx.in_place or bool(
            live and ctx.definition.digest == live.state.definition
        )
        self._fields: dict[tuple[str, Change], FieldCount] = {}

    def add_rows(self, weights: Mapping[str, float]) -> list[str]:
        """Compare rows, given by id with how many each stands for. Return the ids that are accounted for."""
        counted: list[str] = []
        for built in build_ids(self._ctx, list(weights)):
            counted += self.add_batch(built.batch.only(weights), weights)
        return counted

    def add_documents(self, ids: Sequence[str], weight: float) -> None:
        """Count those of the live documents that no row gives any more."""
        kept = {id for built in build_ids(self._ctx, ids) for id in replace(built.batch, absent=[]).visited}
        # A search still lists what was deleted a moment ago.
        for id in self._diffs(Batch([], [], absent=[id for id in ids if id not in kept])):
            self._report.removed.add(Example(id), weight)

    def add_batch(self, batch: Batch, weights: Mapping[str, float]) -> list[str]:
        """Do the work of `add_rows` for rows that are built."""
        batch = replace(batch, absent=[])
        report, diffs = self._report, self._diffs(batch)
        differing = {id for id in batch.visited if id not in diffs or diffs[id].fields}
        differing |= {id for id, _ in batch.rejects}
        differing |= self._differing_unseen(batch.only(diffs.keys() - differing), diffs)
        reasons = dict(self._index.unsendable(self._schema, batch.only(differing)))
        known = self._rejects.among(list(differing)) if self._rejects else set()
        for id in differing:
            # An edit may mend a reject, and its rebuild drops a reject's earlier document.
            if id in known and (not self._is_edited or (id in reasons and id not in diffs)):
                report.known_rejects.add(Example(id), weights[id])
            elif id in reasons:
                report.rejected.add(Example(id, reason=reasons[id]), weights[id])
            elif id in diffs:
                report.changed.add(Example(id), weights[id])
                self._add_fields(id, diffs[id].fields, weights[id])
            else:
                report.added.add(Example(id), weights[id])
        return list(batch.visited)

    def _diffs(self, batch: Batch) -> dict[str, Diff]:
        if not (self._generation and batch.visited):
            return {}
        diffs = self._index.diffs(self._generation, self._schema, batch)
        unread = {name for each in diffs.values() for name in each.unread}
        self._report.not_compared = sorted(unread.union(self._report.not_compared))[:MAX_FIELDS]
        return diffs

    def _differing_unseen(self, alike: Batch, diffs: Mapping[str, Diff]) -> set[str]:
        """Return the ids whose fingerprints show a change in a field that the index does not give back."""
        if not (self._generation and self._trusts_fingerprints):
            return set()
        unsure = alike.only({id for id in alike.ids if diffs[id].unread and not diffs[id].is_current})
        return set(missing_or_stale(self._ctx, self._generation, unsure))

    def _add_fields(self, id: str, differences: Sequence[FieldDiff], weight: float) -> None:
        by_name = defaultdict(list)
        for each in differences:
            by_name[each.name].append(each)
        for name, values in by_name.items():
            key = name, _change_of(values)
            if key not in self._fields and len(self._fields) < MAX_FIELDS:
                self._fields[key] = FieldCount(field=name, change=key[1])
                self._report.fields.append(self._fields[key])
            if count := self._fields.get(key):
                count.add(Example(id, values[0].field, values[0].index, values[0].source), weight)


def _change_of(values: Sequence[FieldDiff]) -> Change:
    is_live, is_new = any(v.index is not None for v in values), any(v.source is not None for v in values)
    if is_live:
        return Change.CHANGED if is_new else Change.REMOVED
    return Change.ADDED if is_new else Change.EMBEDDED
