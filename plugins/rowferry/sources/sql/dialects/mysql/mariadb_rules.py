"""Reads the rules of MariaDB's foreign keys, which its catalog hides from a login that may only select."""

import re
from collections.abc import Iterator

from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.base import Database, Row
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.fragments import sql

_SHOW = "SET STATEMENT sql_mode = '', sql_quote_show_create = 1 FOR SHOW CREATE TABLE "
_NAME = "`((?:[^`]|``)+)`"
_COLUMNS = r"\((?:`[^`]*`|[^`)])*\)"
_RULE = "(CASCADE|SET NULL|SET DEFAULT|NO ACTION|RESTRICT)"
_FOREIGN_KEY = re.compile(
    rf"\n  CONSTRAINT {_NAME} FOREIGN KEY {_COLUMNS} REFERENCES (?:{_NAME}\.)?{_NAME} {_COLUMNS}"
    rf"(?: ON DELETE {_RULE})?(?: ON UPDATE {_RULE})?"
)


def foreign_key_rules(db: Database, table: Table) -> Iterator[Row]:
    """Yield each foreign key's name, its parent's database and table, and its rules to delete and update."""
    quoted = ".".join(map(db.quote, table))
    try:
        created = db.rows(sql(_SHOW + quoted), planning=True)[0][1]
    except PermanentError as error:
        if "(error 1142)" not in str(error):
            raise
        raise PermanentError(
            f"MariaDB hides the foreign keys of {table}, whose cascades are not in its log, from a login "
            f"that may read only some columns. Grant it SHOW VIEW on {quoted}, which shows no rows."
        ) from None
    for *names, on_delete, on_update in _FOREIGN_KEY.findall(created):
        name, schema, parent = (one.replace("``", "`") for one in names)
        yield name, schema or table.schema, parent, on_delete, on_update
