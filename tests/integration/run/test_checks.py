"""The queries of `target.checks`, on a new generation and with `rowferry check`."""

import json

import pytest

from rowferry.errors import TransientError
from rowferry.run.checks.queries import failed_checks, try_checks
from tests.support import existing

pytestmark = pytest.mark.slow_on_solr

SHOP = """
CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(40), n INT);
INSERT INTO t VALUES (1, 'red kettles', 5), (2, 'red pan', 6), (3, 'rug', 7);
CREATE TABLE offer (id INT PRIMARY KEY, t_id INT, shop VARCHAR(20), price INT);
INSERT INTO offer VALUES (11, 3, 'harbour', 1), (12, 3, 'harbour', 2), (13, 1, 'summit', 1)
"""
OFFERS = {"table": "offer", "join": {"t_id": "id"}, "columns": ["shop", "price"], "nested": True}
FOUND = {
    "*:*": "123",
    "red": "12",
    "rug pan": "23",
    "red AND n:[6 TO *]": "2",
    "-v:red": "3",
    "NOT red": "3",
    "red AND (NOT pan)": "1",
    '"${x} {!a}" OR rug': "3",
    "harbour": "",
    "offers.shop:harbour": "3",
    "offers.price:1": "13",
    "offers.shop:summit AND offers.price:2": "",
    "-offers.shop:harbour": "1",
}
REFUSED = {"v:(red": "Cannot parse", "colour:red": "no field 'colour'", "n:5 offers.price:1": "Split it"}


def checks(*queries):
    return {"checks": [{"query": query, "at_least": 1} for query in queries]}


def tried(ferry):
    with ferry.open() as ctx:
        return {result.query: result for result in try_checks(ctx, ctx.target.live().name)}


def failures(ferry, generation, *listed):
    ferry.job["target"]["checks"] = list(listed)
    with ferry.open() as ctx:
        return failed_checks(ctx, generation, (live := ctx.target.live()) and live.name)


def unpublished(ferry, **conf):
    return ferry.start("rebuild", **conf).load().verify().plan.generation


def test_a_query_means_the_same_on_every_engine(ferry, db):
    assert_the_known_results(ferry, db, None)


@pytest.mark.slow
@pytest.mark.engines("solr", "opensearch")
def test_bare_words_are_searched_in_a_fields_language(ferry, db):
    assert_the_known_results(ferry, db, "en")


def assert_the_known_results(ferry, db, language):
    db.run(SHOP)
    source = {"table": "t", "children": {"offers": OFFERS}}
    target = {"fields": {"v": {"type": "text", "language": language}}}
    ferry.define(source, target).run()
    found = FOUND | {"kettle": "1" if language else ""}

    results = tried(ferry.define(source, target | checks(*found, *REFUSED)))

    assert {query: "".join(sorted(results[query].first_ids)) for query in found} == found
    assert [results[query].count for query in found] == list(map(len, found.values()))
    for query, reason in REFUSED.items():
        assert reason in results[query].error
    with ferry.open() as ctx:
        assert ctx.definition.digest == ctx.target.live().state.definition
        assert "checks" not in str(ctx.target.format_1_definition())


