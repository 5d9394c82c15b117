"""Opens a session on MySQL, MariaDB or PostgreSQL from the fields of an Airflow connection."""

from typing import Any

import MySQLdb


def connect(connection: dict[str, Any], *, use_schema: bool = True, autocommit: bool = False) -> Any:
    session = {
        "host": connection["host"],
        "port": connection["port"],
        "user": connection["login"],
        "password": connection["password"],
        "connect_timeout": 10,
        "autocommit": autocommit,
    }
    if connection.get("conn_type") == "postgres":
        import psycopg  # The examples are seeded without it.

        # This cursor takes values in any statement, as MySQL's does.
        return psycopg.connect(
            **session,
            dbname=connection["schema"],
            options="-c timezone=UTC",
            cursor_factory=psycopg.ClientCursor,
        )
    return MySQLdb.connect(
        **session,
        database=connection["schema"] if use_schema else "",
        charset="utf8mb4",
        init_command="SET time_zone = '+00:00'",
    )
