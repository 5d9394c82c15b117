"""The highest rate on one flat table: Rowferry, and Debezium with a bare sink, under the same writer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from benchmarks import programs
from benchmarks.baselines import debezium
from benchmarks.bench import Bench
from benchmarks.engines import Indexes
from benchmarks.following import rates
from benchmarks.following.flat_writer import FlatWriter
from benchmarks.following.jobs import FlatJob
from benchmarks.following.load import Load
from benchmarks.following.servers import sessions
from benchmarks.following.writer import Row
from benchmarks.results import Measurement
from dev import stack
from dev.seed import seed_wide

TABLE = "wide"


def ours(engine: str, bench: Bench) -> None:
    job = FlatJob("wide", bench.size.flat, engine)
    with _seeded(job) as (indexes, writer):
        job.rebuild()
        with programs.following([job], bench.logs) as follower:
            rate = _highest("ours", Load(writer, indexes, [job.name], follower), bench)
        job.audit()
    bench.results.add(rate)


def theirs(engine: str, bench: Bench) -> None:
    with _seeded(FlatJob("wide", bench.size.flat, engine)) as (indexes, writer):
        with debezium.following(indexes, TABLE, bench.logs) as follower:
            load = Load(writer, indexes, [indexes.baseline], follower)
            load.until(lambda: _is_delivering(load, writer), "Debezium's first change")
            rate = _highest("debezium", load, bench)
        debezium.audit(indexes, TABLE)
    bench.results.add(rate)


@contextmanager
def _seeded(job: FlatJob) -> Iterator[tuple[Indexes, FlatWriter]]:
    stack.start("mysql", job.engine)
    seed_wide(job.database, job.rows)
    with Indexes(job).cleared() as indexes, sessions(job) as opened:
        yield indexes, FlatWriter(opened, [TABLE], job.rows)


def _is_delivering(load: Load, writer: FlatWriter) -> bool:
    """Debezium misses what is committed before it has started, so one row is changed again and again."""
    change = writer.update(Row(1), writer.term())
    writer.commit([change.sql])
    time.sleep(1)
    return not load.missing([change.sign])


def _highest(side: str, load: Load, bench: Bench) -> Measurement:
    size, first = bench.size, bench.size.first_rate * 2
    # Twice as long as elsewhere, since Java compiles meanwhile.
    load.warm_up(size.warm_up_seconds * 2, first / 2)
    rate = rates.highest(f"following.flat.{side}.{load.indexes.job.engine}", load, first, size.step_seconds)
    return replace(rate, peak_mb=load.follower.peak_mb())
