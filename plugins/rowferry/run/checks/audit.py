"""The audit: compare as `mend` does, but write nothing.

A difference counts only if it lasts, and no sync is about to mend it.
"""

import logging
import time
from collections import Counter
from collections.abc import Collection

from rowferry.core.compare import compare
from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage, build_ids, keys_of, without_rows
from rowferry.core.ownership import left_without_rows, report_leftovers
from rowferry.core.task_messages import Plan
from rowferry.core.wording import summary
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.model.scopes import Changes
from rowferry.model.stats import AuditStats
from rowferry.run.checks.proof import diff_ids
from rowferry.sources.base import GapError
from rowferry.state.records import Generation
from rowferry.targets.base import Difference

log = logging.getLogger(__name__)

# The most whole documents that one split fetches, to name the fields that differ.
MAX_DIFFS = 50
MAX_NAMED_FIELDS = 20


class Auditor:
    def __init__(self, ctx: JobContext, generation: Generation) -> None:
        assert ctx.comparable_pair
        self._ctx = ctx
        self._source, self._target = ctx.comparable_pair
        self._generation = generation.name
        position = generation.position and generation.position.source
        self._next_sync = Changes(position) if position and Mode.SYNC in ctx.modes else None
        follower = generation.position and generation.position.follower
        # The guard would refuse the next sync's deletions too.
        self._holds_deletions = bool(follower and follower.held)
        self._diffs_left = MAX_DIFFS

    def audit(self, built: BuiltPage) -> AuditStats:
        began, stats = time.monotonic(), AuditStats()
        stats.add(built.stats)
        to_recheck = compare(self._ctx, self._generation, built.batch)
        stats.add(self.judge(to_recheck))
        stats.unchanged = sum(id not in to_recheck for id in built.batch.ids)
        stats.target_seconds = time.monotonic() - began
        return stats

    def judge(self, to_recheck: Collection[str]) -> AuditStats:
        """Recheck the ids that seemed to differ, and count each under its finding."""
        stats, findings = AuditStats(), self._findings(to_recheck)
        for finding in ("known_rejects", "waiting", *Difference):
            stats.count(finding, (id for id in findings if findings[id] == finding))
        self._name_fields([id for id in findings if findings[id] is Difference.STALE], stats)
        return stats

    def unexcused(self, to_recheck: Collection[str]) -> list[str]:
        """Return the ids that still differ, and are neither rejects nor about to be synced."""
        return [id for id, finding in self._findings(to_recheck).items() if isinstance(finding, Difference)]

    def _findings(self, to_recheck: Collection[str]) -> dict[str, str]:
        """Return, for each id that still differs, the kind of difference or else its excuse."""
        found: dict[str, str] = {}
        for built in build_ids(self._ctx, list(to_recheck)):
            differences = compare(self._ctx, self._generation, built.batch)
            found |= {id: kind for id, kind in differences.items() if id in to_recheck}
        rejects = self._ctx.rejects(self._generation)
        known = rejects.among(list(found)) if rejects else set()
        # Asked last, so that it sees every change that the recheck saw.
        waiting = self._waiting([id for id in found if id not in known or found[id] is Difference.EXTRA])
        if self._holds_deletions:
            waiting = {id for id in waiting if found.get(id) is not Difference.EXTRA}
        return found | dict.fromkeys(known, "known_rejects") | dict.fromkeys(waiting, "waiting")

    def _name_fields(self, stale: list[str], stats: AuditStats) -> None:
        if not (ids := stale[: self._diffs_left]):
            return
        self._diffs_left -= len(ids)
        counts: Counter[str] = Counter()
        for built in build_ids(self._ctx, ids):
            schema = self._ctx.pipeline.built_schema
            for id, names in self._target.changed_fields(self._generation, schema, built.batch).items():
                counts.update(names)
                stats.count("diffed", [f"{id} in {', '.join(names) or 'no stored field'}"])
        stats.stale_fields = dict(counts)

    def _waiting(self, ids: list[str]) -> set[str]:
        """Return the ids that the next sync will visit."""
        if not (ids and self._next_sync):
            return set()
        try:
            return set(
                map(self._ctx.ids.encode, self._source.within(self._next_sync, keys_of(self._ctx, ids)))
            )
        except GapError:
            return set()


def finish_audit(ctx: JobContext, plan: Plan, generation: Generation, total: AuditStats) -> None:
    """Add what no split can see, and fail if anything differs."""
    auditor, diff = Auditor(ctx, generation), diff_ids(ctx, plan.scope, generation.name)
    for ids in diff.orphans.chunks():
        total.add(auditor.judge(set(ids)))
    for ids in diff.to_recheck.chunks():
        gone = without_rows(ctx, ids)
        total.count("extra", gone)
        total.add(auditor.judge({*ids} & {*plan.repeated_ids} - {*gone}))
    # The splits have counted the missing rows that they saw, and their excuses.
    for ids in () if total.missing else diff.missing.chunks():
        total.count("missing", auditor.unexcused(set(ids)))
    if plan.visits_all:
        report_leftovers(ctx, left_without_rows(ctx), total)
    log.info("Audit: %s.", summary(total))
    _refuse_differences(total)


def _refuse_differences(total: AuditStats) -> None:
    findings = [
        f"{count:,} {difference} (such as {', '.join(total.samples[difference])})"
        for difference, count in zip(Difference, (total.missing, total.stale, total.extra), strict=True)
        if count
    ]
    if findings:
        raise PermanentError(
            f"The audit found documents that differ from their rows: {'; '.join(findings)}. "
            f'{_fields_in_words(total)}Run with {{"mode": "reconcile"}} to mend them.'
        )


def _fields_in_words(total: AuditStats) -> str:
    if not total.diffed:
        return ""
    words = f"Stale documents differ as follows: {'; '.join(total.samples['diffed'])}. "
    if total.diffed > 1 and (common := Counter(total.stale_fields).most_common(MAX_NAMED_FIELDS)):
        listed = ", ".join(f"{name} in {count:,}" for name, count in common)
        words += f"Of {total.diffed:,} that were compared: {listed}. "
    return words
