"""The changes of a child on another connection reach its documents, in runs and under the follower."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest

from rowferry.errors import PermanentError, TransientError, without_retries
from rowferry.sources.sql.dialects.session import Session
from tests.integration.sources.sql.remote.conftest import CITY, SHOP, WAREHOUSE, items, stock
from tests.support.database import Database
from tests.support.following import Following, is_right, synced
from tests.support.outage import Outage

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]
on_postgres = pytest.mark.parametrize("kit", ["postgres"], indirect=True)
on_mysql = pytest.mark.parametrize("kit", ["mysql"], indirect=True)


def test_a_sync_reads_the_documents_of_rows_that_change_move_or_go(ferry, db, second, log, units):
    ferry.define(items(stock(**log))).run()
    assert units() == {1: [[5, 6], []], 2: [[7]], 3: []}
    assert not ferry.status().unseen
    second.run("UPDATE stock SET units = 8 WHERE id = 3; INSERT INTO stock (id, units) VALUES (9, 1)")
    assert ferry.run("audit").total.waiting == 1
    assert synced(ferry).read == 1
    second.run("UPDATE stock SET variant_id = 21 WHERE id = 1; DELETE FROM stock WHERE id = 2")
    db.run("UPDATE variant SET item_id = 3 WHERE id = 21")
    assert synced(ferry).written == 3
    assert units() == {1: [[], []], 2: [], 3: [[5, 8]]}
    assert ferry.run("sync").total.read == 0


@pytest.mark.slow
def test_a_page_costs_one_query_for_each_child(ferry, db, second, log, monkeypatch):
    db.fill("item", 300, "100 + n, 0")
    db.fill("variant", 300, "100 + n, 100 + n")
    sent, rows = [], Session.rows
    monkeypatch.setattr(
        Session, "rows", lambda db, query, **more: sent.append(query) or rows(db, query, **more)
    )
    ferry.define(items(stock(**log)), page_size=101, splits=1).run()
    assert sum("units" in query.text and bool(query.values or "BETWEEN" in query.text) for query in sent) == 3


@pytest.mark.slow
def test_its_own_children_are_followed_on_its_connection_or_on_a_third(ferry, db, second, log, units):
    db.run("CREATE TABLE tax (id INT PRIMARY KEY, rate INT); INSERT INTO tax VALUES (1, 25), (2, 22)")
    rate = {"conn_id": "source", "binlog": True, "table": "tax", "join": {"id": "depot_id"}}
    children = {"city": CITY, "rate": rate | {"value": "rate", "one": True}}
    ferry.define(items(stock(**log, value=None, columns=["units"], children=children)), follow=True).run()
    second.run("UPDATE depot SET city = 'Bodø' WHERE id = 1")
    assert synced(ferry).read == 1
    db.run("UPDATE tax SET rate = 21 WHERE id = 2")
    assert synced(ferry).read == 2
    with Following(ferry) as follower:
        db.run("UPDATE tax SET rate = 24 WHERE id = 1")
        follower.catch_up()
    assert units()[1][0] == [
        {"units": 5, "city": "Bodø", "rate": 24},
        {"units": 6, "city": "Rome", "rate": 21},
    ]


@pytest.mark.slow
def test_a_timestamp_finds_its_changes_also_for_a_backfill(ferry, second, units):
    ferry.define(items(stock(updated_at="at"), binlog=False)).run()
    assert "rows of stock that are deleted or moved" in ferry.status().unseen
    second.run("""UPDATE stock SET units = 8, at = CURRENT_TIMESTAMP WHERE id = 3;
        INSERT INTO stock (id, at) VALUES (9, CURRENT_TIMESTAMP)""")
    assert ferry.run("sync").total.read == 1
    second.run("UPDATE stock SET units = 4, at = '2021-06-01 00:00:00' WHERE id = 1")
    assert ferry.run(since="2021-01-01T00:00:00Z", until="2022-01-01T00:00:00Z").total.read == 1
    assert units() == {1: [[4, 6], []], 2: [[8]], 3: []}


@pytest.mark.slow
@on_postgres
def test_a_child_without_a_feed_is_left_to_the_reconcile(ferry, second, units):
    ferry.define(items(stock())).run()
    assert ferry.status().unseen == ["any change in stock (no `updated_at`)"]
    second.run("DELETE FROM stock WHERE id = 3")
    assert ferry.run("reconcile").total.written == 1
    assert units()[2] == [[]]


@pytest.mark.slow
@pytest.mark.parametrize("feed", ["log", "clock"])
def test_the_follower_delivers_small_changes_and_fan_outs(ferry, db, second, log, units, feed):
    db.fill("item", 1500, "100 + n, 0")
    db.run("ALTER TABLE item ADD depot_id INT DEFAULT 1")
    second.run("ALTER TABLE depot ADD at TIMESTAMP DEFAULT '2020-01-01 00:00:00'")
    keys = log if feed == "log" else {"updated_at": "at"}
    source = items(stock(**keys))
    source["children"]["city"] = CITY | keys | {"conn_id": "second"}
    ferry.define(source, follow=True).run()
    with Following(ferry) as follower:
        follower.catch_up()
        second.run("UPDATE stock SET units = 8, at = CURRENT_TIMESTAMP WHERE id = 3")
        follower.until(lambda: units()[2] == [[8]])
        second.run("UPDATE depot SET city = 'Bodø', at = CURRENT_TIMESTAMP WHERE id = 1")
        follower.catch_up()
        follower.catch_up()
    assert follower.causes == []
    assert is_right(ferry)


@pytest.mark.slow
def test_documents_wait_while_its_server_is_down(ferry, db, second, log, units):
    with closing(Outage(second.connection)) as outage:
        ferry.connections.fields["second"] = outage.connection
        ferry.define(items(stock(**log)), follow=True).run()
        with Following(ferry) as follower:
            follower.catch_up()
            outage.refuse()
            began = datetime.now(UTC)
            db.run("UPDATE item SET price = 11 WHERE id = 1")
            second.run("UPDATE stock SET units = 8 WHERE id = 3")
            follower.until(lambda: "'second'" in (follower.heartbeat().blocked or ""))
            with without_retries(), pytest.raises(TransientError, match="'second'"):
                ferry.run("reconcile")
            assert units() == {1: [[5, 6], []], 2: [[7]], 3: []}
            assert ferry.live().position.as_of < began
            outage.end()
            follower.catch_up()
        assert follower.causes == []
        assert is_right(ferry)


@pytest.mark.slow
@on_postgres
def test_its_changes_wait_while_the_parents_server_is_down(ferry, db, second, log, units):
    with closing(Outage(db.connection)) as outage:
        ferry.connections.fields["source"] = outage.connection
        ferry.define(items(stock(**log)), follow=True).run()
        with Following(ferry) as follower:
            follower.catch_up()
            outage.refuse()
            second.run("UPDATE stock SET units = 8 WHERE id = 3")
            follower.until(lambda: follower.heartbeat().blocked)
            outage.end()
            follower.catch_up()
            assert units()[2] == [[8]]


@pytest.mark.slow
def test_a_lost_log_leads_to_a_reconcile(ferry, kit, second, log, units):
    ferry.define(items(stock(**log))).run()
    second.run("DELETE FROM stock WHERE id = 3")
    kit.lose_log()
    assert (ferry.run().mode, units()[2]) == ("reconcile", [[]])
    assert ferry.run().mode == "sync"


@pytest.mark.slow
@on_mysql
def test_a_cascade_that_its_log_does_not_show_leads_to_a_reconcile(ferry, second, log, units):
    second.run("ALTER TABLE stock ADD FOREIGN KEY (depot_id) REFERENCES depot (id) ON DELETE CASCADE")
    ferry.define(items(stock(**log))).run()
    assert "a deletion in depot" in ferry.status().untraced[0]
    second.run("DELETE FROM depot WHERE id = 2")
    assert (ferry.run().mode, units()) == ("reconcile", {1: [[5], []], 2: [[]], 3: []})


@pytest.mark.slow
@on_postgres
def test_its_emptied_table_meets_the_guard(ferry, db, second, log):
    db.fill("item", 300, "100 + n, 0")
    db.fill("variant", 300, "100 + n, 100 + n")
    second.run("INSERT INTO stock (id, variant_id, units) SELECT n, n, 1 FROM generate_series(101, 400) n")
    ferry.define(items(stock(**log))).run()
    second.run("DELETE FROM stock")
    with pytest.raises(PermanentError, match="has no rows any more"):
        ferry.run()


@pytest.mark.slow
@on_mysql
def test_a_table_that_moves_there_is_reconciled_and_another_database_is_refused(ferry, db, second, log):
    db.run(WAREHOUSE)
    ferry.define(items(stock(conn_id=None))).run()
    assert ferry.define(items(stock(**log))).run().mode == "reconcile"
    ferry.connections.fields["second"] = db.connection
    with pytest.raises(PermanentError, match="'second' leads to another database"):
        ferry.run()


@pytest.mark.slow
@on_postgres
def test_a_child_that_moves_beside_another_is_reconciled_and_stays_with_that_database(
    ferry, db, second, units
):
    def run(conn_id, **conf):
        source = items(stock(conn_id=conn_id, updated_at="at"), binlog=False)
        source["children"]["city"] = CITY | {"conn_id": "second", "join": {"id": "id"}}
        return ferry.define(source).run(**conf).mode

    db.run(f"{WAREHOUSE}; DELETE FROM stock WHERE id = 3")
    run(None)
    assert (run("second"), units()[2]) == ("reconcile", [[7]])
    ferry.connections.fields["staging"] = db.connection
    with pytest.raises(PermanentError, match="'staging' leads to another database"):
        run("staging")
    assert (run("staging", source_moved=True), units()[2]) == ("reconcile", [[]])


@pytest.mark.slow
@on_postgres
@pytest.mark.parametrize("edit", ["renamed", "removed"])
def test_a_rollback_past_an_edit_of_its_connection_brings_no_row_back(ferry, db, second, units, edit):
    ferry.connections.fields["renamed"] = second.connection
    ferry.define(items(stock())).run()
    edited = items(stock(conn_id="renamed"), columns=["id"]) if edit == "renamed" else {"table": "item"}
    assert ferry.define(edited).run().mode == "rebuild"
    db.run("DELETE FROM item WHERE id = 3")
    second.run("DELETE FROM stock WHERE id = 3")
    ferry.run("rollback")
    assert units() == {1: [[5, 6], []], 2: [[]] if edit == "renamed" else [[7]]}


@pytest.mark.slow
@on_postgres
def test_two_slots_of_the_job_in_one_database_are_both_its_own(ferry, second, caplog):
    ferry.connections.fields["source"] = second.connection
    children = {"stock": stock(wal=True, join={"depot_id": "id"})}
    ferry.define({"type": "sql", "table": "depot", "wal": True, "children": children}).run()
    assert ferry.run().mode == "sync"
    with ferry.open() as ctx:
        assert [slot.is_own for slot in ctx.source.retention()] == [True, True]
    assert "pg_drop_replication_slot" not in caplog.text


@pytest.mark.slow
@on_mysql
def test_a_job_may_not_write_to_a_table_that_it_reads_there(ferry, second):
    ferry.connections.fields["target"] = second.connection
    ferry.define(
        items(stock()), {"type": "table", "name": "stock"}, transform=[{"drop": ["price", "variants"]}]
    )
    with pytest.raises(PermanentError, match=r"children\.stock"):
        ferry.run()


@pytest.mark.slow
@pytest.mark.parametrize("id", ["{id}", "{shard}-{id}"])
def test_the_children_of_shards_may_name_it(ferry, db, second, log, engine, name, id):
    with ExitStack() as stack:
        stack.callback((other := Database()).drop)
        other.run(f"{SHOP}; UPDATE item SET id = id + 3; UPDATE variant SET item_id = item_id + 3")
        ferry.connections.fields["other"] = other.connection
        source = items(stock(**log), conn_id=["source", "other"])
        ferry.define(source, {"id": id}, follow=True).run()
        second.run("UPDATE stock SET units = 8 WHERE id = 3")
        assert synced(ferry).written == 2
        with Following(ferry) as follower:
            second.run("DELETE FROM stock WHERE id = 1")
            follower.catch_up()
        assert is_right(ferry)
        assert len(engine.documents(name)) == 6
