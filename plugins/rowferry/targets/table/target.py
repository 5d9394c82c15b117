"""The table target. It writes in place, so its one generation is the table."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from zoneinfo import ZoneInfo

from rowferry.connections import Connections
from rowferry.databases.catalog import Definition
from rowferry.errors import FIRST_CONTACT_SECONDS
from rowferry.extras import import_extra
from rowferry.identities import Written
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.table import TableTargetSpec
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.targets.base import Load
from rowferry.targets.in_place import InPlaceTarget
from rowferry.targets.table.columns import Setting
from rowferry.targets.table.deleter import Deleter
from rowferry.targets.table.identity import written_table
from rowferry.targets.table.layout import Layout
from rowferry.targets.table.server import Destination, Server
from rowferry.targets.table.source_key import key_fields
from rowferry.targets.table.states import States
from rowferry.targets.table.writer import TableWriter

# By connection type, which is also the module's name: the class, and the extra that brings its driver.
_SERVERS = {"mysql": ("MySql", "table"), "postgres": ("Postgres", "sql")}


def open_target(name: str, job: Job, connections: Connections, include: Include) -> "TableTarget":
    assert isinstance(job.target, TableTargetSpec)
    kind = str(connections.get(job.target.conn_id).of_type(*_SERVERS).conn_type)
    class_name, extra = _SERVERS[kind]
    server = getattr(import_extra(f"{__package__}.{kind}", extra), class_name)
    return TableTarget(name, job, job.target, server(connections, job.target.conn_id))


class TableTarget(InPlaceTarget):
    def __init__(self, name: str, job: Job, spec: TableTargetSpec, server: Server) -> None:
        super().__init__(spec.name)
        self._job = job
        self._spec = spec
        self._server = server
        schema, _, table = spec.name.partition(".") if "." in spec.name else (None, "", spec.name)
        self._states = States(server, schema, name, table)
        # The table's own key finds a row, so files need none of theirs.
        self.has_ids = job.source.has_key

    def check(self, schema: Field | None) -> None:
        self._server.run(lambda _: None, FIRST_CONTACT_SECONDS)
        if schema:
            self._layout(schema, self._spec.key or [name for name, f in schema.fields.items() if f.is_key])

    def written(self) -> Written:
        return written_table(self._server, self._spec, has_state=lambda: bool(self._stored()))

    def layout(self, schema: Field) -> object:
        layout = self._layout(schema, self._spec.key or ())
        columns = {field: layout.column_name(field) for field in layout.fields}
        return {"table": self._spec.name, "key": list(layout.key), "columns": columns}

    def definition(self) -> object:
        return self._spec.shape("conn_id", "write")

    def writer(self, load: Load) -> TableWriter:
        key = key_fields(self._job, self._spec.key, [part.name for part in load.key], load.schema)
        layout = self._layout(load.schema, key)
        updates = self._spec.write == "upsert"
        to = Destination(self._table.schema, self._table.name, layout.key, updates, layout.spellings())
        zone = getattr(self._job.source, "timezone", "UTC")
        # A rebuild removes no row, but a log that is read from its start holds deletions of its own.
        deletes = load.mode is not Mode.REBUILD or self._job.source.is_log
        deleter = Deleter(layout, to, key, load.schema, zone) if deletes else None
        return TableWriter(self._server, layout, to, deleter)

    def close(self) -> None:
        self._server.close()

    def _prepare(self) -> None:
        self._states.create()

    def _stored(self) -> Mapping[str, bytes]:
        return self._states.read()

    def _store(self, slots: Mapping[str, bytes | None]) -> None:
        self._states.write(slots)

    @cached_property
    def _table(self) -> Definition:
        return self._server.run(lambda connection: self._server.reflect(connection, self._spec.name))

    def _layout(self, schema: Field, key: Sequence[str]) -> Layout:
        setting = Setting(
            is_mysql=self._server.engine.name == "mysql",
            zone=ZoneInfo(self._spec.timezone),
            bytes_are_base64=not self._job.source.has_types,
        )
        layout = Layout(self._table, schema, setting, key)
        layout.columns(self._spec.key or ())
        return layout
