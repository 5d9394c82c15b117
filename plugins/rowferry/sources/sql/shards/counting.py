"""Counts the rows of many shards, and those of the small ones together."""

from collections.abc import Sequence
from itertools import groupby

from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.reading.keyset import KeySet
from rowferry.sources.sql.shards.lookup import MAX_TABLES
from rowferry.sources.sql.statements.fragments import joined, sql

# MySQL starts threads to count a whole table, which takes longer than reading so many rows.
FEW_ROWS = 10_000


def counts(key_sets: Sequence[KeySet]) -> list[int]:
    """Count each set. Those of one connection must be adjacent."""
    # A condition may need a scan of the whole table for a few rows, or fail for a row.
    if len(key_sets) == 1 or any(keys.filter or keys.conditions or not keys.is_indexed for keys in key_sets):
        return [keys.count() for keys in key_sets]
    capped = [
        rows for db, own in groupby(key_sets, lambda keys: keys.db) for rows in _capped_counts(db, list(own))
    ]
    return [rows if rows < FEW_ROWS else keys.count() for keys, rows in zip(key_sets, capped, strict=True)]


def _capped_counts(db: Database, key_sets: Sequence[KeySet]) -> list[int]:
    selects = [
        sql(f"SELECT {at}, COUNT(*) FROM (SELECT 1 AS one FROM ", keys.origin, db.limit(FEW_ROWS), ") capped")
        for at, keys in enumerate(key_sets)
    ]
    found = {
        int(number): int(rows)
        for at in range(0, len(selects), MAX_TABLES)
        for number, rows in db.rows(joined(" UNION ALL ", selects[at : at + MAX_TABLES]), planning=True)
    }
    return [found[at] for at in range(len(key_sets))]
