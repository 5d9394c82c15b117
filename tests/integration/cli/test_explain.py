"""`rowferry explain`, the fields that an audit names, and what a preview reads."""

import pytest

from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.statements.fragments import sql
from tests.integration.sources.sql.dialects.test_mysql_values import VALUES
from tests.integration.targets.search.own_schema.configsets import configset
from tests.support import existing

SHOP = """
CREATE TABLE p (id INT PRIMARY KEY, name VARCHAR(20), price DECIMAL(8, 2), hidden BOOL DEFAULT 0,
    at DATETIME(6) DEFAULT '2020-01-01 10:00:00.123999', day DATE DEFAULT '2020-02-03', f FLOAT DEFAULT 0.1,
    d DOUBLE DEFAULT 1e20, wide DECIMAL(30, 9) DEFAULT 123456789012345678901.5, j JSON, b BLOB, spot POINT,
    blank VARCHAR(1) DEFAULT '', KEY (at));
CREATE TABLE offer (id INT PRIMARY KEY, p_id INT, cost DOUBLE, KEY (p_id));
INSERT INTO p (id, name, price) VALUES (1, 'cup', 1.50), (2, 'pot', 2), (3, 'pan', 3), (4, 'jug', 4),
    (5, 'mug', 5), (6, 'tin', 6), (7, 'drop', 7), (8, 'box', 8), (9, 'lid', 9);
UPDATE p SET j = '{"a": [1.10, null, {"b": true}], "c": {}}', b = x'00ff', spot = POINT(13.4, 52.5);
INSERT INTO offer VALUES (1, 1, 0.1), (2, 1, 2), (3, 2, 3), (4, 2, 4);
"""
OFFERS = {"table": "offer", "join": {"p_id": "id"}}
SOURCE = {
    "table": "p",
    "where": "NOT hidden",
    "updated_at": "at",
    "children": {"offers": OFFERS | {"nested": True}, "costs": OFFERS | {"value": "cost"}},
}
STEPS = """
def keep(documents):
    for each in documents:
        each["price"] = {"nan": float("nan"), "word": "many"}.get(each["name"], each["price"])
    return [each for each in documents if each["name"] != "drop"]

calls = []

def embed(texts):
    calls.extend(texts)
    return [[0.123456, 1.0] for _ in texts]
"""


@pytest.fixture
def explain(rowferry, name):
    def ask(key, exits=3):
        told = rowferry.json("explain", name, key, exits=exits)
        fields = {each["field"]: (each["index"], each["source"]) for each in told["differences"]}
        return told["finding"], told["mended_by"], fields

    return ask


@pytest.fixture
def steps(rowferry, name):
    rowferry.write(f"{name}.py", STEPS)
    return name


@pytest.mark.slow
def test_each_finding(rowferry, explain, steps, db, engine, name):
    db.run(SHOP)
    more = {"transform": [{"drop": ["hidden", "id"]}, {"python": f"{steps}:keep"}], "max_rejects": 5}
    rowferry.define(SOURCE, {"id": "p-{id}"}, **more)
    assert explain(1) == ("waiting", "rebuild", {})
    db.run("INSERT INTO p (id, name) VALUES (20, 'nan'), (21, 'word'), (22, 'word')")
    rowferry("run", name)
    db.run("""UPDATE offer SET cost = 5 WHERE id = 4; UPDATE p SET name = 'wok', at = NOW() WHERE id = 3;
        UPDATE p SET hidden = 1 WHERE id = 4; DELETE FROM p WHERE id = 5;
        UPDATE p SET name = 'mended' WHERE id = 22;
        INSERT INTO p (id, hidden) VALUES (10, 0), (11, 1)""")
    seal = engine.stored(name)["p-6"]["rowferry_fingerprint"]
    engine.put(name, "p-6", {"name": "edited", "rowferry_fingerprint": seal})
    before = engine.stored(name)

    assert explain(1, exits=0) == explain("p-1", exits=0) == ("equal", None, {})
    assert explain(2) == ("different", "reconcile", {"offers[1].cost": (4, 5), "costs": ([3, 4], [3, 5])})
    assert explain(3)[:2] == ("waiting", "sync")
    assert explain(4)[:2] == ("left_out", "reconcile")
    assert explain(5)[:2] == ("no_row", "reconcile") and explain(5)[2]["name"] == ("mug", None)
    assert explain(6)[:2] == ("different", "rebuild") and explain(6)[2]["name"] == ("edited", "tin")
    assert explain(10) == ("missing", "reconcile", {})
    assert explain(99, exits=0) == explain("p-99", exits=0) == ("no_row", None, {})
    for key, exits, words in [
        (7, 0, f"dropped by transform step 2 ({steps}:keep)"),
        (11, 0, "left out by `where`: NOT hidden"),
        (20, 3, "The job rejects the row: 'price' is nan"),
        (21, 3, "The job rejects the row: 'price' is 'many'"),
        (22, 3, "rejected when it was last sent"),
        (3, 3, '  name\n    index:  "pan"\n    source: "wok"'),
        ("x", 1, "'x' is no key of this job"),
    ]:
        assert words in rowferry("explain", name, key, exits=exits).output
    assert engine.stored(name) == before

    db.run("UPDATE p SET price = 0 WHERE id IN (2, 8)")
    said = rowferry("run", name, "--mode", "audit", exits=1).output
    assert (
        "8 in price" in said and "Of 3 that were compared: price in 3" in said and "offers.cost in 1" in said
    )


