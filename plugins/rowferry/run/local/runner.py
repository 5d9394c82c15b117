"""The four steps on this machine, without Airflow."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from rowferry.core.context import JobContext
from rowferry.core.task_messages import Plan, Run, SplitResult
from rowferry.errors import RowferryError
from rowferry.job.model import Job
from rowferry.job.params import RunParams
from rowferry.model.scopes import Changes
from rowferry.model.stats import Stats
from rowferry.run.generations.abandoned import prune
from rowferry.run.load import load
from rowferry.run.loading.checkpoint import MemoryStore
from rowferry.run.local import run_lock
from rowferry.run.local.processes import Watcher, load_side_by_side
from rowferry.run.plan import plan
from rowferry.run.publish import publish
from rowferry.run.verify import verify
from rowferry.sources.base import Split
from rowferry.state.records import Outcome

_FEW_ROWS = 2000


@dataclass
class Steps:
    """What a run's steps have given so far, for a caller that must know how far a failed run came."""

    plan: Plan | None = None
    results: list[SplitResult] | None = None


def run_here(
    ctx: JobContext,
    params: RunParams,
    watcher: Watcher | None = None,
    *,
    may_fork: bool = False,
    steps: Steps | None = None,
) -> Outcome:
    # A local model uses every core by itself, and its threads do not survive a fork.
    if not may_fork or any(step.embed and step.embed.model for step in ctx.job.transform):
        _one_split_at_a_time(ctx)
    with run_lock.local_run() as run_id:
        return _run(ctx, params, Run(run_id), watcher, steps or Steps())


def _one_split_at_a_time(ctx: JobContext) -> None:
    """Limit the job to one split at a time, which may then use the whole of max_rows_per_second."""
    tasks = ctx.job.airflow.tasks | {"max_active_tis_per_dagrun": 1}
    ctx.job = ctx.job.model_copy(update={"airflow": ctx.job.airflow.model_copy(update={"tasks": tasks})})


def _run(ctx: JobContext, params: RunParams, run: Run, watcher: Watcher | None, steps: Steps) -> Outcome:
    planned, splits = plan(ctx, params, run)
    steps.plan = planned
    load_all = load_side_by_side if _repays_processes(ctx.job, planned, splits) else _load_in_turn
    try:
        steps.results = results = load_all(ctx, planned, splits, watcher)
        return publish(ctx, planned, verify(ctx, planned, results), run)
    except BaseException:
        # Nothing can resume this run, so its generation is of no use.
        if planned.builds_anew:
            with contextlib.suppress(RowferryError):
                prune(ctx, run)
        raise


def _repays_processes(job: Job, planned: Plan, splits: Sequence[Split]) -> bool:
    """Tell whether to load side by side. Each process, and then this one, must describe the source anew."""
    if min(len(splits), job.parallel_splits) < 2:
        return False
    # A sync has a split for the log and one for polling, however few their rows. A limit on the rate is
    # shared out among them.
    is_automatic = isinstance(planned.scope, Changes) and job.splits == "auto" and not job.max_rows_per_second
    return not (is_automatic and all(0 < split.rows <= _FEW_ROWS for split in splits) and len(splits) == 2)


def _load_in_turn(
    ctx: JobContext, planned: Plan, splits: Sequence[Split], watcher: Watcher | None
) -> list[SplitResult]:
    results: list[SplitResult] = []
    read = [0] * len(splits)

    def report_progress(stats: Stats) -> None:
        read[len(results)] = stats.read
        if watcher:
            watcher(splits, read)

    for number, split in enumerate(splits):
        results.append(load(ctx, planned, number, split, MemoryStore(), report_progress if watcher else None))
    return results
