"""The session of databases that speak standard SQL. SQLAlchemy's dialects reflect and quote for them."""

from collections.abc import Sequence
from functools import cached_property

from sqlalchemy import Dialect, Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from rowferry.connectors.sql.catalog import Definition, reflect
from rowferry.errors import with_retries
from rowferry.sources.sql.dialects.base import Origin
from rowferry.sources.sql.dialects.session import Session
from rowferry.sources.sql.statements.fragments import Sql
from rowferry.util.sql_names import TableName


class StandardSession(Session):
    # SQLAlchemy's name for the database and its driver, and its dialect, which must not double a `%`.
    url: str
    dialect: Dialect

    def in_order(self, table: Origin, columns: Sequence[str], probe: Sql) -> str:
        return table.sql

    def quote(self, name: str) -> str:
        return self.dialect.identifier_preparer.quote_identifier(name)

    def limit(self, count: int, skip: int = 0) -> str:
        return (f" OFFSET {skip} ROWS" if skip else "") + f" FETCH FIRST {count} ROWS ONLY"

    def _read_catalog(self, name: TableName) -> Origin:
        return self._origin(with_retries(lambda: self._reflect(str(name))))

    @cached_property
    def _engine(self) -> Engine:
        """It keeps no connection, but the compiled catalog queries, which cost far more than running them."""
        return create_engine(self.url, creator=self._open, poolclass=NullPool)

    def _reflect(self, name: str) -> Definition:
        try:
            with self._engine.connect() as connection:
                return reflect(connection, name, self._conn_id)
        except DBAPIError as error:
            raise self._explain(error.orig) from None
        except self.driver_errors as error:
            raise self._explain(error) from None

    def _stored(self, name: str) -> str:
        """Return a reflected name as the server's catalog spells it."""
        return name

    def _origin(self, found: Definition) -> Origin:
        def stored(names: Sequence[str]) -> list[str]:
            return [name and self._stored(name) for name in names]

        parts = [self.quote(self._stored(part)) for part in (found.schema, found.name) if part]
        names = stored([column["name"] for column in found.columns])
        return Origin(
            sql=".".join(parts),
            alias=parts[-1],
            names=names,
            is_table=not found.is_view,
            nullable=frozenset(name for name, c in zip(names, found.columns, strict=True) if c["nullable"]),
            primary_key=stored(found.primary_key),
            # A materialized view's unique index does not rule out NULL.
            unique_keys=[] if found.is_view else [stored(key) for key in found.unique_keys],
            indexes=[stored(index) for index in found.indexes],
        )
