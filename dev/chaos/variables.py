"""The Variables in an Airflow home's SQLite, so that the drill's own runs share the tasks' state."""

import configparser
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet


class Variables:
    """The REST API would mask parts of their values, and the drill needs them before Airflow is up."""

    def __init__(self, home: Path) -> None:
        settings = configparser.ConfigParser(interpolation=None)
        settings.read(home / "airflow.cfg")
        self._fernet = Fernet(settings["core"]["fernet_key"])
        self._database = home / "airflow.db"

    def get(self, key: str) -> str | None:
        for text, is_encrypted in self._sql("SELECT val, is_encrypted FROM variable WHERE key = ?", key):
            return self._fernet.decrypt(text).decode() if is_encrypted else str(text)
        return None

    def put(self, key: str, text: str) -> None:
        self._sql(
            "INSERT INTO variable (key, val, is_encrypted) VALUES (?, ?, FALSE)"
            " ON CONFLICT (key) DO UPDATE SET val = excluded.val, is_encrypted = FALSE",
            key,
            text,
        )

    def delete(self, key: str) -> None:
        self._sql("DELETE FROM variable WHERE key = ?", key)

    def of_job(self, job: str) -> list[str]:
        return [key for (key,) in self._sql("SELECT key FROM variable WHERE key GLOB ?", f"rowferry.{job}.*")]

    def _sql(self, statement: str, *values: str) -> list[Any]:
        with closing(sqlite3.connect(self._database, timeout=60, isolation_level=None)) as database:
            return database.execute(statement, values).fetchall()
