"""The catalogue on PostgreSQL: MySQL's tables, keys and rows, copied once and kept."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import data
from dev import stack
from dev.paths import ROOT
from dev.stack.commands import say

SCHEMA = ROOT / "dev/seed/sql/catalogue_schema.sql"
# MySQL's words in a column's definition, and PostgreSQL's for them.
SPELLINGS = {
    # The writer gives every new row its id.
    r" AUTO_INCREMENT": "",
    r" ON UPDATE CURRENT_TIMESTAMP": "",
    r"\bTIMESTAMP\b": "timestamptz(0)",
    r"\bDATETIME\b": "timestamp(0)",
    r"\bTINYINT\b": "smallint",
    r"\bJSON\b": "jsonb",
    r"\bENUM\(.*?\)": "varchar(10)",
    r"\bSET\(.*": "text[] NOT NULL DEFAULT '{web}',",
    r"\bBIT\(1\).*": "boolean NOT NULL DEFAULT false,",
}
# For the columns whose values MySQL's driver gives in another form, by name.
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "channels": lambda labels: labels.split(",") if labels else [],
    "verified": any,
}
# Stands in for ON UPDATE CURRENT_TIMESTAMP.
TOUCH = """CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN NEW.updated_at = now(); RETURN NEW; END $$"""
_KEY = re.compile(r",\s+KEY (\(.*?\))")


def template(products: int) -> str:
    """Return the name of the database that holds this catalogue, and make it if need be."""
    database = data.database("catalogue", products, "postgres")
    name: str = database["schema"]
    with data.session(database, use_schema=False) as server:
        if not server.execute("SELECT FROM pg_database WHERE datname = %s", (name,)).rowcount:
            stack.start("mysql")
            data.prepare("catalogue", products)
            say(f"Copying {name} to PostgreSQL")
            draft = f"{name}_draft"
            server.execute(f"DROP DATABASE IF EXISTS {draft}")
            server.execute(f"CREATE DATABASE {draft}")
            _copy(data.database("catalogue", products), database | {"schema": draft})
            server.execute(f"ALTER DATABASE {draft} RENAME TO {name}")
    return name


def tables() -> Iterator[tuple[str, str, list[str]]]:
    """Yield each table's name, its definition for PostgreSQL, and the columns of its other indexes."""
    for name, body in re.findall(r"CREATE TABLE (\w+) (\(.*?\n\))", SCHEMA.read_text(), re.DOTALL):
        for theirs, ours in SPELLINGS.items():
            body = re.sub(theirs, ours, body)
        yield name, _KEY.sub("", body), _KEY.findall(body)


def _copy(mysql: dict[str, Any], postgres: dict[str, Any]) -> None:
    with data.session(mysql) as source, data.session(postgres) as target:
        # The foreign keys are not checked meanwhile.
        target.execute("SET session_replication_role = replica")
        target.execute(TOUCH)
        for name, definition, indexes in tables():
            target.execute(f"CREATE TABLE {name} {definition}")
            _copy_rows(name, source, target)
            for columns in indexes:
                target.execute(f"CREATE INDEX ON {name} {columns}")
            target.execute(
                f"CREATE TRIGGER touch BEFORE UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION touch()"
            )
        target.execute("VACUUM ANALYZE")


def _copy_rows(table: str, source: Any, target: Any) -> None:
    source.execute(f"SELECT * FROM {table}")
    converters = [CONVERTERS.get(name) for name, *_ in source.description]
    with target.copy(f"COPY {table} FROM STDIN") as copy:
        for row in source:
            copy.write_row([to(value) if to else value for to, value in zip(converters, row, strict=True)])
