"""The engine's calls in SolrCloud's API."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest

from rowferry.connections import Connection
from rowferry.errors import FIRST_CONTACT_SECONDS, PermanentError, TransientError, patiently, suggest
from rowferry.job.include import Include
from rowferry.job.targets import SearchTargetSpec
from rowferry.schema import Field, Record
from rowferry.tally import Reject
from rowferry.targets.search.cluster import Cluster, RefusedError
from rowferry.targets.search.engine import FINGERPRINT, IDS_AT_ONCE, Encoded, Encoder, Filters, to_json
from rowferry.targets.search.solr import configset, documents
from rowferry.targets.search.solr.client import Client

_STATE = "property.rowferry"
_ONLY_PARENTS = f"*:* -{documents.IS_CHILD}:true"
_ZOOKEEPER = "/api/cluster/zookeeper"


class Solr:
    def __init__(self, connection: Connection, spec: SearchTargetSpec, include: Include) -> None:
        self._client = Client(Cluster.of(connection, "Solr", 8983, "Bearer"))
        self._spec = spec
        folder = include.folder / spec.own_schema if spec.own_schema else None
        self._own_files = configset.read_folder(folder) if folder and folder.is_dir() else None

    def check(self) -> None:
        try:
            patiently(lambda: self._client.admin_once("collections", "LIST"), FIRST_CONTACT_SECONDS)
        except RefusedError as error:
            if "SolrCloud mode" in error.reason:
                raise PermanentError(
                    f"{error} Rowferry needs aliases, so start Solr in cloud mode."
                ) from None
            raise

    def layout(self, schema: Field) -> dict[str, str]:
        files = self._configset(schema)
        return {name: content.decode() for name, content in files.items() if "schema" in name}

    def own_schema(self) -> Any:
        return self._own_files and {name: xxh3_64_hexdigest(data) for name, data in self._own_files.items()}

    def encoder(self, schema: Field) -> Encoder:
        return documents.encoder(schema)

    def behind(self, alias: str) -> list[str]:
        if aliased := self._collections("LISTALIASES")["aliases"].get(alias):
            return list(aliased.split(","))
        return [alias] if alias in self._collections("LIST")["collections"] else []

    def states(self, prefix: str) -> dict[str, str | None]:
        names = [name for name in self._collections("LIST")["collections"] if name.startswith(prefix)]
        statuses = {name: self._client.status(name) for name in names}
        return {name: status.get(_STATE) for name, status in statuses.items() if status}

    def cut_over_advice(self, name: str) -> str:
        return (
            f"make '{name}' an alias of it: /admin/collections?action=CREATEALIAS&name={name}"
            f"&collections={name}_new. An alias hides a collection of its name, so readers notice nothing."
        )

    def create(self, index: str, schema: Field, state: str, *, is_ledger: bool = False) -> None:
        files = configset.generated(schema) if is_ledger else self._configset(schema)
        options: dict[str, Any] = {
            "numShards": 1 if is_ledger else self._spec.shards or 1,
            "replicationFactor": self._spec.replicas or 1,
            "collection.configName": index,
            "waitForFinalState": "true",
            _STATE: _inert(state),
        }

        def attempt() -> None:
            if not self._client.status(index):
                self._client.admin_once(
                    "configs", "UPLOAD", configset.zipped(files), name=index, overwrite="true"
                )
                try:
                    self._client.admin_once("collections", "CREATE", name=index, **options)
                except RefusedError as error:
                    # Another split, or a request whose answer was lost, came first.
                    if "already exists" not in error.reason:
                        raise
            if not _is_active(self._client.status(index)):
                raise TransientError(f"The collection '{index}' is not active yet.")

        try:
            patiently(attempt)
        except RefusedError as error:
            self.drop(index)
            raise PermanentError(f"{error} Check target.schema, target.shards and target.replicas.") from None
        if not self._client.status(index).get(_STATE):
            self.store(index, state)

    def store(self, index: str, state: str) -> None:
        self._collections("MODIFYCOLLECTION", collection=index, **{_STATE: _inert(state)})

    def point(self, alias: str, index: str) -> None:
        self.refresh(index)
        self._collections("CREATEALIAS", name=alias, collections=index)

    def drop(self, index: str) -> None:
        for api, listed in (("collections", "collections"), ("configs", "configSets")):

            def attempt(api: str = api, listed: str = listed) -> None:
                if index in self._client.admin_once(api, "LIST")[listed]:
                    self._client.admin_once(api, "DELETE", name=index)

            patiently(attempt)

    def remnants(self, prefix: str) -> list[str]:
        configsets = self._client.admin("configs", "LIST")["configSets"]
        collections = self._collections("LIST")["collections"]
        return [name for name in configsets if name.startswith(prefix) and name not in collections]

    def send(self, index: str, documents: Sequence[Encoded]) -> list[Reject]:
        self._client.update(index, b"[%b]" % b",".join([document.body for document in documents]))
        return []

    def delete(self, index: str, ids: Collection[str]) -> None:
        if ids:
            self._client.update(index, to_json({"delete": list(ids)}))

    def refresh(self, index: str) -> None:
        self._client.commit(index)

    def count(self, index: str, filters: Filters | None = None) -> int:
        return int(self._client.search(index, fq=_filter_queries(filters), rows=0)["response"]["numFound"])

    def fingerprints(self, index: str, ids: Sequence[str]) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for some in _requests(ids):
            queries = [*_filter_queries({"id": some}), _ONLY_PARENTS]
            answer = self._client.search(index, fq=queries, fl=f"id,{FINGERPRINT}", rows=len(some))
            found |= {document["id"]: document.get(FINGERPRINT) for document in answer["response"]["docs"]}
        return found

    def ids(self, index: str, filters: Filters | None = None) -> Iterator[list[str]]:
        for found in self._scan(index, filters, "id"):
            yield [document["id"] for document in found]

    def search(self, index: str, filters: Filters) -> Iterator[list[Record]]:
        return self._scan(index, filters, "*")

    def close(self) -> None:
        self._client.close()

    def _collections(self, action: str, **parameters: Any) -> Any:
        return self._client.admin("collections", action, **parameters)

    def _scan(self, index: str, filters: Filters | None, fields: str) -> Iterator[list[Record]]:
        options = {"fq": _filter_queries(filters), "fl": fields, "sort": "id asc", "rows": IDS_AT_ONCE}
        cursor = "*"
        while True:
            answer = self._client.search(index, cursorMark=cursor, **options)
            if found := answer["response"]["docs"]:
                yield found
            if len(found) < IDS_AT_ONCE:
                return
            cursor = answer["nextCursorMark"]

    def _configset(self, schema: Field) -> configset.Files:
        documents.refuse_other_id(schema, has_template=bool(self._spec.id))
        name = self._spec.own_schema
        if not name:
            return configset.generated(schema)
        if self._own_files is not None:
            return configset.copied(self._own_files, name, schema)
        known = self._client.admin("configs", "LIST")["configSets"]
        if name not in known:
            raise PermanentError(
                f"target.schema '{name}' is neither a folder under include/ nor a configset in Solr. "
                f"{suggest(name, known)}"
            )
        return configset.copied(self._download(f"/configs/{name}"), name, schema)

    def _download(self, folder: str) -> configset.Files:
        files: configset.Files = {}
        listing = json.loads(self._client.get(f"{_ZOOKEEPER}/children{quote(folder)}"))
        for name, about in listing[folder].items():
            if about["children"]:
                files |= {
                    f"{name}/{inner}": data for inner, data in self._download(f"{folder}/{name}").items()
                }
            else:
                files[name] = self._client.get(f"{_ZOOKEEPER}/data{quote(f'{folder}/{name}')}")
        return files


def _inert(state: str) -> str:
    """The same JSON, without a `${` that Solr would read as a property."""
    return state.replace("$", "\\u0024")


def _is_active(status: dict[str, Any]) -> bool:
    shards = status.get("shards", {}).values()
    return bool(shards) and all(
        any(replica["state"] == "active" and replica.get("leader") for replica in shard["replicas"].values())
        for shard in shards
    )


def _filter_queries(filters: Filters | None) -> list[str]:
    queries = []
    for name, values in (filters or {}).items():
        # One character that no value holds.
        all_text = "".join(values)
        separator = next(mark for mark in map(chr, (44, 124, *range(0xE000, 0xF900))) if mark not in all_text)
        queries.append(f"{{!terms f={name} cache=false separator='{separator}'}}{separator.join(values)}")
    return queries or [_ONLY_PARENTS]


def _requests(ids: Sequence[str]) -> Iterator[list[str]]:
    """Few and short enough for Solr's limit of 2 MB on a form."""
    some: list[str] = []
    length = 0
    for id in filter(None, ids):
        some.append(id)
        length += len(id)
        if len(some) == IDS_AT_ONCE or length > 100_000:
            yield some
            some, length = [], 0
    if some:
        yield some
