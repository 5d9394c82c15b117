"""What the parts of a run share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import msgspec

from benchmarks import data, programs
from benchmarks.cpu import cpu_seconds
from benchmarks.engines import Indexes
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, Measurement, Results
from benchmarks.scheduler import Scheduler, TimedRun
from benchmarks.sizes import Size
from dev import stack
from rowferry.state.records import Outcome

T = TypeVar("T")


class Runner(Protocol):
    """Runs a job with these run parameters: `by_command`, or a scheduler's `run`."""

    def __call__(self, job: BenchJob, **conf: Any) -> TimedRun: ...


def by_command(job: BenchJob, home: str | None = None, **conf: Any) -> TimedRun:
    options = [f"--key={key}" for key in conf.pop("keys", ())]
    options += [f"--{name}={value}" for name, value in conf.items()]
    with cpu_seconds(job.server, job.engine) as cpu:
        run = programs.rowferry(
            job.definition(), job.connections(), "--json", *options, name=job.name, home=home
        )
    outcome = msgspec.json.decode(run.output, type=Outcome)
    return TimedRun.of(outcome, run.seconds, run.peak_mb, cpu | {"cpu_tasks": run.cpu_seconds})


class Shared:
    """Keeps one set-up, for as long as the parts that follow each other ask for the same one."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._kept: dict[object, object] = {}

    def get(self, make: Callable[..., AbstractContextManager[T]], *arguments: object) -> T:
        if (key := (make, arguments)) not in self._kept:
            self.close()
            self._kept[key] = self._cleanup.enter_context(make(*arguments))
        return cast(T, self._kept[key])

    def close(self) -> None:
        self._kept.clear()
        self._cleanup.close()


@dataclass
class Bench:
    size: Size
    repeats: int
    results: Results
    scheduler: Scheduler
    work: Path
    warm: set[str] = field(default_factory=set)
    shared: Shared = field(default_factory=Shared)
    # The part that runs now.
    part: str = ""

    @property
    def logs(self) -> Path:
        return self.work / "logs" / self.part

    @property
    def short_repeats(self) -> int:
        """What takes seconds is noisy and cheap, so the sizes that count repeat it in any case."""
        return max(self.repeats, self.size.repeats)

    def indexes(self, example: str, rows: int, engine: str) -> Indexes:
        stack.start("mysql", engine)
        data.prepare(example, rows)
        return Indexes(BenchJob(example, rows, engine))

    def warm_up(self, engine: str) -> None:
        """Warms the engine and Airflow's workers, and then takes the fixed costs."""
        if engine in self.warm:
            return
        with self.indexes("wide", self.size.sample, engine).cleared() as indexes:
            job = indexes.job
            self.scheduler.run(job, mode="rebuild")
            for _ in range(self.short_repeats):
                self.save(f"fixed.scheduled.{engine}", self.scheduler.run(job, keys=["1"]), read=1)
                self.save(f"fixed.{engine}", by_command(job, keys=["1"]), read=1)
                asked = programs.rowferry(
                    job.definition(), job.connections(), name=job.name, command="status"
                )
                self.results.add(asked.named(f"status.{engine}", 1))
        self.warm.add(engine)

    def rebuild(self, name: str, indexes: Indexes, runner: Runner = by_command) -> None:
        indexes.drop_all()
        job, count = indexes.job, indexes.job.documents()
        run = runner(job, mode="rebuild")
        self.save(name, run, job.name, indexes.digest(job.name, count), read=count, written=count)

    def reconcile_twice(self, name: str, job: BenchJob, runner: Runner = by_command) -> None:
        """Time the first reconcile after a rebuild, and a later one."""
        for each in (f"first_{name}", name):
            self.save(each, runner(job, mode="reconcile"), unchanged=job.documents(), written=0)

    def save(self, name: str, run: TimedRun, job: str = "", digest: str = "", **expected: int) -> None:
        counted = {what: getattr(run.total, what) for what in expected}
        if counted != expected:
            raise BenchmarkError(f"{name} reported {counted}, not {expected}.")
        self.results.add(
            Measurement(name, run.total.read, [run.seconds], run.peak_mb, job, digest, details=run.details)
        )


Part = Callable[[Bench], None]
