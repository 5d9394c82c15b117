"""Airflow's API server and UI, scheduler and DAG processor."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from dev.paths import PYTHON_BIN
from dev.stack import airflow_home
from dev.stack.ports import HOST, port
from dev.stack.service import Service, get_json


def define() -> Service:
    home = airflow_home.DEFAULT_HOME
    service = define_with("airflow", port("airflow"), airflow_home.environment(home))
    return replace(service, prepare=partial(airflow_home.create, home))


def define_with(name: str, api_port: int, env: Mapping[str, str]) -> Service:
    airflow = PYTHON_BIN / "airflow"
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
            "api-server": [airflow, "api-server"],
            # The log server would listen on every interface, and the UI reads the log files directly.
            "scheduler": [airflow, "scheduler", "--skip-serve-logs"],
            "dag-processor": [airflow, "dag-processor"],
        },
        healthy=partial(_healthy, api_port),
    )


def _healthy(api_port: int) -> bool:
    health = get_json(api_port, "/api/v2/monitor/health")
    parts = ("metadatabase", "scheduler", "dag_processor")
    return all(health.get(part, {}).get("status") == "healthy" for part in parts)
