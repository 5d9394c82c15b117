"""The guard against mass loss, and the baseline that it measures from.

The baseline is what the last successful run left. It is stored with the position, so neither a refused run
nor a follower that deletes a little at a time can lower it. The floor (`Position.at_least`) is the lowest
count of documents that is not taken for someone else's deletions.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.ownership import could_give
from rowferry.core.task_messages import Baseline, Plan
from rowferry.core.wording import counted
from rowferry.errors import PermanentError
from rowferry.model.stats import Stats
from rowferry.sources.base import ReadPlan
from rowferry.state.records import Generation, Position

FEW_DOCUMENTS = 100


class GuardError(PermanentError):
    """The guard refuses. Nothing has been removed or blanked."""


class Loss(NamedTuple):
    """What readers would lose. Only documents that exist, and would really change, count."""

    removed: int = 0
    # Of those, the ones that `Guard.excused` counts. They matter only by how many documents remain.
    excused: int = 0
    # Documents that would lose a child's value because its table is empty.
    blanked: int = 0
    emptied_children: frozenset[str] = frozenset()


class Guard:
    """Refuses to remove or blank too much of a generation."""

    def __init__(self, ctx: JobContext, plan: Plan, generation: str, at_least: int | None = None) -> None:
        """`at_least` is a follower's known minimum count of documents. It has lowered the floor already."""
        self._ctx = ctx
        self._plan = plan
        self._generation = generation
        self._at_least = at_least
        self._who = "This run" if at_least is None else "The follower"
        # What `take_over` adopts from an earlier loader, beside the job's own documents.
        self.adopted = 0

    def approve(self, loss: Loss) -> None:
        """Raise GuardError if the loss is too large, or else lower the floor for it."""
        before = self._plan.baseline.documents
        if before and loss.blanked > max_loss(before):
            raise GuardError(
                f"The table of {' and '.join(sorted(loss.emptied_children))} has no rows any more. "
                f"{self._who} would blank that in {counted(loss.blanked, 'document')}, so it did in none. "
                f"Check the table. {_if_right(self._plan)}"
            )
        if not loss.removed:
            return
        if self._at_least is not None:
            self._reload_baseline()
        may_be_refused = self._refusal(loss, (self._at_least or 0) - loss.removed)
        if may_be_refused:
            count = self._count() + self.adopted
            if refusal := self._refusal(
                loss, count - loss.removed, count if self._may_be_smaller() else None
            ):
                raise refusal
        if self._at_least is None:
            self.lower_floor(loss.removed)

    def excused(self, ids: Collection[str]) -> int:
        """Count the ids that the job no longer gives, or that readers have lost before a switch.

        New ids may have taken the place of the former.
        """
        ctx, plan = self._ctx, self._plan
        given = [id for id in ids if could_give(ctx, id)]
        if given and plan.leaves and ctx.generational and ctx.comparable:
            live = ctx.generational.find(plan.leaves)
            given = [*ctx.comparable.owned_among(live.name, given)] if live and ctx.answers(live) else []
        return len(ids) - len(given)

    def check_expected_loss(self, removed: int, remaining: int) -> None:
        """Raise GuardError if such a loss would be refused."""
        if removed > 0 and (refusal := self._refusal(Loss(removed), remaining)):
            raise refusal

    def lower_floor(self, removed: int) -> None:
        """Lower the stored minimum count before deleting, so that other runs do not report a loss."""
        target, live = self._ctx.updatable, removed and self._ctx.target.live()
        if target and live and live.name == self._generation and (position := live.position):
            fewer = max(0, position.at_least - removed)
            # The new token makes a follower reload its baseline.
            target.store_position(live.name, replace(position, at_least=fewer, token=f"{self._plan.token}-"))

    def _may_be_smaller(self) -> bool:
        """Tell whether readers are about to move to another definition, which may give fewer documents."""
        ctx, leaves = self._ctx, self._plan.leaves
        if not (leaves and ctx.generational):
            return False
        live = ctx.generational.find(leaves)
        return not (live and ctx.definition.fits(live.state.definition))

    def _reload_baseline(self) -> None:
        """Drop a follower's counts if another run has stored a position, as a run does before it deletes."""
        known, live = self._plan.before and self._plan.before.position, self._ctx.target.live()
        if known and live and (position := live.position) and position.token != known.token:
            baseline = replace(self._plan.baseline, documents=position.documents or 0)
            self._plan, self._at_least = replace(self._plan, baseline=baseline), 0

    def _refusal(self, loss: Loss, remaining: int, at_most: int | None = None) -> GuardError | None:
        baseline = self._plan.baseline
        before = baseline.documents and baseline.documents + (self.adopted if baseline.is_of_a_run else 0)
        before = min(before, at_most or before)
        # A follower may have removed others since, a few at a time.
        lost = max(loss.removed - loss.excused, before - remaining)
        if not before or (remaining > 0 and lost <= max_loss(before)):
            return None
        earlier = f" ({lost - loss.removed:,} are gone already)" if lost > loss.removed else ""
        whose = (
            "the last successful run left" if baseline.is_of_a_run and not self.adopted else "the target held"
        )
        return GuardError(
            f"{self._who} would remove {counted(loss.removed, 'document')}, of the {before:,} that {whose}"
            f"{earlier}, so it removed none. Check the source. {_if_right(self._plan)}"
        )

    def _count(self) -> int:
        target = self._ctx.comparable
        assert target
        target.soft_commit(self._generation)
        return target.count(self._generation)


