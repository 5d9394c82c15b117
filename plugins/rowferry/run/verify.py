"""Step 3: prove the target against the source, mend what that finds, and let the guard judge removals."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from rowferry.core.guard import check_blanking, check_rejects, check_shrink
from rowferry.core.mend import Mender
from rowferry.core.messages import Plan, SplitResult, Verdict
from rowferry.core.route import Route
from rowferry.core.wording import counted, summary
from rowferry.errors import PermanentError, TransientError, patiently
from rowferry.id_set import IdSet, digest_of
from rowferry.modes import Mode
from rowferry.run.audit import Auditor, refuse_differences
from rowferry.run.current import on_current
from rowferry.run.proof import Gaps, find_gaps, refuse_unreachable
from rowferry.run.recall import noted_seals
from rowferry.run.walk import mend_pages, read
from rowferry.scopes import AllKeys
from rowferry.sources.base import LapseError
from rowferry.state.records import Generation
from rowferry.tally import Tally
from rowferry.targets.base import Updatable

log = logging.getLogger(__name__)


def verify(route: Route, plan: Plan, results: Sequence[SplitResult]) -> Verdict:
    by_number = {result.number: result for result in results if result.token == plan.token}
    if missing := [number for number in range(plan.splits) if number not in by_number]:
        raise PermanentError(
            f"{len(missing)} splits have not finished under this plan, the first being number {missing[0]}. "
            "Clear those load tasks, or start a new run."
        )
    splits = [by_number[number] for number in range(plan.splits)]

    def verify_in(generation: Generation | None) -> Verdict:
        verdict = Verdict(plan.token, Tally(), splits, generation.name if generation else "")
        for result in splits:
            verdict.total.add_briefly(result.tally)
        if generation and plan.mode is Mode.AUDIT:
            _finish_audit(route, plan, generation, verdict.total)
        elif generation:
            verdict.total = _Verifier(route, plan, generation.name, verdict.total).verify(splits)
        return verdict

    if plan.mode is Mode.ROLLBACK:
        return Verdict(plan.token, Tally(), splits, plan.generation)
    return on_current(route, plan, verify_in)


def _finish_audit(route: Route, plan: Plan, generation: Generation, total: Tally) -> None:
    auditor, gaps = Auditor(route, generation), find_gaps(route, plan.scope, generation.name)
    for ids in gaps.orphans.chunks():
        total.add(auditor.judge(set(ids)))
    # The splits have counted the missing rows that they saw, and their excuses.
    for ids in () if total.missing else gaps.missing.chunks():
        total.count("missing", auditor.unexcused(set(ids)))
    log.info("Audit: %s.", summary(total))
    refuse_differences(total)


class _Verifier:
    def __init__(self, route: Route, plan: Plan, generation: str, total: Tally) -> None:
        self._route = route
        # What the splits have sent need not be sent again.
        self._plan = replace(plan, mode=Mode.RECONCILE) if plan.in_place else plan
        self._generation = generation
        self._total = total
        # Ids that the splits left for the guard, and any others that need a second look.
        self._doubts = IdSet([total.waiting_ids])

    def verify(self, splits: Sequence[SplitResult]) -> Tally:
        route = self._route
        has_notes = route.index and any(split.tally.pages_noted for split in splits)
        memos = route.index.memos(self._generation) if route.index and has_notes else None
        noted = noted_seals(memos, splits) if memos else None
        if (memos and noted is None) or not (self._has_all_leads(splits) and self._retry_rejects()):
            self._walk_again()
        if route.comparable_ends:
            self._prove(noted)
            self._resolve_doubts()
        if memos and noted is not None:
            memos.keep_only(self._plan.token)
        route.target.confirm(self._generation, self._total)
        if route.index:
            route.index.refresh(self._generation)
            count = self._total.held = route.index.count(self._generation)
        # Only now: a bad row holds back no other row, and no deletion.
        check_rejects(route, self._total)
        if route.index:
            if self._plan.builds_anew:
                check_shrink(self._plan, self._plan.guarded_documents - count, count)
                route.index.replicate(self._generation)
            log.info("Verified: %s holds %s.", self._generation, counted(count, "document"))
        return self._total

    def _has_all_leads(self, splits: Sequence[SplitResult]) -> bool:
        total, written_to = self._total, {split.generation for split in splits}
        if self._plan.builds_anew or not self._route.index:
            written_to.discard(None)
        else:
            written_to.add(self._plan.generation)
        waiting = total.deletions_waiting + total.blankings_waiting
        return written_to <= {self._generation} and waiting <= len(total.waiting_ids)

    def _retry_rejects(self) -> bool:
        """Too many would fail the run, but a person may have mended them. False if not all are known."""
        route, total = self._route, self._total
        if total.rejected <= route.job.max_rejects or not (route.lookup and route.target.has_ids):
            return True
        unnamed = total.rejected - len(total.rejected_ids)
        again = self._mender().mend(total.rejected_ids)
        total.forget_rejects()
        self._take(again)
        total.rejected += unnamed
        return not unnamed or again.rejected > route.job.max_rejects

    def _walk_again(self) -> None:
        route = self._route
        if not route.target.has_ids:
            raise PermanentError("Some splits were skipped. Clear the load tasks, or start a new run.")
        log.info("The run's keys are visited again, for %s.", self._generation)
        # The doubts stay: a row that was deleted since its split ran may not be visited again.
        written, self._total = self._total.written, Tally()

        def acknowledge(_: object, tally: Tally) -> None:
            self._doubts.add(tally.waiting_ids)
            self._total.add_briefly(tally)

        def walk() -> None:
            for split in route.source.survey(self._plan.scope, lambda _: 1).splits:
                mend_pages(self._mender(), read(route, self._plan, split, None), acknowledge)

        try:
            walk()
        except LapseError as lapse:
            log.warning("Every key is visited, since %s.", lapse)
            self._plan = replace(self._plan, scope=AllKeys())
            walk()
        total = self._total
        already = min(written, total.unchanged)
        total.written, total.unchanged = total.written + already, total.unchanged - already

    def _prove(self, noted: IdSet | None) -> None:
        route, plan, total = self._route, self._plan, self._total
        assert route.index
        ledger = route.index.ledger(self._generation)
        gaps = find_gaps(route, plan.scope, self._generation, noted)
        if gaps.surprises is not None:
            self._mend_surprises(gaps.surprises)
        missing = self._unexcused(gaps)
        if digest_of(missing) != total.dropped_digest:
            delivered = self._deliver(missing)
            refuse_unreachable(route, missing)
            if delivered and gaps.listed is not None:
                route.index.refresh(self._generation)
                if route.index.count(self._generation) < len(gaps.listed) + delivered:
                    self._prove_again(gaps)
        if total.mended:
            log.warning(
                "Delivered %s that the splits had not: rows were added during the run, a table was "
                "reloaded, or something deleted documents.",
                counted(total.mended, "row"),
            )
        for ids in gaps.orphans.chunks():
            self._doubts.add(ids)
        if route.guest and plan.visits_all:
            for ids in route.guest.strays():
                self._doubts.add(ids)
        # Two splits may have stored their rejects at the same moment.
        self._doubts.add({*total.rejected_ids} - ledger.rejected_among(total.rejected_ids))
        # This run did not reject these, so their rows are gone.
        for ids in ledger.rejected_by_others(plan.token) if plan.visits_all else ():
            self._doubts.add(ids)

    def _mend_surprises(self, surprises: IdSet) -> None:
        """What the splits would have found, had they asked the index. Rejects have their own second look."""
        assert self._route.index
        mender, ledger = self._mender(), self._route.index.ledger(self._generation)
        for ids in surprises.chunks():
            found = mender.mend(list({*ids} - ledger.rejected_among(ids)))
            self._total.unchanged = max(0, self._total.unchanged - found.written - found.rejected)
            self._take(found)

    def _unexcused(self, gaps: Gaps) -> IdSet:
        assert self._route.index
        ledger = self._route.index.ledger(self._generation)
        return IdSet({*ids} - ledger.rejected_among(ids) for ids in gaps.missing.chunks())

    def _deliver(self, missing: IdSet) -> int:
        """Gives how many of them have a document now."""
        mender, delivered = self._mender(), 0
        for ids in missing.chunks():
            found = mender.mend(ids)
            found.mended = found.written
            delivered += found.written + found.unchanged
            self._take(found)
        return delivered

    def _prove_again(self, first: Gaps) -> None:
        """The count does not add up. Either rows were deleted meanwhile, or the index loses documents."""

        def attempt() -> None:
            assert first.listed is not None
            missing = self._unexcused(find_gaps(self._route, self._plan.scope, self._generation))
            lost = missing - (missing - first.listed - first.missing)
            if count := self._deliver(lost):
                raise TransientError(
                    f"Searches do not find {counted(count, 'document')} that the engine acknowledged, such "
                    f"as {next(iter(lost))!r}. Look for an ingest pipeline or update chain that drops "
                    "documents or ignores commits, and for a filter on the alias."
                )

        patiently(attempt)

    def _resolve_doubts(self) -> None:
        route, plan = self._route, self._plan
        assert route.index
        doubts, self._doubts, waiting = self._doubts, IdSet(), Tally()
        mender = self._mender()
        for ids in doubts.chunks():
            found = mender.mend(ids)
            waiting.add_briefly(found)
            self._take(found)
        check_blanking(plan, waiting)
        if deletions := waiting.deletions_waiting:
            route.index.refresh(self._generation)
            check_shrink(plan, deletions, route.index.count(self._generation) - deletions)
            self._expect_fewer(deletions)
        mender = self._mender(may_remove=True)
        for ids in self._doubts.chunks():
            found = mender.mend(ids)
            self._total.add_briefly(found.effects())

    def _expect_fewer(self, deletions: int) -> None:
        """Or other runs would take these deletions for damage, above all if this one fails."""
        target, generation = self._route.target, self._route.target.find(self._generation)
        if generation and (position := generation.position) and isinstance(target, Updatable):
            fewer = replace(position, at_least=position.at_least - deletions, token=f"{self._plan.token}-")
            target.store_position(self._generation, fewer)

    def _take(self, found: Tally) -> None:
        self._doubts.add(found.waiting_ids)
        if counted_before := {*found.rejected_ids} & {*self._total.rejected_ids}:
            self._total.revise(counted_before, Tally())
        self._total.add_briefly(found.effects())

    def _mender(self, *, may_remove: bool = False) -> Mender:
        return Mender(self._route, self._plan, self._generation, may_remove=may_remove)