def test_a_failure_names_the_query_and_both_results(ferry, db, proxy, impatient):
    db.run(SHOP)
    ferry.define({"table": "t", "columns": ["v"]}).run()
    live, new = ferry.live().name, unpublished(ferry.define({"table": "t", "where": "id > 1"}))

    assert failures(
        ferry,
        new,
        {"query": "red", "finds": [1, 2], "at_least": 2},
        {"query": "*:*", "within": "33%"},
        {"query": "*:*", "within": "34%", "at_least": 2, "finds": 3},
        {"query": "n:6", "within": "0%"},
        {"query": "colour:red", "within": "0%"},
    ) == [
        "`red` should find at least 2 documents and find '1' among the first 10, but the new generation "
        "finds 1 document (first '2'), and the live one finds 2 documents (first '1', '2').",
        "`*:*` should stay within 33% of the live count, but the new generation finds 2 documents, and the "
        "live one finds 3 documents.",
        "`colour:red` should be a valid query, but the new generation gives no result (It has no field "
        "'colour'), and the live one gives no result (It has no field 'colour').",
    ]

    def with_a_failed_shard(index):
        def rule(request):
            status, body = request.forward()
            if f"/{index}/" not in request.path or not (b'"hits"' in body or b'"numFound"' in body):
                return status, body
            partial = {"_shards": {"failed": 1}, "responseHeader": {"partialResults": True}}
            return status, json.dumps(json.loads(body) | partial).encode()

        return rule

    proxy.rule = with_a_failed_shard(live)
    assert "the live one gives no result" in failures(ferry, new, {"query": "rug", "within": "50%"})[0]
    proxy.rule = with_a_failed_shard(new)
    with pytest.raises(TransientError, match=r"partial results|only some shards"):
        failures(ferry, new, {"query": "rug", "at_least": 1})


@pytest.mark.slow
def test_within_compares_with_the_index_that_is_taken_over_or_with_nothing(ferry, db, engine, name):
    db.run(SHOP)
    check = {"query": "*:*", "within": "10%"}
    assert failures(ferry, unpublished(ferry.define("t")), check) == []

    existing.create(engine, name)
    existing.load(engine, name, {"a": "rug", "b": "rug"})
    new = unpublished(ferry.define("t"), take_over=True)
    (failure,) = failures(ferry, new, check, {"query": "v:rug", "within": "50%"})
    assert failure.endswith("finds 3 documents, and the live one finds 2 documents.")


@pytest.mark.slow
@pytest.mark.engines("solr")
def test_with_an_own_configset_and_plain_children(ferry, db):
    db.run(SHOP)
    config = existing.SOLRCONFIG.format(factory="", update_log="<updateLog/>", select="", handlers="")
    defaults = '<str name="defType">edismax</str><str name="qf">n^9 all</str><str name="uf">-*</str>'
    ferry.write("conf/solrconfig.xml", config.replace('<str name="df">all</str>', defaults))
    ferry.write("conf/managed-schema.xml", existing.SCHEMA.format(lines=""))
    source = {"table": "t", "children": {"offers": OFFERS | {"columns": ["id", "shop"]}}}
    target = {"schema": "conf", "plain_children": True, "shards": 2}
    ferry.define(source, target).run()
    counts = {"*:*": 3, "red": 2, "-red": 1, "n:5": 1, "harbour": 0, "shop:harbour": 1, "-shop:harbour": 1}

    results = tried(ferry.define(source, target | checks(*counts, "colour:red", "(red")))

    assert {query: results[query].count for query in counts} == counts
    assert "undefined field" in results["colour:red"].error
    assert "Cannot parse" in results["(red"].error


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_the_command_fails_for_a_check_unless_a_rebuild_is_due(rowferry, db, name):
    db.run(SHOP)
    source = {"table": "t", "columns": ["v"]}
    rowferry.define(source, checks("rug"))
    assert "`checks` were not tried" in rowferry("check", name).stdout
    rowferry("run", name)
    assert "`rug` passes. The live generation finds 1 document (first '3')." in rowferry("check", name).stdout

    rowferry.define(source, checks("rug", "n:5"))
    (finding,) = rowferry.json("check", name, exits=1)
    assert (finding["next_mode"], "fails 1 of 2 checks" in finding["error"]) == ("reconcile", True)
    assert finding["checks"][0] == {
        "query": "rug",
        "count": 1,
        "first_ids": ["3"],
        "error": None,
        "unmet": [],
    }

    rowferry.define({"table": "t"}, checks("rug", "n:5"))
    said = rowferry("check", name).stdout
    assert "`n:5` fails" in said
    assert "the next generation may pass" in said