def _if_right(plan: Plan) -> str:
    """Name every parameter that the next run needs, since a refused run uses none of them up."""
    needed = {
        "take_over": plan.takes_over,
        "source_moved": plan.source_moved,
        "hold": plan.holds,
        "allow_shrink": True,
    }
    again: dict[str, object] = {"mode": plan.mode} if plan.is_switch else {}
    again |= {name: True for name in needed if needed[name]}
    return f"If that is right, run again with {json.dumps(again)}."


def refuse_undoing(plan: Plan, written: int, held: int, without_rows: int) -> None:
    """Fail a run whose final comparison of keys would remove most of what its own splits wrote."""
    own = without_rows - max(0, held - written)
    # Where others write too, `own` is only an estimate. One or two rows may go during any run.
    if own > max(written / 2, 2 if plan.builds_anew else FEW_DOCUMENTS):
        raise GuardError(
            f"This run wrote {counted(written, 'document')}, and now finds no row for {own:,} of them. If "
            "the `key` differs each time that it is read, choose one whose values stay the same. If those "
            "rows were deleted meanwhile, start a new run."
        )


def max_loss(documents: int) -> float:
    """Return how many of these documents one run may remove or blank."""
    return max(documents / 2, FEW_DOCUMENTS)


def baseline_of(
    ctx: JobContext, before: Generation | None, read_plan: ReadPlan, *, takes_over: bool = False
) -> Baseline:
    """Return what the guard protects in a run that starts from this generation."""
    if not (before and ctx.comparable):
        return Baseline()
    position, found = before.position, before.state.found
    if position and position.documents is not None:
        baseline = Baseline(position.documents)
    elif found:
        baseline = Baseline(found.own + (found.unowned if takes_over else 0), is_of_a_run=False)
    else:
        baseline = Baseline(ctx.comparable.count(before.name) if before.is_readable else 0)
    # A run of few rows can't blank many, and need not ask whether a child is empty.
    if read_plan.fans_out or read_plan.rows + (position.rejects if position else 0) > max_loss(
        baseline.documents
    ):
        filled = position.filled_children if position else None
        is_same = ctx.definition.fits(before.state.definition)
        baseline.children = [] if filled is None and not is_same else filled
    return baseline


def no_higher_than(baseline: Baseline, live: Generation | None) -> Baseline:
    """Lower another generation's baseline to the live one's, which a run may have been allowed to shrink."""
    known = live.position.documents if live and live.position else None
    return baseline if known is None else replace(baseline, documents=min(baseline.documents, known))


def after_visiting_all(position: Position, documents: int | None, total: Stats, floor: int) -> Position:
    """Set the baseline to what is there now."""
    return replace(
        position, documents=documents, filled_children=sorted(total.filled_children), at_least=floor
    )


def with_floor_lowered(stored: Position, plan: Plan, total: Stats) -> Position:
    """Lower the floor again for this run's deletions.

    Another run may have counted, and raised the floor again, after this one lowered it to delete.
    """
    planned = plan.before and plan.before.position
    if not (planned and total.deleted):
        return stored
    return replace(stored, at_least=min(stored.at_least, max(0, planned.at_least - total.deleted)))


def after_sync(position: Position, stored: Position, total: Stats) -> Position:
    """Keep the new count, but do not lower the floor: a sync can't tell what else removed documents."""
    floor = max(stored.at_least, position.at_least)
    return replace(position, filled_children=_with_filled(stored, total), at_least=floor)


def after_backfill(stored: Position, documents: int | None, total: Stats) -> Position:
    """Only lower the baseline: a run that the guard refused may have added documents just before.

    It stays at the `documents` that are there, so that a repeated `publish` does not lower it twice.
    """
    before = stored.documents
    return replace(stored, documents=before and max(before - total.deleted, min(before, documents or 0)))


def after_following(stored: Position, documents: int | None, total: Stats) -> Position:
    """Only raise the baseline: a mass delete may come a little at a time."""
    before = stored.documents or 0
    return replace(
        stored,
        documents=None if documents is None else max(before, documents),
        filled_children=_with_filled(stored, total),
        at_least=min(stored.at_least, floor_of(before, allows_deletions=True)),
    )


def floor_of(documents: int, allows_deletions: bool) -> int:
    """Return the lowest count that is not taken for someone else's deletions."""
    return min(documents, max(1, int(documents - max_loss(documents)))) if allows_deletions else documents


def _with_filled(stored: Position, total: Stats) -> list[str] | None:
    return (
        None if stored.filled_children is None else sorted({*stored.filled_children, *total.filled_children})
    )
