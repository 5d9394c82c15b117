"""A sync that finds a long log, beside a rebuild of the same table."""

import secrets

from benchmarks import data
from benchmarks.bench import Bench
from benchmarks.engines import Indexes
from benchmarks.following.jobs import LogJob
from benchmarks.results import BenchmarkError, Measurement

ROWS_IN_A_COMMIT = 1000


def measure(engine: str, bench: Bench) -> None:
    job = LogJob("wide", bench.size.wide, engine)
    # A cold engine would slow the rebuild, which goes first, and so flatter the sync.
    with bench.indexes("wide", bench.size.sample, engine).cleared() as sample:
        bench.scheduler.run(sample.job, mode="rebuild")
    data.prepare(job.example, job.rows, job.database)
    with Indexes(job).cleared() as indexes:
        for _ in range(bench.repeats):
            indexes.drop_all()
            made = [_run(bench, job, "rebuild", "rebuild", job.rows)]
            # Half of the table is the most that is sure not to become a reconcile.
            for name, one_in in (("all", 1), ("half", 2)):
                made.append(_run(bench, job, name, "sync", _change(job, one_in)))
            job.audit()
            for measurement in made:
                bench.results.add(measurement)


def _run(bench: Bench, job: LogJob, name: str, mode: str, rows: int) -> Measurement:
    run = bench.scheduler.run(job, mode=mode)
    if run.total.written != rows:
        raise BenchmarkError(f"A {run.mode} wrote {run.total.written:,} documents, not {rows:,}.")
    name = f"following.backlog.{name}.{job.engine}"
    return Measurement(name, rows, [run.seconds], run.peak_mb, note=run.mode, details=run.details)


def _change(job: LogJob, one_in: int) -> int:
    with data.session(job.database) as cursor:
        return sum(
            cursor.execute(
                "UPDATE wide SET text_02 = %s WHERE id > %s AND id <= %s AND MOD(id, %s) = 0",
                (f"changed {secrets.token_hex(4)}", after, after + ROWS_IN_A_COMMIT, one_in),
            )
            for after in range(0, job.rows, ROWS_IN_A_COMMIT)
        )
