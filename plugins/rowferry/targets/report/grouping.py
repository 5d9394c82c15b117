"""The shuffle and the reduce. DuckDB groups and sorts the spilled records, on disk if it must."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation, Expression, SQLExpression

from rowferry.errors import USERS_FAILURES, PermanentError, RowferryError, TransientError, suggest
from rowferry.job.report_target import ReportTargetSpec
from rowferry.model.schema import RESERVED_PREFIX, Record
from rowferry.targets.report import wide_decimals

Reduce = Callable[[Any, Iterator[Record]], Iterable[Record] | None]

# The column for a record's position in the source, which orders the records of a group.
SOURCE_ORDER = f"{RESERVED_PREFIX}place"
MEMORY_LIMIT = "400MB"
# Each thread needs memory of its own.
MAX_THREADS = 4
ROWS_AT_ONCE = 2048
# One object, so that NaN keys are equal, as they are in SQL.
_NAN = float("nan")


@contextmanager
def database() -> Iterator[DuckDBPyConnection]:
    with tempfile.TemporaryDirectory(prefix="rowferry-") as scratch:
        settings: dict[str, Any] = {
            "memory_limit": MEMORY_LIMIT,
            "threads": min(os.cpu_count() or 1, MAX_THREADS),
            "temp_directory": scratch,
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=settings) as connection:
                connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield connection
        except duckdb.IOException as error:
            raise TransientError(f"Can't group the records: {error}. Check work_dir and TMPDIR.") from None
        except duckdb.OutOfMemoryException as error:
            raise PermanentError(
                f"Grouping ran out of memory or disk ({_first_line(error)}). Free some space in TMPDIR; if "
                "an aggregate keeps every value, as list and median do, use `reduce` in its place. "
                "Leave very long fields out of a report with `reduce`."
            ) from None
        except duckdb.Error as error:
            raise PermanentError(
                f"target.aggregate failed: {_first_line(error)}. Correct it, or give the field a type "
                "under target.fields."
            ) from None


def expressions(spec: ReportTargetSpec) -> list[Expression]:
    parsed = []
    for name, sql in (spec.aggregate or {}).items():
        try:
            parsed.append(SQLExpression(sql).alias(name))
        except duckdb.Error as error:
            raise PermanentError(
                f"target.aggregate.{name} is not one SQL expression ({_first_line(error)}). Correct it."
            ) from None
    return parsed


def aggregation(records: DuckDBPyRelation, spec: ReportTargetSpec) -> DuckDBPyRelation:
    keys = key_columns(records, spec)
    named = [SQLExpression(key).alias(name) for key, name in zip(keys, spec.group_by, strict=True)]
    groups = records.aggregate([*named, *expressions(spec)], ", ".join(keys))
    return groups.order(", ".join(map(_quoted, spec.group_by)))


def with_numbers(records: DuckDBPyRelation, wide: Iterable[str], spec: ReportTargetSpec) -> DuckDBPyRelation:
    """Cast the decimals that were spilled as text back to numbers. As text, 9 would be more than 10.

    One that is too wide stays text if no aggregate names it, and fails otherwise.
    """
    sql = " ".join((spec.aggregate or {}).values())
    for name in sorted(wide):
        if (mended := wide_decimals.as_numbers(records, _quoted(name))) is not None:
            records = mended
        elif re.search(rf"(?<!\w)({re.escape(_quoted(name)[1:-1])}|columns)(?!\w)", sql, re.IGNORECASE):
            raise wide_decimals.too_wide(name)
    return records


def aggregated(records: DuckDBPyRelation, spec: ReportTargetSpec) -> Iterator[Record]:
    for batch in _batches(aggregation(records, spec)):
        yield from batch.to_pylist()


def reduced(records: DuckDBPyRelation, spec: ReportTargetSpec, function: Reduce) -> Iterator[Record]:
    for key, members in groupby(_in_order(records, spec), itemgetter(0)):
        try:
            for row in function(key if len(key) > 1 else key[0], map(itemgetter(1), members)) or ():
                if not isinstance(row, dict):
                    raise PermanentError(
                        f"{spec.reduce} gave a {type(row).__name__}. Yield each row as a dict."
                    )
                yield row
        except (RowferryError, duckdb.Error):
            raise
        except USERS_FAILURES as error:
            family = TransientError if isinstance(error, ConnectionError | TimeoutError) else PermanentError
            raise family(
                f"{spec.reduce} raised {type(error).__name__} for the key {repr(key)[:200]}: {error}. "
                "Correct the function."
            ) from error


def key_columns(records: DuckDBPyRelation, spec: ReportTargetSpec) -> list[str]:
    """Return `group_by` as SQL. A name is a field, or else a dotted path into one."""
    keys = []
    for name in spec.group_by:
        path = [name] if name in records.columns else name.split(".")
        if path[0] not in records.columns:
            raise no_such_field(name, set(records.columns) - {SOURCE_ORDER})
        keys.append(".".join(map(_quoted, path)))
    return keys


def no_such_field(name: str, fields: Iterable[str]) -> PermanentError:
    return PermanentError(
        f"target.group_by has '{name}', which no record has. {suggest(name, sorted(fields))}"
    )


def _in_order(records: DuckDBPyRelation, spec: ReportTargetSpec) -> Iterator[tuple[tuple[Any, ...], Record]]:
    """Yield each record with its key, by key and then in source order. No group is ever held whole."""
    keys = key_columns(records, spec)
    ordered = records.order(", ".join([*keys, SOURCE_ORDER]))
    names = [f"{RESERVED_PREFIX}key_{number}" for number in range(len(keys))]
    selected = [f"{key} AS {name}" for key, name in zip(keys, names, strict=True)]
    for batch in _batches(ordered.project(", ".join([f"* EXCLUDE ({SOURCE_ORDER})", *selected]))):
        parts = [[part if part == part else _NAN for part in batch[name].to_pylist()] for name in names]
        yield from zip(zip(*parts, strict=True), batch.drop_columns(names).to_pylist(), strict=True)


def _batches(relation: DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
    try:
        yield from relation.to_arrow_reader(ROWS_AT_ONCE)
    except (OSError, pa.ArrowException) as error:
        # Once rows flow, DuckDB's errors arrive as Arrow's.
        raise duckdb.Error(str(error)) from None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _first_line(error: Exception) -> str:
    text = " ".join(str(error).split("\n")[:2]).partition("Candidate functions:")[0]
    return text.strip().rstrip(".")[:500]
