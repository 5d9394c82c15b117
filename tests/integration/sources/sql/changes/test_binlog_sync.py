"""A sync from the binary log: what it delivers, and when it becomes a reconcile."""

import pytest

from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.binlog.protocol.stream import FIRST_OFFSET
from rowferry.sources.sql.changes.binlog.server import Server
from rowferry.sources.sql.changes.log import feed
from tests.support.following import FAMILY, KIDS, is_right, synced

pytestmark = pytest.mark.quick_in_memory
opensearch = pytest.mark.engines("opensearch")


@pytest.mark.slow_on_solr
def test_deletes_moves_and_new_keys_need_no_clock(db, family, ferry, engine, name):
    ferry.define(FAMILY).run()
    db.run("UPDATE c SET p_id = 2; DELETE FROM p WHERE id = 3; UPDATE p SET id = 9 WHERE id = 4")
    total = synced(ferry)
    assert (total.read, total.written, total.deleted) == (3, 3, 2)
    kids = {id: document.get("kids") or [] for id, document in engine.documents(name).items()}
    assert kids == {"1": [], "2": [7], "5": [], "9": []}
    assert synced(ferry).read == 0


@opensearch
def test_keys_that_the_log_does_not_describe(db, ferry, engine, name):
    db.run("""CREATE TABLE t (n INT UNSIGNED, b BINARY(3), e ENUM('x','y'), s VARCHAR(9) CHARSET latin1,
        d DATETIME(3), m DECIMAL(6,2), PRIMARY KEY (n, b, e, s, d, m));
        INSERT INTO t VALUES (1, 'a', 'x', 'a', '2020-01-01', 1),
        (4000000000, x'FF00', 'y', 'é€', '2020-01-01', -2.5)""")
    ferry.define({"table": "t", "binlog": True}).run()
    db.run("DELETE FROM t WHERE n > 1")
    assert synced(ferry).deleted == 1
    assert len(engine.documents(name)) == 1


@opensearch
def test_a_child_is_matched_in_its_own_collation(db, ferry, engine, name):
    db.run("""CREATE TABLE p (id VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY); INSERT INTO p
        VALUES ('a'), ('A'), ('b');
        CREATE TABLE c (id INT PRIMARY KEY, p_id VARCHAR(9) CHARSET latin1)""")
    ferry.define(FAMILY).run()
    db.run("INSERT INTO c VALUES (1, 'á'), (2, 'A')")
    assert synced(ferry).written == 2


@opensearch
@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE c",
        "INSERT INTO c VALUES (8, 2); ALTER TABLE c MODIFY id INT AFTER p_id",
        "CREATE TABLE d LIKE c; RENAME TABLE c TO old, d TO c",
        "SET binlog_format = STATEMENT; DELETE FROM c",
        "SET binlog_row_image = MINIMAL; UPDATE c SET p_id = 2",
    ],
)
def test_what_the_log_cannot_tell_becomes_a_reconcile(db, family, ferry, statement):
    ferry.define(FAMILY).run()
    db.run(statement)
    outcome = ferry.run("sync")
    assert (outcome.mode, outcome.total.written > 0) == ("reconcile", True)
    assert synced(ferry).read == 0


@opensearch
def test_ddl_between_plan_and_load_is_left_to_verify(db, family, ferry):
    ferry.define(FAMILY).run()
    db.run("INSERT INTO c VALUES (3, 2)")
    run = ferry.start("sync")
    db.run("ALTER TABLE c MODIFY id INT AFTER p_id")
    assert run.finish().total.written == 1
    assert is_right(ferry)


@pytest.mark.slow_on_solr
def test_turning_the_log_on_or_off_costs_one_reconcile(db, ferry):
    db.run(
        "CREATE TABLE p (id INT PRIMARY KEY, at TIMESTAMP DEFAULT '2020-01-01'); "
        "INSERT INTO p (id) VALUES (1)"
    )
    clocked = {"table": "p", "updated_at": "at"}
    first = ferry.define(clocked).run()
    for source in (clocked | {"binlog": True}, clocked):
        outcomes = [ferry.define(source).run() for _ in range(2)]
        assert [(each.mode, each.generation) for each in outcomes] == [
            (mode, first.generation) for mode in ("reconcile", "sync")
        ]


@opensearch
def test_clocks_keep_working_beside_the_log(db, ferry, engine, name):
    db.run(
        "CREATE TABLE p (id INT PRIMARY KEY, at TIMESTAMP DEFAULT '2020-01-01'); "
        "INSERT INTO p (id) VALUES (1)"
    )
    ferry.define({"table": "p", "updated_at": "at", "binlog": True}).run()
    db.run(
        "INSERT INTO p (id) VALUES (2); SET sql_log_bin = 0; INSERT INTO p VALUES (3, NOW()); "
        "SET sql_log_bin = 1"
    )
    synced(ferry)
    assert sorted(engine.documents(name)) == ["1", "2", "3"]


@opensearch
def test_a_window_of_time_needs_a_clock(family, ferry):
    ferry.define(FAMILY).run()
    with pytest.raises(PermanentError, match="need `updated_at`"):
        ferry.run(since="2020-01-01")


