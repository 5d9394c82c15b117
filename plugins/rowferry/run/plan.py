"""Step 1: check both ends, pick the mode, prepare the target, and cut the work into splits."""

import logging
import math
import secrets
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice

from msgspec.structs import replace

from rowferry.core.feedback import refuse_own_source
from rowferry.errors import PermanentError, patiently
from rowferry.job.model import Job
from rowferry.job.params import RunParams
from rowferry.modes import Mode
from rowferry.run import recall
from rowferry.run.choice import choose, refuse_unsupported
from rowferry.run.guards import check_shrink, most_to_lose
from rowferry.run.id_set import IDS_IN_A_CHUNK
from rowferry.run.messages import Plan, Run
from rowferry.run.positions import is_of_another_database
from rowferry.run.proof import refuse_repeated_ids, without_rows
from rowferry.run.pruning import prune
from rowferry.run.review import review_schema
from rowferry.run.route import Route
from rowferry.run.wording import counted
from rowferry.scopes import AllKeys, Scope
from rowferry.sources.base import Split, Survey
from rowferry.state.records import Generation, State
from rowferry.targets.base import MOST_REJECTS_IN_PLACE, Updatable

log = logging.getLogger(__name__)

# Airflow maps a task over 1,024 items at most, by default.
MOST_SPLITS = 1000
# A task takes a second or two to start, which shows on fewer rows; more would balance badly.
SMALLEST_SPLIT, LARGEST_SPLIT = 50_000, 500_000


def plan(route: Route, params: RunParams, run: Run) -> tuple[Plan, list[Split]]:
    started_at = datetime.now(UTC)
    token = f"{started_at:%Y%m%d%H%M%S}-{secrets.token_hex(4)}"
    draft = partial(Plan, token=token, run=run.id, started_at=started_at, allow_shrink=params.allow_shrink)
    draft = partial(draft, whereabouts=route.job.whereabouts)
    if params.mode is Mode.ROLLBACK:
        return _plan_rollback(route, draft), []

    if params.take_over:
        if not route.index:
            raise PermanentError("Only a search target can be taken over. Run without take_over.")
        route.index.take_over()
    check_ends(route)
    if route.index and params.mode is not Mode.AUDIT:
        route.index.restore(route.definition.fits)
    state = new_state(route, token, run.id, started_at)
    if route.guest and not route.target.live() and needs_no_rebuild(route, params):
        route.target.create(route.pipeline.schema, state)
    live = route.target.live()
    before = live or (route.index.last_published() if route.index else None)
    mode, reason, scope, survey = choose(route, params, live, partial(survey_of, route))
    log.info("Job '%s' runs as %s: %s.", route.name, mode, reason)
    if survey.excess and not (before and route.definition.fits(before.state.definition)):
        raise PermanentError(survey.excess)
    for advice in filter(None, [survey.excess, *survey.advice, *review_schema(route, survey)]):
        log.warning("%s", advice)

    rows = survey.rows
    planned = draft(
        mode=mode,
        scope=scope,
        definition=route.definition.digest,
        generation=live.name if live else "",
        position=survey.position,
        unseen=survey.unseen,
        splits=len(survey.splits),
        before=before and replace(before, state=replace(before.state, described={})),
        in_place=bool(route.guest),
    )
    if planned.visits_all:
        refuse_repeated_ids(route)
    if route.index and not params.allow_shrink:
        if before:
            set_guard(route, planned, before, survey)
        if not live:
            planned.guarded_documents = route.index.documents_of_others() or planned.guarded_documents
    if mode is Mode.REBUILD:
        prune(route, run)
        planned.generation = route.target.create(route.pipeline_for(survey.schema).schema, state)
    if planned.visits_all and not planned.builds_anew and mode in (Mode.REBUILD, Mode.RECONCILE):
        _refuse_a_replaced_source(route, planned, rows)
        if live and route.definition.fits(live.state.definition):
            _forget_another_database(route, live)
    planned.recalls = recall.is_worthwhile(route, planned, rows)
    if route.index and survey.has_marks and mode not in (Mode.SYNC, Mode.AUDIT):
        route.index.keep_marks(planned.generation)
    log.info(
        "About %s in %s, for %s.", counted(rows, "row"), counted(planned.splits, "split"), planned.generation
    )
    return planned, survey.splits


def new_state(route: Route, token: str, run_id: str, started_at: datetime) -> State:
    return State(
        owner=route.name,
        definition=route.definition.digest,
        described=route.definition.described,
        created_at=started_at,
        built_by=run_id,
        token=token,
    )


