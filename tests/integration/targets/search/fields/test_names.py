"""Names that an engine can't hold: the job's own fail the plan, and the data's reject their rows."""

import random
import re

import pytest
import yaml

from rowferry.errors import PermanentError
from rowferry.model.schema import Field, Kind
from rowferry.run.planning.source_check import check_source_and_target
from rowferry.targets.search.elasticsearch import mapping

CHILD = {"table": "c", "join": {"t_id": "id"}, "one": True, "columns": ["b"]}
ATTRIBUTES = {"table": "a", "join": {"t_id": "id"}, "by": "k", "value": "v"}


def define_with(db, ferry, columns, child=None):
    db.run("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE c (t_id INT PRIMARY KEY, b TEXT)")
    children = {"children": {"c": CHILD | child}} if child is not None else {}
    ferry.define({"table": "t", "columns": ["id", *({name: "id"} for name in columns)], **children})


def check(ferry):
    with ferry.open() as ctx:
        check_source_and_target(ctx)


def assert_refused_with_a_cure_that_works(ferry, blamed):
    with pytest.raises(PermanentError, match=re.escape(f"The field {blamed!r}")) as raised:
        check(ferry)
    ferry.job["transform"] = [yaml.safe_load(re.search("`(rename: .*?)`", str(raised.value))[1])]
    check(ferry)


@pytest.mark.engines("opensearch")
@pytest.mark.parametrize(
    ("columns", "child", "blamed"),
    [
        (["adv.id", "adv"], None, "adv.id"),
        (["a.b", "a.b.c", "a_b_c"], None, "a.b.c"),
        ([".a"], None, ".a"),
        (["a..b"], None, "a..b"),
        (["a. .b"], None, "a. .b"),
        (["."], None, "."),
        (["_id"], None, "_id"),
        (["_source.x"], None, "_source.x"),
        (["_doc_count"], None, "_doc_count"),
        ([".".join("a" * 21)], None, ".".join("a" * 21)),
        (["c.b"], {}, "c.b"),
        (["c."], {}, "c."),
        (["c.x"], {"one": False, "nested": True}, "c.x"),
        ([], {"columns": ["b", {"b.x": "b"}]}, "c.b.x"),
        ([], {"one": False, "by": "b", "columns": [{"x": "b"}, {"x.y": "b"}]}, "c.*.x.y"),
    ],
)
def test_a_name_that_elasticsearch_refuses_fails_the_check(db, ferry, engine, columns, child, blamed):
    define_with(db, ferry, columns, child)
    assert_refused_with_a_cure_that_works(ferry, blamed)


@pytest.mark.engines("solr")
@pytest.mark.parametrize("column", ["_version_", "_childDocuments_", "a\x01b", "c.b"])
def test_a_name_that_solr_refuses_or_merges_fails_the_check(db, ferry, engine, column):
    define_with(db, ferry, [column], {})
    assert_refused_with_a_cure_that_works(ferry, column)


@pytest.mark.engines("solr")
def test_a_column_named_as_solrs_wildcard_fails_the_check(db, ferry, engine):
    define_with(db, ferry, ["*"])
    with pytest.raises(PermanentError, match=r"'\*' has a name that Solr keeps.*another name"):
        check(ferry)


def test_odd_names_arrive_and_a_bad_name_in_the_data_rejects_only_its_row(db, ferry, engine, name):
    keys = ["Size", "Size.EU", "", " ", ".x", "a..b", ".".join("a" * 21), "*", "a*b", "\x01", "No.", "own"]
    db.run("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE a (t_id INT PRIMARY KEY, k VARCHAR(50), v INT)")
    db.fill("t", len(keys) + 1)
    for id, key in enumerate(keys, 1):
        db.run("INSERT INTO a VALUES (%s, %s, 7)", (id, key))
    odd = {"COUNT(*)": "id", "MAX(a*b)": "'x'", "incl.": "id", "p.q": "id", "attr.own": "id"}
    columns = ["id", *({column: value} for column, value in odd.items())]
    ferry.define({"table": "t", "columns": columns, "children": {"attr": ATTRIBUTES}}, max_rejects=9).run()
    # A name that no rebuild has seen.
    keys.append("Weight.kg")
    db.run("INSERT INTO a VALUES (%s, %s, 7)", (len(keys), keys[-1]))
    ferry.run("reconcile")

    refused = ["own"] if engine.type == "solr" else keys[1:7]
    assert {keys[int(id) - 1] for id in ferry.rejects()} == set(refused)
    assert engine.documents(name) == {
        str(id): engine.form(str(id), dict.fromkeys(odd, id) | {"id": id, "MAX(a*b)": "x", "attr": {key: 7}})
        for id, key in enumerate(keys, 1)
        if key not in refused
    }


@pytest.mark.slow
@pytest.mark.engines("opensearch", "elasticsearch")
def test_elasticsearch_takes_every_set_of_names_that_passes_the_check(engine, name):
    chance = random.Random(3)

    def made_up(depth):
        fields, document = {}, {}
        for _ in range(chance.randint(1, 3)):
            key = ".".join(chance.choices(["a", "b", "", " "], [8, 4, 1, 0.3], k=chance.randint(1, 2)))
            if depth and chance.random() < 0.4:
                inner, document[key] = made_up(depth - 1)
                fields[key] = Field(Kind.OBJECT, inner.fields, nested=chance.random() < 0.3)
            else:
                kind = chance.choice([Kind.LONG, Kind.SORTABLE, Kind.JSON])
                fields[key], document[key] = Field(kind), {"z": 1} if kind is Kind.JSON else 1
        return Field(Kind.OBJECT, fields), document

    passed = 0
    while passed < 100:
        schema, document = made_up(2)
        try:
            layout = mapping.from_schema(schema)
        except PermanentError:
            continue
        engine.call("PUT", f"/{name}", layout)
        engine.put(name, "1", document)
        assert engine.documents(name) == {"1": document}
        engine.drop(name)
        passed += 1
