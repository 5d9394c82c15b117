"""`rowferry diff`."""

import re

import pytest
import urllib3

from rowferry.inspect.diff import job_diff
from rowferry.transform.local_model import Model
from tests.integration.targets.search.own_schema.configsets import configset
from tests.support import counting, existing

SHOP = """
CREATE TABLE p (id INT PRIMARY KEY, name VARCHAR(40), price DECIMAL(8, 2), stock INT);
CREATE TABLE offer (id INT PRIMARY KEY, p_id INT, cost DOUBLE, KEY (p_id));
INSERT INTO p VALUES (1, 'cup', 1.5, 1), (2, 'pot', 2, 10), (3, 'pan', 3, 0), (4, 'jug', 4, 4);
INSERT INTO offer VALUES (1, 1, 0.1), (2, 1, 2), (3, 2, 3);
"""
OFFERS = {"table": "offer", "join": {"p_id": "id"}, "columns": ["cost"]}
STEPS = """
import rowferry

def picky(documents):
    if any(each["name"] == "pan" for each in documents):
        raise rowferry.Reject("no pans")
    return [each for each in documents if each["name"] != "jug"]
"""


@pytest.fixture
def diff(rowferry, name):
    """The ids of each kind of difference, and the first example of each field."""

    def ask(*options, exits=3):
        told = rowferry.json("diff", name, *options, exits=exits)
        kinds = ("added", "removed", "changed", "rejected", "known_rejects")
        found = {kind: [each["id"] for each in told[kind]["examples"]] for kind in kinds}
        fields = {
            f"{each['field']} {each['change']}": tuple(map(each["examples"][0].get, ("live", "new")))
            for each in told["fields"]
        }
        return {kind: ids for kind, ids in found.items() if ids} | fields

    return ask


@pytest.fixture
def sampling(monkeypatch):
    monkeypatch.setattr(job_diff, "SAMPLE_SIZE", 200)
    monkeypatch.setattr(job_diff, "SMALL_JOB", 0)


@pytest.fixture
def sent(monkeypatch):
    """The method, path and form of each request to an engine."""
    seen, send = [], urllib3.HTTPConnectionPool.urlopen

    def note(pool, method, url, *more, **options):
        seen.append(f"{method} {url} {options.get('body') if '/admin/' in url else ''}")
        return send(pool, method, url, *more, **options)

    monkeypatch.setattr(urllib3.HTTPConnectionPool, "urlopen", note)
    return seen


def writes(sent):
    reads = r"GET|HEAD|POST \S*/(_search|_mget|select|get)\b|DELETE /_search/scroll|.*action=(LIST|CLUSTERST)"
    assert sent
    return [each for each in sent if not re.match(reads, each) or "/update" in each]


@pytest.mark.slow_on_solr
def test_an_edit_as_a_reviewer_reads_it(rowferry, diff, db, name, sent):
    db.run(SHOP)
    rowferry.define({"table": "p", "columns": ["name", "price", "stock"], "where": "id > 1"})
    assert diff() == {"added": ["2", "3", "4"]}
    rowferry("run", name)
    assert diff(exits=0) == {}

    columns = [{"title": "name"}, {"price": "IF(id = 2, 9.5, price)"}, "stock"]
    rowferry.define({"table": "p", "columns": columns, "where": "id < 4"})
    db.run("UPDATE p SET name = '\\n```\\n# big\x1b' WHERE id = 2")
    sent.clear()
    said = rowferry("diff", name, exits=3).stdout

    assert not writes(sent)
    assert said.startswith(
        f"{name}: documents differ.\n\n+ added: 1 (1)\n- removed: 1 (4)\n~ changed: 2 (2, 3)\n\n"
        "Fields of the changed documents:\n"
        '- name: removed in 2\n    id 2: "pot" -> (none)\n+ title: added in 2\n'
    )
    assert re.search(r"~ price: changed in 1\n    id 2: 2(.0+)? -> 9.50?\n", said), said
    assert "  source.where went from id > 1 to id < 4\n" in said and "The next run is a rebuild.\n" in said
    assert "Compared in full: 3 rows, 3 live documents.\nThe index is fresh as of 20" in said
    assert "```" not in said and "\x1b" not in said and "\n# big" not in said


