"""What a request to a search engine does, and which task sent it."""

import json
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

import psutil

from dev.airflow_api import DagRun

_SOLR_CHANGES = ("UPLOAD", "CREATE", "CREATEALIAS", "MODIFYCOLLECTION", "DELETE")


class Sender(NamedTuple):
    stage: str
    split: int
    attempt: int
    process: psutil.Process


class Senders:
    def __init__(self, run: DagRun) -> None:
        self._run = run
        self._by_port: dict[int, Sender] = {}

    def of(self, request: Any) -> Sender | None:
        """None if the task has died since."""
        known = self._by_port.get(request.client_port)
        if not (known and known.process.is_running()):
            self._by_port.pop(request.client_port, None)
            self._learn_ports()
        return self._by_port.get(request.client_port)

    def _learn_ports(self) -> None:
        for task in self._run.airflow.all(
            f"{self._run.path}/taskInstances", "task_instances", state="running"
        ):
            with suppress(psutil.Error):
                process = psutil.Process(task["pid"])
                sender = Sender(task["task_id"], task["map_index"], task["try_number"], process)
                self._by_port |= {
                    one.laddr.port: sender for one in process.net_connections("tcp4") if one.laddr
                }


def changes_something(request: Any) -> bool:
    address = urlsplit(request.path)
    return (
        request.method in ("PUT", "DELETE")
        or address.path.rstrip("/").endswith(("/_bulk", "/_aliases", "/update"))
        or _solr_action(request) in _SOLR_CHANGES
    )


def uploads_a_configset(request: Any) -> bool:
    return _solr_action(request) == "UPLOAD"


def creates_an_index(request: Any) -> bool:
    is_index = request.method == "PUT" and request.path.count("/") == 1
    return is_index or _solr_action(request) == "CREATE"


def swaps_the_alias(request: Any) -> bool:
    return bool(request.path == "/_aliases" or _solr_action(request) == "CREATEALIAS")


def generation_of(bulk: Any) -> str:
    return str(bulk.path.removeprefix("/solr").split("/")[1].removesuffix("_write"))


def accepted_ids(bulk: Any, status: int, answer: bytes) -> list[str]:
    if status != 200:
        return []
    if bulk.path.startswith("/solr/"):
        return [document["id"] for document in json.loads(bulk.body)]
    ids = [json.loads(line)["index"]["_id"] for line in bulk.body.splitlines()[::2]]
    items = json.loads(answer).get("items") or [{"index": {}}] * len(ids)
    return [id for id, item in zip(ids, items, strict=True) if "error" not in item["index"]]


def _solr_action(request: Any) -> str:
    address = urlsplit(request.path)
    if not address.path.startswith("/solr/admin/"):
        return ""
    return str(parse_qs(address.query or request.body.decode()).get("action", [""])[0])
