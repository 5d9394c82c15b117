"""The rejects to show beside a run."""

from dataclasses import dataclass
from typing import Literal

from rowferry.airflow.page.background_queries import Answer
from rowferry.airflow.page.engines import ask
from rowferry.airflow.page.job_view import JobView
from rowferry.airflow.page.runs import RunView, SplitView
from rowferry.inspect.reject_groups import RejectGroup, grouped, rejects_by_reason
from rowferry.model.stats import Rejection


@dataclass(frozen=True)
class Rejects:
    groups: list[RejectGroup]
    # The groups cover all of the run's rejects, the first few of them, or all stored rejects.
    origin: Literal["run", "sample", "store"]
    # The run whose generation the rejects were read from. None for the live generation.
    run_id: str | None = None
    is_awaited: bool = False

    @property
    def count(self) -> int:
        return sum(group.count for group in self.groups)


def rejects_of(job: JobView, run: RunView | None, splits: list[SplitView]) -> Rejects:
    # `verify` tries the splits' rejects again, so a published run's own count is the last word.
    counted = [run.outcome.total] if run and run.outcome else [split.stats for split in splits]
    rejected = sum(stats.rejected for stats in counted)
    samples = [sample for stats in counted for sample in stats.samples.get("rejected", ())]
    own = grouped(Rejection(*sample.partition(": ")[::2]) for sample in samples)
    plan = run.plan if run else None
    # A split that stops a rebuild for its rejects starts over, and keeps no count of them.
    is_stopped = bool(run and plan and plan.builds_anew and any(split.state == "failed" for split in splits))
    if 0 < rejected <= len(samples) and not is_stopped:
        return Rejects(own, "run")
    of_run = plan if rejected or is_stopped else None
    answer: Answer[list[RejectGroup]] = Answer()
    if job.index and (of_run or job.rejects) and not job.answer.error:
        answer = ask(job.index, rejects_by_reason, of_run.generation if of_run else None).answer()
    if answer.value:
        return Rejects(answer.value, "store", run.id if run and of_run else None, answer.is_awaited)
    return Rejects(own, "sample" if rejected else "run", is_awaited=answer.is_awaited)