@pytest.mark.slow_on_solr
def test_a_sample_estimates_both_sides(rowferry, db, name, sampling):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    db.fill("t", 1000, "n, 1")
    rowferry.define({"table": "t", "columns": ["n"], "where": "id NOT BETWEEN 401 AND 600"})
    rowferry("run", name)
    assert "no stored value differs in the sample." in rowferry("diff", name).stdout
    rowferry.define({"table": "t", "columns": [{"n": "n + (id <= 300)"}], "where": "id <= 800"})

    sample, whole = rowferry.json("diff", name, exits=3), rowferry.json("diff", name, "--all", exits=3)

    assert (sample["is_sample"], whole["is_sample"]) == (True, False)
    assert sample["rows"] == sample["documents"] == {"compared": 200, "total": 800}
    for kind, count in {"added": 200, "removed": 200, "changed": 300}.items():
        assert whole[kind]["found"] == whole[kind]["estimate"] == count
        assert sample[kind]["found"] < count * 0.4 < sample[kind]["estimate"] < count * 1.6
    said = rowferry("diff", name, exits=3).stdout
    assert "+ added: about " in said and "200 of about 800 rows, and 200 of 800 live documents" in said


@pytest.mark.slow
def test_retyped_fields_and_children(rowferry, diff, db, engine, name):
    db.run(SHOP)
    flat = {"table": "p", "where": "id = 2", "columns": ["stock", {"code": "'7'"}]}
    nested = flat | {"children": {"offers": OFFERS | {"nested": True}}}
    rowferry.define(flat)
    rowferry("run", name)

    rowferry.define(flat | {"columns": [{"stock": "stock + 5e-1"}, {"code": "7"}]})
    assert diff() == {"changed": ["2"], "stock changed": (10, 10.5), "code changed": ("7", 7)}
    rowferry.define(nested)
    assert diff().items() >= {"changed": ["2"], "offers.cost added": (None, 3)}.items()
    rowferry("run", name)
    assert diff(exits=0) == {}
    rowferry.define(flat)
    assert diff().items() >= {"changed": ["2"], "offers.cost removed": (3, None)}.items()
    rowferry.define(flat | {"children": {"offers": OFFERS}})
    # Only Solr stores a nested child otherwise than a flat one.
    assert "searches may differ" in rowferry("diff", name, exits=3 * (engine.type == "solr")).stdout


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_rejects_dropped_rows_and_searches(rowferry, diff, db, name):
    db.run(SHOP)
    rowferry.write(f"{name}.py", STEPS)
    source = {"table": "p", "columns": ["name"]}
    rowferry.define(source)
    rowferry("run", name)

    rowferry.define(source, {"fields": {"name": {"type": "text", "language": "en"}}}, auto_rebuild=False)
    said = rowferry("diff", name).stdout
    assert "no stored value differs, but the definition does." in said and "searches may differ" in said
    assert "The next run does not deliver this: A rebuild is due" in said
    rowferry("run", name, "--hold")
    assert f"`rowferry promote {name}`" in rowferry("diff", name).stdout

    rowferry.define(source, transform=[{"python": f"{name}:picky"}], max_rejects=1)
    assert diff() == {"removed": ["4"], "rejected": ["3"]}
    assert re.search("! rejected: 1\n    id 3: .*no pans", rowferry("diff", name, exits=3).stdout)
    rowferry("run", name)
    assert diff(exits=0) == {"known_rejects": ["3"]}
    rowferry.define(source)
    assert diff() == {"added": ["3", "4"]}


