"""Opens a MySQL session from a dict of host, port, login, password and schema."""

from typing import Any

import MySQLdb


def connect(connection: dict[str, Any], *, use_schema: bool = True) -> Any:
    return MySQLdb.connect(
        host=connection["host"],
        port=connection["port"],
        user=connection["login"],
        password=connection["password"],
        database=connection["schema"] if use_schema else "",
        charset="utf8mb4",
        init_command="SET time_zone = '+00:00'",
        connect_timeout=10,
    )
