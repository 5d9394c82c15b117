"""Opens PostgreSQL sessions, and translates their errors into transient and permanent ones."""

from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from rowferry.errors import PermanentError, RowferryError, TransientError
from rowferry.model.connections import Connections

# Values travel as text, whose form must not depend on the server's settings.
_SETTINGS = (
    "DateStyle = 'ISO'",
    "IntervalStyle = 'postgres'",
    "extra_float_digits = 3",
    "bytea_output = 'hex'",
)
# By SQLSTATE or its class: the connection, a deadlock, too many clients, a lock, a shutdown.
_TRANSIENT = ("08", "40", "53300", "55P03", "57P01", "57P02", "57P03", "57P05")
# An error while connecting has no SQLSTATE.
_CONNECTION_CURES = {
    "authentication failed": "Correct the connection's login and password.",
    "no password supplied": "Set the connection's password.",
    "does not exist": "Correct the connection's schema, which names the database, and its login.",
    "no such database": "Correct the connection's schema, which names a database of PgBouncer's.",
    "pg_hba.conf": "Allow this machine and login in the server's pg_hba.conf.",
    "certificate": "Check the connection's TLS extras.",
    "permission denied": "Grant CONNECT on the database.",
}


def connect(connections: Connections, conn_id: str, **options: Any) -> Any:
    connection = connections.open(conn_id, connect_timeout=10, keepalives_idle=60, **options)
    # Rows are read as tuples, whatever other DAGs want of this connection.
    connection.row_factory = tuple_row
    connection.prepare_threshold = None
    # The driver needs the encoding between transactions too. PgBouncer keeps this setting for each client.
    if connection.info.encoding != "utf-8":
        connection.execute("SET client_encoding = 'UTF8'")
        connection.commit()
    return connection


def settings(statement_seconds: int, zone: str = "UTC", scope: str = "LOCAL") -> str:
    """Return the SET statements for one transaction, or with the scope SESSION for all.

    Behind a pool such as PgBouncer, the next transaction may run in another client's session.
    """
    own = f"TimeZone = '{zone}'", f"statement_timeout = {statement_seconds * 1000}"
    return "; ".join(f"SET {scope} {setting}" for setting in (*_SETTINGS, *own))


def message(error: psycopg.Error) -> str:
    parts = (error.diag.message_primary or str(error), error.diag.message_detail)
    return ". ".join(" ".join(part.split()).rstrip(".") for part in parts if part)


def explain(error: psycopg.Error, conn_id: str, cures: Mapping[str, str], default_cure: str) -> RowferryError:
    state, text = error.sqlstate, message(error)
    said = f"PostgreSQL (connection '{conn_id}') says: {text}" + (f" (error {state})." if state else ".")
    if state:
        if state.startswith(_TRANSIENT):
            return TransientError(said)
        return PermanentError(f"{said} {cures.get(state, default_cure)}")
    if not isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
        return PermanentError(f"{said} Check the connection and its extras.")
    for words, cure in _CONNECTION_CURES.items():
        if words in text:
            return PermanentError(f"{said} {cure}")
    return TransientError(f"{said} Check that the server is up, and the connection's host and port.")
