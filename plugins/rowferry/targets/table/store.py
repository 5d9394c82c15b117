"""The state store in the table `rowferry_state`: a row for each slot of a job, and for each reject."""

from collections.abc import Mapping

from sqlalchemy import Column, ColumnElement, Connection, String, delete, select
from xxhash import xxh3_128_hexdigest

from rowferry.errors import PermanentError, RefusedError
from rowferry.state.store import JOB, MAX_REJECTS, POSITION, RUN_RECORDS, STATE, STATE_STORE
from rowferry.targets.table.own_tables import DOCUMENT, OwnTable
from rowferry.targets.table.server import Destination, Server
from rowferry.util.json_text import from_json, to_json

_KEY = ("job", "target")
# The columns that hold a row's text and a reject's id.
_TEXT, _ID = "live", "draft"
_ROWS_AT_ONCE = 1000


class TableStore:
    max_rejects = MAX_REJECTS

    def __init__(self, server: Server, schema: str | None, job: str, target: str) -> None:
        self._server = server
        self._job = job
        self._rows = {STATE: target, POSITION: f"{target} (position)", JOB: f"{target} (job)"}
        self._rows |= {slot: f"{target} ({slot})" for slot in RUN_RECORDS}
        self._reject_prefix = f"{target} (reject) "
        key = [Column(name, String(250), primary_key=True) for name in _KEY]
        self._own = OwnTable(
            server, schema, STATE_STORE, [*key, Column(_TEXT, DOCUMENT), Column(_ID, DOCUMENT)]
        )
        self._columns = self._own.table.c

    def create(self) -> None:
        self._own.create()

    def read(self) -> Mapping[str, bytes]:
        return self._read(STATE, POSITION)

    def read_job(self) -> bytes | None:
        return self._read(JOB).get(JOB)

    def read_run_records(self) -> Mapping[str, bytes]:
        return self._read(*RUN_RECORDS)

    def write(self, slots: Mapping[str, bytes | None]) -> None:
        self._write({self._rows[slot]: text and (text.decode(), None) for slot, text in slots.items()})

    def read_rejects(self) -> dict[str, bytes]:
        found = self._select(_ID, self._columns.target.startswith(self._reject_prefix, autoescape=True))
        return {from_json(id): entry for id, entry in found.items()}

    def write_rejects(self, entries: Mapping[str, bytes | None]) -> None:
        self._write(
            {
                self._reject_prefix + xxh3_128_hexdigest(id.encode()): entry
                and (entry.decode(), to_json(id).decode())
                for id, entry in entries.items()
            }
        )

    def _read(self, *slots: str) -> dict[str, bytes]:
        rows = {slot: self._rows[slot] for slot in slots}
        texts = self._select("target", self._columns.target.in_(rows.values()))
        return {slot: texts[row] for slot, row in rows.items() if row in texts}

    def _select(self, by: str, condition: ColumnElement[bool]) -> dict[str, bytes]:
        query = select(self._columns[by], self._columns[_TEXT]).where(
            self._columns.job == self._job, condition
        )
        rows = (
            self._server.run(lambda connection: connection.execute(query).all()) if self._own.exists() else ()
        )
        return {name: text.encode() for name, text in rows if name and text}

    def _write(self, rows: Mapping[str, tuple[str, str | None] | bytes | None]) -> None:
        to = Destination(self._own.table.schema, STATE_STORE, _KEY, updates=True)
        kept = [(self._job, name, *texts) for name, texts in sorted(rows.items()) if texts]
        gone = sorted(name for name, texts in rows.items() if not texts)

        def write(connection: Connection) -> None:
            if kept:
                self._server.put(connection, to, [*_KEY, _TEXT, _ID], kept)
            for at in range(0, len(gone), _ROWS_AT_ONCE):
                is_gone = self._columns.target.in_(gone[at : at + _ROWS_AT_ONCE])
                connection.execute(delete(self._own.table).where(self._columns.job == self._job, is_gone))

        try:
            self._server.run(write)
        except RefusedError as error:
            raise PermanentError(
                f"Can't store the state: {error}. Drop {STATE_STORE}, and rebuild."
            ) from None
