"""Wide rows from MySQL to Parquet, beside a bare loop."""

import shutil
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import MySQLdb.cursors
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.dag_side import dag_side
from benchmarks.jobs import BenchJob, run_job
from benchmarks.pairs import Pair, timed
from benchmarks.results import BenchmarkError
from dev import stack
from dev.seed.database import connect

ROWS_PER_FETCH = 2000
# About as large as the files target makes them.
FETCHES_PER_ROW_GROUP = 25

Fields = dict[str, Any]


@dataclass(frozen=True)
class ParquetJob(BenchJob):
    """The first `rows` rows of a table of `table_rows`."""

    table_rows: int
    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / self.name

    def connections(self) -> dict[str, Fields]:
        return {"mysql": data.database("wide", self.table_rows)}

    def definition(self) -> Fields:
        some = {"where": f"id <= {self.rows}"} if self.rows < self.table_rows else {}
        return {
            "source": {"conn_id": "mysql", "table": "wide"} | some,
            "target": {"type": "files", "path": str(self.output), "format": "parquet"},
        }


def measure(rows: int, repeats: int) -> list[Pair]:
    stack.start("mysql")
    data.prepare("wide", rows)
    wide, mine, theirs = data.database("wide", rows), [], []
    with tempfile.TemporaryDirectory() as folder:
        job, bare = ParquetJob("parquet", rows, "opensearch", rows, Path(folder)), Path(folder, "bare")
        # Or the first side would pay for MySQL's reading the table from disk.
        timed(bare_loop, wide, bare)
        with dag_side(job) as dag:
            for _ in range(repeats):
                theirs.append(timed(bare_loop, wide, bare))
                mine.append(timed(ours, job))
                _compare_and_clear(job, bare)
                dag.run()
                _compare_and_clear(job, bare)
    pair = Pair("MySQL → Parquet, in one process", mine, "A bare loop with the same libraries", theirs, rows)
    return [pair, dag.in_place_of(pair)]


def ours(job: ParquetJob) -> None:
    run_job(job.definition(), job.folder, **job.connections())


def bare_loop(wide: Fields, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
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


def _compare_and_clear(job: ParquetJob, bare: Path) -> None:
    written = _read(job.output)
    if len(written) != job.rows or not written.equals(_read(bare)):
        raise BenchmarkError("The two sides did not write the same rows.")
    shutil.rmtree(job.output)


def _read(folder: Path) -> pa.Table:
    table = pa.concat_tables(pq.ParquetFile(part).read() for part in sorted(folder.glob("part-*")))
    return table.set_column(0, "id", table["id"].cast(pa.int64()))
