"""Both log readers, one after the other, with the same documents and the same writer."""

from collections.abc import Iterator
from typing import Any

from benchmarks import programs
from benchmarks.baselines import pgsync_log
from benchmarks.bench import Bench
from benchmarks.engines import Indexes
from benchmarks.following import rates
from benchmarks.following.jobs import SmallJob
from benchmarks.following.load import RATE, Load
from benchmarks.following.shop_writer import ShopWriter
from benchmarks.following.writer import sessions
from benchmarks.results import BenchmarkError, Measurement
from benchmarks.sizes import Size
from dev import stack
from dev.seed import seed_catalogue
from rowferry.model.schema import RESERVED_PREFIX

# A side that falls behind at RATE has a delay that only grows. This rate shows it at its best.
LIGHT_RATE = 10
# A commit that changes no document. PGSync holds rows back until one of another kind comes.
NUDGE = "INSERT INTO tag (name) VALUES ('nudge')"


def measure(bench: Bench) -> None:
    job = SmallJob("catalogue", bench.size.followed, "opensearch")
    stack.start("mysql", job.engine)
    seed_catalogue(job.database, job.rows)
    with Indexes(job).cleared() as indexes, sessions(job.database) as cursors:
        writer = ShopWriter(cursors)
        job.rebuild()
        with pgsync_log.following(indexes, job.pgsync_nodes(), bench.logs) as follower:
            if _documents(indexes, indexes.baseline) != _documents(indexes, job.name):
                raise BenchmarkError("Rowferry and PGSync build different documents.")
            load = Load(writer, indexes, [indexes.baseline], follower, nudge=NUDGE)
            made = list(_figures("pgsync", load, bench.size, RATE / 2))
        # So that an index with nothing more to do takes no CPU from the other side.
        indexes.call("DELETE", indexes.baseline)
        with programs.following([job], bench.logs) as follower:
            made += _figures(
                "ours", Load(writer, indexes, [job.name], follower), bench.size, bench.size.first_rate
            )
        job.audit()
    for measurement in made:
        bench.results.add(measurement)


def _figures(side: str, load: Load, size: Size, first_rate: float) -> Iterator[Measurement]:
    # Not counted: it warms the engine, and Rowferry catches up with what was written for PGSync.
    load.warm_up(size.warm_up_seconds, LIGHT_RATE)
    light = load.lasting(size.load_seconds / 2, LIGHT_RATE)
    yield light.measurement(f"following.light.{side}", size.followed)
    yield rates.highest(f"following.rate.{side}", load, first_rate, size.step_seconds)
    # Last, since it may leave a backlog that is not waited for.
    steady = load.lasting(size.load_seconds, patience=size.step_seconds)
    yield steady.measurement(f"following.steady.{side}", size.followed)


def _documents(indexes: Indexes, index: str) -> tuple[int, list[Any]]:
    return indexes.count(index), list(map(_content, indexes.sample(index).values()))


def _content(value: Any) -> Any:
    """Without each side's own fields, empty fields, and the order of children, which PGSync leaves open."""
    if isinstance(value, list):
        return sorted(filter(None, map(_content, value)), key=repr)
    if isinstance(value, dict):
        fields = {name: _content(value[name]) for name in sorted(value)}
        return {
            name: content
            for name, content in fields.items()
            if content not in (None, []) and not name.startswith((RESERVED_PREFIX, "_meta"))
        }
    return value
