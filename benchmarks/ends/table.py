"""A CSV file of wide rows into a MySQL table, beside bare inserts."""

import csv
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from MySQLdb.cursors import SSCursor

from benchmarks import data
from benchmarks.jobs import run_job
from benchmarks.pairs import Pair, Timed, timed
from benchmarks.results import BenchmarkError
from dev import stack
from dev.seed.database import connect

ROWS_PER_COMMIT = 2000
# Fewer round trips than with the driver's own 64 KB.
STATEMENT_BYTES = 1_000_000

Fields = dict[str, Any]


def measure(rows: int, repeats: int) -> list[Pair]:
    stack.start("mysql")
    data.prepare("wide", rows)
    wide, copy = data.database("wide", rows), data.database("table", rows)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "wide.csv")
        _export(wide, file)
        runs = [
            [_into_empty_table(way, file, wide, copy) for way in (ours, bare_inserts)] for _ in range(repeats)
        ]
    mine, theirs = zip(*runs, strict=True)
    return [Pair("A CSV file → a MySQL table", mine, "Bare multi-row inserts", theirs, rows)]


def ours(file: Path, copy: Fields) -> None:
    job = {
        "source": {"type": "files", "path": str(file)},
        "target": {"type": "table", "conn_id": "target", "name": "wide"},
    }
    run_job(job, file.parent, target=copy)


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


def _into_empty_table(way: Callable[[Path, Fields], None], file: Path, wide: Fields, copy: Fields) -> Timed:
    with data.session(wide) as cursor:
        cursor.execute(f"DROP DATABASE IF EXISTS {copy['schema']}")
        cursor.execute(f"CREATE DATABASE {copy['schema']}")
        cursor.execute(f"CREATE TABLE {copy['schema']}.wide LIKE wide")
        try:
            run = timed(way, file, copy)
            if _checksum(cursor, copy) != _checksum(cursor, wide):
                raise BenchmarkError(f"{way.__name__} did not deliver the rows of {file.name}.")
        finally:
            cursor.execute(f"DROP DATABASE {copy['schema']}")
    return run


def _checksum(cursor: Any, database: Fields) -> Any:
    # The file does not tell '' from NULL, since Python's reader can't.
    texts = ", ".join(f"IFNULL(text_{number:02}, '')" for number in range(1, 31))
    row = f"CONCAT_WS('|', id, {texts}, created_ms, updated_ms)"
    cursor.execute(f"SELECT COUNT(*), SUM(CRC32({row})) FROM {database['schema']}.wide")
    return cursor.fetchone()
