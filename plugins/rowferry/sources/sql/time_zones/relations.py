"""Converts the SQL of one relation, and refuses what still depends on the session's zone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.base import BadValueError, Row
from rowferry.sources.sql.dialects.columns import Family
from rowferry.sources.sql.dialects.mysql.catalog import MySqlCatalog
from rowferry.sources.sql.relations.relation import Relation, RelationSql
from rowferry.sources.sql.statements.fragments import Sql, sql, where
from rowferry.util.sql_names import fold

# These are always on different days.
_EAST, _WEST = "+13:00", "-12:00"


def in_zone(zone: ZoneInfo, catalog: MySqlCatalog, given: RelationSql) -> RelationSql:
    origin, quote = given.origin, catalog.db.quote
    if origin.is_table and not (given.computed or given.where or given.order_by):
        return replace(given, is_opaque=origin.has_virtual_columns)
    # The parser takes long to import.
    from rowferry.sources.sql.time_zones.rewriting import rewritten

    # Every second part is the relation's own.
    parts = ["SELECT "]
    for name, expression in given.computed:
        parts += [expression, f" AS {quote(name)}, "]
    parts[-1] += "* FROM "
    parts += [origin.sql, " WHERE ", given.where or "1", " ORDER BY ", given.order_by or "1"]
    result = rewritten(parts, zone, catalog)
    *expressions, source, condition, order = result.parts[1::2]
    if (
        source != origin.sql
        and source.endswith(origin.alias)
        and not _has_names(catalog, source, origin.names)
    ):
        # A result without an alias is named by its text.
        source += f" ({', '.join(map(quote, origin.names))})"
    count, own = len(expressions), {fold(name): name for name in (*origin.declared, *origin.names)}
    instants = {text for text, (_, is_one) in zip(expressions, result.outputs, strict=False) if is_one}
    instants |= {
        f"{origin.alias}.{quote(own[name])}"
        for name, is_one in result.outputs[count:]
        if is_one and name in own
    }
    return RelationSql(
        replace(origin, sql=source),
        [(name, text) for (name, _), text in zip(given.computed, expressions, strict=True)],
        given.where and condition,
        given.order_by and order,
        frozenset(instants),
        is_converted=result.parts != parts,
        is_opaque=result.is_opaque,
        views=result.views,
    )


def refuse_unconverted(relation: Relation, zone: ZoneInfo) -> None:
    """Compare checksums of all rows in two sessions' zones. Converted SQL gives the same in both."""
    db, origin = relation.db, relation.origin
    is_stored = origin.is_table and not origin.has_virtual_columns
    columns = [column for column in relation.shown if not (is_stored and relation.stored_name(column))]
    values = [f"UNIX_TIMESTAMP({c.sql})" if c.family is Family.INSTANT else c.select for c in columns]
    listed = ", ".join(["1 AS one", *(f"CRC32({value}) AS c{at}" for at, value in enumerate(values))])
    sums = ", ".join(["COUNT(*)", *(f"SUM(c{at})" for at in range(len(values)))])
    query = sql(f"SELECT {sums} FROM (SELECT {listed} FROM {origin.sql}", where(relation.filter), ") sums")
    parts = ["its choice of rows", *(f"the column '{column.name}'" for column in columns)]

    def read(offset: str) -> Row:
        db.rows(Sql("SET time_zone = %s", (offset,)))
        try:
            return db.rows(query, planning=True)[0]
        finally:
            db.rows(sql("SET time_zone = '+00:00'"))

    def dependent() -> str | None:
        east, west = read(_EAST), read(_WEST)
        # A value that differs anyway, such as RAND(), shows nothing.
        again = east if east == west else read(_EAST)
        found = zip(parts, east, again, west, strict=True)
        return next((part for part, one, same, other in found if one == same != other), None)

    with suppress(BadValueError):
        if part := db.in_snapshot(dependent):
            raise PermanentError(
                f"{relation.spec_path}: {part} depends on the session's time zone, through SQL that Rowferry "
                f"can't convert to {zone.key}. If that is a stored function or a virtual column, write its "
                "expression in `columns` or `where` instead. If it is a view, grant SHOW VIEW, and SELECT on "
                "its tables. If it is a time with an offset, write it without one, in the job's zone."
            )


def _has_names(catalog: MySqlCatalog, source: str, names: Sequence[str]) -> bool:
    with suppress(PermanentError):
        return list(catalog.origin(f"SELECT * FROM {source}").names) == list(names)
    return False
