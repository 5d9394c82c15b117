"""What the change feed must do on every server whose log it reads. The SQL here is that of them all."""

import pytest

from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.log import feed
from tests.support.feeds import SERVERS
from tests.support.following import Following, is_right, synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]


SHOP = """CREATE TABLE brand (id INT PRIMARY KEY, name VARCHAR(20));
    CREATE TABLE tag (code VARCHAR(10) PRIMARY KEY, label VARCHAR(20));
    CREATE TABLE item (id INT PRIMARY KEY, price INT, brand_id INT,
        FOREIGN KEY (brand_id) REFERENCES brand (id) ON DELETE SET NULL);
    CREATE TABLE note (id INT PRIMARY KEY, item_id INT, body VARCHAR(20));
    CREATE TABLE item_tag (item_id INT, code VARCHAR(10), PRIMARY KEY (item_id, code),
        FOREIGN KEY (code) REFERENCES tag (code) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE other (id INT PRIMARY KEY);
    CREATE VIEW labels AS SELECT l.item_id, t.label FROM item_tag l JOIN tag t ON t.code = l.code;
    INSERT INTO brand VALUES (1, 'Fern'), (2, 'Moss');
    INSERT INTO tag VALUES ('a', 'new'), ('b', 'old');
    INSERT INTO item VALUES (1, 10, 1), (2, 20, 1), (3, 30, 2), (4, 40, 2), (5, 50, NULL);
    INSERT INTO note VALUES (1, 1, 'one'), (2, 2, 'two');
    INSERT INTO item_tag VALUES (1, 'a'), (2, 'a'), (3, 'b')"""
BRAND = {"table": "brand", "join": {"id": "brand_id"}, "value": "name", "one": True}
NOTES = {"table": "note", "join": {"item_id": "id"}, "value": "body"}
LABELS = {"table": "labels", "join": {"item_id": "id"}, "value": "label"}


# Only some machines can get MariaDB.
@pytest.fixture(params=[pytest.param(one, marks=[pytest.mark.slow] * (one == "mariadb")) for one in SERVERS])
def kit(request):
    kit = SERVERS[request.param]()
    kit.db.run(SHOP)
    kit.publish()
    return kit


@pytest.fixture
def db(kit):
    return kit.db


@pytest.fixture
def define(ferry, kit):
    def items(children=None, source=None, **more):
        return ferry.define(
            {"table": "item", **kit.keys, "children": children or {}, **(source or {})}, **more
        )

    return items


@pytest.fixture
def shown(engine, name):
    """One field of each document that readers see."""
    return lambda field: {int(id): fields.get(field) for id, fields in engine.documents(name).items()}


def test_a_sync_delivers_inserts_updates_and_deletes_and_reads_nothing_else(define, ferry, db, shown):
    define().run()
    db.run("""INSERT INTO item VALUES (6, 60, NULL); UPDATE item SET price = 11 WHERE id = 1;
        DELETE FROM item WHERE id = 2; UPDATE item SET id = 7 WHERE id = 3; INSERT INTO other VALUES (4)""")
    db.run("BEGIN; DELETE FROM item WHERE id = 4; ROLLBACK")
    total = synced(ferry)
    assert (total.read, total.deleted) == (3, 2)
    assert shown("price") == {1: 11, 4: 40, 5: 50, 6: 60, 7: 30}
    assert ferry.run("sync").total.read == 0


def test_a_child_that_moves_or_goes_changes_each_of_its_parents(define, ferry, db, shown):
    define({"notes": NOTES, "brand": BRAND}).run()
    db.run("UPDATE note SET item_id = 5 WHERE id = 1; DELETE FROM note WHERE id = 2")
    db.run("UPDATE brand SET name = 'Reed' WHERE id = 2")
    assert synced(ferry).written == 5
    assert {id: notes for id, notes in shown("notes").items() if notes} == {5: ["one"]}
    assert shown("brand") == {1: "Fern", 2: "Fern", 3: "Reed", 4: "Reed", 5: None}


