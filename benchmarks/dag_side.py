"""Our side of a pair as Airflow runs it, with its splits in parallel."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.jobs import BenchJob
from benchmarks.pairs import Pair, Timed
from benchmarks.scheduler import Scheduler

FIXED_COST_RUNS = 3


@dataclass
class DagSide:
    scheduler: Scheduler
    job: BenchJob
    fixed_seconds: float
    runs: list[Timed] = field(default_factory=list)

    def run(self) -> None:
        run = self.scheduler.run(self.job, mode="rebuild")
        self.runs.append(Timed(run.seconds, run.peak_mb))

    def in_place_of(self, pair: Pair) -> Pair:
        work = f"The same through the DAG, less its fixed cost of {self.fixed_seconds:.1f} s"
        # A run that is lost in that cost's noise keeps its whole time.
        net = [
            run._replace(seconds=max(0, run.seconds - self.fixed_seconds) or run.seconds) for run in self.runs
        ]
        return pair._replace(work=work, ours=net)


@contextmanager
def dag_side(job: BenchJob) -> Iterator[DagSide]:
    one_row = replace(job, rows=1)
    with tempfile.TemporaryDirectory() as home, ExitStack() as cleanup:
        scheduler = Scheduler(Path(home), [job, one_row], cleanup)
        fixed = [scheduler.run(one_row, mode="rebuild").seconds for _ in range(FIXED_COST_RUNS)]
        yield DagSide(scheduler, job, statistics.median(fixed))
