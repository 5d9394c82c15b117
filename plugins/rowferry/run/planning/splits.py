"""How many splits a run gets."""

import logging
import math
from functools import partial

from rowferry.core.bundles import bundled
from rowferry.core.context import JobContext
from rowferry.core.task_messages import MAX_SPLITS, Plan, Run
from rowferry.job.model import Job
from rowferry.model.scopes import Scope
from rowferry.sources.base import ReadPlan, Split

log = logging.getLogger(__name__)

# A task takes a second or two to start, which smaller splits would feel. Larger ones balance badly.
SMALLEST_SPLIT, LARGEST_SPLIT = 50_000, 500_000


def read_plan_of(ctx: JobContext, scope: Scope, limit: int = MAX_SPLITS) -> ReadPlan:
    return ctx.source.read_plan(scope, partial(split_count, ctx.job, limit=limit))


def with_splits(
    ctx: JobContext, draft: partial[Plan], read_plan: ReadPlan, run: Run
) -> tuple[partial[Plan], list[Split]]:
    """Add to a plan what its read plan tells, and return the splits for its tasks."""
    splits = bundled(read_plan.splits, run.max_splits)
    told = partial(
        draft,
        code=ctx.step_code(),
        position=read_plan.position,
        replica_lag=read_plan.replica_lag,
        unseen=read_plan.unseen,
        untraced=read_plan.untraced,
        splits=len(splits),
        has_bundles=len(splits) < len(read_plan.splits),
    )
    return told, splits


def split_count(job: Job, rows: int, limit: int = MAX_SPLITS) -> int:
    if isinstance(job.splits, int):
        if job.splits > limit:
            log.warning("splits is held at %s, not %s: Airflow's mapping limit is near.", limit, job.splits)
        return min(job.splits, limit)
    at_once = job.parallel_splits
    # Whole rounds of parallel splits, so that no worker idles while the last one runs.
    rounds = math.ceil(rows / (at_once * LARGEST_SPLIT))
    return max(1, min(rows // SMALLEST_SPLIT, rounds * at_once, limit))
