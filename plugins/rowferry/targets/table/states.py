"""The table `rowferry_state`, beside the data: one row for each job and table."""

from sqlalchemy import Column, Connection, MetaData, String, Table, Text, inspect, select
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateTable

from rowferry.errors import PermanentError
from rowferry.state import State
from rowferry.targets.table.server import Destination, RefusedError, Server

NAME = "rowferry_state"
_KEY = ("job", "target")
_DOCUMENT = Text().with_variant(mysql.MEDIUMTEXT(), "mysql")


class States:
    """`published` is the last run's state; `draft` is that of a rebuild that has not published since."""

    def __init__(self, server: Server, schema: str | None, job: str, target: str) -> None:
        self._server = server
        self._key = (job, target)
        self._table = Table(
            NAME,
            MetaData(schema=schema),
            *(Column(name, String(250), primary_key=True) for name in _KEY),
            Column("published", _DOCUMENT),
            Column("draft", _DOCUMENT),
            mysql_charset="utf8mb4",
            mysql_collate="utf8mb4_bin",
        )

    def read(self) -> tuple[State | None, State | None]:
        """The published state, and the draft."""
        published, draft = (
            State.from_json(text, NAME) if text else None for text in self._server.run(self._select)
        )
        return published, draft

    def write_draft(self, state: State) -> None:
        self._create()
        self._put(draft=state.to_json())

    def publish(self, state: State) -> None:
        self._put(published=state.to_json(), draft=None)

    def _exists(self, connection: Connection) -> bool:
        return inspect(connection).has_table(NAME, self._table.schema)

    def _select(self, connection: Connection) -> tuple[str | None, ...]:
        columns = self._table.c
        is_ours = [columns[name] == value for name, value in zip(_KEY, self._key, strict=True)]
        query = select(columns.published, columns.draft).where(*is_ours)
        row = connection.execute(query).first() if self._exists(connection) else None
        return tuple(row or (None, None))

    def _create(self) -> None:
        if self._server.run(self._exists):
            return
        create = CreateTable(self._table, if_not_exists=True)
        try:
            self._server.run(lambda connection: connection.execute(create))
        except (PermanentError, RefusedError) as error:
            # PostgreSQL fails one of two jobs that create it at the same moment.
            if not self._server.run(self._exists):
                statement = " ".join(str(create.compile(self._server.engine)).split())
                raise PermanentError(f"Can't create {NAME}. {error} First run: {statement};") from None

    def _put(self, **texts: str | None) -> None:
        to = Destination(self._table.schema, NAME, _KEY, updates=True)
        rows = [(*self._key, *texts.values())]
        try:
            self._server.run(lambda connection: self._server.put(connection, to, [*_KEY, *texts], rows))
        except RefusedError as error:
            raise PermanentError(f"Can't store the state: {error}. Drop {NAME}, and rebuild.") from None
