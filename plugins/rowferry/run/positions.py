"""The position that a run leaves, and whether the next run can go on from it."""

from msgspec.structs import replace

from rowferry.core.guard import most_to_lose
from rowferry.core.messages import Plan
from rowferry.core.route import Route
from rowferry.core.wording import counted
from rowferry.state.records import Generation, Outcome, Position
from rowferry.tally import Tally


def after_rebuild(route: Route, plan: Plan, total: Tally, outcome: Outcome) -> Position:
    """Also after any other run that visited every key."""
    index = route.index
    documents = index.count(outcome.generation) if index else None
    return Position(
        source=plan.position,
        as_of=plan.started_at,
        origin=route.lookup.origin() if route.lookup else [],
        reconciled_at=plan.started_at,
        documents=documents,
        filled_children=sorted(total.filled_children),
        at_least=_floor(documents or 0, bool(route.job.follow)) if route.lookup else 0,
        rejects=index.ledger(outcome.generation).count_rejects() if index else 0,
        token=plan.token,
        outcome=outcome,
        unseen=plan.unseen,
    )


def after_update(route: Route, plan: Plan, live: Generation, total: Tally, outcome: Outcome) -> Position:
    """Two runs may both read the position and then store theirs. The later store wins, and if it is the
    older position, the next sync only repeats some work."""
    whole = after_rebuild(route, plan, total, outcome)
    if live.position and (follower := live.position.follower) and (route.job.follow or follower.is_recent):
        whole.follower = replace(follower, lapse=None) if plan.visits_all else follower
        whole.at_least = min(whole.at_least, _floor(whole.documents or 0, is_followed=True))
    if plan.visits_all:
        return _with_later_progress(plan, live, whole)
    stored = live.position or replace(whole, source=None, origin=[], outcome=None)
    kept = replace(stored, token=plan.token, rejects=min(stored.rejects, whole.rejects))
    if plan.is_backfill or not _goes_on_from(plan, live):
        # It may follow a run that the guard refused, so it raises nothing that the guard rests on.
        return replace(kept, documents=stored.documents and max(0, stored.documents - total.deleted))
    filled = stored.filled_children
    return replace(
        whole,
        reconciled_at=stored.reconciled_at,
        filled_children=None if filled is None else sorted({*filled, *total.filled_children}),
        # A sync can't tell what else has removed documents, so it must not forget that something did.
        at_least=max(stored.at_least, whole.at_least),
        rejects=whole.rejects if not stored.rejects or _has_ledger(route, live) else stored.rejects,
    )


def after_following(route: Route, live: Generation, reached: Position, total: Tally) -> Position:
    """It raises what the guard protects, and never lowers it: a mass delete may come a little at a time."""
    stored, index = live.position, route.index
    assert stored
    position = replace(stored, source=reached.source, as_of=reached.as_of, unseen=reached.unseen)
    if route.lookup:
        position.origin = route.lookup.origin()
    if index:
        position.documents = max(stored.documents or 0, index.count(live.name))
        position.at_least = min(stored.at_least, _floor(stored.documents or 0, is_followed=True))
        if not stored.rejects or _has_ledger(route, live):
            position.rejects = index.ledger(live.name).count_rejects()
    if stored.filled_children is not None:
        position.filled_children = sorted({*stored.filled_children, *total.filled_children})
    return position


def is_of_another_database(route: Route, live: Generation) -> bool:
    known = live.position.origin if live.position else []
    return bool(known and route.lookup and set(known).isdisjoint(route.lookup.origin()))


def another_database(route: Route) -> str:
    shards = "the shards have changed, or " if route.job.is_sharded else ""
    return f"{shards}the connection now leads to another database"


def why_no_sync_will_do(route: Route, live: Generation) -> str | None:
    if is_of_another_database(route, live):
        return another_database(route)
    if live.position is None or live.position.source is None:
        return "it is not known how far the target has come"
    return losses(route, live)


def losses(route: Route, live: Generation) -> str | None:
    """What something else than Rowferry has removed."""
    index, position = route.index, live.position
    if not (index and position and live.is_readable):
        return None
    if position.at_least and (count := index.count(live.name)) < position.at_least:
        left = max(position.at_least, position.documents or 0)
        return f"{live.name} holds {counted(count, 'document')}, but the last run left {left:,}"
    if position.rejects and not _has_ledger(route, live):
        return "the ledger of rejects is gone"
    return None


def _floor(documents: int, is_followed: bool) -> int:
    """A follower deletes without a word, as far as the guard lets it."""
    return min(documents, max(1, int(documents - most_to_lose(documents)))) if is_followed else documents


def _with_later_progress(plan: Plan, live: Generation, whole: Position) -> Position:
    """A follower has delivered what changed during a reconcile, and need not do so again."""
    stored = live.position
    if stored and stored.follower and stored.as_of > whole.as_of and _goes_on_from(plan, live):
        return replace(whole, source=stored.source, as_of=stored.as_of)
    return whole


def _goes_on_from(plan: Plan, live: Generation) -> bool:
    """Whether the generation still holds all that a sync took for granted.

    1. A sync is planned from position 10.
    2. A rebuild that began at 5 goes live, or a snapshot from 5 is restored.
    3. The sync has delivered 10 to 20. Had it stored 20, no run would deliver 5 to 10.
    """
    planned, stored = plan.before and plan.before.position, live.position
    if not (planned and stored and stored.source is not None and live.name == plan.generation):
        return False
    return stored.as_of >= planned.as_of


def _has_ledger(route: Route, live: Generation) -> bool:
    return bool(route.index and route.index.ledger(live.name).is_there())
