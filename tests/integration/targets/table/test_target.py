"""The table target, on MySQL and on PostgreSQL."""

import secrets
from datetime import datetime
from unittest.mock import patch

import pytest
from MySQLdb.connections import Connection

from rowferry.errors import PermanentError, TransientError
from rowferry.targets.table.server import Server
from tests.contract.kits import item_table
from tests.contract.kits.item_table import rows
from tests.contract.kits.kafka import topic_named
from tests.support.ferry import Ferry

ITEM = "CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20))"
CHANGING = """CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(40),
    changed TIMESTAMP NOT NULL DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP)"""
DELETES = {"deletes": True}
SYNCED = {"table": "item", "columns": ["id", "name"], "updated_at": "changed"}


out, ferry = item_table.out, item_table.ferry


def rejects(report):
    return dict(sample.split(": ", 1) for sample in report.total.samples.get("rejected", ()))


def test_a_rebuild_upserts_and_removes_nothing(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (0, ''), (1, 'new'), (2, NULL)")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, NAME VARCHAR(20), note VARCHAR(9) DEFAULT 'default')")
    out.run("INSERT INTO item VALUES (1, 'old', 'kept'), (9, 'other', 'kept')")
    assert ferry.define("item").run().total.written == 3
    assert rows(out) == [(0, "", "default"), (1, "new", "kept"), (2, None, "default"), (9, "other", "kept")]


def test_a_sync_sends_changes_and_deletes_rows_that_left_the_filter(ferry, db, out):
    db.run(CHANGING)
    db.fill("item (id, name)", 4, "n, 'a'")
    out.run(ITEM)
    assert ferry.define(SYNCED | {"where": "name <> 'hidden'"}, DELETES).run().mode == "rebuild"
    db.run("UPDATE item SET name = 'b' WHERE id = 1; UPDATE item SET name = 'hidden' WHERE id = 2")
    report = ferry.run()
    assert (report.mode, report.total.written, report.total.deleted) == ("sync", 1, 1)
    assert rows(out) == [(1, "b"), (3, "a"), (4, "a")]
    stored = sorted(out.run("SELECT job, target FROM rowferry_state"))
    assert stored == [(ferry.name, row) for row in ("item", "item (job)", "item (position)")]


def test_a_composite_key_is_followed_through_renames_and_another_order(ferry, db, out):
    db.run("""CREATE TABLE pair (a VARCHAR(40), b VARBINARY(4), day DATETIME, shown INT DEFAULT 1,
            changed TIMESTAMP DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP, PRIMARY KEY (a, b, day));
        INSERT INTO pair (a, b, day) VALUES
            ('x:y', 0xff00, '2020-01-02 03:04:05'), ('x', 0xff00, '2020-01-02 03:04:05')""")
    binary, time = ("VARBINARY(4)", "DATETIME") if out.kind == "mysql" else ("bytea", "timestamptz")
    out.run(f"CREATE TABLE item (c VARCHAR(9), b {binary}, day {time}, PRIMARY KEY (day, b, c))")
    source = {"table": "pair", "columns": ["a", "b", "day"], "where": "shown", "updated_at": "changed"}
    ferry.define(source, DELETES, transform=[{"rename": {"a": "c"}}]).run()
    db.run("UPDATE pair SET shown = 0 WHERE a = 'x:y'")
    assert ferry.run().total.deleted == 1
    assert rows(out, "c, b") == [("x", b"\xff\x00")]


def test_a_backfill_mends_its_keys_only(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'a'), (2, 'a'), (3, 'a')")
    out.run(ITEM)
    ferry.define("item", DELETES).run()
    db.run("UPDATE item SET name = 'b'; DELETE FROM item WHERE id = 3")
    ferry.run(keys=["1", "3"])
    assert rows(out) == [(1, "b"), (2, "a")]


def test_a_row_is_deleted_by_the_tables_own_key(ferry, db, out):
    db.run(f"{CHANGING}; INSERT INTO item (id, name) VALUES (1, '2'), (2, '1')")
    out.run("CREATE TABLE item (name VARCHAR(9) PRIMARY KEY, origin INT)")
    source = SYNCED | {"columns": ["name", {"origin": "id"}], "where": "changed < '2021-01-01'"}
    ferry.define(source, DELETES).run()
    db.run("UPDATE item SET changed = NOW() WHERE id = 1")
    ferry.run()
    assert rows(out) == [("1", 2)]


