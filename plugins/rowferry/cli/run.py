"""`rowferry run`, `promote` and `rollback`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import progress

from rowferry.cli import metrics, output
from rowferry.cli.jobs import open_job
from rowferry.core.context import JobContext
from rowferry.core.task_messages import total_of
from rowferry.core.wording import counts
from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.job.params import RunParams
from rowferry.job.targets import SearchTargetSpec
from rowferry.model.modes import SWITCHES, Mode
from rowferry.run.checks.audit import AuditError
from rowferry.run.failures import store_failure
from rowferry.run.local.gc_tuning import seldom_collecting
from rowferry.run.local.processes import Watcher
from rowferry.run.local.runner import Steps, run_here
from rowferry.sources.base import Split
from rowferry.state.records import Outcome


def run_job(include: Include, name: str, params: RunParams, as_json: bool) -> None:
    with open_job(include, name) as ctx, seldom_collecting():
        has_alias, keeps_rejects = bool(ctx.aliased), bool(ctx.updatable)
        try:
            outcome = _run(ctx, params)
        except AuditError as error:
            if as_json:
                output.say_json(
                    {"mode": Mode.AUDIT, "generation": error.generation, "total": error.total.in_full()}
                )
            raise
    if as_json:
        output.say_json(outcome.in_full())
        return
    _show(ctx.name, outcome)
    has_moved = has_alias and outcome.mode in (Mode.REBUILD, *SWITCHES) and not outcome.is_held
    if has_moved and isinstance(target := ctx.job.target, SearchTargetSpec):
        output.say(f"The alias '{target.name}' now leads to {outcome.generation}.")
    if outcome.total.rejected and keeps_rejects:
        output.say(f"`rowferry rejects {ctx.name}` lists the rejects by reason.")


def _run(ctx: JobContext, params: RunParams) -> Outcome:
    steps = Steps()
    try:
        with _showing_progress() as watcher:
            outcome = run_here(ctx, params, watcher, may_fork=True, steps=steps)
    except Exception as error:
        store_failure(ctx, params, error, has_plan=bool(steps.plan))
        if steps.plan and steps.results is not None and isinstance(error, PermanentError):
            metrics.emit_counts(ctx.name, steps.plan.mode.value, total_of(steps.results))
        raise
    metrics.emit_counts(ctx.name, outcome.mode.value, outcome.total)
    return outcome


@contextmanager
def _showing_progress() -> Iterator[Watcher | None]:
    if output.err.is_terminal:
        with _Bar() as bar:
            yield bar.watch
    else:
        # A log file gets a line every few seconds in place of the bar.
        logging.getLogger("rowferry.run.loading.progress").addFilter(_is_progress)
        logging.getLogger("rowferry.run.loading.progress").setLevel(logging.INFO)
        yield None


def _is_progress(record: logging.LogRecord) -> bool:
    return record.funcName != "log_outcome"


class _Bar(progress.Progress):
    """A progress bar without a refresh thread, since no thread may run while the splits' processes fork."""

    def __init__(self) -> None:
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.completed:,.0f} rows"),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=output.err,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def watch(self, splits: Sequence[Split], read: Sequence[int]) -> None:
        if not self.task_ids:
            self.add_task("", total=sum(split.rows for split in splits) or None)
        begun = f"Split {max(1, sum(map(bool, read)))} of {len(splits)}"
        self.update(self.task_ids[0], completed=sum(read), description=begun, refresh=True)


def _show(name: str, outcome: Outcome) -> None:
    counted = "" if outcome.stale else f": {counts(outcome.total)}"
    output.say(f"{name}: {outcome.mode} done in {outcome.seconds:.1f} s{counted}.", "bold green")
    if paused := outcome.total.throttled_seconds:
        output.say(f"  Its splits paused for {paused:.1f} s in all, to spare the database.", "yellow")
    for sample in outcome.total.samples.get("rejected", ()):
        output.say(f"  Rejected {sample}", "yellow")
