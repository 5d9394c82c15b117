"""What an audit finds in the stored values, what it can't compare, and the run with keys that mends it."""

import json
import re
import shlex

import pytest

from rowferry.errors import PermanentError
from rowferry.model import stats
from rowferry.run.checks import audit
from tests.integration.cli.test_explain import OFFERS, SHOP, STEPS
from tests.integration.targets.search.own_schema.configsets import configset, write

FLAT = {"table": "p", "columns": ["name", "price"]}


@pytest.fixture(autouse=True)
def _shop(db):
    db.run(SHOP)


def failure_of(ferry):
    with pytest.raises(PermanentError, match="The audit found") as failure:
        ferry.run("audit")
    return failure.value.__context__


def findings(ferry):
    return failure_of(ferry).total


def differing(total):
    return sorted(total.samples["diffed"])


@pytest.mark.slow_on_solr
def test_a_partial_update_is_found_and_the_command_mends_it(rowferry, db, engine, name):
    # The next sync visits every row, and would still mend none of these.
    db.run("UPDATE p SET at = NOW()")
    source = {"table": "p", "updated_at": "at", "children": {"costs": OFFERS | {"value": "cost"}}}
    source["columns"] = ["name", "price", "at", "day", "f", "d", "b", "spot", "blank"]
    rowferry.define(source, {"id": "p-{id}"})
    rowferry("run", name)
    before = engine.documents(name)
    edits = {
        "p-1": {"costs": [2, 0.1]},
        "p-2": {"name": "edited"},
        "p-3": {"foreign": "x"},
        "p-4": {"f": None},
    }
    for id, fields in edits.items():
        engine.update(name, id, fields)

    failed = rowferry("run", name, "--mode", "audit", "--json", exits=1)

    total = json.loads(failed.stdout)["total"]
    assert sorted(total["samples"]["diffed"]) == ["p-1 in costs", "p-2 in name", "p-3 in foreign", "p-4 in f"]
    assert (total["edited"], total["unchanged"], total["not_compared"]) == (4, 5, {})
    command = shlex.split(re.search("`rowferry (.*?)` mends them", failed.stderr)[1])
    assert command[2::2] == ["--key"] * 4 and command[3::2] == total["keys"]
    assert rowferry.json(*command)["total"]["written"] == 4
    assert engine.documents(name) == before
    assert rowferry.json("run", name, "--mode", "audit")["total"]["unchanged"] == 9


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_more_findings_than_can_be_listed(ferry, db, engine, name, monkeypatch):
    def cure():
        return str(failure_of(ferry))

    monkeypatch.setattr(audit, "KEYS_NAMED", 1)
    ferry.define(FLAT).run()
    db.run("UPDATE p SET price = 0 WHERE id < 3")
    assert "--mode reconcile` mends them" in cure()
    engine.update(name, "5", {"name": "edited"})
    assert re.search("--mode rebuild` mends them.* the 1 that were edited.* list them all", cure())
    monkeypatch.setattr(stats, "MAX_LISTED_KEYS", 2)
    assert "--mode rebuild` mends them" in cure() and "list them all" not in cure()


@pytest.mark.slow
@pytest.mark.engines("opensearch", "elasticsearch")
def test_nested_children_and_the_last_digit_of_a_decimal(ferry, engine, name):
    children = {"offers": OFFERS | {"nested": True, "columns": ["cost"]}}
    ferry.define({"table": "p", "columns": ["j"], "children": children}).run()
    engine.update(name, "1", {"offers": [{"cost": 0.1}]})
    engine.update(name, "2", {"offers": [{"cost": 3}, {"cost": 5}]})
    engine.update(name, "3", {"offers": [{}]})
    assert differing(findings(ferry)) == ["1 in offers.cost", "2 in offers.cost", "3 in offers"]

    ferry.define({"table": "p", "columns": ["wide"]}).run()
    stored = engine.stored(name)["1"]
    body = (
        f'{{"wide": {str(stored["wide"])[:-1]}1, "rowferry_fingerprint": {stored["rowferry_fingerprint"]}}}'
    )
    engine.call("PUT", f"/{name}/_doc/1", data=body)
    assert differing(findings(ferry)) == ["1 in wide"]