@pytest.mark.slow_on_postgres
def test_a_column_that_only_shares_the_keys_name_takes_nothing_over(ferry, db, out):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, n INT); INSERT INTO item VALUES (1, 2), (2, 1)")
    out.run("CREATE TABLE item (id SERIAL PRIMARY KEY, n INT UNIQUE)")
    for columns, steps in [(["n"], []), (["n"], [{"rename": {"n": "id"}}]), ([{"id": "n"}], [])]:
        out.run("DELETE FROM item; INSERT INTO item VALUES (30, 30)")
        ferry.define({"table": "item", "columns": columns}, DELETES, transform=steps).run(take_over=True)
        assert (30, 30) in rows(out)


def test_a_filter_without_deletes_gets_advice(ferry, db, out, caplog):
    db.run(CHANGING)
    out.run(ITEM)
    ferry.define(SYNCED | {"where": "id > 0"}, {"deletes": False}).run()
    assert "deletes: true" not in caplog.text
    assert ferry.define(SYNCED | {"where": "id > 0"}).run().mode == "sync"
    assert "deletes: true" in caplog.text


@pytest.mark.parametrize("write", ["upsert", "insert"])
def test_a_lost_answer_and_a_crashed_split_make_no_duplicate_and_no_reject(
    ferry, db, out, write, monkeypatch
):
    db.run(ITEM)
    db.fill("item", 50, "n, CONCAT('row ', n)")
    out.run(ITEM)
    run = ferry.define("item", {"write": write}, page_size=10).start()
    attempt, held, faults = (
        Server._attempt,
        [0],
        [None, TransientError("lost"), None, None, KeyboardInterrupt()],
    )

    def commit_and_fail(server, work):
        result = attempt(server, work)
        held.append(len(rows(out)))
        is_a_write = held[-1] > held[-2] or (len(faults) == 3 and held[-1] == 20)
        if is_a_write and faults and (fault := faults.pop(0)):
            raise fault
        return result

    monkeypatch.setattr(Server, "_attempt", commit_and_fail)
    with pytest.raises(KeyboardInterrupt):
        run.load()
    assert len(rows(out)) == 40
    total = run.finish().total
    assert (total.written, total.rejected) == (50, 0)
    assert rows(out) == rows(db)


def test_a_connection_that_is_killed_midway_is_opened_again(ferry, db, out):
    db.run(ITEM)
    db.fill("item", 50, "n, 'a'")
    out.run(ITEM)
    killed = []

    def kill(_):
        if killed:
            return
        if out.kind == "postgres":
            others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
            killed.extend(out.run(f"SELECT pg_terminate_backend(pid) {others}"))
            return
        others = "FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        killed.extend(out.run(f"KILL {id}") for (id,) in out.run(f"SELECT id {others}"))

    ferry.define("item", page_size=10).start().load(on_progress=kill).verify().publish()
    assert killed
    assert rows(out) == rows(db)


def test_insert_leaves_a_row_with_other_values_and_names_it(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'same'), (2, 'Case'), (3, NULL), (4, 'new'), (5, NULL)")
    out.run(f"{ITEM}; INSERT INTO item VALUES (1, 'same'), (2, 'case'), (3, ''), (5, NULL)")
    found = rejects(ferry.define("item", {"write": "insert"}, max_rejects=2).run())
    assert set(found) == {"2", "3"}
    assert "write: upsert" in found["2"]
    assert rows(out) == [(1, "same"), (2, "case"), (3, ""), (4, "new"), (5, None)]


@pytest.mark.parametrize("write", ["upsert", "insert"])
def test_rows_that_break_a_constraint_are_named_and_change_no_other_row(ferry, db, out, write):
    db.run("""CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), parent INT);
        INSERT INTO item VALUES (1, 'a', 1), (2, 'taken', 1), (3, NULL, 1), (4, 'bad', 1), (5, 'e', 7),
            (6, 'f', 1)""")
    out.run("""CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
        CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE CHECK (name <> 'bad'),
            parent INT, FOREIGN KEY (parent) REFERENCES parent (id));
        INSERT INTO item VALUES (9, 'taken', 2)""")
    with pytest.raises(PermanentError, match=r"(?s)4 documents rejected.*2: .*unique.*3: .*null"):
        ferry.define("item", {"write": write}).run()
    assert ferry.live().position.outcome is None
    assert set(rejects(ferry.define("item", {"write": write}, max_rejects=4).run())) == {"2", "3", "4", "5"}
    assert rows(out) == [(1, "a", 1), (6, "f", 1), (9, "taken", 2)]


def test_a_row_that_others_refer_to_is_a_reject_when_it_should_go(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'a'), (2, 'b')")
    out.run(f"{ITEM}; CREATE TABLE note (item INT, FOREIGN KEY (item) REFERENCES item (id))")
    ferry.define("item", DELETES, max_rejects=1).run()
    out.run("INSERT INTO note VALUES (1)")
    db.run("DELETE FROM item")
    assert "can't be deleted" in rejects(ferry.run(keys=["1", "2"], allow_shrink=True))["1"]
    assert rows(out) == [(1, "a")]