def check_ends(route: Route) -> None:
    """Fail on whatever is wrong with the job or its servers. Changes nothing."""
    route.source.check()
    if route.guest:
        _refuse_unfit_guest(route)
    route.target.check(route.pipeline.schema)
    refuse_own_source(route.source, route.target)
    if route.target.has_ids:
        _ = route.ids


def needs_no_rebuild(route: Route, params: RunParams) -> bool:
    """In place, with no state: comparing every row is enough, and only the very first run sends them all."""
    assert route.index
    if params.take_over or params.mode is Mode.REBUILD:
        return False
    return params.mode is not Mode.AUTO or params.scope != AllKeys() or bool(route.index.last_published())


def _refuse_unfit_guest(route: Route) -> None:
    if not route.lookup:
        raise PermanentError(
            "`in_place` needs a SQL source, which can tell whether a document still has a row. Remove it."
        )
    if route.job.max_rejects > MOST_REJECTS_IN_PLACE:
        raise PermanentError(
            f"`in_place` lists at most {MOST_REJECTS_IN_PLACE:,} rejects. Lower max_rejects."
        )


def survey_of(route: Route, scope: Scope) -> Survey:
    return route.source.survey(scope, partial(split_count, route.job))


def split_count(job: Job, rows: int) -> int:
    if isinstance(job.splits, int):
        if job.splits > MOST_SPLITS:
            log.warning(
                "splits is held at %s, not %s: Airflow's mapping limit is near.", MOST_SPLITS, job.splits
            )
        return min(job.splits, MOST_SPLITS)
    at_once = job.parallel_splits
    # Whole rounds of parallel splits, so that no worker idles while the last one runs.
    rounds = math.ceil(rows / (at_once * LARGEST_SPLIT))
    return max(1, min(rows // SMALLEST_SPLIT, rounds * at_once, MOST_SPLITS))


def set_guard(route: Route, planned: Plan, before: Generation, survey: Survey) -> None:
    if not route.index:
        return
    position = before.position
    if position and position.documents is not None:
        planned.guarded_documents = position.documents
    elif before.is_readable:
        planned.guarded_documents = route.index.count(before.name)
    # A run of few rows can't blank many, and need not ask whether a child is empty.
    if survey.fans_out or survey.rows > most_to_lose(planned.guarded_documents):
        filled = position.filled_children if position else None
        is_same = route.definition.fits(before.state.definition)
        planned.guarded_children = [] if filled is None and not is_same else filled


def _refuse_a_replaced_source(route: Route, planned: Plan, rows: int) -> None:
    """`verify` would refuse too, but only after the new rows were mixed in with the old."""
    index = route.index
    assert index

    def count_orphans() -> int:
        seen = orphans = 0
        listed = chain.from_iterable(index.ids(planned.generation))
        # An engine's page may be long, and each id is looked up in every shard.
        while ids := list(islice(listed, IDS_IN_A_CHUNK)):
            seen, orphans = seen + len(ids), orphans + len(without_rows(route, ids))
            if orphans * 4 < seen:
                return 0  # an ordinary run, which has paid for one page
        return orphans

    if planned.guarded_documents:
        check_shrink(planned, patiently(count_orphans), rows)


def _forget_another_database(route: Route, live: Generation) -> None:
    """If this run fails half-way, no sync from either database may go on from the mixture."""
    if live.position and is_of_another_database(route, live) and isinstance(route.target, Updatable):
        route.target.store_position(live.name, replace(live.position, source=None))


def _plan_rollback(route: Route, draft: partial[Plan]) -> Plan:
    """Needs no source, which may be the very thing that is broken."""
    target = route.target
    refuse_unsupported(Mode.ROLLBACK, target.modes)
    assert route.index
    target.check(None)
    if live := target.live():
        earlier = target.find(live.state.previous) if live.state.previous else None
    else:
        earlier = route.index.last_published()
    if not earlier:
        raise PermanentError("There is no earlier generation to roll back to. Correct the job, and rebuild.")
    log.info("Job '%s' rolls back from %s to %s.", route.name, live.name if live else "nothing", earlier.name)
    return draft(
        mode=Mode.ROLLBACK,
        scope=AllKeys(),
        definition=earlier.state.definition,
        generation=earlier.name,
        position=None,
        splits=0,
        before=None,
        leaves=live.name if live else None,
    )