@pytest.mark.slow
@pytest.mark.engines("solr-standalone", "opensearch")
@pytest.mark.parametrize("options", [(), ("--all",)])
def test_in_place_and_over_shards(rowferry, diff, db, engine, name, sampling, sent, options):
    db.run("""CREATE TABLE t0 (id INT PRIMARY KEY, v VARCHAR(9)); CREATE TABLE t1 LIKE t0;
        INSERT INTO t0 VALUES (1, 'a'); INSERT INTO t1 VALUES (2, 'b')""")
    existing.create(engine, name)
    existing.load(engine, name, {"page-1": "theirs", "t0-1": "old", "t0-9": "left"})
    source, target = {"table": "t{0..1}", "columns": ["v"]}, {"in_place": True, "id": "{shard}-{id}"}
    rowferry.define(source, target)
    sent.clear()
    assert diff(*options) == {"added": ["t1-2"], "changed": ["t0-1"], "v changed": ("old", "a")}
    assert not writes(sent)
    rowferry("run", name)
    sent.clear()

    rowferry.define(source | {"where": "id > 0"}, target)
    assert diff(*options, exits=0) == {}
    rowferry.define(source, target, transform=[{"drop": ["v"]}])
    assert diff(*options) == {"changed": ["t0-1", "t1-2"], "v removed": ("a", None)}
    rowferry.define(source, target | {"id": "x-{shard}-{id}"})
    assert diff(*options) == {"added": ["x-t0-1", "x-t1-2"], "removed": ["t0-1", "t1-2"]}
    assert not writes(sent)


@pytest.mark.slow
@pytest.mark.engines("solr")
def test_under_an_own_schema(rowferry, diff, db, name):
    db.run(SHOP)
    for path, text in configset('<field name="name" type="text" stored="false"/>').items():
        rowferry.write(f"own/{path}", text)
    rowferry.define({"table": "p", "columns": ["name", "stock"], "where": "id < 3"}, {"schema": "own"})
    rowferry("run", name)
    db.run("UPDATE p SET name = 'wok' WHERE id = 2")

    assert diff() == {"changed": ["2"]}
    assert "does not give back name as sent." in rowferry("diff", name, exits=3).stdout
    rowferry.define({"table": "p", "columns": ["name"], "where": "id < 3"}, {"schema": "own"})
    assert diff() == {"changed": ["1", "2"], "stock removed": (1, None)}


@pytest.mark.slow
def test_no_model_is_called(rowferry, diff, db, name, monkeypatch):
    db.run(SHOP)
    source, embed = {"table": "p", "columns": ["name"], "where": "id < 3"}, {"fields": ["name"], "into": "e"}
    function = {"function": "tests.support.counting:embed", "dims": len(counting.vector_of("a"))}
    rowferry.define(source, transform=[{"embed": embed | function}])
    rowferry("run", name)
    counting.taken()
    db.run("UPDATE p SET name = 'wok' WHERE id = 2")

    assert diff() == {"changed": ["2"], "name changed": ("pot", "wok"), "e embedded": (None, None)}
    assert not counting.taken()
    monkeypatch.setattr(Model, "__call__", lambda *_: pytest.fail("The model was called."))
    rowferry.define(source, transform=[{"embed": embed | {"model": name}}])
    assert "~ e: the embedded text or the model differs in 2\n" in rowferry("diff", name, exits=3).stdout


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_an_id_that_two_shards_have_is_a_reject(rowferry, diff, db, name):
    db.run(
        "CREATE TABLE s_0 (id INT PRIMARY KEY); CREATE TABLE s_1 LIKE s_0; INSERT INTO s_0 VALUES (1), (2)"
    )
    rowferry.define({"table": "s_{0..1}"})
    rowferry("run", name)
    db.run("INSERT INTO s_1 VALUES (2), (3)")
    assert diff("--all") == {"added": ["3"], "rejected": ["2"]}


def test_a_target_that_cannot_be_compared(offline, db, name, tmp_path):
    offline.connections.fields["source"] = db.connection
    offline.write(
        f"jobs/{name}.yaml",
        f"source: {{conn_id: source, table: t}}\ntarget: {{type: files, path: '{tmp_path}', format: csv}}",
    )

    assert "to Solr or Elasticsearch has a diff" in offline("diff", name, exits=1).output