@pytest.mark.slow
def test_no_type_gives_a_false_difference(rowferry, explain, db, name):
    # Elastic's minimal distribution lacks the module for `unsigned_long`.
    values = [each for each in VALUES if "UNSIGNED" not in each[0]]
    columns = ", ".join(f"c{n} {each[0]}" for n, each in enumerate(values))
    db.run(f"SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, {columns}); {SHOP}")
    db.run(f"INSERT INTO t VALUES (1, {', '.join(each[1] for each in values)})")
    all_types = {"table": "t", "join": {"id": "id"}}
    deep = all_types | {"nested": True, "one": True, "children": {"offers": OFFERS | {"nested": True}}}
    children = {"flat": all_types, "deep": deep, "named": all_types | {"by": "id", "many": True}}
    columns = ["id", {"features": "CAST('[0.1, 1e-7, 3]' AS JSON)"}]
    children["one"] = all_types | {"one": True}
    rowferry.define({"table": "t", "columns": columns, "children": children}, {"shards": 2})
    rowferry("run", name)

    assert explain(1, exits=0) == ("equal", None, {})
    assert rowferry.json("explain", name, 1)["not_compared"] == []
    audit = rowferry.json("run", name, "--mode", "audit")["total"]
    assert (audit["unchanged"], audit["not_compared"]) == (1, {})
    db.run("DELETE FROM offer WHERE id = 2")
    assert [path.split("offers")[-1] for path in explain(1)[2]].count("[1].cost") == 1


@pytest.mark.slow
def test_with_the_binary_log_and_lists_by_name(rowferry, explain, db, name):
    db.run(f"{SHOP} ALTER TABLE offer ADD kind VARCHAR(9) DEFAULT 'new'")
    costs = OFFERS | {"by": "kind", "many": True, "value": "cost"}
    rowferry.define({"table": "p", "columns": ["name"], "binlog": True, "children": {"costs": costs}})
    rowferry("run", name)
    db.run("UPDATE offer SET kind = 'used' WHERE p_id = 2; DELETE FROM p WHERE id = 3")

    assert explain(2) == ("waiting", "sync", {"costs.new": ([3, 4], None), "costs.used": (None, [3, 4])})
    assert explain(3)[:2] == ("no_row", "sync")
    assert rowferry.json("run", name)["mode"] == "sync"
    assert [explain(key, exits=0)[0] for key in (2, 3)] == ["equal", "no_row"]


@pytest.mark.slow
@pytest.mark.engines("elasticsearch")
def test_what_the_mapping_excludes_is_not_compared(rowferry, db, name):
    db.run(SHOP)
    rowferry.write("own.json", '{"mappings": {"_source": {"excludes": ["na*"]}}}')
    rowferry.define({"table": "p", "columns": ["name", "price"]}, {"schema": "own.json"})
    rowferry("run", name)

    told = rowferry.json("explain", name, 1)

    assert (told["finding"], told["not_compared"]) == ("equal", ["name"])


@pytest.mark.slow
@pytest.mark.engines("solr")
def test_what_solr_adds_or_does_not_keep_is_no_difference(rowferry, explain, db, name):
    db.run(SHOP)
    lines = """<fieldType name="f32" class="solr.FloatPointField"/>
        <fieldType name="t" class="solr.DatePointField"/>
        <field name="name" type="text" stored="false"/><field name="price" type="f32" multiValued="true"/>
        <field name="copy" type="string"/><copyField source="name" dest="copy"/>
        <field name="kind" type="string" default="thing"/><field name="indexed" type="t" default="NOW"/>
        <field name="costs" type="f32" multiValued="true" stored="false" docValues="true"/>"""
    for path, text in configset(lines).items():
        rowferry.write(f"own/{path}", text)
    costs = OFFERS | {"value": "cost", "order_by": "cost DESC"}
    kids = OFFERS | {"nested": True, "columns": [{"id": "CONCAT('o', id)"}, "cost"]}
    source = {"table": "p", "columns": ["name", "price"], "children": {"costs": costs, "kids": kids}}
    rowferry.define(source, {"schema": "own", "plain_children": True})
    rowferry("run", name)

    assert explain(1, exits=0) == ("equal", None, {})
    assert rowferry.json("run", name, "--mode", "audit")["total"]["not_compared"] == {"name": 9}
    db.run("UPDATE p SET name = 'x'; UPDATE offer SET cost = 7 WHERE id = 2")
    assert explain(1)[2].keys() == {"costs", "[o2].cost"}
    said = rowferry("explain", name, 3, exits=3).output
    assert "but the document's fingerprint does" in said and "does not give back name" in said


