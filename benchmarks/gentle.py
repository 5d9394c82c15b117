"""A writer's latency alone, and during a rebuild with the throttle and without it."""

import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from threading import Event
from typing import Any

from benchmarks import data
from benchmarks.bench import Bench, by_command
from benchmarks.engines import Indexes
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, Measurement
from benchmarks.table import Saved, markdown, shown_time

# The job's own login, since sessions that share it do not count as load.
LOGIN = "bench_gentle"
SESSIONS, ACCOUNTS = 32, 20_000
# The writer's rate, as a share of the highest that it reaches alone.
SHARE = 0.5
SIDES = {
    "gentle.alone": "Nothing else",
    "gentle.with": "A rebuild of {rows} wide rows",
    "gentle.without": "The same with `throttle: false`",
}
# It sums a range of rows, so that a commit costs MySQL much more than it costs this process.
_WRITE = """UPDATE account, (SELECT SUM(balance) AS total FROM history WHERE id BETWEEN %s AND %s) past
    SET balance = total WHERE id = %s"""
_SUMMED_ROWS = 5000


@dataclass(frozen=True)
class _Job(BenchJob):
    is_gentle: bool = True

    @property
    def database(self) -> dict[str, Any]:
        return super().database | {"login": LOGIN, "password": LOGIN}

    def definition(self) -> dict[str, Any]:
        # As many read at once as in a large rebuild.
        return super().definition() | {"splits": 4} | ({} if self.is_gentle else {"throttle": False})


def measure(bench: Bench) -> None:
    """Each side goes once, since the rebuild that pauses takes long."""
    rows, seconds = bench.size.wide // 10, bench.size.load_seconds / 3
    job = bench.indexes("wide", rows, "opensearch").job
    with _application(job.database) as application, Indexes(job).cleared() as indexes:
        job.rebuild()
        with _writing(application, None) as commits:
            time.sleep(seconds / 2)
        rate = SHARE * _details(commits)["rate"]
        with _writing(application, rate) as commits:
            time.sleep(seconds)
        bench.results.add(Measurement("gentle.alone", 0, [seconds], details=_details(commits)))
        for name, is_gentle in (("gentle.with", True), ("gentle.without", False)):
            indexes.drop_all()
            with _writing(application, rate) as commits:
                run = by_command(_Job("wide", rows, job.engine, is_gentle=is_gentle), mode="rebuild")
            if (held := indexes.count(job.name)) != rows:
                raise BenchmarkError(f"{name} left {held:,} documents, not {rows:,}.")
            details = run.details | _details(commits) | {"throttled_seconds": run.total.throttled_seconds}
            bench.results.add(Measurement(name, rows, [run.seconds], run.peak_mb, details=details))


def table(saved: Saved) -> str:
    rows = [
        (
            label.format(rows=f"{one.rows:,}"),
            *(f"{1000 * one.details[figure]:,.1f} ms" for figure in ("median", "p99")),
            f"{one.details['rate']:,.0f}",
            shown_time(one) if one.rows else "",
        )
        for name, label in SIDES.items()
        if (one := saved.get(name))
    ]
    head = "A writer, during", "Median", "99th percentile", "Commits a second", "The rebuild's time"
    return markdown((head, rows))


@contextmanager
def _application(source: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Make the writer's database, and a login that may only read the source."""
    application = source | {"schema": LOGIN}
    with data.session(source) as cursor:
        try:
            cursor.execute(f"CREATE USER IF NOT EXISTS {LOGIN} IDENTIFIED BY '{LOGIN}'")
            cursor.execute(f"GRANT SELECT ON {source['schema']}.* TO {LOGIN}")
            cursor.execute(f"GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO {LOGIN}")
            cursor.execute(f"DROP DATABASE IF EXISTS {LOGIN}")
            cursor.execute(f"CREATE DATABASE {LOGIN}")
            for name in ("account", "history"):
                cursor.execute(f"CREATE TABLE {LOGIN}.{name} (id INT PRIMARY KEY, balance BIGINT)")
                rows = [(id, id) for id in range(ACCOUNTS)]
                cursor.executemany(f"INSERT INTO {LOGIN}.{name} VALUES (%s, %s)", rows)
            yield application
        finally:
            cursor.execute(f"DROP DATABASE IF EXISTS {LOGIN}")
            cursor.execute(f"DROP USER IF EXISTS {LOGIN}")


@contextmanager
def _writing(application: dict[str, Any], rate: float | None) -> Iterator[list[tuple[float, float]]]:
    """Commit on a fixed schedule, or without a rest. Gives when each commit was due, and when it was done."""
    commits: list[tuple[float, float]] = []
    numbers, ended, began = count(), Event(), time.monotonic() + 0.5

    def write(seed: int) -> None:
        chance = random.Random(seed)
        with data.session(application) as cursor:
            while True:
                due = began + next(numbers) / rate if rate else max(began, time.monotonic())
                if ended.wait(due - time.monotonic()):
                    return
                first = chance.randrange(ACCOUNTS - _SUMMED_ROWS)
                cursor.execute(_WRITE, (first, first + _SUMMED_ROWS, chance.randrange(ACCOUNTS)))
                commits.append((due, time.monotonic()))

    with ThreadPoolExecutor(SESSIONS) as pool:
        sessions = [pool.submit(write, seed) for seed in range(SESSIONS)]
        try:
            time.sleep(max(0.0, began - time.monotonic()))
            yield commits
        finally:
            ended.set()
    for session in sessions:
        session.result()


def _details(commits: list[tuple[float, float]]) -> dict[str, float]:
    """A latency runs from when its commit was due, so a writer that falls behind hides nothing."""
    latencies = [done - due for due, done in commits]
    seconds = max(done for _, done in commits) - min(due for due, _ in commits)
    p99 = statistics.quantiles(latencies, n=100, method="inclusive")[98]
    return {"median": statistics.median(latencies), "p99": p99, "rate": len(commits) / seconds}
