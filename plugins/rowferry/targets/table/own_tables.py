"""Rowferry's own tables, which lie beside the target's."""

from collections.abc import Sequence

from sqlalchemy import Column, Constraint, MetaData, Table, Text, inspect
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateTable

from rowferry.errors import PermanentError
from rowferry.targets.table.server import Server

DOCUMENT = Text().with_variant(mysql.MEDIUMTEXT(), "mysql")


class OwnTable:
    def __init__(
        self, server: Server, schema: str | None, name: str, parts: Sequence[Column[str] | Constraint]
    ) -> None:
        self._server = server
        self.table = Table(
            name, MetaData(schema=schema), *parts, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin"
        )
        self._is_there = False

    def exists(self) -> bool:
        name, schema = self.table.name, self.table.schema
        self._is_there = self._is_there or self._server.run(
            lambda link: inspect(link).has_table(name, schema)
        )
        return self._is_there

    def create(self) -> None:
        if self.exists():
            return
        create = CreateTable(self.table, if_not_exists=True)
        try:
            self._server.run(lambda connection: connection.execute(create))
        except PermanentError as error:
            # PostgreSQL fails one of two jobs that create it at the same moment.
            if not self.exists():
                statement = " ".join(str(create.compile(self._server.engine)).split())
                raise PermanentError(
                    f"Can't create {self.table.name}. {error} First run: {statement};"
                ) from None
