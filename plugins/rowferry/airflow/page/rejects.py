"""The rejects to show beside a run."""

from dataclasses import dataclass
from typing import Literal

from rowferry.airflow.page.engines import ask
from rowferry.airflow.page.jobs import JobView
from rowferry.airflow.page.runs import RunView, SplitView
from rowferry.run.reasons import RejectGroup, grouped, rejects_by_reason
from rowferry.tally import Reject


@dataclass(frozen=True)
class Rejects:
    groups: list[RejectGroup]
    # All of the run's own, the first few of each split, or those that no run has delivered since.
    origin: Literal["run", "sample", "ledger"]

    @property
    def count(self) -> int:
        return sum(group.count for group in self.groups)


def rejects_of(job: JobView, run: RunView | None, splits: list[SplitView]) -> Rejects:
    rejected = sum(split.tally.rejected for split in splits)
    samples = [sample for split in splits for sample in split.tally.samples.get("rejected", ())]
    own = grouped(Reject(*sample.partition(": ")[::2]) for sample in samples)
    if 0 < rejected <= len(samples):
        return Rejects(own, "run")
    if job.index and (rejected or job.rejects):
        generation = run.plan.generation if rejected and run and run.plan else None
        if groups := ask(job.index, rejects_by_reason, generation).answer().value:
            return Rejects(groups, "ledger")
    return Rejects(own, "sample" if rejected else "run")