def test_a_table_with_its_own_ids_is_matched_by_another_unique_key(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'a'), (2, 'b'), (3, NULL)")
    out.run("CREATE TABLE item (name VARCHAR(9) UNIQUE, number SERIAL PRIMARY KEY)")
    ferry.define({"table": "item", "columns": ["name"]}, max_rejects=1).run()
    assert "part of the key" in rejects(ferry.run())["3"]
    assert rows(out) == [("a", 1), ("b", 2)]


def test_a_python_step_may_add_and_remove_fields(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'a'), (2, 'b')")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, label VARCHAR(9) DEFAULT 'none')")
    ferry.write(
        f"{ferry.name}.py",
        "def step(documents):\n"
        "    return [({'label': 'A'} if d.pop('name') == 'a' else {}) | d for d in documents]",
    )
    ferry.define("item", transform=[{"python": f"{ferry.name}:step"}]).run()
    assert rows(out) == [(1, "A"), (2, "none")]


def test_names_and_values_mean_nothing_to_sql(ferry, db, out):
    text = "%s ? :x '); \\N \\ \t\n"
    db.run("CREATE TABLE item (`order` INT PRIMARY KEY, `tax %s :a ?` TEXT, shown INT DEFAULT 1)")
    db.run("INSERT INTO item VALUES (1, %s, 1), (2, '', 1)", [text])
    table = 'CREATE TABLE "My %s" ("order" INT PRIMARY KEY, "tax %s :a ?" TEXT); '
    quoted = (lambda sql: sql.replace('"', "`")) if out.kind == "mysql" else str
    out.run(quoted(table))
    ferry.define("item", {"name": "My %s"} | DELETES, transform=[{"drop": ["shown"]}]).run()
    db.run("DELETE FROM item WHERE `order` = 2")
    ferry.run(keys=["1", "2"])
    assert out.run(quoted('SELECT * FROM "My %s"')) == [(1, text)]


@pytest.mark.slow_on_postgres
def test_a_failed_rebuild_for_a_definition_that_is_reverted_leaves_no_mixture(ferry, db, out):
    db.run(f"{CHANGING}; INSERT INTO item (id, name) VALUES (1, 'a')")
    out.run(ITEM)
    ferry.define(SYNCED).run()
    ferry.define(SYNCED | {"columns": ["id", {"name": "REPEAT(name, 3)"}]}).start().load()
    assert [ferry.define(SYNCED).run().mode for _ in range(2)] == ["rebuild", "sync"]
    assert rows(out) == [(1, "a")]


def test_a_table_that_cannot_take_the_job_is_refused_with_the_cure(ferry, db, out):
    db.run(ITEM)
    for columns, message in [
        ("id INT, name TEXT", r"no unique key.*ALTER TABLE item ADD UNIQUE \(id\)"),
        ("n INT PRIMARY KEY, id INT, name TEXT", "No field fills a unique key.*Rename a field to n"),
        ("id INT PRIMARY KEY, names TEXT", "no column for the field 'name'. Did you mean 'names'"),
        ("id INT PRIMARY KEY, name TEXT, more INT NOT NULL", "No field fills the column 'more'"),
        ("id INT PRIMARY KEY, name INT GENERATED ALWAYS AS (id) STORED", "'name' is generated"),
    ]:
        out.run(f"DROP TABLE IF EXISTS item; CREATE TABLE item ({columns})")
        with pytest.raises(PermanentError, match=message):
            ferry.define("item").run()
    with pytest.raises(PermanentError, match=r"no table 'items'\. Did you mean 'item'"):
        ferry.define("item", {"name": "items"}).run()
    with pytest.raises(PermanentError, match=r"no table 'nowhere\.item'"):
        ferry.define("item", {"name": "nowhere.item"}).run()


def test_a_login_that_cannot_create_the_state_table_is_given_the_statement(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'a')")
    login, password = ferry.name, secrets.token_hex(8)
    with_password = "IDENTIFIED BY" if out.kind == "mysql" else "PASSWORD"
    grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON {{}} TO {login}"
    out.run(f"{ITEM}; CREATE USER {login} {with_password} '{password}'; {grant.format('item')}")
    try:
        ferry.connections.fields["target"] = out.connection | {"login": login, "password": f"not-{password}"}
        with pytest.raises(PermanentError, match="login and password") as raised:
            ferry.define("item").run()
        assert password not in str(raised.value)
        ferry.connections.fields["target"]["password"] = password
        with pytest.raises(PermanentError, match="First run: CREATE TABLE") as raised:
            ferry.run()
        out.run(f"{str(raised.value).split('First run: ')[1]} {grant.format('rowferry_state')}")
        ferry.run()
        assert rows(out) == [(1, "a")]
    finally:
        out.run(("" if out.kind == "mysql" else f"DROP OWNED BY {login}; ") + f"DROP USER {login}")


