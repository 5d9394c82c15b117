"""What is particular to a table with `deletes`: unique values, its own kinds of key, and edits by hand."""

import pytest

from rowferry.errors import PermanentError
from rowferry.targets.table.server import Server
from tests.contract.kits import item_table
from tests.contract.kits.item_table import rows
from tests.support.ferry import Ferry
from tests.support.following import Following
from tests.support.variants import slow

LOGGED = {"table": "item", "binlog": True}


out, ferry = item_table.out, item_table.ferry


UNIQUE_COLUMNS = [
    ("INT NOT NULL", "n"),
    ("VARCHAR(5) NOT NULL CHECK (u LIKE '%@%')", "CONCAT(n, '@')"),
    ("INT CHECK (u < 7)", "n"),
    ("DATE NOT NULL", "'2020-01-01' + INTERVAL n DAY"),
]


@pytest.mark.parametrize(
    ("type", "value", "deletes"),
    [
        (*UNIQUE_COLUMNS[0], True),
        slow(*UNIQUE_COLUMNS[0], False),
        *((*column, False) for column in UNIQUE_COLUMNS[1:]),
        *(slow(*column, True) for column in UNIQUE_COLUMNS[1:]),
    ],
)
def test_rows_that_trade_unique_values_arrive(ferry, db, out, type, value, deletes):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, n INT)")
    db.fill("item", 6, "n, n")
    out.run(f"CREATE TABLE item (id INT PRIMARY KEY, u {type}, note VARCHAR(9), UNIQUE (u))")
    out.run("CREATE TABLE ref (id INT, FOREIGN KEY (id) REFERENCES item (id) ON DELETE CASCADE)")
    cast = f"CAST({value} AS DATE)" if "DATE" in type else value
    source = LOGGED | {"columns": ["id", {"u": cast}]}
    ferry.define(source, {"deletes": deletes}, page_size=2, splits=2).run()
    out.run("UPDATE item SET note = 'kept'; INSERT INTO ref SELECT id FROM item")
    for change, mode in [("7 - n", "rebuild"), ("n % 6 + 1", "sync")]:
        db.run(f"UPDATE item SET n = {change}")
        assert ferry.run(mode).total.rejected == 0
        assert rows(out, "id, u, note") == rows(db, f"id, {cast}, 'kept'")
    assert len(out.run("SELECT * FROM ref")) == 6


@pytest.mark.slow_on_postgres
def test_the_follower_moves_a_unique_value_and_waits_for_one_that_is_held(ferry, db, out):
    table = "CREATE TABLE item (id INT PRIMARY KEY, u INT UNIQUE)"
    db.run(f"{table}; INSERT INTO item VALUES (10, 1), (20, 2), (30, 3)")
    out.run(table)
    ferry.define(LOGGED, follow=True).run()
    out.run("INSERT INTO item VALUES (99, 9)")
    with Following(ferry) as follower:
        db.run("""BEGIN; UPDATE item SET u = NULL WHERE id = 20; UPDATE item SET u = 2 WHERE id = 10;
            DELETE FROM item WHERE id = 30; INSERT INTO item VALUES (5, 3); COMMIT""")
        follower.until(lambda: rows(out) == [*rows(db), (99, 9)])
        db.run("UPDATE item SET u = 9 WHERE id = 20")
        follower.until(lambda: ferry.status().rejects == 1)
        assert rows(out)[-2:] == [(20, None), (99, 9)]
        out.run("DELETE FROM item WHERE id = 99")
        follower.until(lambda: rows(out) == rows(db) and not ferry.rejects())


def test_a_trade_that_one_row_blocks_leaves_no_parked_value(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, u INT)")
    db.fill("item", 4, "n, n")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, u INT NOT NULL UNIQUE); INSERT INTO item VALUES (9, 9)")
    ferry.define(LOGGED, max_rejects=2).run()
    db.run("UPDATE item SET u = ELT(id, 2, 1, 4, 9)")
    ferry.run()
    assert (sorted(ferry.rejects()), rows(out)) == (["3", "4"], [(1, 2), (2, 1), (3, 3), (4, 4), (9, 9)])


