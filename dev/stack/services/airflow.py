"""Airflow's API server and UI, scheduler and DAG processor."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dev.paths import PYTHON_BIN, ROOT
from dev.stack import airflow_home
from dev.stack.commands import run
from dev.stack.ports import HOST, port
from dev.stack.service import Command, Service, folder, get_json

WARM_AIRFLOW: Command = [PYTHON_BIN / "python", "-P", ROOT / "dev/stack/warm_airflow.py"]


def define(connections: Mapping[str, Any]) -> Service:
    service = define_with("airflow", port("airflow"), airflow_home.environment(airflow_home.DEFAULT_HOME))
    # `airflow connections import` fails on an empty `extra`.
    filled = {conn_id: {k: v for k, v in fields.items() if v} for conn_id, fields in connections.items()}
    return replace(service, files={"connections.json": json.dumps(filled)}, prepare=_store_connections)


def define_with(name: str, api_port: int, env: Mapping[str, str], *, is_warm: bool = False) -> Service:
    stock = shutil.which("airflow", path=env["PATH"]) or PYTHON_BIN / "airflow"
    airflow = WARM_AIRFLOW if is_warm else [stock]
    # The rest is inherited, and stays out of the start scripts because it may hold secrets.
    own = {
        key: value
        for key, value in env.items()
        if key.startswith(("AIRFLOW", "ROWFERRY", "PYTHON")) or os.environ.get(key) != value
    }
    return Service(
        name=name,
        ports=[api_port],
        env={
            **own,
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(api_port),
            "AIRFLOW__API__BASE_URL": f"http://{HOST}:{api_port}",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{api_port}/execution/",
        },
        processes={
            "api-server": [*airflow, "api-server"],
            # The log server would listen on every interface, and the UI reads the log files directly.
            "scheduler": [*airflow, "scheduler", "--skip-serve-logs"],
            "dag-processor": [*airflow, "dag-processor"],
        },
        healthy=partial(_healthy, api_port),
    )


def _store_connections() -> None:
    """The UI lists only the connections that are in the metadata database."""
    airflow_home.create(airflow_home.DEFAULT_HOME)
    source = folder("airflow") / "connections.json"
    command = [str(PYTHON_BIN / "airflow"), "connections", "import", "--overwrite", str(source)]
    run(command, airflow_home.environment(airflow_home.DEFAULT_HOME))


def _healthy(api_port: int) -> bool:
    health = get_json(api_port, "/api/v2/monitor/health")
    parts = ("metadatabase", "scheduler", "dag_processor")
    return all(health.get(part, {}).get("status") == "healthy" for part in parts)
