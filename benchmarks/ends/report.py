"""CSV lines into groups, beside a bare loop and beside DuckDB alone."""

import csv
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.jobs import run_job
from benchmarks.pairs import Pair, Timed, timed
from benchmarks.results import BenchmarkError

LINES_PER_ROW = 10
LINES_PER_GROUP = 100
AGGREGATE = {"n": "count(*)", "total": "sum(amount::BIGINT)"}


def measure(rows: int, repeats: int) -> list[Pair]:
    lines = rows * LINES_PER_ROW
    groups = lines // LINES_PER_GROUP
    with tempfile.TemporaryDirectory() as name:
        even, skewed = Path(name, "even.csv"), Path(name, "skewed.csv")
        _generate(even, lines, f"hash(n) % {groups}")
        _generate(skewed, lines, f"if(n % 2 = 0, 0, hash(n) % {groups})")
        runs = [[_timed(way, even) for way in (aggregate, bare_loop, duckdb_alone)] for _ in range(repeats)]
        ours, loop, alone = zip(*runs, strict=True)
        # A Python reduce sees every record of a key, so it is where a large group could show.
        flat, lopsided = _timed(reduce, even), _timed(reduce, skewed)
        _timed(duckdb_alone, skewed)
        _require_same(even, aggregate, bare_loop, reduce)
        _require_same(skewed, reduce)

    work = f"Report: CSV lines into {groups:,} groups"
    return [
        Pair(work, ours, "A bare loop that writes Parquet for DuckDB", loop, lines, "≥ 0.67x, under 1 GB"),
        Pair(work, ours, "DuckDB alone on the file", alone, lines, "none"),
        Pair(
            "Report: a Python reduce, half the lines in one key",
            [lopsided],
            f"Even keys, in {flat.peak_mb:.0f} MB",
            [flat],
            lines,
            "no more memory",
        ),
    ]


def aggregate(source: Path, report: Path) -> None:
    _run_job(source, report, aggregate=AGGREGATE)


def reduce(source: Path, report: Path) -> None:
    _run_job(source, report, reduce="benchmarks.ends.report:sum_up")


def sum_up(key: str, records: Iterator[dict[str, str]]) -> Iterator[dict[str, Any]]:
    count = total = 0
    for record in records:
        count += 1
        total += int(record["amount"])
    yield {"customer": key, "n": count, "total": total}


def bare_loop(source: Path, report: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema, spill = (
        pa.schema({"customer": pa.string(), "amount": pa.string()}),
        report.with_suffix(".parquet"),
    )
    with source.open(newline="") as file, pq.ParquetWriter(spill, schema, use_dictionary=False) as writer:
        lines = csv.reader(file)
        next(lines)
        while True:
            customers, amounts = [], []
            for _, customer, _, amount in islice(lines, 100_000):
                customers.append(customer)
                amounts.append(amount)
            if not customers:
                break
            writer.write_table(pa.table([customers, amounts], schema=schema))
    _group(duckdb.read_parquet(str(spill)), report)


def duckdb_alone(source: Path, report: Path) -> None:
    _group(duckdb.read_csv(str(source)), report)


def _group(records: duckdb.DuckDBPyRelation, report: Path) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    columns = ", ".join(f"{sql} AS {name}" for name, sql in AGGREGATE.items())
    records.aggregate(f"customer, {columns}", "customer").order("customer").write_csv(str(report))


def _run_job(source: Path, report: Path, **reduction: Any) -> None:
    job = {
        # As the bare loop does: two of the four columns, in large pages.
        "source": {"type": "files", "path": str(source), "columns": ["customer", "amount"]},
        "page_size": 20_000,
        "target": {"type": "report", "path": str(report), "group_by": "customer", **reduction},
    }
    run_job(job, source.parent)


def _generate(path: Path, lines: int, group: str) -> None:
    duckdb.execute(
        f"""COPY (SELECT n AS id, 'customer-' || ({group}) AS customer,
        DATE '2024-01-01' + (n % 366)::INT AS day, hash(n + 1) % 10000 AS amount
        FROM range({lines}) AS numbers (n)) TO ?""",
        [str(path)],
    )


def _report_of(way: Callable[[Path, Path], None], source: Path) -> Path:
    return source.with_stem(f"{source.stem}-{way.__name__}")


def _timed(way: Callable[[Path, Path], None], source: Path) -> Timed:
    return timed(way, source, _report_of(way, source))


def _require_same(source: Path, *ways: Callable[[Path, Path], None]) -> None:
    def lines(way: Callable[[Path, Path], None]) -> list[str]:
        return _report_of(way, source).read_text(encoding="utf-8-sig").splitlines()

    for way in ways:
        if lines(way) != lines(duckdb_alone):
            raise BenchmarkError(f"{way.__name__} and DuckDB give different reports of {source.name}.")