@pytest.mark.slow_on_postgres
def test_jobs_with_the_same_ids_under_a_wider_key_keep_apart(ferry, db, out, name):
    db.run("CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1), (2); CREATE TABLE b LIKE a")
    db.run("INSERT INTO b VALUES (1), (2), (3)")
    out.run("CREATE TABLE item (shop CHAR(3), id INT, PRIMARY KEY (shop, id))")
    other = Ferry(f"{name}_b", ferry.folder, db.connection, out.connection, {"type": "table", "name": "item"})
    ferry.define({"table": "a", "columns": ["id", {"shop": "'a'"}], "binlog": True}).run()
    other.define({"table": "b", "columns": ["id", {"shop": "'b'"}]}).run()
    db.run("DELETE FROM a WHERE id = 1")
    assert ferry.run(take_over=True).total.deleted == 1
    assert rows(out, "RTRIM(shop), id") == [("a", 2), ("b", 1), ("b", 2), ("b", 3)]


def test_a_row_follows_a_change_of_the_tables_own_key(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(9))")
    db.run("INSERT INTO item VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')")
    out.run("CREATE TABLE item (name VARCHAR(9) PRIMARY KEY, n INT)")
    ferry.define(LOGGED | {"columns": ["name", {"n": "id"}]}, max_rejects=1, page_size=1).run()
    db.run("UPDATE item SET name = ELT(id, 'b', 'a', 'new', 'd'); DELETE FROM item WHERE id = 4")
    ferry.run()
    assert rows(out) == [("a", 2), ("b", 1), ("new", 3)]
    db.run("UPDATE item SET name = 'new' WHERE id = 1")
    ferry.run()
    assert "another row of the source" in ferry.rejects()["1"]
    assert rows(out) == [("a", 2), ("b", 1), ("new", 3)]


def test_a_reconcile_mends_edits_by_hand(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, v INT)")
    db.fill("item", 4, "n, 0")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, v INT, note TEXT)")
    ferry.define(LOGGED).run()
    out.run(
        "UPDATE item SET note = 'theirs', v = CASE id WHEN 1 THEN 9 ELSE v END; DELETE FROM item WHERE id > 2"
    )
    db.run("SET sql_log_bin = 0; DELETE FROM item WHERE id = 4; SET sql_log_bin = 1")
    with pytest.raises(PermanentError, match=r"1 missing \(such as 3\); 1 stale \(such as 1\)\. "):
        ferry.run("audit")
    total = ferry.run("reconcile").total
    assert (total.written, total.deleted, total.held, rows(out, "id, v")) == (2, 0, 3, rows(db))
    out.run("TRUNCATE item")
    assert "has lost the job's rows" in ferry.status().problems[0]
    assert (ferry.run().mode, rows(out, "id, v")) == ("reconcile", rows(db))
    out.run("DROP TABLE rowferry_keys")
    assert (ferry.run().mode, ferry.status().documents) == ("reconcile", 3)


def test_a_run_that_only_looks_creates_nothing(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY); INSERT INTO item VALUES (1)")
    out.run("CREATE TABLE item (id INT PRIMARY KEY)")
    with pytest.raises(PermanentError, match="1 missing"):
        ferry.define(LOGGED).run("audit")
    assert ferry.status().generation is None
    assert not out.run(
        "SELECT 1 FROM information_schema.tables WHERE table_name LIKE 'rowferry%' AND table_schema = "
        + ("DATABASE()" if out.kind == "mysql" else "current_schema()")
    )


