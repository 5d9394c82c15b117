"""A sync finds the parents of a changed child wherever a rebuild joins the two."""

import pytest

from tests.support.following import synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

# The parent's type and value, and the child's.
JOINS = [
    ("ENUM('5', '1')", "'5'", "INT", "5"),
    ("ENUM('5', '1')", "'1'", "DECIMAL(3,1)", "1"),
    ("INT", "5", "ENUM('5', '1')", "'5'"),
    ("VARCHAR(30)", "'2024-01-01T10:00:00'", "DATETIME", "'2024-01-01 10:00:00'"),
    ("VARCHAR(30)", "'2024-1-1'", "DATE", "'2024-01-01'"),
    ("VARCHAR(30)", "'1:02:03'", "TIME", "'01:02:03'"),
    ("INT", "20240101", "DATE", "'2024-01-01'"),
    ("INT", "7", "VARCHAR(9)", "'\uff17'"),
    ("INT", "7", "VARCHAR(9)", "'7'"),
    ("DATE", "'2024-01-01'", "VARCHAR(19)", "'\uff12024-01-01'"),
    ("VARCHAR(9)", "'07'", "INT", "7"),
    ("VARCHAR(9) CHARSET latin1", "'é'", "VARBINARY(9)", "'é'"),
    ("VARBINARY(9)", "'é'", "VARCHAR(9) CHARSET latin1", "'é'"),
]


@pytest.mark.parametrize("by", [{"binlog": True}, {}], ids=["log", "clocks"])
def test_children_that_are_joined_across_types(db, ferry, engine, name, by):
    columns = ", ".join(f"k{at} {type}" for at, (type, *_) in enumerate(JOINS))
    db.run(f"CREATE TABLE p (id INT PRIMARY KEY, {columns})")
    for at, (_, value, type, own) in enumerate(JOINS):
        db.run(f"""INSERT INTO p (id, k{at}) VALUES ({at}, {value});
            CREATE TABLE c{at} (k {type}, v INT, at TIMESTAMP DEFAULT '2020-01-01' ON UPDATE NOW());
            INSERT INTO c{at} (k, v) VALUES ({own}, 0)""")
    children = {
        f"c{at}": {"table": f"c{at}", "join": {"k": f"k{at}"}, "value": "v"} for at in range(len(JOINS))
    }
    children = children if by else {key: child | {"updated_at": "at"} for key, child in children.items()}
    ferry.define({"table": "p", "columns": ["id"], "children": children} | by).run()

    def values():
        return {JOINS[int(id)]: fields[f"c{id}"] for id, fields in engine.documents(name).items()}

    assert values() == {join: [0] for join in JOINS}
    db.run("; ".join(f"UPDATE {child} SET v = 1" for child in children))
    assert ferry.run().mode == "sync"
    assert values() == {join: [1] for join in JOINS}


def test_a_query_that_joins_an_enum_by_its_position(db, ferry):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (5);
        CREATE TABLE c (e ENUM('5', '1'), v INT); INSERT INTO c VALUES ('5', 0)""")
    ferry.write("sql/q.sql", "SELECT id, v FROM p JOIN c ON e = id")
    ferry.define({"sql": "q.sql", "key": "id", "binlog": True}).run()
    db.run("UPDATE c SET v = 1")
    assert ferry.run().total.written == 1


def test_a_parent_is_built_once_for_all_its_changed_children(db, ferry, monkeypatch):
    monkeypatch.setattr("rowferry.sources.sql.changes.log.feed.VALUES_IN_A_BATCH", 2)
    db.run("""CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE c (id INT PRIMARY KEY, p INT); CREATE TABLE g (id INT PRIMARY KEY, v INT)""")
    db.fill("c", 8, "n, 1")
    below = {"g": {"table": "g", "join": {"id": "id"}}}
    children = {"c": {"table": "c", "join": {"p": "id"}, "children": below}}
    ferry.define({"table": "p", "binlog": True, "children": children}).run()
    db.run("; ".join(f"INSERT INTO g VALUES ({id}, 0)" for id in range(1, 9)))
    assert synced(ferry).read == 1
