"""A renamed brand that every product has: its own time, and the delays of other commits meanwhile."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks import data
from benchmarks.bench import Bench, by_command
from benchmarks.cpu import cpu_seconds
from benchmarks.engines import Indexes
from benchmarks.following.catalogue import Shop
from benchmarks.following.jobs import LogJob
from benchmarks.following.load import Load
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, Measurement
from benchmarks.scheduler import TimedRun
from benchmarks.sizes import Size
from dev import stack

# One product in 20 is hidden, and has no document.
PRODUCTS_FOR_A_DOCUMENT = 1.06
FIELD = "brand"


@dataclass
class OneBrand(Shop):
    name: str
    rebuild: TimedRun

    def rename(self, load: Load) -> float:
        """Return the seconds until no document has the old name."""
        old, began = self.name, time.monotonic()
        self.name = _rename(self.job)
        load.until(lambda: not self.indexes.count(self.job.name, FIELD, old), "the fan-out")
        return time.monotonic() - began

    def reach(self) -> int:
        if not (documents := self.indexes.count(self.job.name, FIELD, self.name)):
            raise BenchmarkError("No search finds the brand.")
        return documents


def job_of(size: Size, engine: str) -> LogJob:
    return LogJob("catalogue", round(size.fan_out * PRODUCTS_FOR_A_DOCUMENT), engine)


def prepare(job: LogJob) -> None:
    """The database is seeded once and kept, with the changes of earlier runs."""
    data.prepare(job.example, job.rows, job.database)
    with data.session(job.database) as cursor:
        cursor.execute("UPDATE product SET brand_id = 1 WHERE NOT brand_id <=> 1")


@contextmanager
def _built(job: LogJob, sample: int) -> Iterator[OneBrand]:
    stack.start("mysql", job.engine)
    # A cold engine would slow the rebuild, which goes first, and so flatter the fan-out.
    data.prepare(job.example, sample)
    with Indexes(BenchJob(job.example, sample, job.engine)).cleared() as small:
        by_command(small.job, mode="rebuild")
    prepare(job)
    name = _rename(job)
    with Indexes(job).cleared() as indexes:
        yield OneBrand(job, indexes, name, by_command(job, mode="rebuild"))


def _rename(job: LogJob) -> str:
    name = str(secrets.randbelow(10**15))
    with data.session(job.database) as cursor:
        cursor.execute("UPDATE brand SET name = %s WHERE id = 1", (name,))
    return name


def alone(engine: str, bench: Bench) -> None:
    shop = bench.shared.get(_built, job_of(bench.size, engine), bench.size.sample)
    with shop.followed(bench) as load:
        documents = shop.reach()
        with cpu_seconds("mysql", engine, others=load.cpu_seconds) as cpu:
            seconds = shop.rename(load)
        peak_mb = load.follower.peak_mb()
    shop.job.audit()
    run, name = shop.rebuild, f"following.fan_out.{engine}"
    rebuild = Measurement(
        f"{name}.rebuild", run.total.written, [run.seconds], run.peak_mb, details=run.details
    )
    bench.results.add(rebuild)
    times = rebuild.rate * seconds / documents
    bench.results.add(
        Measurement(name, documents, [seconds], peak_mb, details={"times_a_rebuild": times} | cpu)
    )


def under_load(engine: str, bench: Bench) -> None:
    shop = bench.shared.get(_built, job_of(bench.size, engine), bench.size.sample)
    with shop.followed(bench) as load:
        documents = shop.reach()
        delays = load.during(lambda _: shop.rename(load))
    shop.job.audit()
    bench.results.add(delays.measurement(f"following.during.fan_out.{engine}", documents))
