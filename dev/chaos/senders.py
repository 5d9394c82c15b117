"""Which task of a DAG run sent a request."""

from contextlib import suppress
from typing import Any

import psutil

from dev.airflow_api import DagRun
from dev.chaos.traffic import Sender


class Senders:
    def __init__(self, run: DagRun) -> None:
        self._run = run
        self._by_port: dict[int, Sender] = {}

    def of(self, request: Any) -> Sender | None:
        """None if the task has died since."""
        self._by_port = {port: one for port, one in self._by_port.items() if _is_alive(one)}
        if request.client_port not in self._by_port:
            # Most new connections are a known task's, and asking Airflow costs more.
            self._learn_ports(set(self._by_port.values()))
        if request.client_port not in self._by_port:
            self._learn_ports(self._running())
        return self._by_port.get(request.client_port)

    def _running(self) -> set[Sender]:
        found = set()
        for task in self._run.airflow.all(
            f"{self._run.path}/taskInstances", "task_instances", state="running"
        ):
            with suppress(psutil.Error):
                process = psutil.Process(task["pid"])
                found.add(Sender(task["task_id"], task["map_index"], task["try_number"], process))
        return found

    def _learn_ports(self, senders: set[Sender]) -> None:
        for sender in senders:
            assert sender.process
            with suppress(psutil.Error):
                connections = sender.process.net_connections("tcp4")
                self._by_port |= {one.laddr.port: sender for one in connections if one.laddr}


def _is_alive(sender: Sender) -> bool:
    return bool(sender.process and sender.process.is_running())
