"""What a request to a search engine does."""

import json
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

import psutil

_SOLR_CHANGES = ("UPLOAD", "CREATE", "CREATEALIAS", "MODIFYCOLLECTION", "DELETE")


class Sender(NamedTuple):
    stage: str
    split: int = 0
    attempt: int = 1
    # None for a run in the drill's own process.
    process: psutil.Process | None = None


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


def compares(request: Any) -> bool:
    """Whether it asks a generation for the fingerprints of some documents."""
    path = urlsplit(request.path).path
    return bool(path.endswith(("/_mget", "/get")) and "_ledger" not in path)


def compared_ids(request: Any) -> list[str]:
    if request.path.startswith("/solr/"):
        return parse_qs(request.body.decode())["id"]
    return list(json.loads(request.body)["ids"])


def generation_of(request: Any) -> str:
    return str(request.path.removeprefix("/solr").split("/")[1].removesuffix("_write"))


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
