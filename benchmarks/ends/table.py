"""A CSV file of wide rows into a MySQL table: `python -m benchmarks.ends.table ROWS REPEATS`."""

import csv
import json
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from MySQLdb.cursors import SSCursor

from benchmarks import data
from benchmarks.results import BenchmarkError
from dev import stack
from dev.seed.database import connect

ROWS_PER_COMMIT = 2000
# Fewer round trips than with the driver's own 64 KB.
STATEMENT_BYTES = 1_000_000

Fields = dict[str, Any]


def measure(rows: int, repeats: int) -> list[dict[str, Any]]:
    stack.start("mysql")
    data.prepare("wide", rows)
    wide, copy = data.database("wide", rows), data.database("table", rows)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "wide.csv")
        _export(wide, file)
        runs = [[_timed(way, file, wide, copy) for way in (ours, bare_inserts)] for _ in range(repeats)]
    mine, theirs = zip(*runs, strict=True)
    return [
        {
            "work": "A CSV file of wide rows into a MySQL table",
            "beside": "Bare multi-row inserts",
            "ours_seconds": [seconds for seconds, _ in mine],
            "baseline_seconds": [seconds for seconds, _ in theirs],
            "rows": rows,
            "peak_mb": max(peak for _, peak in mine),
            "target": "at least 0.8 of its speed, under 400 MB",
        }
    ]


def ours(file: Path, copy: Fields) -> None:
    from tests.support.ferry import Ferry

    ferry = Ferry("bench", file.parent, None, copy, {})
    ferry.job = {
        "source": {"type": "files", "path": str(file)},
        "target": {"type": "table", "conn_id": "target", "name": "wide"},
    }
    ferry.run()


def bare_inserts(file: Path, copy: Fields) -> None:
    with file.open(newline="") as text, closing(connect(copy)) as connection:
        lines, cursor = csv.reader(text), connection.cursor()
        cursor.max_stmt_length = STATEMENT_BYTES
        insert = f"INSERT INTO wide VALUES ({', '.join(['%s'] * len(next(lines)))})"
        while page := [[value or None for value in line] for line in islice(lines, ROWS_PER_COMMIT)]:
            cursor.executemany(insert, page)
            connection.commit()


def _export(wide: Fields, file: Path) -> None:
    with file.open("w", newline="") as text, closing(connect(wide)) as connection:
        cursor, writer = connection.cursor(SSCursor), csv.writer(text, lineterminator="\n")
        cursor.execute("SELECT * FROM wide")
        writer.writerow(column[0] for column in cursor.description)
        writer.writerows(cursor)


def _timed(
    way: Callable[[Path, Fields], None], file: Path, wide: Fields, copy: Fields
) -> tuple[float, float]:
    """Seconds and peak megabytes, in a fresh process and into an empty table."""
    with data.session(wide) as cursor:
        cursor.execute(f"DROP DATABASE IF EXISTS {copy['schema']}")
        cursor.execute(f"CREATE DATABASE {copy['schema']}")
        cursor.execute(f"CREATE TABLE {copy['schema']}.wide LIKE wide")
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                timed = fresh.submit(_timed_here, way, file, copy).result()
            if _checksum(cursor, copy) != _checksum(cursor, wide):
                raise BenchmarkError(f"{way.__name__} did not deliver the rows of {file.name}.")
        finally:
            cursor.execute(f"DROP DATABASE {copy['schema']}")
    return timed


def _timed_here(way: Callable[[Path, Fields], None], file: Path, copy: Fields) -> tuple[float, float]:
    began = time.monotonic()
    way(file, copy)
    seconds = time.monotonic() - began
    # Not getrusage, whose peak starts at that of the parent process.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(kilobytes) * 1024 / 1e6


def _checksum(cursor: Any, database: Fields) -> Any:
    # The file does not tell '' from NULL, since Python's reader can't.
    texts = ", ".join(f"IFNULL(text_{number:02}, '')" for number in range(1, 31))
    row = f"CONCAT_WS('|', id, {texts}, created_ms, updated_ms)"
    cursor.execute(f"SELECT COUNT(*), SUM(CRC32({row})) FROM {database['schema']}.wide")
    return cursor.fetchone()


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]), int(sys.argv[2])), indent=2))
