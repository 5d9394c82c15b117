"""A CSV file of wide rows into a MySQL table, beside bare inserts."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from MySQLdb.cursors import SSCursor

from benchmarks import data
from benchmarks.bench import Bench
from benchmarks.programs import Fields, baseline, rowferry
from benchmarks.results import BenchmarkError
from dev import stack
from dev.seed.database import connect


def measure(bench: Bench) -> None:
    rows = bench.size.ends
    stack.start("mysql")
    data.prepare("wide", rows)
    wide, copy = data.database("wide", rows), data.database("table", rows)
    with tempfile.TemporaryDirectory() as folder:
        _export(wide, file := Path(folder, "wide.csv"))
        job = {
            "source": {"type": "files", "path": str(file)},
            "target": {"type": "table", "conn_id": "target", "name": "wide"},
        }
        sides = {
            "table.inserts": partial(baseline, "bare_inserts", file, target=copy),
            "table": partial(rowferry, job, {"target": copy}),
        }
        for _ in range(bench.repeats):
            for name, side in sides.items():
                with empty_copy(wide, copy):
                    run = side()
                    check_copy(name, wide, copy)
                bench.results.add(run.named(name, rows))


def _export(wide: Fields, file: Path) -> None:
    with file.open("w", newline="") as text, closing(connect(wide)) as connection:
        cursor, writer = connection.cursor(SSCursor), csv.writer(text, lineterminator="\n")
        cursor.execute("SELECT * FROM wide")
        writer.writerow(column[0] for column in cursor.description)
        writer.writerows(cursor)


@contextmanager
def empty_copy(wide: Fields, copy: Fields) -> Iterator[None]:
    with data.session(wide) as cursor:
        cursor.execute(f"DROP DATABASE IF EXISTS {copy['schema']}")
        cursor.execute(f"CREATE DATABASE {copy['schema']}")
        cursor.execute(f"CREATE TABLE {copy['schema']}.wide LIKE wide")
        try:
            yield
        finally:
            cursor.execute(f"DROP DATABASE {copy['schema']}")


def check_copy(name: str, wide: Fields, copy: Fields) -> None:
    with data.session(wide) as cursor:
        if _checksum(cursor, copy) != _checksum(cursor, wide):
            raise BenchmarkError(f"{name} did not deliver the rows of {wide['schema']}.")


def _checksum(cursor: Any, database: Fields) -> Any:
    # The file does not tell '' from NULL, since Python's reader can't.
    texts = ", ".join(f"IFNULL(text_{number:02}, '')" for number in range(1, 31))
    row = f"CONCAT_WS('|', id, {texts}, created_ms, updated_ms)"
    cursor.execute(f"SELECT COUNT(*), SUM(CRC32({row})) FROM {database['schema']}.wide")
    return cursor.fetchone()
