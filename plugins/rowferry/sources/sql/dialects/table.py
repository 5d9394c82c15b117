"""A table, by its schema and name as the server spells them. To MySQL, a schema is a database."""

from typing import NamedTuple

from rowferry.util.sql_names import TableName


class Table(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return str(TableName(*self))
