"""The probe: one search for many signs, which gives back nothing but ids."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from benchmarks.engines import Indexes
from benchmarks.following.writer import Sign
from benchmarks.results import BenchmarkError

MAX_SIGNS = 1000


class Probe:
    """For one thread. It speaks bare HTTP, since `requests` would cost more CPU than the search."""

    def __init__(self, indexes: Indexes, names: Sequence[str]) -> None:
        self._address = urlsplit(indexes.address)
        self._connection = HTTPConnection(self._address.netloc, timeout=60)
        self._find = self._in_solr if indexes.is_solr else self._in_elasticsearch
        self._names = names

    def close(self) -> None:
        self._connection.close()

    def shown(self, signs: Iterable[Sign]) -> Iterable[Sign]:
        """Yield those whose change is searchable, each as soon as its search has answered."""
        by_job = defaultdict(list)
        for sign in signs:
            by_job[sign.row.job].append(sign)
        for job, of_job in by_job.items():
            for at in range(0, len(of_job), MAX_SIGNS):
                some, terms = of_job[at : at + MAX_SIGNS], defaultdict(list)
                for sign in some:
                    terms[sign.field].append(sign.term)
                found = self._find(self._names[job], terms, len(some))
                yield from (sign for sign in some if (str(sign.row.id) in found) == sign.is_found)

    def _in_solr(self, index: str, terms: dict[str, list[str]], most: int) -> set[str]:
        clauses = {f"c{n}": f"{{!terms f={field}}}{','.join(terms[field])}" for n, field in enumerate(terms)}
        any_of = " ".join(f"should=${name}" for name in clauses)
        query = {"q": f"{{!bool cache=false {any_of}}}", "fl": "id", "rows": most, "omitHeader": "true"}
        answer = self._post(f"{index}/select", "x-www-form-urlencoded", urlencode(query | clauses).encode())
        return {hit["id"] for hit in answer["response"]["docs"]}

    def _in_elasticsearch(self, index: str, terms: dict[str, list[str]], most: int) -> set[str]:
        query = {
            "query": {"bool": {"should": [{"terms": {field: values}} for field, values in terms.items()]}},
            "size": most,
            # From a column, since reading even a hit's _id unpacks its stored document.
            "stored_fields": "_none_",
            "docvalue_fields": ["id"],
        }
        path = f"{index}/_search?allow_partial_search_results=false"
        hits = self._post(path, "json", msgspec.json.encode(query))["hits"]["hits"]
        return {str(hit["fields"]["id"][0]) for hit in hits}

    def _post(self, path: str, form: str, body: bytes) -> Any:
        self._connection.request(
            "POST", f"{self._address.path}/{path}", body, {"Content-Type": f"application/{form}"}
        )
        answer = self._connection.getresponse()
        if answer.status != 200:
            raise BenchmarkError(f"The engine answered {path} with {answer.read()[:500]!r}")
        return msgspec.json.decode(answer.read())