@pytest.mark.parametrize(
    ("source", "mysql", "postgres", "one", "two"),
    [
        (
            "DECIMAL(30,2)",
            "DECIMAL(32,4)",
            "numeric",
            "123456789012345678901234.5",
            "123456789012345678901234.51",
        ),
        ("BINARY(2)", "VARBINARY(2)", "bytea", "0xff00", "0x00ff"),
        ("DATETIME(3)", "DATETIME(6)", "timestamptz", "'2020-01-01'", "'2020-01-01 00:00:00.5'"),
        ("TIME", "TIME", "time", "'01:00'", "'02:00'"),
        ("BIT(9)", "BIT(9)", "int", "1", "300"),
        ("CHAR(36)", "CHAR(40)", "uuid", "UPPER(UUID())", "UUID()"),
        ("VARCHAR(700)", "VARCHAR(700)", "text", "REPEAT('é', 600)", "REPEAT('é', 601)"),
        (
            "VARCHAR(9) COLLATE utf8mb4_0900_bin",
            "VARCHAR(9) COLLATE utf8mb4_0900_bin",
            "text",
            "'%s '",
            "'%s'",
        ),
    ],
)
def test_keys_of_any_type_are_recorded_and_deleted(ferry, db, out, source, mysql, postgres, one, two):
    db.run(
        f"CREATE TABLE item (k {source} PRIMARY KEY, v INT); INSERT INTO item VALUES ({one}, 1), ({two}, 2)"
    )
    out.run(f"CREATE TABLE item (k {mysql if out.kind == 'mysql' else postgres} PRIMARY KEY, v INT)")
    ferry.define(LOGGED).run()
    total = ferry.run("reconcile").total
    assert (total.unchanged, total.leftovers) == (2, 0)
    db.run("DELETE FROM item WHERE v = 1")
    assert (ferry.run().total.deleted, out.run("SELECT v FROM item")) == (1, [(2,)])


@pytest.mark.parametrize("collation", ["utf8mb4_general_ci", "utf8mb4_bin"])
def test_a_key_that_changes_its_case_keeps_one_row(ferry, db, out, collation):
    db.run(f"CREATE TABLE item (k VARCHAR(9) COLLATE {collation} PRIMARY KEY, v INT)")
    db.run("INSERT INTO item VALUES ('a', 1), ('b', 1)")
    if out.kind == "postgres":
        out.run("CREATE EXTENSION citext; CREATE TABLE item (k citext PRIMARY KEY, v INT)")
    else:
        out.run("CREATE TABLE item (k VARCHAR(9) PRIMARY KEY, v INT) COLLATE utf8mb4_general_ci")
    ferry.define(LOGGED).run()
    db.run("UPDATE item SET k = 'A', v = 2 WHERE k = 'a'")
    ferry.run()
    assert (rows(out), ferry.status().documents) == ([("A", 2), ("b", 1)], 2)


EMBEDDED = []


def embed(texts):
    EMBEDDED.extend(texts)
    return [[1.0, len(EMBEDDED)] for _ in texts]


@pytest.mark.slow_on_postgres
def test_a_reconcile_embeds_only_what_changed(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, body TEXT); INSERT INTO item VALUES (1, 'a'), (2, 'b')")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, body TEXT, vector JSON)")
    step = {"embed": {"fields": ["body"], "into": "vector", "function": f"{__name__}:embed", "dims": 2}}
    ferry.define(LOGGED, transform=[step]).run()
    EMBEDDED.clear()
    db.run("UPDATE item SET body = 'c' WHERE id = 2")
    assert (ferry.run("reconcile").total.written, EMBEDDED) == (1, ["c"])
    assert len(out.run("SELECT 1 FROM item WHERE CAST(vector AS CHAR(40)) LIKE '[1.0,%'")) == 2


@pytest.mark.slow_on_postgres
def test_files_with_a_key_keep_a_table_equal(ferry, out):
    out.run("CREATE TABLE item (id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO item VALUES (9, 9)")
    ferry.define("unused", {"deletes": True}, page_size=1)
    ferry.job["source"] = {"type": "files", "path": "in.csv", "key": "id"}
    ferry.write("in.csv", "id,u\n1,1\n2,2\n3,3\n")
    ferry.run()
    ferry.write("in.csv", "id,u\n1,2\n2,1\n")
    total = ferry.run().total
    assert (total.deleted, total.leftovers, rows(out)) == (1, 1, [(1, 2), (2, 1), (9, 9)])
    ferry.write("in.csv", "id,u\n")
    with pytest.raises(PermanentError, match="allow_shrink"):
        ferry.run()
    del ferry.job["source"]["key"]
    with pytest.raises(PermanentError, match="`deletes` needs a key"):
        ferry.run()


