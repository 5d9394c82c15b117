"""Step 1: check both ends, pick the mode, prepare the target, and cut the work into splits."""

import logging
import math
import secrets
from datetime import UTC, datetime
from functools import partial

from rowferry.errors import PermanentError
from rowferry.job.model import Job
from rowferry.job.params import RunParams
from rowferry.modes import Mode, Scope
from rowferry.run.choice import choose_mode, refuse_unsupported
from rowferry.run.messages import Plan, Run
from rowferry.run.pruning import prune
from rowferry.run.report import counted
from rowferry.run.route import Route
from rowferry.sources.base import Split
from rowferry.state import State

log = logging.getLogger(__name__)

# Airflow maps a task over 1,024 items at most, by default.
MOST_SPLITS = 1000
# A task takes a second or two to start, which shows on fewer rows; more would balance badly.
SMALLEST_SPLIT, LARGEST_SPLIT = 50_000, 500_000


def plan(route: Route, params: RunParams, run: Run) -> tuple[Plan, list[Split]]:
    started_at = datetime.now(UTC)
    token = f"{started_at:%Y%m%d%H%M%S}-{secrets.token_hex(4)}"
    draft = partial(Plan, token=token, run=run.id, started_at=started_at, allow_shrink=params.allow_shrink)
    if params.mode is Mode.ROLLBACK:
        return _plan_rollback(route, draft), []

    check_ends(route)
    target, live = route.target, route.target.live()
    mode, reason = choose_mode(route, params, live)
    log.info("Job '%s' runs as %s: %s.", route.name, mode, reason)
    scope = params.scope
    if live and mode is Mode.SYNC and not scope.is_backfill:
        scope = Scope(after=live.state.position)
    survey = route.source.survey(scope, partial(split_count, route.job))
    for advice in survey.advice:
        log.warning("%s", advice)

    if live and mode is not Mode.REBUILD:
        generation = live.name
    else:
        prune(route, run)
        state = State(
            owner=route.name,
            definition=route.definition,
            position=survey.position,
            created_at=started_at,
            reconciled_at=started_at,
            built_by=run.id,
            token=token,
            previous=live.name if live else None,
        )
        generation = target.create(route.pipeline_for(survey.schema).schema, state)
    rows = sum(split.rows for split in survey.splits)
    log.info(
        "About %s in %s, for %s.", counted(rows, "row"), counted(len(survey.splits), "split"), generation
    )
    return draft(
        mode=mode,
        scope=scope,
        definition=route.definition,
        generation=generation,
        position=survey.position,
        splits=len(survey.splits),
        live=live,
        live_count=target.count(live.name) if live else None,
    ), survey.splits


def check_ends(route: Route) -> None:
    """Fail on whatever is wrong with the job or its servers. Changes nothing."""
    route.source.check()
    route.target.check(route.pipeline.schema)
    if route.target.has_ids:
        _ = route.ids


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


def _plan_rollback(route: Route, draft: partial[Plan]) -> Plan:
    """Needs no source, which may be the very thing that is broken."""
    target = route.target
    refuse_unsupported(Mode.ROLLBACK, target.modes)
    target.check(None)
    live = target.live()
    previous = live.state.previous if live else None
    state = target.state(previous) if previous else None
    if not (live and previous and state):
        raise PermanentError("There is no earlier generation to roll back to. Correct the job, and rebuild.")
    log.info("Job '%s' rolls back from %s to %s.", route.name, live.name, previous)
    return draft(
        mode=Mode.ROLLBACK,
        scope=Scope(),
        definition=state.definition,
        generation=previous,
        position=state.position,
        splits=0,
        live=live,
        live_count=target.count(live.name),
    )
