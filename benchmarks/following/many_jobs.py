"""Many jobs on one server in one `rowferry follow`: what they cost at the start, idle and under load."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import Any

from msgspec.structs import replace

from benchmarks import data, programs
from benchmarks.bench import Bench
from benchmarks.cpu import cpu_seconds
from benchmarks.engines import Indexes
from benchmarks.following.flat_writer import FlatWriter
from benchmarks.following.jobs import COUNTED_LOGIN, OneOfMany
from benchmarks.following.load import Load
from benchmarks.following.servers import sessions
from benchmarks.following.writer import Row
from benchmarks.results import Measurement
from dev import stack
from dev.seed import seed_wide

ROWS = 1000
# Each index needs a search of its own, so fewer commits are timed, and less often looked for.
TIMED_RATE, LOOK_INTERVAL = 25, 0.05
# How often the connections are counted: at the start, where they come and go, and later.
START_INTERVAL, LATER_INTERVAL = 0.01, 0.1
# Making an index is mostly waiting.
AT_ONCE = 4


def measure(engine: str, bench: Bench) -> None:
    size = bench.size
    jobs = [OneOfMany("wide", ROWS, engine, number=number) for number in range(size.jobs)]
    stack.start("mysql", engine)
    with _built(jobs), sessions(jobs[0]) as opened:
        writer, began = FlatWriter(opened, [job.table for job in jobs], ROWS), time.monotonic()
        with programs.following(jobs, bench.logs) as follower:
            names = [job.name for job in jobs]
            load = Load(writer, Indexes(jobs[0]), names, follower, LOOK_INTERVAL, TIMED_RATE)
            with _costs(load, follower, START_INTERVAL) as at_start:
                changes = [writer.update(Row(1, job.number), writer.term()) for job in jobs]
                writer.commit([change.sql for change in changes])
                load.until(lambda: not load.missing(change.sign for change in changes), "each job", 0.5)
            start = Measurement(f"following.many.start.{engine}", len(jobs), [time.monotonic() - began])
            made = [replace(start, peak_mb=follower.peak_mb(), details=at_start)]
            load.lasting(size.warm_up_seconds)
            with _costs(load, follower, LATER_INTERVAL) as loaded:
                delays = load.lasting(size.load_seconds)
            busy = delays.measurement(f"following.many.busy.{engine}", len(jobs) * ROWS, **loaded)
            made.append(replace(busy, peak_mb=follower.peak_mb()))
            load.pause(size.warm_up_seconds)
            with _costs(load, follower, LATER_INTERVAL * 10) as at_rest:
                load.pause(size.idle_seconds)
            idle = Measurement(f"following.many.idle.{engine}", len(jobs), [size.idle_seconds])
            made.append(replace(idle, peak_mb=follower.peak_mb(), details=at_rest))
        _for_each(jobs, OneOfMany.audit)
    for measurement in made:
        bench.results.add(measurement)


@contextmanager
def _built(jobs: Sequence[OneOfMany]) -> Iterator[None]:
    database = jobs[0].database
    seed_wide(database, ROWS)
    with data.session(database) as cursor:
        cursor.execute("CREATE USER IF NOT EXISTS %s IDENTIFIED BY %s", (COUNTED_LOGIN, database["password"]))
        cursor.execute(f"GRANT SELECT, SHOW VIEW ON {database['schema']}.* TO %s", (COUNTED_LOGIN,))
        cursor.execute("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s", (COUNTED_LOGIN,))
        for job in jobs:
            cursor.execute(f"DROP TABLE IF EXISTS {job.table}")
            cursor.execute(f"CREATE TABLE {job.table} LIKE wide")
            cursor.execute(f"INSERT INTO {job.table} SELECT * FROM wide")
        try:
            _for_each(jobs, lambda job: Indexes(job).drop_all())
            _for_each(jobs, OneOfMany.rebuild)
            yield
        finally:
            _for_each(jobs, lambda job: Indexes(job).drop_all())
            cursor.execute("DROP USER %s", (COUNTED_LOGIN,))


def _for_each(jobs: Sequence[OneOfMany], do: Callable[[OneOfMany], None]) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(do, jobs))


@contextmanager
def _costs(load: Load, follower: programs.Running, interval: float) -> Iterator[dict[str, float]]:
    """Filled at the end: the most connections and streams at once, those opened, processes and CPU time."""
    job, costs, ended = load.indexes.job, dict[str, float](), Event()
    with data.session(job.database) as cursor, ThreadPoolExecutor(1) as pool:
        opened, began = _opened(cursor), time.monotonic()
        watching = pool.submit(_most_at_once, cursor, interval, ended)
        try:
            with cpu_seconds("mysql", job.engine, others=load.cpu_seconds) as cpu:
                yield costs
        finally:
            ended.set()
        costs |= watching.result() | {"opened": _opened(cursor) - opened}
        costs |= {"processes": len(follower.processes()), "threads": follower.process.num_threads()}
        costs |= {"jobs": len(load.names), "lasted": time.monotonic() - began} | cpu


def _most_at_once(cursor: Any, interval: float, ended: Event) -> dict[str, float]:
    connections = streams = 0
    while not ended.wait(interval):
        cursor.execute("SELECT command FROM performance_schema.processlist WHERE user = %s", (COUNTED_LOGIN,))
        commands = [command for (command,) in cursor]
        connections = max(connections, len(commands))
        streams = max(streams, sum(command.startswith("Binlog Dump") for command in commands))
    return {"connections": connections, "streams": streams}


def _opened(cursor: Any) -> int:
    cursor.execute("SELECT total_connections FROM performance_schema.users WHERE user = %s", (COUNTED_LOGIN,))
    return int(cursor.fetchone()[0])