@pytest.mark.slow
@pytest.mark.engines("solr-standalone", "opensearch")
def test_in_place_and_over_shards(rowferry, explain, db, engine, name):
    db.run("""CREATE TABLE t0 (id INT PRIMARY KEY, v VARCHAR(9)); CREATE TABLE t1 LIKE t0;
        INSERT INTO t0 VALUES (1, 'a'); INSERT INTO t1 VALUES (2, 'b'), (3, 'no')""")
    existing.create(engine, name)
    existing.load(engine, name, {"page-1": "theirs"})
    source = {"table": "t{0..1}", "columns": ["v"], "where": "v <> 'no'"}
    rowferry.define(source, {"in_place": True, "id": "{shard}-{id}"})
    rowferry("run", name)
    db.run("UPDATE t1 SET v = 'c' WHERE id = 2")

    assert explain("t0:1", exits=0) == ("equal", None, {})
    assert explain("t1-2") == ("waiting", "reconcile", {"v": ("b", "c")})
    assert explain("t1:3", exits=0) == ("left_out", None, {})
    assert explain("t0:3", exits=0) == ("no_row", None, {})


@pytest.mark.slow
@pytest.mark.engines("solr", "elasticsearch")
def test_a_vector_is_named_but_never_made_or_shown(rowferry, explain, steps, db, name):
    db.run(SHOP)
    step = {"embed": {"fields": ["name"], "into": "meaning", "function": f"{steps}:embed", "dims": 2}}
    rowferry.define({"table": "p", "columns": ["name"]}, transform=[step])
    rowferry("run", name)
    __import__(steps).calls.clear()
    db.run("UPDATE p SET name = 'x' WHERE id = 2; DELETE FROM p WHERE id = 3")

    assert explain(1, exits=0) == ("equal", None, {})
    assert explain(2)[2] == {"name": ("pot", "x"), "meaning": (None, None)}
    assert explain(3)[2] == {"name": ("pan", None), "meaning": (None, None)}
    assert __import__(steps).calls == []


def test_a_target_that_cannot_be_asked(offline, db, name, tmp_path):
    db.run("CREATE TABLE t (k VARCHAR(9) PRIMARY KEY); INSERT INTO t VALUES ('abc')")
    offline.connections.fields["source"] = db.connection
    offline.write(
        f"jobs/{name}.yaml",
        f"source: {{conn_id: source, table: t}}\ntarget: {{type: files, path: '{tmp_path}', format: csv}}",
    )

    told = offline.json("explain", name, "ABC")

    assert (told["id"], told["finding"], told["in_index"]) == ("abc", "built", None)
    assert offline.json("explain", name, "x")["finding"] == "no_row"


@pytest.mark.engines("opensearch")
@pytest.mark.parametrize("table", ["t0", "t{0..1}", "v"])
def test_a_preview_reads_only_the_first_rows(rowferry, db, name, table, monkeypatch):
    db.run("CREATE TABLE t0 (id INT PRIMARY KEY, kind INT); CREATE TABLE t1 LIKE t0")
    db.run("CREATE VIEW v AS SELECT * FROM t0")
    db.fill("t0", 10_000, "n, 1")
    names = {"table": "t0", "join": {"id": "id"}, "by": "kind", "value": "id"}
    rowferry.define({"table": table, "key": "id", "children": {"names": names}})
    reads, close = [], MySql.close

    def count_and_close(self):
        reads.extend(int(count) for _, count in self.rows(sql("SHOW SESSION STATUS LIKE 'Handler_read%'")))
        close(self)

    monkeypatch.setattr(MySql, "close", count_and_close)

    shown = rowferry.json("preview", name)

    assert len(shown["documents"]) == 3
    assert "1" in shown["mapping"]["mappings"]["properties"]["names"]["properties"]
    assert 1000 < sum(reads) < 3000
