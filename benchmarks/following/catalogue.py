"""The catalogue under `rowferry follow`: at a steady rate, and at the highest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.engines import Indexes
from benchmarks.following import rates
from benchmarks.following.jobs import LogJob
from benchmarks.following.load import Load
from benchmarks.following.shop_writer import ShopWriter
from benchmarks.following.writer import sessions
from dev import stack
from dev.seed import seed_catalogue


@dataclass
class Shop:
    """A catalogue with its index."""

    job: LogJob
    indexes: Indexes

    @contextmanager
    def followed(self, bench: Bench, above: int = 0) -> Iterator[Load]:
        """Give a load for a follower that is warm. Its writer changes the products with ids over `above`."""
        with (
            sessions(self.job.database) as cursors,
            programs.following([self.job], bench.logs) as follower,
        ):
            load = Load(ShopWriter(cursors, above), self.indexes, [self.job.name], follower)
            load.warm_up(bench.size.warm_up_seconds)
            yield load


@contextmanager
def seeded(job: LogJob) -> Iterator[Shop]:
    stack.start("mysql", job.engine)
    seed_catalogue(job.database, job.rows)
    with Indexes(job).cleared() as indexes:
        job.rebuild()
        yield Shop(job, indexes)


def steady(engine: str, bench: Bench) -> None:
    shop = bench.shared.get(seeded, LogJob("catalogue", bench.size.followed, engine))
    with shop.followed(bench) as load:
        delays = load.lasting(bench.size.load_seconds)
    shop.job.audit()
    bench.results.add(delays.measurement(f"following.delay.{engine}", shop.job.rows))


def highest_rate(engine: str, bench: Bench) -> None:
    shop, size = bench.shared.get(seeded, LogJob("catalogue", bench.size.followed, engine)), bench.size
    with shop.followed(bench) as load:
        load.lasting(size.warm_up_seconds, size.first_rate / 2)
        rate = rates.highest(f"following.rate.{engine}", load, size.first_rate, size.step_seconds)
    shop.job.audit()
    bench.results.add(rate)
