"""Reads a view of MySQL's information_schema for many tables at once."""

from collections.abc import Iterable

from rowferry.sources.sql.dialects.base import Database, Row
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.fragments import bind, joined, sql


def rows_by_table(
    db: Database, listed: str, view: str, schema_column: str, tables: Iterable[Table]
) -> dict[Table, list[Row]]:
    """Return the view's rows for each table, as the server spells it. It takes one query per database."""
    by_schema: dict[str, set[str]] = {}
    for schema, name in tables:
        by_schema.setdefault(schema, set()).add(name)
    found: dict[Table, list[Row]] = {}
    for schema, names in by_schema.items():
        select = f"SELECT {schema_column}, TABLE_NAME, {listed} FROM information_schema.{view}"
        # MySQL 5.7 opens every table of the database for anything but an equality.
        among = (
            sql("= ", bind(*names)) if len(names) == 1 else sql("IN (", joined(", ", map(bind, names)), ")")
        )
        query = sql(select, f" WHERE {schema_column} = ", bind(schema), " AND TABLE_NAME ", among)
        for own_schema, own_name, *row in db.rows(query, planning=True):
            found.setdefault(Table(own_schema, own_name), []).append(tuple(row))
    return found
