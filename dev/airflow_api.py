"""Drives a running Airflow through its REST API.

env = stack.airflow_env(home) | QUICK_SETTINGS
with scheduler(env) as airflow:
    run = airflow.trigger("wide", mode="rebuild").wait()
    print(run.state, run.xcom("publish"))
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import requests
import tenacity

from dev import stack
from dev.stack import airflow_home

T = TypeVar("T")

RETRY_SECONDS = 600
POLL_SECONDS = 0.3
PAGE = 100
# For short runs: few pauses between tasks, and no CPU spent on parsing files that do not change.
QUICK_SETTINGS = {
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "7200",
    "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
}


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = RETRY_SECONDS) -> T:
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:.0f} s for {what}.")
        time.sleep(POLL_SECONDS)
    return value


def _has_status(error: BaseException, status: int) -> bool:
    response = error.response if isinstance(error, requests.HTTPError) else None
    return response is not None and response.status_code == status


@contextmanager
def scheduler(env: Mapping[str, str], *, is_warm: bool = False) -> Iterator["Airflow"]:
    """Run a private Airflow in an environment from `stack.airflow_env(home)`, and log in to it."""
    with stack.airflow_running(env, is_warm=is_warm) as address:
        yield Airflow(address, airflow_home.password(Path(env["AIRFLOW_HOME"])))


class Airflow:
    def __init__(self, address: str, password: str, login: str = airflow_home.LOGIN) -> None:
        self.address = address
        self._token = ""
        self._token = self._request("POST", "/auth/token", {"username": login, "password": password})[
            "access_token"
        ]

    def call(self, method: str, path: str, body: Any = None, **parameters: Any) -> Any:
        """The answer to a request under /api/v2. An error status raises `requests.HTTPError`."""
        return self._request(method, f"/api/v2{path}", body, **parameters)

    def page(self, path: str) -> str:
        return self._response("GET", path, None).text

    def find(self, path: str, **parameters: Any) -> Any:
        """None if there is no such thing."""
        try:
            return self.call("GET", path, **parameters)
        except requests.HTTPError as error:
            if not _has_status(error, 404):
                raise
            return None

    def all(self, path: str, key: str, **parameters: Any) -> list[Any]:
        found: list[Any] = []
        while True:
            page = self.call("GET", path, limit=PAGE, offset=len(found), **parameters)[key]
            found += page
            if len(page) < PAGE:
                return found

    def dag(self, dag_id: str) -> Any:
        """Waits until the DAG has been parsed."""
        return wait_for(lambda: self.find(f"/dags/{dag_id}"), f"the DAG {dag_id}")

    def parse_again(self, dag_id: str) -> None:
        """Ask for the DAG's file to be parsed, without waiting for it."""
        try:
            self.call("PUT", f"/parseDagFile/{self.dag(dag_id)['file_token']}")
        except requests.HTTPError as error:
            # An earlier request for this file still waits.
            if not _has_status(error, 409):
                raise

    def unpause(self, dag_id: str) -> None:
        if self.dag(dag_id)["is_paused"]:
            self.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})

    def pause(self, dag_id: str) -> None:
        self.call("PATCH", f"/dags/{dag_id}", {"is_paused": True})

    def trigger(self, dag_id: str, **conf: Any) -> "DagRun":
        """Unpause the DAG and start a run, without waiting for it."""
        self.unpause(dag_id)
        answer = self.call("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf})
        return DagRun(self, dag_id, answer["dag_run_id"])

    def runs(self, dag_id: str, **filters: Any) -> list["DagRun"]:
        """Oldest first. Filters are the API's, such as `run_type="scheduled"` or `state="success"`."""
        found = self.all(f"/dags/{dag_id}/dagRuns", "dag_runs", **filters)
        return [DagRun(self, dag_id, run["dag_run_id"]) for run in found]

    def backfill(self, dag_id: str, first: datetime, last: datetime) -> list["DagRun"]:
        """Start one run for each schedule interval that begins from `first` to `last`."""
        self.unpause(dag_id)
        earlier = self.runs(dag_id, run_type="backfill")
        dates = {"from_date": first.isoformat(), "to_date": last.isoformat()}
        self.call("POST", "/backfills", {"dag_id": dag_id, **dates})
        return [run for run in self.runs(dag_id, run_type="backfill") if run not in earlier]

    def _request(self, method: str, path: str, body: Any, **parameters: Any) -> Any:
        response = self._response(method, path, body, **parameters)
        return response.json() if response.content else None

    # Airflow undoes a request and answers 503 when the scheduler holds SQLite's lock.
    @tenacity.retry(
        retry=tenacity.retry_if_exception(lambda error: _has_status(error, 503)),
        wait=tenacity.wait_fixed(POLL_SECONDS),
        stop=tenacity.stop_after_delay(60),
        reraise=True,
    )
    def _response(self, method: str, path: str, body: Any, **parameters: Any) -> requests.Response:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        with requests.Session() as session:
            session.trust_env = False  # a proxy cannot reach this machine's loopback
            response = session.request(
                method, self.address + path, json=body, params=parameters, headers=headers, timeout=120
            )
        if not response.ok:
            said = f"Airflow answered {method} {path} with {response.status_code}: {response.text[:1000]}"
            raise requests.HTTPError(said, response=response)
        return response


@dataclass(frozen=True)
class DagRun:
    """A task is named by its id and, if it is mapped, the number of its split."""

    airflow: Airflow
    dag_id: str
    id: str

    @property
    def path(self) -> str:
        return f"/dags/{self.dag_id}/dagRuns/{quote(self.id, safe='')}"

    @property
    def state(self) -> str:
        return str(self.details()["state"])

    def details(self) -> Any:
        return self.airflow.call("GET", self.path)

    def has_ended(self) -> bool:
        return self.state in ("success", "failed")

    def wait(self, seconds: float = RETRY_SECONDS) -> Self:
        wait_for(self.has_ended, f"the end of {self.dag_id}'s run {self.id}", seconds)
        return self

    def succeeds(self, seconds: float = RETRY_SECONDS) -> Self:
        """Wait for the end, and raise with the failed tasks' logs unless it is a success."""
        if self.wait(seconds).state != "success":
            raise RuntimeError(f"{self.dag_id}'s run {self.id} failed.\n{self.failures()}")
        return self

    def failures(self) -> str:
        failed = [(task["task_id"], task["map_index"]) for task in self.tasks() if task["state"] == "failed"]
        return "\n".join(f"{name}[{index}]:\n{self.log(name, index)[-3000:]}" for name, index in failed)

    def tasks(self, task_id: str | None = None) -> list[Any]:
        found = self.airflow.all(f"{self.path}/taskInstances", "task_instances")
        chosen = [task for task in found if task_id in (None, task["task_id"])]
        return sorted(chosen, key=lambda task: (task["task_id"], task["map_index"]))

    def task(self, task_id: str, index: int = -1) -> Any:
        """None until the scheduler has made it."""
        return self.airflow.find(f"{self.path}/taskInstances/{task_id}" + (f"/{index}" if index >= 0 else ""))

    def log(self, task_id: str, index: int = -1, attempt: int | None = None) -> str:
        """The messages of one try, by default the last, with those of its exceptions."""
        attempt = attempt or self.task(task_id, index)["try_number"]
        path = f"{self.path}/taskInstances/{task_id}/logs/{attempt}"
        lines = []
        for record in self.airflow.call("GET", path, map_index=index, full_content=True)["content"]:
            lines.append(record["event"] + (f" {record['reason']}" if "reason" in record else ""))
            lines += [
                f"{error['exc_type']}: {error['exc_value']}" for error in record.get("error_detail", ())
            ]
        return "\n".join(lines)

    def xcom(self, task_id: str, index: int = -1, key: str = "return_value") -> Any:
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}"
        return (self.airflow.find(path, map_index=index, stringify=False) or {}).get("value")

    def stored(self, task_id: str, index: int, key: str) -> Any:
        """A value in the task's state store, or None."""
        path = f"{self.path}/taskInstances/{task_id}/state-store/{key}"
        return (self.airflow.find(path, map_index=index) or {}).get("value")

    def clear(self, task_id: str, index: int | None = None) -> Self:
        """As the UI's Clear does by default: with the tasks downstream."""
        body = {
            "dag_run_id": self.id,
            "task_ids": [task_id if index is None else [task_id, index]],
            "include_downstream": True,
            "only_failed": False,
            "dry_run": False,
        }
        self.airflow.call("POST", f"/dags/{self.dag_id}/clearTaskInstances", body)
        return self

    def clear_failed(self) -> Self:
        # Airflow would otherwise discard the checkpoints.
        body = {"dag_run_id": self.id, "only_failed": True, "dry_run": False, "keep_task_state": True}
        self.airflow.call("POST", f"/dags/{self.dag_id}/clearTaskInstances", body)
        return self
