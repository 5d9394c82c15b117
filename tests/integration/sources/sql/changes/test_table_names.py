"""Names with dots, odd case or any script."""

import pytest

from rowferry.errors import PermanentError
from rowferry.util.sql_names import fold
from tests.support.following import synced
from tests.support.released import BEFORE_DELETES, Release

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]


@pytest.fixture
def dotted(db):
    name = f"{db.name}.example"
    db.run(f"""CREATE DATABASE `{name}`; USE `{name}`; CREATE TABLE `i.l` (id INT PRIMARY KEY);
        CREATE TABLE t (id INT PRIMARY KEY, il INT, FOREIGN KEY (il) REFERENCES `i.l` (id) ON DELETE CASCADE);
        INSERT INTO `i.l` VALUES (1), (2); INSERT INTO t VALUES (1, 1), (2, 2), (3, 2)""")
    yield name
    db.run(f"DROP DATABASE `{name}`")


def test_names_are_folded_as_mysql_folds_them(db):
    letters = "".join(chr(code) for code in range(1, 0x10000) if not 0xD800 <= code < 0xE000)
    lowered = db.run("SELECT LOWER(CONVERT(%s USING utf8mb3))", [letters])[0][0]
    assert fold(letters) == lowered


@pytest.mark.parametrize("table", ["t", "{}.t", "`{}`.t", ["{}.t"], None])
def test_a_dot_in_the_name_of_a_database(db, dotted, ferry, engine, name, table):
    if table == "t":
        ferry.connections.fields["source"] = db.connection | {"schema": dotted}
    ferry.write("sql/t.sql", f"SELECT id FROM `{dotted}`.t")
    named = [table[0].format(dotted)] if isinstance(table, list) else table and table.format(dotted)
    ferry.define({"binlog": True} | ({"table": named} if named else {"sql": "t.sql", "key": "id"})).run()
    db.run("DELETE FROM `i.l` WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert ferry.run().mode == "sync"
    assert list(engine.documents(name)) == ["3"]


@pytest.mark.mysql_only
def test_columns_in_any_script(db, ferry, engine, name):
    db.run("""CREATE TABLE İl (İLKOD INT PRIMARY KEY); CREATE TABLE किताब (ΚΩΔΙΚΟΣ INT, v INT);
        CREATE TABLE t (ΑΡΙΘΜΟΣ INT PRIMARY KEY, İLKOD INT, FOREIGN KEY (İLKOD) REFERENCES İl (İLKOD)
        ON DELETE CASCADE); INSERT INTO İl VALUES (1), (2); INSERT INTO t VALUES (1, 1), (2, 2), (3, 2)""")
    ferry.write("sql/a.sql", "SELECT κωδικοσ k, v FROM किताब a JOIN İl A ON A.ilkod = a.v")
    ferry.write("sql/b.sql", "SELECT ΚΩΔΙΚΟΣ + 0 k, v FROM किताब")
    child = {"join": {"k": "αριθμοσ"}, "value": "v"}
    children = {"a": child | {"sql": "a.sql"}, "b": child | {"sql": "b.sql", "watch": {"किताब": "Κωδικοσ"}}}
    ferry.define({"table": "t", "binlog": True, "columns": ["ilkod"], "children": children}).run()
    assert ferry.status().untraced == []
    db.run("DELETE FROM İl WHERE İLKOD = 1; INSERT INTO किताब VALUES (2, 2)")
    total = synced(ferry)
    assert (total.written, total.deleted) == (1, 1)


def test_a_null_in_a_column_of_an_odd_name_may_add_a_document(db, ferry):
    db.run("""CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO b VALUES (1);
        CREATE TABLE t (id INT PRIMARY KEY, `b id` INT, FOREIGN KEY (`b id`) REFERENCES b (id)
        ON DELETE SET NULL); INSERT INTO t VALUES (1, 1), (2, NULL)""")
    ferry.define({"table": "t", "binlog": True, "columns": ["id"], "where": "`b id` IS NULL"}).run()
    db.run("DELETE FROM b")
    assert ferry.run().total.written == 1


@pytest.mark.slow
def test_an_earlier_releases_position_still_holds(db, ferry, tmp_path_factory):
    db.run("""CREATE TABLE o (id INT PRIMARY KEY); CREATE TABLE t (ΑΡΙΘΜΟΣ INT PRIMARY KEY, İl INT);
        CREATE TABLE u (id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES o (id) ON DELETE CASCADE);
        CREATE TABLE c (İl INT, u INT, FOREIGN KEY (u) REFERENCES u (id) ON DELETE SET NULL);
        CREATE VIEW v AS SELECT c.İl, u.o FROM c JOIN u ON u.id = c.u; INSERT INTO t VALUES (1, 1);
        CREATE FUNCTION twice(x INT) RETURNS INT NO SQL RETURN 2 * x""")
    children = {"v": {"table": "v", "join": {"İl": "İl"}}}
    ferry.define({"table": "t", "binlog": True, "columns": [{"n": "twice(İl)"}], "children": children})
    Release(BEFORE_DELETES, tmp_path_factory.mktemp("release")).run(ferry, "ferry.run()")
    assert ferry.run().mode == "sync"


def test_a_table_target_in_such_a_database(db, dotted, ferry):
    db.run("CREATE TABLE `co.py` (İD INT PRIMARY KEY, il INT)")
    ferry.connections.fields["target"] = db.connection
    source = {"table": f"{dotted}.t", "binlog": True}
    ferry.define(source, {"type": "table", "name": f"`{dotted}`.`co.py`"}).run()
    assert db.run("SELECT COUNT(*) FROM `co.py`") == [(3,)]
    with pytest.raises(PermanentError, match="reads"):
        ferry.define(source, {"type": "table", "name": f"`{dotted}`.t"}).run()
