"""Reads connections from AIRFLOW_CONN_*, and a few settings, without Airflow, whose import takes seconds.

Only the plain forms are read here, and only where no secrets backend could overrule them.
"""

import configparser
import json
import os
import re
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rowferry.model.connections import Connection, Connections, Variables
from rowferry.util.extras import import_extra

# The connection types that Airflow does not normalize.
_TYPE = re.compile(r"(?!postgresql$)[a-z0-9]+")
_URI = re.compile(
    r"([a-z0-9]+)://([\w%.~-]+(:[\w%.~-]*)?@)?[a-z0-9.-]+(:\d{1,4}|:[1-5]\d{4})?(/[\w./-]*)?", re.ASCII
)
_KEYS = {
    **dict.fromkeys(("conn_type", "host", "schema", "login", "password"), str),
    **{"port": int, "extra": dict},
}
_BACKENDS = (("secrets", "backend"), ("workers", "secrets_backend"))
_METRICS = (("metrics", "statsd_on"), ("metrics", "statsd_datadog_enabled"), ("metrics", "otel_on"))


class EnvironmentFirst:
    def __init__(self, airflows: Callable[[], Connections]) -> None:
        self._open_airflows = cache(airflows)
        self._lock = threading.Lock()

    def _airflows(self) -> Connections:
        # Airflow's circular imports fail if several threads begin them.
        with self._lock:
            return self._open_airflows()

    def variables(self) -> Variables:
        return self._airflows().variables()

    def get(self, conn_id: str) -> Connection:
        return _in_environment(conn_id) or self._airflows().get(conn_id)

    def open(self, conn_id: str, **driver_options: Any) -> Any:
        to = _in_environment(conn_id)
        # Only the provider's hook knows what the extras mean.
        if not to or to.conn_type not in ("mysql", "postgres") or to.extra or not to.login:
            return self._airflows().open(conn_id, **driver_options)
        if to.conn_type == "postgres":
            address = {"host": to.host, "port": to.port, "dbname": to.schema}
            return import_extra("psycopg", "sql").connect(
                user=to.login, password=to.password, **driver_options | address
            )
        login = {"user": to.login, "passwd": to.password or "", "db": to.schema or ""}
        return import_extra("MySQLdb", "mysql").connect(
            host=to.host or "localhost", port=to.port or 3306, **login | driver_options
        )


def _in_environment(conn_id: str) -> Connection | None:
    found = plain_connection(conn_id, os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}", ""))
    return found if found and not _has_secrets_backend() else None


def plain_connection(conn_id: str, text: str) -> Connection | None:
    """Parse a connection as Airflow would. Return None for a form that is left to Airflow."""
    try:
        fields = json.loads(text) if text.startswith("{") else _from_uri(text)
    except ValueError:
        return None
    given = {key: value for key, value in fields.items() if value is not None}
    is_plain = all(type(value) is _KEYS.get(key) for key, value in given.items()) and given.get("port") != 0
    return Connection(conn_id, **given) if is_plain and _TYPE.fullmatch(given.get("conn_type", "")) else None


def _from_uri(text: str) -> dict[str, Any]:
    address, _, query = text.partition("?")
    if not _URI.fullmatch(address) or re.search(r"__extra__|://|[@#\s]", query):
        return {}
    uri = urlsplit(text)
    return {
        "conn_type": uri.scheme,
        "host": uri.hostname,
        "port": uri.port,
        "schema": uri.path[1:],
        "login": uri.username and unquote(uri.username),
        "password": uri.password and unquote(uri.password),
        "extra": dict(parse_qsl(query, keep_blank_values=True)),
    }


def may_send_metrics() -> bool:
    values = _settings(_METRICS)
    return values is None or any(
        value.partition("#")[0].strip().lower() in ("t", "true", "1") for value in values
    )


def _has_secrets_backend() -> bool:
    values = _settings(_BACKENDS)
    return values is None or any(values)


def _settings(names: Iterable[tuple[str, str]]) -> list[str] | None:
    """Read settings from the environment or airflow.cfg. Return None if only Airflow can read that file."""
    home = os.environ.get("AIRFLOW_HOME", "~/airflow")
    path = Path(os.path.expandvars(os.environ.get("AIRFLOW_CONFIG", f"{home}/airflow.cfg"))).expanduser()
    settings = configparser.ConfigParser(interpolation=None)
    try:
        settings.read(path, encoding="utf-8")
    except (configparser.Error, ValueError):
        return None
    return [
        os.environ.get(f"AIRFLOW__{section}__{key}".upper()) or settings.get(section, key, fallback="")
        for section, key in names
    ]