@opensearch
def test_a_change_during_a_rebuild_is_in_the_next_sync(db, family, ferry, engine, name):
    run = ferry.define(FAMILY).start().load()
    db.run("UPDATE p SET v = 1 WHERE id = 2")
    run.verify().publish()
    assert synced(ferry).written == 1


@opensearch
def test_an_audit_excuses_what_the_log_holds_and_nothing_else(db, family, ferry):
    ferry.define(FAMILY).run()
    db.run("DELETE FROM p WHERE id = 5; UPDATE c SET p_id = 2")
    assert ferry.run("audit").total.waiting == 3
    db.run("SET sql_log_bin = 0; UPDATE p SET v = 1 WHERE id = 4; SET sql_log_bin = 1")
    with pytest.raises(PermanentError, match=r"1 stale \(such as 4\)"):
        ferry.run("audit")


@opensearch
def test_splits_search_for_ddl_only_after_the_range_of_their_plan(db, family, ferry, monkeypatch):
    monkeypatch.setattr(feed, "ROWS_BETWEEN_CUTS", 1)
    ferry.define(FAMILY, splits=2).run()
    for statement in ("INSERT INTO c VALUES (8, 2)", "INSERT INTO c VALUES (9, 3)"):
        db.run(statement)
    run, starts, reading = ferry.start("sync"), [], Server.reading
    monkeypatch.setattr(Server, "reading", lambda self, start: starts.append(start) or reading(self, start))
    db.run("ALTER TABLE c MODIFY id INT AFTER p_id")
    run.load()

    end = run.splits[1].bounds["until"]
    assert [start for start in starts if start.offset > FIRST_OFFSET] == [(end["file"], end["offset"])] * 2
    assert [result.generation for result in run.results.values()] == ["", ""]
    run.verify().publish()
    assert is_right(ferry)


@opensearch
def test_a_backlog_is_spread_over_splits_that_resume(db, family, ferry, monkeypatch):
    monkeypatch.setattr(feed, "ROWS_BETWEEN_CUTS", 5)
    monkeypatch.setattr(feed, "VALUES_IN_A_BATCH", 7)
    ferry.define(FAMILY, splits=3, page_size=4).run()
    for at in range(100, 190, 3):
        db.run(f"INSERT INTO p VALUES ({at}, 0), ({at + 1}, 0), ({at + 2}, 0)")
    run = ferry.start("sync")
    assert [split.rows for split in run.splits] == [30, 30, 30]

    def die(stats):
        if stats.read > 20:
            raise OSError

    with pytest.raises(OSError):
        run.load(0, on_progress=die)
    assert run.stores[0].value["cursor"]["offset"] > run.splits[0].bounds["after"]["offset"]
    total = run.finish().total
    assert total.read < 90 + 15
    assert is_right(ferry)


@opensearch
def test_a_backlog_of_most_rows_becomes_a_reconcile(db, family, ferry, monkeypatch):
    monkeypatch.setattr(feed, "FEW_ROWS", 1)
    ferry.define(FAMILY).run()
    db.run("UPDATE p SET v = 1 WHERE id <= 2")
    assert ferry.run().mode == "sync"
    db.run("UPDATE p SET v = 2")
    assert ferry.run().mode == "reconcile"


@opensearch
def test_one_deleted_row_that_blanks_every_document_meets_the_guard(db, ferry):
    db.run(
        "CREATE TABLE p (id INT PRIMARY KEY, b INT); CREATE TABLE b (id INT PRIMARY KEY); "
        "INSERT INTO b VALUES (1)"
    )
    db.fill("p", 300, "n, 1")
    ferry.define(
        {"table": "p", "binlog": True, "children": {"brand": {"table": "b", "join": {"id": "b"}}}}
    ).run()
    db.run("DELETE FROM b")
    with pytest.raises(PermanentError, match="would blank that in 300"):
        ferry.run()
    assert synced(ferry, allow_shrink=True).written == 300


@opensearch
def test_status_names_what_no_sync_sees(db, family, ferry):
    db.run("ALTER TABLE p ADD at TIMESTAMP")
    ferry.define({"table": "p", "updated_at": "at", "children": KIDS}).run()
    assert ferry.status().unseen == ["rows deleted from p", "any change in c (no `updated_at`)"]
    ferry.define(FAMILY).run()
    assert ferry.status().unseen == []


@opensearch
def test_a_cascade_is_not_lost_with_the_foreign_key_that_made_it(db, family, ferry):
    key = "ADD CONSTRAINT k FOREIGN KEY (owner) REFERENCES owner (id) ON DELETE CASCADE"
    db.run(f"""CREATE TABLE owner (id INT PRIMARY KEY); INSERT INTO owner VALUES (1), (2);
        ALTER TABLE c ADD owner INT DEFAULT 1; INSERT INTO c VALUES (8, 2, 2); ALTER TABLE c {key}""")
    ferry.define(FAMILY).run()
    drop = "ALTER TABLE c DROP CONSTRAINT k"
    for script in (
        f"DELETE FROM owner WHERE id = 1; {drop}",
        f"ALTER TABLE c {key}; DELETE FROM owner; {drop}",
    ):
        db.run(script)
        assert ferry.run("sync").mode == "reconcile"
        assert is_right(ferry)
