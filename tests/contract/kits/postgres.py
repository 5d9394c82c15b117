"""PostgreSQL as a source, and an empty database of it for one test."""

import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dev.stack.commands import run
from dev.stack.ports import HOST, spare_port
from dev.stack.service import prefix
from dev.stack.services.search_node import without_root
from tests.support.connections import started


class PostgresDatabase:
    def __init__(self, server=None):
        self.name = f"test_{secrets.token_hex(5)}"
        self.connection = (server or started("postgres")) | {"schema": self.name}
        with self.connect("postgres") as session:
            session.execute(f"CREATE DATABASE {self.name}")
        self._session = self.connect()

    def connect(self, database=None, options="-c TimeZone=UTC"):
        import psycopg

        to = self.connection
        return psycopg.connect(
            host=to["host"],
            port=to["port"],
            user=to["login"],
            password=to["password"],
            dbname=database or self.name,
            autocommit=True,
            options=options,
        )

    def run(self, script, values=None):
        """Run one or more statements, and return the rows of the first."""
        cursor = self._session.execute(script, values)
        return cursor.fetchall() if cursor.description else []

    def fill(self, table, count, expressions="n"):
        """Insert `count` rows, from SQL expressions over n = 1, 2, ..."""
        self.run(f"INSERT INTO {table} SELECT {expressions} FROM generate_series(1, {count}) n")

    def drop(self):
        self._session.close()
        with self.connect("postgres") as session:
            session.execute(f"DROP DATABASE {self.name} WITH (FORCE)")


@contextmanager
def opened(kind):
    """An empty database: `mysql` or `postgres`."""
    from tests.support.database import Database

    database = PostgresDatabase() if kind == "postgres" else Database()
    try:
        yield database
    finally:
        database.drop()


@contextmanager
def with_copies(script):
    """The connections of a private server that has run the script, of its standby, and of a clone."""
    import psycopg

    shared = started("postgres")

    def call(program, *arguments):
        run(without_root([prefix("postgres") / "bin" / program, *arguments]))

    @contextmanager
    def running(data):
        port = spare_port()
        options = f"-h {HOST} -p {port} -k '' -F"
        call("pg_ctl", "start", "-D", data, "-l", f"{data}.log", "-o", options)
        try:
            yield shared | {"port": port}
        finally:
            call("pg_ctl", "stop", "-D", data)

    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        primary, standby, clone = (Path(folder, role) for role in ("primary", "standby", "clone"))
        call("initdb", f"--username={shared['login']}", "--auth=trust", "--encoding=UTF8", "-N", primary)
        with (
            running(primary) as to,
            psycopg.connect(host=HOST, port=to["port"], user=to["login"], dbname=to["schema"]) as session,
        ):
            session.execute(script)
        for copy in (standby, clone):
            run(["cp", "-pR", primary, copy])  # with its owner
        (standby / "standby.signal").touch()
        yield [servers.enter_context(running(data)) for data in (primary, standby, clone)]


@contextmanager
def _source(name, folder, rows):
    with opened("postgres") as database:
        database.run("CREATE TABLE item (id int PRIMARY KEY, name text)")
        columns = [[row[column] for row in rows] for column in ("id", "name")]
        database.run("INSERT INTO item SELECT * FROM unnest(%s::int[], %s::text[])", columns)
        yield {"type": "sql", "conn_id": "source", "table": "item"}, database.connection


SOURCES = {"postgres": _source}