def test_cascades_arrive_also_through_a_view(define, ferry, db, shown):
    define({"labels": LABELS}).run()
    assert not ferry.status().untraced
    db.run("DELETE FROM tag WHERE code = 'a'; DELETE FROM brand WHERE id = 2")
    db.run("UPDATE tag SET label = 'older' WHERE code = 'b'")
    assert synced(ferry).written == 4
    assert {id: labels for id, labels in shown("labels").items() if labels} == {3: ["older"]}
    assert shown("brand_id") == {1: 1, 2: 1, 3: None, 4: None, 5: None}


@pytest.mark.slow
def test_a_query_is_traced_or_else_reconciled(define, ferry, db, shown):
    ferry.write("sql/count.sql", "SELECT item_id, COUNT(*) AS n FROM note GROUP BY item_id")
    define(
        {"notes": {"sql": "count.sql", "join": {"item_id": "id"}, "value": "n", "one": True}},
        {"columns": ["id", {"others": "(SELECT COUNT(*) FROM other)"}]},
    ).run()
    db.run("INSERT INTO note VALUES (3, 1, 'three')")
    assert synced(ferry).read == 1
    db.run("INSERT INTO other VALUES (1)")
    assert ferry.run("sync").mode == "reconcile"
    assert (shown("notes")[1], shown("others")[5]) == (2, 1)


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE TABLE note",
        pytest.param(
            """CREATE TABLE fresh (id INT PRIMARY KEY, item_id INT, body VARCHAR(20));
            DROP TABLE note; ALTER TABLE fresh RENAME TO note""",
            marks=pytest.mark.slow,
            id="replaced",
        ),
    ],
)
def test_rows_that_go_without_events_lead_to_a_reconcile(define, ferry, db, kit, shown, statement):
    define({"notes": NOTES}).run()
    db.run(statement)
    if "wal" in kit.keys:
        db.run("ALTER TABLE note REPLICA IDENTITY FULL")
    assert ferry.run("sync").mode == "reconcile"
    assert not any(shown("notes").values())
    assert synced(ferry).read == 0


def test_a_lost_log_leads_to_one_reconcile(define, ferry, db, kit, shown):
    define().run()
    db.run("DELETE FROM item WHERE id = 1")
    kit.lose_log()
    assert ferry.run("sync").mode == "reconcile"
    db.run("DELETE FROM item WHERE id = 2")
    assert synced(ferry).deleted == 1
    assert shown("price").keys() == {3, 4, 5}


def test_a_transaction_that_is_open_during_a_sync_arrives_with_the_next(define, ferry, db, shown):
    define().run()
    with db.connect() as session:
        session.cursor().execute("BEGIN; UPDATE item SET price = 0 WHERE id = 1")
        db.run("UPDATE item SET price = 0 WHERE id = 2")
        assert ferry.run("sync").total.read == 1
        session.cursor().execute("COMMIT")
    assert synced(ferry).read == 1
    assert shown("price")[1] == 0


def test_overlapping_syncs_both_read_their_splits(define, ferry, db, shown, monkeypatch):
    monkeypatch.setattr(feed, "ROWS_BETWEEN_CUTS", 1)
    define(splits=3).run()
    for id in (1, 2, 3):
        db.run(f"UPDATE item SET price = 0 WHERE id = {id}")
    early = ferry.start("sync")
    assert len(early.splits) == 3
    db.run("DELETE FROM item WHERE id = 4")
    assert ferry.run("sync").mode == "sync"
    assert early.load(2, 0, 1).verify().publish().total.read == 3
    synced(ferry)
    assert shown("price") == {1: 0, 2: 0, 3: 0, 5: 50}


@pytest.mark.slow
def test_a_rebuild_catches_up_with_the_syncs_that_passed_it(define, ferry, db, shown):
    define().run()
    rebuild = ferry.start("rebuild").load().verify()
    for id in (1, 2):
        db.run(f"DELETE FROM item WHERE id = {id}")
        assert ferry.run("sync").total.deleted == 1
    rebuild.publish()
    assert shown("price").keys() == {3, 4, 5}
    synced(ferry)


