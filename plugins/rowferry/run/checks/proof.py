"""The proof: which ids have a row but no document, and which a document but no row. It uses no paging."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

from rowferry.core.compare import FingerprintSet
from rowferry.core.context import JobContext
from rowferry.core.deferred import Deferred
from rowferry.core.documents import build_ids, every_id, keys_of, without_rows
from rowferry.core.guard import refuse_undoing
from rowferry.core.reject_limits import REJECTS_PAST_THE_LIMIT, check_rejects
from rowferry.core.task_messages import Plan
from rowferry.core.wording import counted
from rowferry.errors import PermanentError, TransientError, with_retries
from rowferry.model.scopes import AllKeys, KeyRange, Scope
from rowferry.model.stats import Stats
from rowferry.sources.base import Lookup
from rowferry.state.rejects import Rejects
from rowferry.targets.base import Comparable
from rowferry.util.id_set import IdSet, digest_of

log = logging.getLogger(__name__)

# A row that comes and goes may be missed by a lookup and seen by a listing, but not this often.
_MAX_TRIES = 3


class IdDiff(NamedTuple):
    """How the ids of a source's rows and of a target's documents differ."""

    missing: IdSet
    orphans: IdSet
    # Ids that two shards yield, or that hold only a part or an outdated form of a document.
    to_recheck: IdSet
    # Every id that the target listed, if every key was compared.
    listed: IdSet | None = None
    # Ids whose fingerprints are not those in the row-hash cache.
    mismatched: IdSet | None = None


class Proof:
    """Delivers what is missing, and hands what may have to be deleted to `deferred`."""

    def __init__(
        self,
        ctx: JobContext,
        plan: Plan,
        generation: str,
        source: Lookup,
        target: Comparable,
        rejects: Rejects,
        deferred: Deferred,
        total: Stats,
    ) -> None:
        self._ctx, self._source, self._target, self._rejects = ctx, source, target, rejects
        # A switch proves all ids, so that it brings back no row whose deletion its sync can't see.
        self._plan, self._scope = plan, AllKeys() if plan.is_switch else plan.scope
        self._generation = generation
        self._deferred = deferred
        self._total = total

    def prove(self, dropped_digest: int, cached: FingerprintSet | None) -> None:
        total, diff = self._total, diff_ids(self._ctx, self._scope, self._generation, cached)
        # What the splits would have found, had they asked the index.
        for ids in self._without_rejects(diff.mismatched).chunks() if diff.mismatched else ():
            found = self._deferred.mend(ids).stats
            total.unchanged = max(0, total.unchanged - found.written - found.rejected)
        missing = self._without_rejects(diff.missing - diff.to_recheck if diff.to_recheck else diff.missing)
        if digest_of(missing) != dropped_digest:
            delivered = self._deliver(missing)
            _refuse_unreachable(self._ctx, self._source, missing)
            if delivered and (listed := diff.listed) is not None:
                self._target.refresh(self._generation)
                if self._target.count(self._generation) < len(listed) + delivered:
                    with_retries(lambda: self._prove_again(listed, diff.missing))
        if total.mended:
            log.warning(
                "Delivered %s that the splits had not: rows were added during the run, a table was "
                "reloaded, or something deleted documents.",
                counted(total.mended, "row"),
            )
        if diff.orphans and diff.listed is not None:
            refuse_undoing(self._plan, total.written, len(diff.listed), len(diff.orphans))
        self._deferred.waiting.update(diff.orphans.chunks())
        self._deferred.waiting.update(diff.to_recheck.chunks())

    def _without_rejects(self, to_recheck: IdSet) -> IdSet:
        """Leave out the rejects, which are retried separately."""
        return IdSet({*ids} - self._rejects.among(ids) for ids in to_recheck.chunks())

    def _deliver(self, missing: IdSet) -> int:
        """Mend the ids, and return how many of them have a document now."""
        delivered = 0
        for ids in missing.chunks():
            found = self._deferred.mend(ids).stats
            self._total.mended += found.written
            delivered += found.written + found.unchanged
        return delivered

    def _prove_again(self, listed: IdSet, missing_before: IdSet) -> None:
        """Check a count that is too low: fail if the index loses documents, but not for deleted rows."""
        missing = self._without_rejects(diff_ids(self._ctx, self._scope, self._generation).missing)
        lost = missing - (missing - listed - missing_before)
        if count := self._deliver(lost):
            raise TransientError(
                f"Searches do not find {counted(count, 'document')} that the engine acknowledged, such "
                f"as {next(iter(lost))!r}. Look for an ingest pipeline or update chain that drops "
                "documents or ignores commits, and for a filter on the alias."
            )


def diff_ids(ctx: JobContext, scope: Scope, generation: str, cached: FingerprintSet | None = None) -> IdDiff:
    """List the ids of the source and of the target, and compare them.

    On a busy database the differences include rows that came or went meanwhile, which `mend` sorts out.
    """
    assert ctx.comparable_pair
    source, target, aliased = *ctx.comparable_pair, ctx.aliased
    if isinstance(scope, KeyRange):
        held_there = _held_in(ctx, source, target, scope, generation)
        return IdDiff(IdSet(), IdSet(without_rows(ctx, ids) for ids in held_there), IdSet())
    if not isinstance(scope, AllKeys):
        return IdDiff(IdSet(), IdSet(), IdSet())

    def held() -> tuple[IdSet, IdSet | None]:
        target.refresh(generation)
        if aliased:
            aliased.refuse_misplaced(generation)
        if cached is None or not aliased:
            return IdSet(target.delivered_ids(generation)), None
        ids, fingerprints = IdSet(), FingerprintSet()
        for found in aliased.scan_fingerprints(generation):
            ids.add(found)
            fingerprints.add(found)
        return ids, IdSet(cached.differences(fingerprints)[0])

    with ThreadPoolExecutor(1) as pool:
        listing = pool.submit(with_retries, held)
        rows, (documents, mismatched) = every_id(ctx), listing.result()
    source.recheck()
    to_recheck = with_retries(lambda: IdSet(target.residual_ids(generation)))
    to_recheck.add(rows.repeated() if source.may_repeat_keys() else ())
    missing, orphans = rows.differences(documents)
    if vanished := with_retries(lambda: IdSet(target.vanished_ids())):
        missing.update((vanished - orphans).chunks())
        documents = documents - vanished
    return IdDiff(missing, orphans, to_recheck, documents, mismatched)


def repeated_ids(ctx: JobContext, *, is_strict: bool) -> list[str]:
    """Return the ids that two shards yield, which no page can show.

    Fail if they are far more than max_rejects, or with `is_strict` any more.
    """
    if not (ctx.lookup and ctx.target.has_ids and ctx.lookup.may_repeat_keys()):
        return []
    limit = ctx.job.max_rejects + REJECTS_PAST_THE_LIMIT
    repeated = list(islice(every_id(ctx).repeated(), limit + 1))
    if len(repeated) > (ctx.job.max_rejects if is_strict else limit):
        stats = Stats()
        for built in build_ids(ctx, repeated):
            stats.count_rejects(built.batch.rejects)
        check_rejects(ctx, stats)
    return repeated


def _refuse_unreachable(ctx: JobContext, source: Lookup, listed: IdSet) -> None:
    """Fail if a listed row can't be found by its key, since `mend` would take it for a deleted one."""
    for _ in range(_MAX_TRIES):
        if not (unfound := IdSet(without_rows(ctx, ids) for ids in listed.chunks())):
            return
        if not (listed := unfound - (unfound - every_id(ctx))):
            # Either those rows were deleted meanwhile, or their keys are never given twice.
            source.refuse_unstable_key()
            return
    raise PermanentError(
        f"The source lists the key {next(iter(listed))!r}, but finds no row when it is asked for that key. "
        "Choose a `key` whose values stay the same, and equal themselves."
    )


def _held_in(
    ctx: JobContext, source: Lookup, target: Comparable, scope: KeyRange, generation: str
) -> Iterator[list[str]]:
    """List the job's documents that lie in the range."""
    target.refresh(generation)
    if (possible := source.possible_keys(scope, most=target.count(generation))) is not None:
        for keys in possible:
            yield list(target.owned_among(generation, list(map(ctx.ids.encode, keys))))
        return
    for ids in with_retries(
        lambda: IdSet(chain(target.delivered_ids(generation), target.residual_ids(generation)))
    ).chunks():
        yield list(map(ctx.ids.encode, source.within(scope, keys_of(ctx, ids))))
