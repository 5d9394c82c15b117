"""Wide rows from MySQL to Parquet: `python -m benchmarks.ends.files ROWS REPEATS`."""

import json
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import MySQLdb.cursors
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.results import BenchmarkError
from dev import stack
from dev.seed.database import connect

ROWS_PER_FETCH = 2000
# About as large as the files target makes them.
FETCHES_PER_ROW_GROUP = 25

Fields = dict[str, Any]
Way = Callable[[Fields, Path], None]


def measure(rows: int, repeats: int) -> list[dict[str, Any]]:
    stack.start("mysql")
    data.prepare("wide", rows)
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            outputs = {way: Path(folder, way.__name__) for way in (ours, bare_loop)}
            runs.append([_timed(way, data.database("wide", rows), out) for way, out in outputs.items()])
            written, expected = map(_read, outputs.values())
            if len(written) != rows or not written.equals(expected):
                raise BenchmarkError("The two sides did not write the same rows.")
    mine, theirs = zip(*runs, strict=True)
    return [
        {
            "work": "Wide rows from MySQL to Parquet",
            "beside": "A bare loop with mysqlclient and PyArrow",
            "ours_seconds": [seconds for seconds, _ in mine],
            "baseline_seconds": [seconds for seconds, _ in theirs],
            "rows": rows,
            "peak_mb": max(peak for _, peak in mine),
            "target": "at least 0.8 of its speed, under 400 MB",
        }
    ]


def ours(wide: Fields, folder: Path) -> None:
    from tests.support.ferry import Ferry

    ferry = Ferry("bench", folder.parent, wide, None, {})
    ferry.job = {
        "source": {"conn_id": "source", "table": "wide"},
        "target": {"type": "files", "path": str(folder), "format": "parquet"},
    }
    ferry.run()


def bare_loop(wide: Fields, folder: Path) -> None:
    folder.mkdir()
    with closing(connect(wide)) as connection:
        cursor = connection.cursor(MySQLdb.cursors.SSCursor)
        cursor.execute("SELECT * FROM wide ORDER BY id")
        names = [column[0] for column in cursor.description]
        schema = pa.schema({name: pa.string() if name.startswith("text") else pa.int64() for name in names})
        with pq.ParquetWriter(folder / "part-0.parquet", schema) as writer:
            batches = []
            while page := cursor.fetchmany(ROWS_PER_FETCH):
                batches.append(pa.record_batch(list(zip(*page, strict=True)), schema=schema))
                if len(batches) == FETCHES_PER_ROW_GROUP:
                    writer.write_table(pa.Table.from_batches(batches))
                    batches.clear()
            writer.write_table(pa.Table.from_batches(batches, schema))


def _read(folder: Path) -> pa.Table:
    table = pa.concat_tables(pq.ParquetFile(part).read() for part in sorted(folder.glob("part-*")))
    return table.set_column(0, "id", table["id"].cast(pa.int64()))


def _timed(way: Way, wide: Fields, folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes, in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_timed_here, way, wide, folder).result()


def _timed_here(way: Way, wide: Fields, folder: Path) -> tuple[float, float]:
    began = time.monotonic()
    way(wide, folder)
    seconds = time.monotonic() - began
    # Not getrusage, whose peak starts at that of the parent process.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(kilobytes) * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]), int(sys.argv[2])), indent=2))
