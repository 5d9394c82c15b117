"""How evenly, and how quickly, a table is cut into splits."""

import time
from functools import partial

from benchmarks import data
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, Measurement
from rowferry.model.scopes import AllKeys
from rowferry.run.planning.splits import split_count

TABLES = {"dense": "wide", "sparse": "sparse", "uuid": "uuid"}
# A small table would get one split, which says nothing about evenness.
MIN_SPLITS = 4


def measure(job: BenchJob, keys: str) -> Measurement:
    with job.open(table=TABLES[keys]) as ctx:
        auto = partial(split_count, ctx.job)
        began = time.perf_counter()
        splits = ctx.source.read_plan(AllKeys(), lambda rows: max(MIN_SPLITS, auto(rows))).splits
        seconds = time.perf_counter() - began
    shares = []
    with data.session(job.database) as cursor:
        for split in splits:
            bounds = {
                f"id {sign} %s": key[0] for sign, key in zip((">", "<="), split.bounds, strict=True) if key
            }
            cursor.execute(
                f"SELECT COUNT(*) FROM {TABLES[keys]} WHERE {' AND '.join(bounds)}", [*bounds.values()]
            )
            shares.append(cursor.fetchone()[0])
    if sum(shares) != job.rows:
        raise BenchmarkError(f"The splits of the {keys} keys hold {sum(shares):,} rows, not {job.rows:,}.")
    details = {"splits": len(splits), "largest_over_mean": max(shares) * len(shares) / job.rows}
    return Measurement(f"planning.{keys}", job.rows, [seconds], details=details)
