"""What the stack needs to know about a server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import requests

from dev.paths import DEV
from dev.stack.ports import HOST

Command = Sequence[str | Path]
# On the servers that check logins, each user's name is its password.
ADMIN = {"login": "admin", "password": "admin"}


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    #: Foreground processes by name. They run in `folder(name)`, and log to `<process>.log` there.
    processes: Mapping[str, Command]
    #: Every port that the processes listen on.
    ports: Sequence[int]
    healthy: Callable[[], bool]
    #: conda-forge packages, installed into `prefix(name)`.
    packages: Sequence[str] = ()
    #: Text by path within `folder(name)`, written before every start.
    files: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    #: Runs before every start, once the packages and files are in place.
    prepare: Callable[[], None] = lambda: None
    #: Ends the processes cleanly, without waiting for their clients.
    stop_signal: str = "TERM"
    #: The fields of an Airflow connection to the server.
    connection: Mapping[str, Any] = field(default_factory=dict)


def prefix(name: str) -> Path:
    """Where a service's programs are installed."""
    return DEV / "programs" / name


def folder(name: str) -> Path:
    """Where a service keeps its settings, data and logs."""
    return DEV / "services" / name


def get_json(
    port: int, path: str, tls: Mapping[str, str] | None = None, login: tuple[str, str] | None = None
) -> Any:
    """A local server's answer, or an empty dict while it is not ready to give one."""
    with requests.Session() as session:
        session.trust_env = False  # a proxy cannot reach this machine's loopback
        if tls:
            session.verify, session.cert = tls["ca_certs"], (tls["client_cert"], tls["client_key"])
        try:
            response = session.get(f"http{'s' if tls else ''}://{HOST}:{port}{path}", auth=login, timeout=10)
            response.raise_for_status()
            return response.json()
        except requests.RequestException:
            return {}


def http_connection(conn_type: str, port: int) -> dict[str, Any]:
    return {
        "conn_type": conn_type,
        "host": HOST,
        "port": port,
        "login": None,
        "password": None,
        "schema": "http",
        "extra": {},
    }
