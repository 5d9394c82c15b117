"""One job's life on each version of the servers. Its documents are compared with plain SELECTs."""

from contextlib import ExitStack

import pytest

from dev.stack import for_a_while
from rowferry.cli.min_versions import refuse_old_servers
from rowferry.errors import PermanentError
from rowferry.util import versions
from tests.support import existing
from tests.support.database import Database
from tests.support.engines import open_engine
from tests.support.ferry import Ferry
from tests.support.following import Following, is_right, synced

pytestmark = pytest.mark.slow

TABLES = """
CREATE TABLE product (id INT PRIMARY KEY, v VARCHAR(40), n BIGINT UNSIGNED, about JSON, at TIME(3));
CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE tagging (product INT, tag INT, PRIMARY KEY (product, tag),
    FOREIGN KEY (product) REFERENCES product (id) ON DELETE CASCADE,
    FOREIGN KEY (tag) REFERENCES tag (id) ON DELETE CASCADE);
CREATE TABLE part (id INT PRIMARY KEY, product INT, KEY (product))"""
NAME = {"table": "tag", "join": {"id": "tag"}, "one": True, "value": "name"}
SOURCE = {
    "table": "product",
    "binlog": True,
    "columns": ["id", "v", "n"],
    "children": {
        "kids": {"table": "part", "join": {"product": "id"}, "value": "id"},
        "tags": {"table": "tagging", "join": {"product": "id"}, "value": "name", "children": {"name": NAME}},
    },
}
TAGS = '<field name="tags" type="string" multiValued="true"/>'
SEGMENTS = '{"settings": {"index.replication.type": "SEGMENT"}}'

# The source, the engine's nodes, the job's target, and what the source and the engine call themselves.
CASES = {
    "mysql-5.7, opensearch-2": ("mysql57", ["opensearch2"], {}, "MySQL 5.7", "OpenSearch 2.19"),
    "mysql-9, solr-10": ("mysql9", ["solr10"], {"shards": 2}, "MySQL 9.6", "Solr 10.0"),
    "solr-8 in place": ("mysql", ["solr8"], {"in_place": True}, "MySQL 8.4", "Solr 8.11"),
    "opensearch-2 copying segments": (
        "mysql",
        ["opensearch2", "opensearch2-second"],
        {"shards": 2, "replicas": 1, "schema": "segments.json"},
        "MySQL 8.4",
        "OpenSearch 2.19",
    ),
}


def in_source(db):
    rows = {
        id: {"v": v, "n": n, "kids": [], "tags": []} for id, v, n in db.run("SELECT id, v, n FROM product")
    }
    for product, id in db.run("SELECT product, id FROM part ORDER BY id"):
        rows.get(product, {"kids": []})["kids"].append(id)
    for product, name in db.run("SELECT product, name FROM tagging JOIN tag ON id = tag ORDER BY tag"):
        rows[product]["tags"].append(name)
    return {str(id): {key: value for key, value in row.items() if value} for id, row in rows.items()}


def in_index(engine, name):
    return {
        id: {key: value for key, value in document.items() if value and key != "id"}
        for id, document in engine.documents(name).items()
    }


def check_fields_for_search(ferry, db, engine, name):
    has_vectors = db.run("SELECT @@version LIKE '9.%'") == [(1,)]
    column, value = ("VECTOR(2)", "TO_VECTOR({})") if has_vectors else ("JSON", "{}")
    first, second = value.format("'[1, 0.1]'"), value.format("'[0.1, 1]'")
    db.run(f"""CREATE TABLE sofa (id INT PRIMARY KEY, name TEXT, shelf TEXT, look {column});
        INSERT INTO sofa VALUES (1, 'Alte Häuser', 'a/b/c', {first}), (2, 'Sofa', 'a/x', {second})""")
    ferry.write("synonyms.txt", "couch, sofa")
    fields = {
        "name": {"type": "text", "language": "de", "autocomplete": True},
        "shelf": "path",
        "teanga": {"type": "text", "language": "ga"},
        "look": {"type": "vector", "dims": 2},
    }
    source = {"table": "sofa", "columns": ["id", "name", "shelf", "look", {"teanga": "'agus athair'"}]}
    ferry.define(source, {"fields": fields, "synonyms": "synonyms.txt"}).run("rebuild", allow_shrink=True)
    counts = {"name:Haus": 1, "name:couch": 1, "name.prefix:alt": 1, 'shelf:"a"': 2, 'shelf:"a/b"': 1}
    counts |= {"teanga:athair": 2, "teanga:agus": 0}
    assert {query: engine.count(name, query) for query in counts} == counts
    if engine.type == "solr":
        found = engine.call("GET", f"/solr/{name}/select", q="{!knn f=look topK=1}[0, 1]")["response"]["docs"]
        assert found[0]["id"] == "2"
    else:
        query = {"query": {"knn": {"look": {"vector": [0, 1], "k": 1}}}}
        assert engine.call("POST", f"/{name}/_search", query)["hits"]["hits"][0]["_id"] == "2"
    assert is_right(ferry)


