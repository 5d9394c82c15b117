"""Wide rows from MySQL to Parquet, beside a bare loop."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import MySQLdb.cursors
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.jobs import run_job
from benchmarks.pairs import Pair, timed
from benchmarks.results import BenchmarkError
from dev import stack
from dev.seed.database import connect

ROWS_PER_FETCH = 2000
# About as large as the files target makes them.
FETCHES_PER_ROW_GROUP = 25

Fields = dict[str, Any]


def measure(rows: int, repeats: int) -> list[Pair]:
    stack.start("mysql")
    data.prepare("wide", rows)
    # Or the first side would pay for MySQL's reading the table from disk.
    with tempfile.TemporaryDirectory() as folder:
        timed(bare_loop, data.database("wide", rows), Path(folder, "warm"))
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            outputs = {way: Path(folder, way.__name__) for way in (ours, bare_loop)}
            runs.append([timed(way, data.database("wide", rows), out) for way, out in outputs.items()])
            written, expected = map(_read, outputs.values())
            if len(written) != rows or not written.equals(expected):
                raise BenchmarkError("The two sides did not write the same rows.")
    mine, theirs = zip(*runs, strict=True)
    return [Pair("MySQL → Parquet", mine, "A bare loop with the same libraries", theirs, rows)]


def ours(wide: Fields, folder: Path) -> None:
    job = {
        "source": {"conn_id": "source", "table": "wide"},
        "target": {"type": "files", "path": str(folder), "format": "parquet"},
    }
    run_job(job, folder.parent, source=wide)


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
