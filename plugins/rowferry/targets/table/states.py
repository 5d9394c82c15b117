"""The table `rowferry_state`, beside the data: a row for each job and table, and one for its position."""

from collections.abc import Mapping

from sqlalchemy import Column, Connection, MetaData, String, Table, Text, inspect, select
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateTable

from rowferry.errors import PermanentError, RefusedError
from rowferry.targets.in_place import DRAFT, LIVE, POSITION, STATE_STORE
from rowferry.targets.table.server import Destination, Server

_KEY = ("job", "target")
_DOCUMENT = Text().with_variant(mysql.MEDIUMTEXT(), "mysql")


class States:
    def __init__(self, server: Server, schema: str | None, job: str, target: str) -> None:
        self._server = server
        self._key = (job, target)
        self._position_key = (job, f"{target} (position)")
        self._table = Table(
            STATE_STORE,
            MetaData(schema=schema),
            *(Column(name, String(250), primary_key=True) for name in _KEY),
            Column(LIVE, _DOCUMENT),
            Column(DRAFT, _DOCUMENT),
            mysql_charset="utf8mb4",
            mysql_collate="utf8mb4_bin",
        )

    def read(self) -> Mapping[str, bytes]:
        slots = self._server.run(lambda connection: self._select(connection, self._key))
        position = self._server.run(lambda connection: self._select(connection, self._position_key))
        return {**slots, POSITION: position[LIVE]} if position else slots

    def write(self, slots: Mapping[str, bytes | None]) -> None:
        if POSITION in slots:
            self._put(self._position_key, {LIVE: slots[POSITION]})
        if others := {slot: text for slot, text in slots.items() if slot != POSITION}:
            self._put(self._key, others)

    def _put(self, key: tuple[str, str], slots: Mapping[str, bytes | None]) -> None:
        to = Destination(self._table.schema, STATE_STORE, _KEY, updates=True)
        rows = [(*key, *(text.decode() if text else None for text in slots.values()))]
        try:
            self._server.run(lambda connection: self._server.put(connection, to, [*_KEY, *slots], rows))
        except RefusedError as error:
            raise PermanentError(
                f"Can't store the state: {error}. Drop {STATE_STORE}, and rebuild."
            ) from None

    def create(self) -> None:
        if self._server.run(self._exists):
            return
        create = CreateTable(self._table, if_not_exists=True)
        try:
            self._server.run(lambda connection: connection.execute(create))
        except PermanentError as error:
            # PostgreSQL fails one of two jobs that create it at the same moment.
            if not self._server.run(self._exists):
                statement = " ".join(str(create.compile(self._server.engine)).split())
                raise PermanentError(f"Can't create {STATE_STORE}. {error} First run: {statement};") from None

    def _exists(self, connection: Connection) -> bool:
        return inspect(connection).has_table(STATE_STORE, self._table.schema)

    def _select(self, connection: Connection, key: tuple[str, str]) -> Mapping[str, bytes]:
        columns = self._table.c
        is_ours = [columns[name] == value for name, value in zip(_KEY, key, strict=True)]
        query = select(columns[LIVE], columns[DRAFT]).where(*is_ours)
        row = connection.execute(query).mappings().first() if self._exists(connection) else None
        return {slot: text.encode() for slot, text in (row or {}).items() if text}