@pytest.mark.slow
def test_a_held_generation_is_promoted_by_a_sync_and_a_rollback_revives_no_row(define, ferry, db, shown):
    define().run()
    ferry.run("rebuild", hold=True)
    db.run("DELETE FROM item WHERE id = 1")
    ferry.run("sync")
    promoted = ferry.run("promote").total
    assert (promoted.read, promoted.deleted) == (0, 1)
    db.run("DELETE FROM item WHERE id = 2; UPDATE item SET price = 0 WHERE id = 3")
    ferry.run("sync")
    assert not ferry.run("rollback").stale
    assert shown("price") == {3: 0, 4: 40, 5: 50}
    synced(ferry)


@pytest.mark.slow
def test_an_audit_excuses_only_what_the_next_sync_will_visit(define, ferry, db, kit):
    define().run()
    db.run("UPDATE item SET price = 0 WHERE id = 1")
    assert ferry.run("audit").total.waiting == 1
    kit.lose_log()
    with pytest.raises(PermanentError, match="stale"):
        ferry.run("audit")


def test_the_follower_delivers_what_it_missed_and_what_comes(define, ferry, db, shown):
    define({"notes": NOTES, "labels": LABELS}, follow=True).run()
    db.run("DELETE FROM item WHERE id = 4")
    with Following(ferry) as follower:
        follower.until(lambda: 4 not in shown("price"))
        db.run("UPDATE note SET item_id = 5 WHERE id = 1; DELETE FROM tag WHERE code = 'b'")
        follower.until(lambda: shown("notes")[5] == ["one"] and not shown("labels")[3])
    assert follower.causes == []
    assert is_right(ferry)


@pytest.mark.slow
def test_the_follower_reconciles_a_gap_and_goes_on(define, ferry, db, shown):
    define({"notes": NOTES}, follow=True).run()
    with Following(ferry) as follower:
        follower.catch_up()
        db.run("TRUNCATE TABLE note")
        follower.until(lambda: not any(shown("notes").values()))
        db.run("INSERT INTO note VALUES (9, 3, 'nine')")
        follower.until(lambda: shown("notes")[3] == ["nine"])
        follower.catch_up()
    synced(ferry)


@pytest.mark.slow
def test_the_follower_reads_a_large_transaction_again(define, ferry, db, shown):
    define(follow=True).run()
    with Following(ferry) as follower:
        follower.catch_up()
        db.fill("item", 6000, "n + 5, n, NULL")
        follower.catch_up()
    assert follower.causes == []
    assert len(shown("price")) == 6005


@pytest.mark.slow
def test_shards_share_one_position(ferry, db, kit, shown):
    db.run("CREATE TABLE part_0 (id INT PRIMARY KEY, v INT); CREATE TABLE part_1 (id INT PRIMARY KEY, v INT)")
    db.run("INSERT INTO part_0 VALUES (1, 0), (2, 0); INSERT INTO part_1 VALUES (3, 0), (4, 0)")
    ferry.define({"table": "part_{0..1}", **kit.keys}).run()
    db.run(
        "DELETE FROM part_0 WHERE id = 1; INSERT INTO part_1 VALUES (1, 1); DELETE FROM part_1 WHERE id = 3"
    )
    synced(ferry)
    db.run("UPDATE part_1 SET v = 2 WHERE id = 4")
    assert synced(ferry).read == 1
    assert shown("v") == {1: 1, 2: 0, 4: 2}


@pytest.mark.slow
def test_a_table_target_loses_what_has_no_row(ferry, db, kit, name):
    db.run("CREATE TABLE copied (id INT PRIMARY KEY, price INT)")
    ferry.connections.fields["target"] = db.connection
    ferry.define(
        {"table": "item", "columns": ["id", "price"], **kit.keys}, {"type": "table", "name": "copied"}
    )
    ferry.run()
    db.run("DELETE FROM item WHERE id = 1; UPDATE item SET price = 0 WHERE id = 2")
    early = ferry.start("sync")
    synced(ferry)
    early.finish()
    assert db.run("SELECT * FROM copied ORDER BY id") == [(2, 0), (3, 30), (4, 40), (5, 50)]
