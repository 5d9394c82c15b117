"""A new database on each kind of server whose log can be read."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tests.support.postgres_servers import shared_postgres
from tests.support.replication import DEFAULT_PROGRAMS, shared_server


class Kit(NamedTuple):
    db: Any
    # The source's keys that turn the log on.
    keys: dict[str, Any]
    # Lets the log show the tables that there are now.
    publish: Callable[[], None]
    lose_log: Callable[[], None]


def binary_log(**options):
    server = shared_server(**options)
    return Kit(server.database(), {"binlog": True}, lambda: None, server.reset_log)


def wal():
    server = shared_postgres()
    db = server.database()

    def publish():
        for (table,) in db.run("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            db.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        db.run("CREATE PUBLICATION rowferry FOR ALL TABLES")

    return Kit(db, {"type": "sql", "wal": True}, publish, server.drop_slots)


SERVERS = {
    "mysql": partial(binary_log, programs=DEFAULT_PROGRAMS),
    "mariadb": partial(binary_log, programs="mariadb"),
    "postgres": wal,
}