def test_a_table_that_was_made_again_is_not_taken_for_the_jobs(ferry, db, out):
    db.run(table := "CREATE TABLE item (id INT PRIMARY KEY, v INT)")
    db.fill("item", 6, "n, 0")
    out.run(table)
    ferry.define(LOGGED).run()
    out.run(f"DROP TABLE item; {table}; INSERT INTO item VALUES (5, 9)")
    db.run("DELETE FROM item WHERE id = 5")
    assert (ferry.run().total.samples["leftovers"], rows(out)) == (["5"], sorted([*rows(db), (5, 9)]))


@pytest.mark.slow_on_postgres
def test_jobs_that_find_rows_by_different_keys_keep_apart(ferry, db, out, name):
    db.run("""CREATE TABLE a (id INT PRIMARY KEY, sku CHAR(1));
        INSERT INTO a VALUES (101, 'a'), (102, 'b'), (103, 'c');
        CREATE TABLE b (sku CHAR(1) PRIMARY KEY); INSERT INTO b VALUES ('a'), ('y'), ('z')""")
    out.run("CREATE TABLE item (id SERIAL PRIMARY KEY, sku VARCHAR(1) UNIQUE)")
    other = Ferry(f"{name}_b", ferry.folder, db.connection, out.connection, {"type": "table", "name": "item"})
    ferry.define({"table": "a", "binlog": True}).run()
    assert other.define({"table": "b", "binlog": True}).run().total.leftovers == 0
    db.run("DELETE FROM a WHERE id < 103; DELETE FROM b WHERE sku = 'z'")
    assert (ferry.run(take_over=True).total.deleted, other.run().total.deleted) == (1, 1)
    assert sorted(sku for _, sku in rows(out)) == ["a", "c", "y"]


@pytest.mark.parametrize("rule", ["CASCADE", "SET NULL", "RESTRICT"])
@pytest.mark.slow_on_postgres
def test_a_tree_arrives_and_goes_in_any_order_but_takes_no_other_row_along(ferry, db, out, rule):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, boss INT)")
    db.fill("item", 30, "n, NULLIF(n + 1, 31)")
    out.run(f"""CREATE TABLE item (id INT PRIMARY KEY, boss INT,
        FOREIGN KEY (boss) REFERENCES item (id) ON DELETE {rule})""")
    ferry.define(LOGGED, page_size=7).run()
    before = rows(out)
    db.run("DELETE FROM item WHERE id = 20")
    with pytest.raises(PermanentError, match="20: can't be deleted"):
        ferry.run()
    assert len(before) == 30 and rows(out) == before
    db.run("DELETE FROM item WHERE id < 20")
    assert (ferry.run().total.deleted, rows(out)) == (20, rows(db))


@pytest.mark.slow_on_postgres
def test_a_new_source_key_for_the_same_row_deletes_nothing(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, sku CHAR(1)); INSERT INTO item VALUES (1, 'a'), (2, 'b')")
    out.run("""CREATE TABLE item (sku VARCHAR(1) PRIMARY KEY);
        CREATE TABLE note (sku VARCHAR(1), FOREIGN KEY (sku) REFERENCES item (sku) ON DELETE CASCADE)""")
    ferry.define(LOGGED | {"columns": ["sku"]}).run()
    out.run("INSERT INTO note VALUES ('a')")
    db.run("UPDATE item SET id = 10 WHERE id = 1")
    assert (ferry.run().total.deleted, out.run("SELECT * FROM note"), ferry.status().documents) == (
        0,
        [("a",)],
        2,
    )


def test_one_real_clash_of_the_tables_key_does_not_stop_a_swap(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, sku INT)")
    db.fill("item", 4, "n, n")
    out.run("CREATE TABLE item (sku INT PRIMARY KEY, n INT)")
    ferry.define(LOGGED | {"columns": ["sku", {"n": "id"}]}, max_rejects=1).run()
    db.run("UPDATE item SET sku = ELT(id, 2, 1, 4, 4)")
    ferry.run()
    assert (list(ferry.rejects()), rows(out)) == (["3"], [(1, 2), (2, 1), (3, 3), (4, 4)])


