"""What the parts of a run share."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import data
from benchmarks.engines import Indexes
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, Measurement, Results
from benchmarks.scheduler import Scheduler, TimedRun
from benchmarks.sizes import Size
from dev import stack


@dataclass
class Bench:
    size: Size
    repeats: int
    offset_stride: int
    results: Results
    scheduler: Scheduler
    work: Path
    warm: set[str] = field(default_factory=set)

    @property
    def short_repeats(self) -> int:
        """What takes seconds is noisy and cheap, so the sizes that count repeat it in any case."""
        return max(self.repeats, self.size.repeats)

    def indexes(self, example: str, rows: int, engine: str) -> Indexes:
        stack.start("mysql", engine)
        data.prepare(example, rows)
        return Indexes(BenchJob(example, rows, engine))

    def warm_up(self, engine: str) -> None:
        """Warms the engine and Airflow's workers, and then takes the fixed cost."""
        if engine not in self.warm:
            with self.indexes("wide", self.size.sample, engine).cleared() as indexes:
                self.scheduler.run(indexes.job, mode="rebuild")
                for _ in range(self.short_repeats):
                    self.save(f"fixed.{engine}", self.scheduler.run(indexes.job, keys=["1"]), read=1)
            self.warm.add(engine)

    def rebuild(self, name: str, indexes: Indexes, compared: range | None = None) -> None:
        indexes.drop_all()
        job, count = indexes.job, indexes.job.documents()
        run = self.scheduler.run(job, mode="rebuild")
        self.save(name, run, job.name, indexes.digest(job.name, count, compared), read=count, written=count)

    def save(self, name: str, run: TimedRun, job: str = "", digest: str = "", **expected: int) -> None:
        counted = {what: getattr(run.total, what) for what in expected}
        if counted != expected:
            raise BenchmarkError(f"{name} reported {counted}, not {expected}.")
        self.results.add(
            Measurement(name, run.total.read, [run.seconds], run.peak_mb, job, digest, details=run.details)
        )
