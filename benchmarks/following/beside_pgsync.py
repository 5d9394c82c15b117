"""Rowferry and PGSync on PostgreSQL. Each side gets the same catalogue anew, and the same writer."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from benchmarks import programs
from benchmarks.baselines import pgsync
from benchmarks.bench import Bench, by_command
from benchmarks.engines import Indexes
from benchmarks.following import catalogue, rates
from benchmarks.following.jobs import SmallJob
from benchmarks.following.load import Load
from benchmarks.following.servers import SERVERS, new_catalogue, sessions
from benchmarks.following.shop_writer import ShopWriter
from benchmarks.results import BenchmarkError, Measurement
from benchmarks.sizes import Size

# Its manual's usual way, with triggers and Redis, and its way without them.
MODES = ("daemon", "wal")
# Low enough for every side to keep up.
LIGHT_RATE = 10
# When PGSync has delivered nothing for so long, it is taken to have lost the rest.
PATIENCE_SECONDS = 15
# Its search for the highest rate starts this much lower than Rowferry's, which saves steps.
LOWER_START = 25


def job_of(products: int, *, reads_log: bool = True) -> SmallJob:
    return SmallJob("catalogue", products, "opensearch", server="postgres", reads_log=reads_log)


def first_load(bench: Bench) -> None:
    # Not counted: it warms the engine for both sides.
    _load_both(job_of(bench.size.sample))
    for _ in range(bench.repeats):
        for measurement in _load_both(job_of(bench.size.first_load)):
            bench.results.add(measurement)


def ours(bench: Bench) -> None:
    job, size = job_of(bench.size.followed), bench.size
    with catalogue.seeded(job) as shop:
        with sessions(job) as opened, programs.following([job], bench.logs) as follower:
            load = Load(ShopWriter(opened), shop.indexes, [job.name], follower)
            made = _figures("ours", load, size, size.first_rate)
        job.audit()
    for measurement in made:
        bench.results.add(measurement)


def theirs(mode: str, bench: Bench) -> None:
    job = job_of(bench.size.followed, reads_log=False)
    with _new(job) as indexes, pgsync.bootstrapped(indexes, job.pgsync_nodes()) as program:
        program.load()
        with sessions(job) as opened, program.following(mode, bench.logs) as follower:
            load = Load(ShopWriter(opened), indexes, [indexes.baseline], follower, patience=PATIENCE_SECONDS)
            light, rate = _figures(mode, load, bench.size, bench.size.first_rate / LOWER_START)
        # In place of an audit. A difference is reported, and does not count against its rate.
        indexes.commit_baseline()
        job.rebuild()
        rate.details["wrong"] = len(_differing(indexes))
    bench.results.add(light)
    bench.results.add(rate)


@contextmanager
def _new(job: SmallJob) -> Iterator[Indexes]:
    with new_catalogue(job), Indexes(job).cleared() as indexes:
        yield indexes


def _load_both(job: SmallJob) -> tuple[Measurement, Measurement]:
    with _new(job) as indexes:
        SERVERS[job.server].allow_following(job)
        with pgsync.bootstrapped(indexes, job.pgsync_nodes()) as program:
            loaded = program.load()
        # Second, so that what the engine still has to do for the other index slows this side.
        run = by_command(job, mode="rebuild")
        if differing := _differing(indexes):
            raise BenchmarkError(f"Rowferry and PGSync build different documents, such as {min(differing)}.")
    return (
        Measurement("pgsync.load.ours", run.total.written, [run.seconds], run.peak_mb, details=run.details),
        loaded.named("pgsync.load.theirs", run.total.written, details={"cpu_tasks": loaded.cpu_seconds}),
    )


def _figures(side: str, load: Load, size: Size, first_rate: float) -> tuple[Measurement, Measurement]:
    load.warm_up(size.warm_up_seconds, LIGHT_RATE)
    light = load.lasting(size.load_seconds / 2, LIGHT_RATE).measurement(f"pgsync.delay.{side}", size.followed)
    load.lasting(size.warm_up_seconds, first_rate / 2)
    rate = rates.highest(f"pgsync.rate.{side}", load, first_rate, size.step_seconds)
    return light, replace(rate, peak_mb=load.follower.peak_mb())


def _differing(indexes: Indexes) -> set[str]:
    """Return the ids of the documents that the two sides do not have alike."""
    ours, theirs = map(indexes.contents, (indexes.job.name, indexes.baseline))
    return {id for id in ours.keys() | theirs.keys() if ours.get(id) != theirs.get(id)}