@pytest.mark.slow
@pytest.mark.engines("solr")
@pytest.mark.parametrize("is_plain", [False, True])
def test_solrs_children_missing_extra_and_changed(ferry, engine, name, is_plain):
    def blocks():
        children = '[child limit=-1 parentFilter="*:* -rowferry_child:true"]' if is_plain else "[child]"
        answer = engine.call("GET", f"/solr/{name}/get", ids="1,2,3", fl=f"*,{children}")
        return [without_versions(each) for each in answer["response"]["docs"]]

    def without_versions(document):
        own = {key: value for key, value in document.items() if key != "_version_"}
        return own | ({label: list(map(without_versions, own[label]))} if label in own else {})

    def put(parent, children):
        flagged = [child | {"rowferry_child": True} for child in children]
        engine.call(
            "POST", f"/solr/{name}/update", data=json.dumps([parent | {label: flagged}], default=float)
        )

    label, cost = ("_childDocuments_", "cost") if is_plain else ("offers", "offers.cost")
    offers = OFFERS | {
        "nested": True,
        "columns": [{"id": "CONCAT('o', id)"}, "cost"] if is_plain else ["cost"],
    }
    ferry.define(FLAT | {"children": {"offers": offers}}, {"plain_children": is_plain}).run()
    _, second, third = before = blocks()
    assert ferry.run("audit").total.unchanged == 9
    put(second, [second[label][0], second[label][1] | {cost: 99}])
    put(third, [{"id": "stray"}])
    lost = {"delete": {"query": f"{cost}:2"}}
    engine.call("POST", f"/solr/{name}/update", lost, commit="true")

    total = findings(ferry)

    assert (sorted(total.keys), total.edited) == (["1", "2", "3"], 3) and f"2 in {cost}" in differing(total)
    assert ferry.run("reconcile").total.written == 0
    assert ferry.run(keys=total.keys).total.written == 3
    assert (blocks(), engine.count(name), ferry.run("audit").total.unchanged) == (before, 13, 9)


@pytest.mark.slow
@pytest.mark.engines("opensearch", "elasticsearch")
def test_what_source_leaves_out_is_named(ferry, engine, name, caplog):
    ferry.write("own.json", '{"mappings": {"_source": {"includes": ["wide"]}}}')
    ferry.define({"table": "p", "columns": ["name", "wide"]}, {"schema": "own.json"}).run()

    total = ferry.run("audit").total

    assert (total.unchanged, total.not_compared) == (9, {"name": 9})
    assert "could not compare these fields, each in so many documents: name in 9." in caplog.text


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_an_ingest_pipeline_excuses_only_its_own_fields(ferry, engine, name):
    processors = [
        {"set": {"field": "seen.at", "value": "{{_ingest.timestamp}}"}},
        {"uppercase": {"field": "name"}},
    ]
    engine.call("PUT", f"/_ingest/pipeline/{name}", {"processors": processors})
    try:
        engine.call("PUT", f"/{name}", {"settings": {"default_pipeline": name}})
        ferry.define(FLAT, {"in_place": True}).run()
        assert ferry.run("audit").total.not_compared == {"name": 9, "seen.at": 9}
        engine.update(name, "1", {"price": 7, "foreign": "x"})
        assert differing(findings(ferry)) == ["1 in price, foreign"]
        engine.call("PUT", f"/_ingest/pipeline/{name}", {"processors": [{"script": {"source": "ctx.n = 1"}}]})
        assert ferry.run("audit").total.not_compared["price"] == 1
    finally:
        engine.drop(name)
        engine.call("DELETE", f"/_ingest/pipeline/{name}")


@pytest.mark.slow
@pytest.mark.engines("solr")
def test_an_update_chain_excuses_only_its_own_fields(ferry, engine, name):
    lines = """<field name="name" type="string"/><field name="seen" type="date"/>
        <fieldType name="xy" class="solr.PointType" dimension="2" subFieldSuffix="_d"/>
        <fieldType name="double" class="solr.DoublePointField"/><dynamicField name="*_d" type="double"/>
        <field name="xy" type="xy"/><dynamicField name="*" type="string"/>"""
    chain = """<updateRequestProcessorChain default="true">
        <processor class="solr.TimestampUpdateProcessorFactory"><str name="fieldName">seen</str></processor>
        <processor class="solr.TruncateFieldUpdateProcessorFactory">
          <str name="fieldName">name</str><int name="maxLength">2</int></processor>
        <processor class="solr.FieldNameMutatingUpdateProcessorFactory">
          <str name="pattern">[^\\w-\\.]</str><str name="replacement">_</str></processor>
        <processor class="solr.RunUpdateProcessorFactory"/></updateRequestProcessorChain>"""
    columns = ["name", {"tax%": "'high'"}, {"xy": "'1,2'"}]
    ferry.define({"table": "p", "columns": columns}, write(ferry, configset(lines, chain))).run()
    assert ferry.run("audit").total.not_compared == {"name": 9, "seen": 9}
    stored = {key: value for key, value in engine.stored(name)["1"].items() if not key.endswith(("_d", "n_"))}
    engine.put(name, "1", stored | {"tax_": "low", "foreign": "x"})
    assert differing(findings(ferry)) == ["1 in tax_, foreign"]


@pytest.mark.slow
@pytest.mark.engines("opensearch", "solr")
def test_a_vector_is_not_compared_and_a_run_with_its_key_makes_it_again(ferry, engine, name):
    ferry.write(f"{name}.py", STEPS)
    step = {"embed": {"fields": ["name"], "into": "meaning", "function": f"{name}:embed", "dims": 2}}
    ferry.define(FLAT, transform=[step]).run()
    before = engine.documents(name)
    engine.update(name, "1", {"meaning": [1.0, 0.0]})

    total = ferry.run("audit").total

    assert (total.unchanged, total.embedded, total.not_compared) == (9, 0, {"meaning": 9})
    assert (ferry.run(keys=[1]).total.embedded, engine.documents(name)) == (1, before)
