"""The parts of a run. Each makes its own pairs of measurements, and leaves no index behind."""

import pkgutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import data, ends, planning, startup
from benchmarks.baselines import offset_loop, pgsync, query_per_parent
from benchmarks.baselines.ceiling import Ceiling
from benchmarks.engines import Indexes
from benchmarks.jobs import ENGINES, BenchJob, all_jobs
from benchmarks.pairs import Pair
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


def seed(bench: Bench) -> None:
    stack.start("mysql")
    for example, rows in {(job.example, job.rows) for job in all_jobs(bench.size)}:
        data.prepare(example, rows)
    data.prepare_key_tables(bench.size.wide)
    pgsync.install()


def wide(engine: str, bench: Bench) -> None:
    bench.warm_up(engine)
    with bench.indexes("wide", bench.size.wide, engine).cleared() as indexes:
        job, ceiling = indexes.job, Ceiling(indexes, bench.size.sample)
        for _ in range(bench.repeats):
            indexes.drop_all()
            bench.results.add(ceiling.measure())
            bench.rebuild(f"rebuild.{engine}", indexes)
            run = bench.scheduler.run(job, mode="reconcile")
            bench.save(f"reconcile.{engine}", run, unchanged=job.rows, written=0)
        for _ in range(bench.short_repeats):
            with data.changed_rows(job.rows) as changed:
                bench.save(
                    f"sync.{engine}", bench.scheduler.run(job, mode="sync"), read=changed, written=changed
                )


def catalogue(bench: Bench) -> None:
    bench.warm_up("solr")
    with bench.indexes("catalogue", bench.size.catalogue, "solr").cleared() as indexes:
        # Not counted: it warms Solr to these documents, and MySQL to these queries.
        query_per_parent.measure(indexes, bench.size.parents // 10)
        for _ in range(bench.repeats):
            bench.rebuild("catalogue.solr", indexes, range(1, bench.size.parents + 1))
            indexes.drop_all()
            bench.results.add(query_per_parent.measure(indexes, bench.size.parents))


def beside_pgsync(bench: Bench) -> None:
    with (
        bench.indexes("wide", bench.size.sample, "opensearch").cleared() as sample,
        bench.indexes("wide", bench.size.wide, "opensearch").cleared() as indexes,
    ):
        bench.results.add(pgsync.measure(indexes, sample))


def beside_offset(bench: Bench) -> None:
    with ExitStack() as cleanup:
        targets = [
            cleanup.enter_context(bench.indexes("wide", bench.size.wide, e).cleared()) for e in ENGINES
        ]
        for measurement in offset_loop.measure(targets, bench.offset_stride):
            bench.results.add(measurement)


def scale(bench: Bench) -> None:
    bench.warm_up("opensearch")
    for name, rows in (("scale.small", bench.size.scale), ("scale.large", bench.size.scale * 10)):
        with bench.indexes("wide", rows, "opensearch").cleared() as indexes:
            bench.rebuild(name, indexes)


def split_planning(bench: Bench) -> None:
    job = bench.indexes("wide", bench.size.wide, "opensearch").job
    data.prepare_key_tables(job.rows)
    for keys in planning.TABLES:
        for _ in range(bench.short_repeats):
            bench.results.add(planning.measure(job, keys))


def start_up(bench: Bench) -> None:
    for measurement in startup.measure(bench.work / "startup", bench.short_repeats):
        bench.results.add(measurement)


def other_end(module: str, bench: Bench) -> None:
    pairs: list[Pair] = import_module(f"{ends.__name__}.{module}").measure(bench.size.ends, bench.repeats)
    for number, pair in enumerate(pairs):
        name, peak_mb = f"ends.{module}.{number}", max(run.peak_mb for run in pair.ours)
        ours, theirs = ([run.seconds for run in side] for side in (pair.ours, pair.theirs))
        bench.results.add(Measurement(name, pair.rows, ours, peak_mb, note=pair.work, target=pair.target))
        bench.results.add(Measurement(f"{name}.beside", pair.rows, theirs, note=pair.beside))


PARTS: dict[str, Callable[[Bench], None]] = {
    "seed": seed,
    **{engine: partial(wide, engine) for engine in ENGINES},
    "catalogue": catalogue,
    "planning": split_planning,
    "startup": start_up,
    "pgsync": beside_pgsync,
    "offset": beside_offset,
    "scale": scale,
    **{
        f"ends.{module.name}": partial(other_end, module.name)
        for module in pkgutil.iter_modules(ends.__path__)
    },
}