# Other tests use these servers too, so they are left running.
SHARED = {"mysql", "solr8"}


@pytest.fixture
def ends(request, name):
    source, nodes, *_ = CASES[request.param]
    with ExitStack() as stack:
        stack.enter_context(for_a_while(*({source, *nodes} - SHARED)))
        db, engine = Database(source), open_engine(nodes[0])
        stack.callback(db.drop)
        stack.callback(engine.drop_all, name)
        yield db, engine, *CASES[request.param][2:]


@pytest.mark.parametrize("ends", CASES, indirect=True)
def test_a_jobs_life(ends, name, tmp_path, monkeypatch):
    db, engine, target, *products = ends
    db.run(TABLES)
    db.fill("product", 300, "n, CONCAT('Größe 🚲 ', n), 4000000000 + n, '{\"a\": 1}', '03:04:05.6'")
    db.fill("tag", 5, "n, CONCAT('tag ', n)")
    db.run("INSERT INTO tagging SELECT p.id, t.id FROM product p, tag t WHERE (p.id + t.id) % 3 = 0")
    db.fill("part", 500, "n, 1 + n % 200")
    if "in_place" in target:
        existing.create(engine, name, lines=TAGS)
    ferry = Ferry(name, tmp_path, db.connection, engine.connection, {"type": engine.type, "name": name})
    ferry.write("segments.json", SEGMENTS)
    ferry.define(SOURCE, target, page_size=70, splits=3)

    def is_equal():
        return in_index(engine, name) == in_source(db)

    assert ferry.run().mode == "rebuild"
    assert in_index(engine, name) == in_source(db)
    if "replicas" in target:
        assert engine.call("GET", f"/{name}/_count", preference="_replica")["count"] == 300
        engine.preference = "_primary"

    db.run("""UPDATE product SET v = 'new' WHERE id = 1; DELETE FROM product WHERE id = 2;
        INSERT INTO product (id, v) VALUES (301, 'born'); UPDATE part SET product = 301 WHERE id = 7;
        UPDATE tag SET name = 'renamed' WHERE id = 1; DELETE FROM tag WHERE id = 2""")
    assert synced(ferry).deleted == 1
    assert in_index(engine, name) == in_source(db)

    db.run("SET sql_log_bin = 0; UPDATE product SET n = 5 WHERE id = 3; SET sql_log_bin = 1")
    engine.delete(name, "4")
    engine.put(name, "999", {"v": "orphan"})
    total = ferry.run("reconcile").total
    # In place, nothing shows that the orphan is the job's.
    leftovers = int("in_place" in target)
    assert (total.written, total.deleted, total.leftovers, total.held) == (2, 1 - leftovers, leftovers, 300)
    if leftovers:
        assert ferry.run(take_over=True).total.deleted == 1
    assert in_index(engine, name) == in_source(db)

    with Following(ferry, repairs=False) as follower:
        db.run(
            "DELETE FROM tag WHERE id = 3; DELETE FROM product WHERE id = 5; INSERT INTO part VALUES (501, 6)"
        )
        follower.until(is_equal)
    assert not follower.causes

    assert ferry.run("rebuild").total.held == 299
    assert in_index(engine, name) == in_source(db)
    if "in_place" not in target and "schema" not in target:
        check_fields_for_search(ferry, db, engine, name)

    with ferry.open() as ctx:
        refuse_old_servers(ctx.job, ctx.connections)
        for product in reversed(products):
            monkeypatch.setitem(versions.MIN_VERSIONS, product.split()[0], "99")
            with pytest.raises(PermanentError, match=f"leads to {product}.* is {product.split()[0]} 99"):
                refuse_old_servers(ctx.job, ctx.connections)
