"""One search for many signs, which gives back nothing but ids."""

from collections import defaultdict
from collections.abc import Sequence

from benchmarks.engines import Indexes
from benchmarks.following.writer import Sign


def shown(indexes: Indexes, index: str, signs: Sequence[Sign]) -> list[Sign]:
    """Those whose change is searchable."""
    terms = defaultdict(list)
    for sign in signs:
        terms[sign.field].append(sign.term)
    found = (_in_solr if indexes.is_solr else _in_elasticsearch)(indexes, index, terms, len(signs))
    return [sign for sign in signs if (str(sign.product) in found) == sign.is_found]


def _in_solr(indexes: Indexes, index: str, terms: dict[str, list[str]], most: int) -> set[str]:
    clauses = {f"c{n}": f"{{!terms f={field}}}{','.join(terms[field])}" for n, field in enumerate(terms)}
    any_of = " ".join(f"should=${name}" for name in clauses)
    query = {"q": f"{{!bool cache=false {any_of}}}", "fl": "id", "rows": most, **clauses}
    return {hit["id"] for hit in indexes.call("POST", f"{index}/select", data=query)["response"]["docs"]}


def _in_elasticsearch(indexes: Indexes, index: str, terms: dict[str, list[str]], most: int) -> set[str]:
    query = {
        "query": {"bool": {"should": [{"terms": {field: values}} for field, values in terms.items()]}},
        "size": most,
        # From a column, since reading even a hit's _id unpacks its stored document.
        "stored_fields": "_none_",
        "docvalue_fields": ["id"],
    }
    hits = indexes.call("POST", f"{index}/_search", json=query)["hits"]["hits"]
    return {str(hit["fields"]["id"][0]) for hit in hits}
