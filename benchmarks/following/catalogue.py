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
from benchmarks.following.servers import SERVERS, new_catalogue, sessions
from benchmarks.following.shop_writer import ShopWriter
from benchmarks.results import Measurement


@dataclass
class Shop:
    """A catalogue with its index."""

    job: LogJob
    indexes: Indexes

    @contextmanager
    def followed(self, bench: Bench, above: int = 0) -> Iterator[Load]:
        """Give a load for a follower that is warm. Its writer changes the products with ids over `above`."""
        with (
            sessions(self.job) as opened,
            programs.following([self.job], bench.logs) as follower,
        ):
            load = Load(ShopWriter(opened, above), self.indexes, [self.job.name], follower)
            load.warm_up(bench.size.warm_up_seconds)
            yield load

    def steady(self, name: str, bench: Bench) -> Measurement:
        with self.followed(bench) as load:
            delays = load.lasting(bench.size.load_seconds)
        self.job.audit()
        return delays.measurement(name, self.job.rows)

    def highest_rate(self, name: str, bench: Bench) -> Measurement:
        size = bench.size
        with self.followed(bench) as load:
            load.lasting(size.warm_up_seconds, size.first_rate / 2)
            rate = rates.highest(name, load, size.first_rate, size.step_seconds)
        self.job.audit()
        return rate


@contextmanager
def seeded(job: LogJob) -> Iterator[Shop]:
    with new_catalogue(job), Indexes(job).cleared() as indexes:
        SERVERS[job.server].allow_following(job)
        job.rebuild()
        yield Shop(job, indexes)


def steady(engine: str, bench: Bench) -> None:
    bench.results.add(_shop(engine, bench).steady(f"following.delay.{engine}", bench))


def highest_rate(engine: str, bench: Bench) -> None:
    bench.results.add(_shop(engine, bench).highest_rate(f"following.rate.{engine}", bench))


def _shop(engine: str, bench: Bench) -> Shop:
    return bench.shared.get(seeded, LogJob("catalogue", bench.size.followed, engine))
