"""The catalogue's follower: idle, under load, and at a hand-over between two runs."""

from benchmarks import data
from benchmarks.bench import Bench
from benchmarks.engines import Indexes
from benchmarks.following import idle
from benchmarks.following.follower import following
from benchmarks.following.jobs import LogJob
from benchmarks.following.load import Load
from benchmarks.following.writer import Writer
from benchmarks.results import BenchmarkError, Measurement
from dev import stack
from dev.seed import seed_catalogue


def measure(engine: str, bench: Bench) -> None:
    job, size = LogJob("catalogue", bench.size.followed, engine), bench.size
    stack.start("mysql", engine)
    seed_catalogue(job.database, job.rows)
    with Indexes(job).cleared() as indexes, data.session(job.database) as cursor:
        job.rebuild()
        load = Load(Writer(cursor), indexes, job.name)
        with following(bench.scheduler, job) as follower:
            resting = idle.measure(follower, indexes, size.idle_seconds)
            before = idle.writes(indexes)
            # Not counted: it warms the engine to small writes.
            load.lasting(size.step_seconds)
            if idle.writes(indexes) == before:
                raise BenchmarkError(f"{engine} does not count writes where they are looked for.")
            steady = load.lasting(size.load_seconds)
            gaps = [load.during(follower.hand_over) for _ in range(bench.short_repeats)]
        job.audit()
    bench.results.add(resting)
    bench.results.add(steady.measurement(f"following.delay.{engine}", job.rows))
    bench.results.add(Measurement(f"following.gap.{engine}", job.rows, [max(gap.each) for gap in gaps]))
