"""Plain HTTP to an engine: what the baselines send through, and what checks both sides."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import requests
from xxhash import xxh3_64_hexdigest

from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError
from dev import stack
from rowferry.model.schema import DEPENDENCY_TAGS, RESERVED_PREFIX, Field
from rowferry.model.scopes import AllKeys
from rowferry.targets.search.encoding import FINGERPRINT
from rowferry.targets.search.engine import MetaKey
from rowferry.targets.search.managed.target import SearchTarget

COMPARED_DOCUMENTS = 1000
PAGE = 5000


class Indexes:
    """One job's indexes: Rowferry's behind the alias `job.name`, and a baseline's."""

    def __init__(self, job: BenchJob) -> None:
        self.job = job
        self.baseline = f"{job.name}_baseline"
        self.is_solr = job.is_solr
        server = stack.connection(job.engine)
        self.address = f"http://{server['host']}:{server['port']}" + ("/solr" if self.is_solr else "")
        self._session = requests.Session()
        self._session.trust_env = False

    def call(self, method: str, path: str, **options: Any) -> Any:
        answer = self._session.request(method, f"{self.address}/{path}", timeout=600, **options)
        if not answer.ok:
            raise BenchmarkError(f"{self.job.engine} answered {path} with {answer.text[:500]}")
        return answer.json()

    def body(self, ids: Sequence[str], documents: Sequence[bytes]) -> bytes:
        if self.is_solr:
            return b"[%b]" % b",".join(documents)
        pairs = zip(ids, documents, strict=True)
        return b"".join([b'{"index":{"_id":"%b"}}\n%b\n' % (id.encode(), document) for id, document in pairs])

    def send(self, body: bytes) -> None:
        path = "update" if self.is_solr else "_bulk?filter_path=errors"
        answer = self.call(
            "POST", f"{self.baseline}/{path}", data=body, headers={"Content-Type": "application/json"}
        )
        if answer.get("errors"):
            raise BenchmarkError(f"{self.job.engine} refused some of a baseline's documents.")

    @cached_property
    def schema(self) -> Field:
        with self.job.open() as ctx:
            return ctx.pipeline_for(ctx.source.read_plan(AllKeys(), lambda _: 1).schema).schema

    def create_baseline(self) -> float:
        """An empty index with the mapping and settings of a new generation. Gives the seconds it took."""
        with self._target() as target:
            target.generations.drop(self.baseline)
            schema, began = self.schema, time.perf_counter()
            target.generations.create(self.baseline, schema, {MetaKey.STATE: "{}"})
            return time.perf_counter() - began

    def commit_baseline(self) -> float:
        began = time.perf_counter()
        self.call("GET", f"{self.baseline}/{'update?commit=true' if self.is_solr else '_refresh'}")
        return time.perf_counter() - began

    def drop_all(self) -> None:
        with self._target() as target:
            if self.is_solr and target.aliases.behind(self.job.name):
                self.call("GET", "admin/collections", params={"action": "DELETEALIAS", "name": self.job.name})
            for index in target.generations.names(f"{self.job.name}_"):
                target.generations.drop(index)

    @contextmanager
    def cleared(self) -> Iterator["Indexes"]:
        """Nothing before and nothing after: an old index would go on merging, and fill the disk."""
        self.drop_all()
        try:
            yield self
        finally:
            self.drop_all()

    def count(self, index: str, field: str = "", term: str = "") -> int:
        """Count all documents, or those with a term in a field."""
        query = f"{field}:{term}" if field else "*:*"
        if self.is_solr:
            return int(self.call("GET", f"{index}/select?q={query}&rows=0")["response"]["numFound"])
        return int(self.call("GET", f"{index}/_count?q={query}")["count"])

    def documents(self, index: str, ids: Sequence[str]) -> dict[str, Any]:
        if self.is_solr:
            query = {"q": "{!terms f=id}" + ",".join(ids), "rows": len(ids)}
            found = self.call("POST", f"{index}/select", data=query)["response"]["docs"]
            return {one["id"]: one for one in found}
        found = self.call("POST", f"{index}/_mget", json={"ids": ids})["docs"]
        return {one["_id"]: one["_source"] for one in found if one["found"]}

    def any_id(self, index: str) -> str:
        if self.is_solr:
            return str(self.call("GET", f"{index}/select?q=*:*&rows=1&fl=id")["response"]["docs"][0]["id"])
        return str(self.call("GET", f"{index}/_search?size=1&_source=false")["hits"]["hits"][0]["_id"])

    def behind_alias(self) -> str:
        """Return the generation that readers of the job see now."""
        if self.is_solr:
            return str(self.call("GET", "admin/collections?action=LISTALIASES")["aliases"][self.job.name])
        return str(next(iter(self.call("GET", f"_alias/{self.job.name}"))))

    def sample(self, index: str) -> dict[str, Any]:
        """Return whole documents spread over the keys, as the engine gives them back."""
        ids = range(1, self.job.rows + 1, max(1, self.job.rows // COMPARED_DOCUMENTS))
        return self.documents(index, list(map(str, ids)))

    def digest(self, index: str, count: int) -> str:
        """Of the mapping and of the sample."""
        held, mapping, documents = self.count(index), self._mapping(index), self.sample(index)
        if held != count or not documents:
            raise BenchmarkError(f"{index} holds {held:,} documents, not {count:,}.")
        for document in documents.values():
            # Rowferry's extra fields cost only Rowferry and the ceiling.
            for name in (FINGERPRINT, DEPENDENCY_TAGS, "_version_"):
                document.pop(name, None)
        return _digest([mapping, documents])

    def contents(self, index: str, *left_out: str) -> dict[str, str]:
        """Return a digest of each document of an OpenSearch index, by id. It is alike for any loader."""
        own = [f"{RESERVED_PREFIX}*", "_meta"]
        digests, query = (
            dict[str, str](),
            {"size": PAGE, "sort": ["id"], "_source": {"excludes": [*own, *left_out]}},
        )
        while hits := self.call("POST", f"{index}/_search", json=query)["hits"]["hits"]:
            digests |= {hit["_id"]: _digest(_content(hit["_source"])) for hit in hits}
            query["search_after"] = hits[-1]["sort"]
        return digests

    def content_digest(self, index: str, *left_out: str) -> str:
        return _digest(self.contents(index, *left_out))

    def _mapping(self, index: str) -> Any:
        if self.is_solr:
            return self.call("GET", f"{index}/schema")["schema"]
        (about,) = self.call("GET", f"{index}/_mapping").values()
        about["mappings"].pop("_meta")
        return about

    @contextmanager
    def _target(self) -> Iterator[SearchTarget]:
        with self.job.open() as ctx:
            assert isinstance(ctx.target, SearchTarget)
            yield ctx.target


def _digest(value: Any) -> str:
    return xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def _content(value: Any) -> Any:
    """Leave out empty fields, and the order of children, which PGSync leaves open."""
    if isinstance(value, list):
        return sorted(filter(None, map(_content, value)), key=repr)
    if isinstance(value, dict):
        return {
            name: content for name in sorted(value) if (content := _content(value[name])) not in (None, [])
        }
    return value
