"""What the release of format 1 stored opens whole, and starts no rebuild."""

import pytest

from rowferry.core.task_messages import Plan
from rowferry.errors import PermanentError
from tests.support import items
from tests.support.ferry import Ferry
from tests.support.following import FAMILY, KIDS, synced
from tests.support.items import KEYWORD, SYNCED, TOO_LONG, in_index, in_source
from tests.support.released import FORMAT_1, Release

CHILDREN = {
    "notes": {"table": "note", "join": {"t_id": "id"}},
    "names": {"table": "name", "join": {"t_id": "id"}, "by": "lang", "value": "name"},
    "offers": {"table": "offer", "join": {"t_id": "id"}, "nested": True},
    "best": {"sql": "best.sql", "join": {"t_id": "id"}, "one": True, "value": "price"},
}
TABLES = """CREATE TABLE note (t_id INT, body VARCHAR(9), weight FLOAT, is_new BIT(1), KEY (t_id));
CREATE TABLE name (t_id INT, lang CHAR(2), name TEXT, PRIMARY KEY (t_id, lang));
CREATE TABLE offer (number INT PRIMARY KEY, t_id INT, price DECIMAL(5,2), KEY (t_id));
INSERT INTO note VALUES (1, 'b', 0.1, 1), (1, 'a', 2.5, 0);
INSERT INTO name VALUES (1, 'en', 'cup'), (1, 'de', 'Tasse'), (2, 'en', 'pot');
INSERT INTO offer VALUES (1, 1, 9.5), (2, 1, 7), (3, 3, 1)"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Release(FORMAT_1, tmp_path_factory.mktemp("released"))


def test_an_index_of_format_1(released, db, ferry, engine, name):
    items.create(db, 4)
    db.run(f"{TABLES}; UPDATE t SET v = {TOO_LONG}, at = at WHERE id = 4")
    ferry.write("sql/best.sql", "SELECT t_id, MIN(price) AS price FROM offer GROUP BY t_id")
    source = SYNCED | {"columns": ["id", "v", {"twice": "id * 2"}], "children": CHILDREN}
    ferry.define(source, KEYWORD | {"replicas": 1}, max_rejects=1)
    first, second = released.run(ferry, "result = [ferry.run('rebuild').generation for _ in range(2)]")
    stored, status = engine.stored(name), ferry.status()
    assert (status.documents, status.previous, status.outcome.mode, status.problems) == (
        3,
        first,
        "rebuild",
        [],
    )
    assert list(ferry.rejects()) == ["4"]

    assert ferry.run().mode == "sync"
    total = ferry.run("reconcile").total
    assert (total.written, total.unchanged, total.rejected, engine.stored(name)) == (0, 3, 1, stored)
    with ferry.open() as ctx:
        assert ctx.target.live().state.definition == ctx.definition.digest

    db.run("UPDATE t SET v = 'new' WHERE id = 2")
    assert (ferry.run().total.written, engine.live(name)) == (1, second)
    assert (ferry.run("rollback").generation, engine.count(name, "v:new")) == (first, 1)
    assert (ferry.run().mode, engine.count(name, "v:new"), list(ferry.rejects())) == ("sync", 1, ["4"])
    assert engine.generations(name) == sorted([first, second])


@pytest.mark.slow_on_solr
def test_an_index_of_format_1_follows_cascades_without_a_rebuild(released, db, ferry, engine, name):
    db.run(
        """CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE owner LIKE p;
        CREATE TABLE c (id INT PRIMARY KEY, p_id INT, owner_id INT,
          FOREIGN KEY (owner_id) REFERENCES owner (id) ON DELETE CASCADE);
        INSERT INTO p VALUES (1), (2); INSERT INTO owner VALUES (5), (6);
        INSERT INTO c VALUES (7, 1, 5), (8, 2, 6)"""
    )
    generation = released.run(
        ferry.define({"table": "p", "children": KIDS}), "result = ferry.run().generation"
    )
    assert ferry.define(FAMILY).run().mode == "reconcile"
    db.run("DELETE FROM owner WHERE id = 5")
    assert (synced(ferry).read, engine.count(name, "kids:7"), engine.live(name)) == (1, 0, generation)


@pytest.mark.engines("opensearch")
def test_a_rollback_of_format_1_still_holds(released, db, ferry):
    items.create(db, 4)
    ferry.define(SYNCED)
    released.run(ferry, "ferry.run(); job['transform'] = [{'drop': 'v'}]; ferry.run(); ferry.run('rollback')")
    ferry.job["transform"] = [{"drop": "v"}]
    with pytest.raises(PermanentError, match="was rolled back"):
        ferry.run()


@pytest.mark.engines("opensearch")
def test_a_run_that_was_under_way_at_the_upgrade_asks_for_a_new_one(released, db, ferry, engine, name):
    items.create(db, 6)
    planned = released.run(ferry.define(SYNCED, splits=2), "result = ferry.start().load(0).plan")
    with pytest.raises(PermanentError, match="Start a new run"):
        Plan.from_json(planned)
    assert (ferry.run().mode, in_index(engine, name)) == ("rebuild", in_source(db))


def test_a_table_of_format_1(released, db, name, tmp_path):
    items.create(db, 3)
    db.run("CREATE TABLE u (id INT PRIMARY KEY, v TEXT)")
    ferry = Ferry(name, tmp_path, db.connection, db.connection, {"type": "table", "name": "u"}).define(SYNCED)
    released.run(ferry, "ferry.run()")
    db.run("UPDATE t SET v = 'new' WHERE id = 2")
    assert [ferry.run().mode for _ in range(2)] == ["sync", "sync"]
    assert {str(id): v for id, v in db.run("SELECT * FROM u")} == in_source(db)


def test_an_export_of_format_1(released, db, name, tmp_path):
    items.create(db, 3)
    ferry = Ferry(name, tmp_path, db.connection, None, {"type": "files", "path": "out", "conn_id": None})
    generation = released.run(ferry.define(SYNCED), "result = ferry.run().generation")
    assert (ferry.status().generation, ferry.status().outcome.total.written) == (generation, 3)
    newer = ferry.run().generation
    assert [part.name for part in (tmp_path / "out").glob("part-*")] == [f"part-00000-{newer}"]