@pytest.mark.slow
def test_a_topics_tombstones_delete_rows_in_the_first_run_too(name, tmp_path, out):
    out.run(ITEM)
    with topic_named(name) as topic:
        topic.create().send((1, {"id": 1, "name": "a"}), (2, {"id": 2}), (1, None), (3, {"id": 3, "name": 7}))
        ferry = Ferry(name, tmp_path, topic.connection, out.connection, {"type": "table", "name": "item"})
        ferry.define({"type": "kafka", "topic": name, "key": "id"}, page_size=2).run()
        assert rows(out) == [(2, None), (3, "7")]
        topic.send((3, None), (2, {"id": 2, "name": "b"}))
        assert ferry.run().mode == "sync"
        assert rows(out) == [(2, "b")]


def create_caseless(out):
    if out.kind == "postgres":
        out.run("CREATE EXTENSION citext; CREATE TABLE item (k citext PRIMARY KEY, v INT)")
    else:
        out.run("CREATE TABLE item (k VARCHAR(9) PRIMARY KEY, v INT) COLLATE utf8mb4_general_ci")


def test_keys_that_the_table_takes_for_one_do_not_share_a_row(ferry, db, out):
    db.run("""CREATE TABLE item (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, v INT);
        INSERT INTO item VALUES ('A', 1), ('a', 2), ('b', 3)""")
    create_caseless(out)
    found = rejects(ferry.define("item", DELETES, max_rejects=1).run())
    assert list(found) == ["a"]
    assert "collation" in found["a"]
    db.run("DELETE FROM item WHERE v > 1")
    assert ferry.run(keys=["a", "b"]).total.deleted == 1
    assert rows(out) == [("A", 1)]


@pytest.mark.parametrize("collation", ["utf8mb4_general_ci", "latin1_swedish_ci"])
def test_a_key_may_change_its_case_where_the_source_ignores_case(ferry, db, out, collation):
    db.run(f"""CREATE TABLE item (k VARCHAR(9) COLLATE {collation} PRIMARY KEY, v INT);
        INSERT INTO item VALUES ('a', 1)""")
    create_caseless(out)
    ferry.define("item").run()
    db.run("UPDATE item SET k = 'A', v = 2")
    ferry.run("rebuild")
    assert rows(out) == [("A", 2)]


def see_no_null_but_none(documents):
    assert [document["j"] for document in documents] == [None, None]
    return documents


@pytest.mark.parametrize("steps", [[], [{"python": f"{__name__}:see_no_null_but_none"}]])
def test_jsons_null_is_not_null(ferry, db, out, steps):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, own JSON); INSERT INTO item VALUES (1, 'null'), (2, NULL)")
    out.run("CREATE TABLE item (id INT PRIMARY KEY, j JSON, joined JSON, plain TEXT)")
    joined = {"table": "item", "join": {"id": "id"}, "one": True, "value": "own"}
    source = {"table": "item", "columns": ["id", "own", {"plain": "own"}], "children": {"joined": joined}}
    ferry.define(source, transform=[{"rename": {"own": "j"}}, *steps]).run()
    as_text = "CAST({} AS CHAR(9))".format
    stored = rows(out, f"id, RTRIM({as_text('j')}), RTRIM({as_text('joined')}), plain")
    assert stored == [(1, "null", "null", None), (2, None, None, None)]


def test_the_end_of_time_is_the_same_in_every_zone(ferry, db, out):
    db.run("""CREATE TABLE item (id INT PRIMARY KEY, at DATETIME);
        INSERT INTO item VALUES (1, '9999-12-31 23:59:59')""")
    out.run(
        f"CREATE TABLE item (id INT PRIMARY KEY, at {'DATETIME' if out.kind == 'mysql' else 'timestamp'})"
    )
    for zone in ("America/Chicago", "Asia/Tokyo"):
        ferry.define({"table": "item", "timezone": "America/Chicago"}, {"timezone": zone}).run("rebuild")
        assert rows(out) == [(1, datetime(9999, 12, 31, 23, 59, 59))]


@pytest.mark.parametrize("out", ["mysql"], indirect=True)
def test_a_write_to_mysql_draws_no_warning_that_would_have_to_be_fetched(ferry, db, out):
    db.run(f"{ITEM}; INSERT INTO item VALUES (1, 'a')")
    out.run(ITEM)
    with patch.object(Connection, "show_warnings", autospec=True, return_value=()) as asked:
        assert ferry.define("item").run().total.written == 1
    assert not asked.called
