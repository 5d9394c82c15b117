"""Changes to the shop's tables that leave every document as it is. `size`, from 0 to 1, picks the table."""

from collections.abc import Sequence
from typing import TypeVar

from dev.chaos.databases.base import Database

T = TypeVar("T")

# MySQL would read the job's pages through the first.
_INDEXES = (("product", "status"), ("product", "status"), ("variant", "product_id, sku"), ("brand", "name"))
_JOIN_COLUMNS = (("product", "brand_id"), ("review", "customer_id"), ("brand", "id"))
_BUSY_TABLES = ("product", "variant", "review", "brand")
# The writer leaves these alone, so a copy misses no change.
_STILL_TABLES = ("tag", "supplier", "customer", "category", "warehouse")


def toggle_index(database: Database, size: float) -> None:
    database.toggle_index(*_pick(_INDEXES, size))


def toggle_column(database: Database, size: float) -> None:
    table = _pick(_BUSY_TABLES, size)
    if database.type_of(table, "chaos"):
        database.sql(f"ALTER TABLE {table} DROP COLUMN chaos")
    else:
        database.add_column(table, "chaos")


def retype_join(database: Database, size: float) -> None:
    table, column = _pick(_JOIN_COLUMNS, size)
    database.retype(table, column, "INT" if database.type_of(table, column) == "bigint" else "BIGINT")


def rewrite_table(database: Database, size: float) -> None:
    """On MySQL, a snapshot that began before this can't read the table."""
    database.rewrite(_pick(_BUSY_TABLES, size))


def swap_table(database: Database, size: float) -> None:
    """As tools for online schema changes do."""
    database.swap_for_copy(_pick(_STILL_TABLES, size))


def _pick(choices: Sequence[T], size: float) -> T:
    return choices[int(size * len(choices))]
