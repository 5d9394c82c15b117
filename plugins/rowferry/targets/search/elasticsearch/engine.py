"""The engine's calls in Elasticsearch's API."""

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rowferry.connections import Connection
from rowferry.errors import FIRST_CONTACT_SECONDS, PermanentError, RowferryError, TransientError, patiently
from rowferry.job.include import Include
from rowferry.job.targets import SearchTargetSpec
from rowferry.schema import Field, Record
from rowferry.tally import Reject
from rowferry.targets.search.cluster import Cluster, RefusedError, is_transient
from rowferry.targets.search.elasticsearch import documents, mapping
from rowferry.targets.search.elasticsearch.client import Client, reason_of
from rowferry.targets.search.engine import FINGERPRINT, IDS_AT_ONCE, Encoded, Encoder, Filters, to_json

_STATE = "rowferry"
_REFRESH = "index.refresh_interval"
_SCROLL = "10m"
_SEARCH = "allow_partial_search_results=false"


class Elasticsearch:
    def __init__(self, connection: Connection, spec: SearchTargetSpec, include: Include) -> None:
        if spec.name != spec.name.lower():
            raise PermanentError(
                f"Elasticsearch takes lower-case names. Set target.name to '{spec.name.lower()}'."
            )
        self._client = Client(Cluster.of(connection, "Elasticsearch", 9200, "ApiKey"))
        self._call = self._client.call
        self._spec = spec
        self._own = mapping.from_file(include.folder / spec.own_schema) if spec.own_schema else None

    def check(self) -> None:
        path = f"/{self._spec.name}_rowferry_*/_alias"
        patiently(lambda: self._client.call_once("GET", path), FIRST_CONTACT_SECONDS)

    def layout(self, schema: Field) -> mapping.Json:
        layout = mapping.with_fingerprint(self._own or mapping.from_schema(schema))
        settings = dict(layout["settings"])
        if self._spec.shards:
            settings["index.number_of_shards"] = self._spec.shards
        if self._spec.replicas is not None:
            settings["index.number_of_replicas"] = self._spec.replicas
        if "index.number_of_replicas" not in settings:
            settings.setdefault("index.auto_expand_replicas", "0-1")
        return layout | {"settings": settings}

    def own_schema(self) -> Any:
        return self._own

    def encoder(self, schema: Field) -> Encoder:
        return documents.encoder(schema)

    def behind(self, alias: str) -> list[str]:
        return list(
            self._call("GET", f"/{alias}/_settings/index.uuid?ignore_unavailable=true&expand_wildcards=all")
        )

    def states(self, prefix: str) -> dict[str, str | None]:
        # Asking for the settings too lists the indexes that have no state.
        wanted = f"filter_path=*.mappings._meta.{_STATE},*.settings.index.uuid&expand_wildcards=all"
        return {
            name: about.get("mappings", {}).get("_meta", {}).get(_STATE)
            for name, about in self._call("GET", f"/{prefix}*?{wanted}").items()
        }

    def cut_over_advice(self, name: str) -> str:
        return (
            f"point your applications at '{name}_new'. To keep the name instead, delete the index or alias "
            f"'{name}' at a quiet time, set target.name back, and rebuild."
        )

    def create(self, index: str, schema: Field, state: str, *, is_ledger: bool = False) -> None:
        if is_ledger:
            layout = mapping.with_fingerprint(mapping.from_schema(schema))
            layout["settings"] = {"index.number_of_shards": 1, "index.auto_expand_replicas": "0-1"}
        else:
            layout = self.layout(schema)
            layout["settings"][_REFRESH] = -1
        layout["mappings"]["_meta"] = layout["mappings"].get("_meta", {}) | {_STATE: state}
        try:
            self._call("PUT", f"/{index}", layout | {"aliases": {_write_alias(index): {}}})
        except RefusedError as error:
            if "resource_already_exists" not in error.reason:
                raise PermanentError(f"{error} Check target.schema and target.fields.") from None

    def store(self, index: str, state: str) -> None:
        # A PUT replaces all of `_meta`, the user's own part included.
        answer = self._call("GET", f"/{index}/_mapping?filter_path=*.mappings._meta")
        meta = answer.get(index, {}).get("mappings", {}).get("_meta", {})
        self._change("PUT", f"/{index}/_mapping", {"_meta": meta | {_STATE: state}})

    def point(self, alias: str, index: str) -> None:
        interval = (self._own or {}).get("settings", {}).get(_REFRESH)
        self._change("PUT", f"/{index}/_settings", {_REFRESH: interval})
        self.refresh(index)

        def swap() -> None:
            actions = [
                {"remove": {"index": old, "alias": alias}} for old in self.behind(alias) if old != index
            ]
            actions.append({"add": {"index": index, "alias": alias}})
            _acknowledged(self._client.call_once("POST", "/_aliases", {"actions": actions}))

        patiently(swap)

    def drop(self, index: str) -> None:
        self._call("DELETE", f"/{index}?ignore_unavailable=true")

    def remnants(self, prefix: str) -> list[str]:
        return []

    def send(self, index: str, documents: Sequence[Encoded]) -> list[Reject]:
        lines = {id: b'{"index":{"_id":%b}}\n%b\n' % (to_json(id), body) for id, _, body in documents}
        # A bulk to a missing index would create it; one to a missing alias fails.
        path = f"/{_write_alias(index)}/_bulk?require_alias=true&"
        try:
            return self._bulk(path, lines)
        except RefusedError as error:
            if error.status != 404:
                raise
        # A snapshot may have been restored without its aliases. This fails if the index is gone too.
        self._change("PUT", f"/{index}/_alias/{_write_alias(index)}", {})
        return self._bulk(path, lines)

    def delete(self, index: str, ids: Collection[str]) -> None:
        lines = {id: b'{"delete":{"_id":%b}}\n' % to_json(id) for id in ids if documents.is_valid_id(id)}
        if refused := self._bulk(f"/{index}/_bulk?", lines):
            raise PermanentError(f"Can't delete {refused[0].id!r} from '{index}': {refused[0].reason}")

    def refresh(self, index: str) -> None:
        patiently(lambda: _whole(self._client.call_once("POST", f"/{index}/_refresh")))

    def count(self, index: str, filters: Filters | None = None) -> int:
        request = {"query": _query(filters), "size": 0, "track_total_hits": True}
        return int(self._search(f"/{index}/_search?{_SEARCH}", request)["hits"]["total"]["value"])

    def fingerprints(self, index: str, ids: Sequence[str]) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        valid = list(filter(documents.is_valid_id, ids))
        for at in range(0, len(valid), IDS_AT_ONCE):
            found |= self._fingerprints(index, valid[at : at + IDS_AT_ONCE])
        return found

    def ids(self, index: str, filters: Filters | None = None) -> Iterator[list[str]]:
        for hits in self._scroll(index, filters, with_source=False):
            yield [hit["_id"] for hit in hits]

    def search(self, index: str, filters: Filters) -> Iterator[list[Record]]:
        for hits in self._scroll(index, filters, with_source=True):
            yield [hit["_source"] for hit in hits]

    def close(self) -> None:
        self._client.close()

    def _fingerprints(self, index: str, ids: Sequence[str]) -> dict[str, int | None]:
        # Returning `_id` would decompress every document. So the ids are laid out in a square, and a
        # hit's score, the sum of its row's boost and its column's, is its place in the list.
        ids = list(dict.fromkeys(ids))
        side = math.isqrt(len(ids))
        rows = [(ids[at : at + side], at + 1) for at in range(0, len(ids), side)]
        columns = [(ids[at::side], at + 1) for at in range(side)]
        clauses = [
            {"constant_score": {"filter": {"ids": {"values": some}}, "boost": boost}}
            for some, boost in rows + columns
        ]
        request = {
            "query": {"bool": {"should": clauses}},
            "size": len(ids),
            "stored_fields": "_none_",
            "docvalue_fields": [FINGERPRINT],
            "track_total_hits": False,
        }
        path = f"/{index}/_search?{_SEARCH}&filter_path=timed_out,_shards,hits.hits._score,hits.hits.fields"
        return {
            ids[round(hit["_score"]) - 2]: hit["fields"][FINGERPRINT][0] if "fields" in hit else None
            for hit in self._search(path, request).get("hits", {}).get("hits", ())
        }

    def _bulk(self, path: str, lines: dict[str, bytes]) -> list[Reject]:
        rejects = []

        def attempt() -> None:
            answer = self._client.call_once(
                "POST", f"{path}filter_path=items.*.status,items.*.error", b"".join(lines.values())
            )
            if len(answer.get("items", ())) != len(lines):
                raise TransientError("Elasticsearch did not answer for every document of a bulk.")
            overload = None
            for id, item in zip(list(lines), answer["items"], strict=True):
                (outcome,) = item.values()
                if "error" in outcome:
                    status, reason = outcome["status"], reason_of(outcome["error"])
                    if is_transient(status):
                        overload = self._client.cluster.failure(status, reason)
                        continue
                    if status in (401, 403, 404) or "index_closed" in reason:
                        raise self._client.cluster.failure(403 if status == 400 else status, reason)
                    rejects.append(Reject(id, reason[:500]))
                del lines[id]
            if overload:
                raise overload

        if lines:
            patiently(attempt)
        return rejects

    def _search(self, path: str, request: mapping.Json) -> Any:
        return patiently(lambda: _whole(self._client.call_once("POST", path, request)))

    def _scroll(self, index: str, filters: Filters | None, with_source: bool) -> Iterator[list[Any]]:
        request = {"query": _query(filters), "size": IDS_AT_ONCE, "sort": ["_doc"], "_source": with_source}
        answer = self._search(f"/{index}/_search?{_SEARCH}&scroll={_SCROLL}", request)
        remaining = answer["hits"]["total"]["value"]
        try:
            while hits := answer["hits"]["hits"]:
                yield hits
                if (remaining := remaining - len(hits)) <= 0:
                    return
                # Never repeated: had the first answer been lost, the second would skip a page.
                more = {"scroll": _SCROLL, "scroll_id": answer["_scroll_id"]}
                answer = _whole(self._client.call_once("POST", "/_search/scroll", more))
        except RefusedError as error:
            raise TransientError(f"The scan of '{index}' broke off. {error}") from None
        finally:
            with contextlib.suppress(RowferryError, KeyError):
                self._client.call_once("DELETE", "/_search/scroll", {"scroll_id": [answer["_scroll_id"]]})
        if remaining:
            raise TransientError(f"The scan of '{index}' ended {remaining:,} documents early.")

    def _change(self, method: str, path: str, body: mapping.Json) -> None:
        patiently(lambda: _acknowledged(self._client.call_once(method, path, body)))


def _write_alias(index: str) -> str:
    return f"{index}_write"


def _query(filters: Filters | None) -> mapping.Json:
    return {"bool": {"filter": [{"terms": {name: values}} for name, values in (filters or {}).items()]}}


def _whole(answer: Any) -> Any:
    shards = answer.get("_shards", {})
    if answer.get("timed_out") or shards.get("failed") or shards.get("successful") == 0:
        raise TransientError(f"Elasticsearch answered for only some shards: {str(shards)[:300]}")
    return answer


def _acknowledged(answer: Any) -> None:
    if not answer.get("acknowledged"):
        raise TransientError("Elasticsearch did not acknowledge a change in time.")