@pytest.mark.parametrize("change", ["u + 1", "601 - u"])
@pytest.mark.slow_on_postgres
def test_a_long_shift_costs_a_few_transactions_for_each_page(ferry, db, out, monkeypatch, change):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, u INT)")
    db.fill("item", 600, "n, n")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, u INT NOT NULL UNIQUE)")
    ferry.define(LOGGED, page_size=300).run()
    db.run(f"UPDATE item SET u = {change}")
    attempt, attempts = Server._attempt, []
    monkeypatch.setattr(Server, "_attempt", lambda *given: attempts.append(1) or attempt(*given))
    ferry.run()
    assert rows(out) == rows(db) and len(attempts) < 350


def test_a_table_whose_deletions_cascade_to_the_source_is_refused(name, tmp_path, out):
    out.run("""CREATE TABLE item (id INT PRIMARY KEY);
        CREATE TABLE kid (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES item (id) ON DELETE CASCADE)""")
    ferry = Ferry(name, tmp_path, out.connection, out.connection, {"type": "table", "name": "item"})
    with pytest.raises(PermanentError, match=r"cascade to.*its own source"):
        ferry.define({"type": "sql", "table": "kid"}, {"deletes": True}).run()
    assert ferry.define({"type": "sql", "table": "kid"}).run().mode == "rebuild"


@pytest.mark.parametrize("mode", ["reconcile", "rebuild"])
@pytest.mark.parametrize("columns", ["id INT PRIMARY KEY", "number SERIAL PRIMARY KEY, id INT UNIQUE"])
@pytest.mark.slow_on_postgres
def test_the_proof_looks_at_the_rows_and_not_only_at_their_record(ferry, db, out, mode, columns):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, n INT)")
    db.fill("item", 3, "n, n")
    out.run(f"CREATE TABLE item ({columns}, n INT)")
    ferry.define(LOGGED).run()
    run = ferry.start(mode).load()
    out.run("DELETE FROM item WHERE id = 2")
    assert (run.verify().publish().total.mended, rows(out, "id, n")) == (1, rows(db))


def test_a_deadlock_amid_a_trade_is_tried_again(ferry, db, out, monkeypatch):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, u INT); INSERT INTO item VALUES (1, 1), (2, 2)")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, u INT UNIQUE)")
    ferry.define(LOGGED).run()
    db.run("UPDATE item SET u = 3 - u")
    attempt, struck = Server.attempt_within, []

    def deadlock(connection, *_):
        struck.append(True)
        if out.kind == "postgres":
            connection.exec_driver_sql("DO $$ BEGIN RAISE deadlock_detected; END $$")
        # MySQL ends the whole transaction of a deadlock's loser.
        connection.exec_driver_sql("ROLLBACK")
        connection.exec_driver_sql("SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213")

    monkeypatch.setattr(
        Server,
        "attempt_within",
        lambda self, on, work, *rest: attempt(self, on, work if struck else deadlock, *rest),
    )
    assert (ferry.run().total.rejected, struck, rows(out)) == (0, [True], rows(db))


@pytest.mark.slow_on_postgres
def test_an_erasure_does_not_wait_for_a_rebuild_and_goes_by_the_earlier_key(ferry, db, out):
    table = "CREATE TABLE item (id INT PRIMARY KEY, u INT NOT NULL UNIQUE)"
    db.run(f"{table}; INSERT INTO item VALUES (1, 2), (2, 1), (3, 3)")
    out.run(table)
    ferry.define(LOGGED).run()
    ferry.define(LOGGED | {"key": ["u"], "where": "id > 0"}, auto_rebuild=False)
    db.run("DELETE FROM item WHERE id = 2")
    with pytest.raises(PermanentError, match=r"a rebuild is due.*Every copy of 1 deleted row is erased"):
        ferry.run(keys=[2])
    assert rows(out, "id, u") == rows(db, "id, u")
