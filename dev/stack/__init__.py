"""Real servers for development and tests, installed under .dev/ and listening on loopback."""

import json
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dev.paths import PYTHON_BIN
from dev.stack import airflow_home, lifecycle, ports, quick, services, supervision
from dev.stack.errors import StackError
from dev.stack.service import folder

__all__ = [
    "StackError",
    "airflow_env",
    "airflow_running",
    "connection",
    "down",
    "for_a_while",
    "kill",
    "restart",
    "running",
    "start",
    "stop",
]


def start(*names: str) -> None:
    """Install and start, side by side, the services that are not running; return when all are healthy."""
    chosen = [quick.if_requested(services.find(name)) for name in names]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lifecycle.ensure_running, chosen))


def stop(*names: str) -> None:
    for name in names:
        with lifecycle.lock(services.find(name).name):
            supervision.remove(name)


@contextmanager
def for_a_while(*names: str) -> Iterator[None]:
    """Those that were up before stay up."""
    started = [name for name in names if name not in running()]
    try:
        start(*names)
        yield
    finally:
        stop(*reversed(started))


def restart(name: str) -> None:
    stop(name)
    start(name)


def kill(name: str) -> None:
    """End a service with SIGKILL. It stays down until the next `start`."""
    with lifecycle.lock(services.find(name).name):
        supervision.kill(name)


def down() -> None:
    """Stop every process of this checkout's stack. The data stays."""
    supervision.shut_down()


def running() -> list[str]:
    return supervision.running()


def connection(name: str) -> dict[str, Any]:
    """The fields of an Airflow connection to a service."""
    return dict(services.find(name).connection)


def airflow_env(home: Path | str | None = None, programs: Path = PYTHON_BIN) -> dict[str, str]:
    """A whole environment for running `airflow`. A new home gets a migrated metadata database."""
    path = Path(home or airflow_home.DEFAULT_HOME).resolve()
    airflow_home.create(path, programs)
    return airflow_home.environment(path, programs) | {
        f"AIRFLOW_CONN_{conn_id.upper()}": json.dumps(fields)
        for conn_id, fields in services.airflow_connections().items()
    }


@contextmanager
def airflow_running(env: Mapping[str, str], *, is_warm: bool = False) -> Iterator[str]:
    """Run a private Airflow in an environment from `airflow_env(home)`, and give its address.

    The logs of its processes are left in the home, under `logs/`. A warm one runs `warm_airflow.py`.
    """
    port = ports.spare_port()
    service = services.airflow.define_with(f"airflow-{port}", port, env, is_warm=is_warm)
    try:
        lifecycle.ensure_running(service)
        yield f"http://{ports.HOST}:{port}"
    finally:
        supervision.remove(service.name)
        logs = Path(env["AIRFLOW_HOME"]) / "logs"
        logs.mkdir(exist_ok=True)
        for log in folder(service.name).glob("*.log"):
            shutil.copy(log, logs)
        shutil.rmtree(folder(service.name))
