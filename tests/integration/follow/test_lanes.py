"""The two lanes: small changes pass bulk work, which resumes, and never writes over them."""

import threading
from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from rowferry.core.mend import Mender
from rowferry.follow import queue
from rowferry.sources.sql.changes.binlog import transactions
from rowferry.sources.sql.changes.log import reader
from tests.support.following import Following, has, is_right
from tests.support.proxy import during

pytestmark = pytest.mark.engines("opensearch")

BRANDED = {
    "table": "p",
    "binlog": True,
    "children": {"brand": {"table": "brand", "join": {"id": "brand_id"}, "value": "name", "one": True}},
}
SIZE = 600


@pytest.fixture
def shop(db, ferry):
    db.run("""CREATE TABLE brand (id INT PRIMARY KEY, name VARCHAR(9));
        CREATE TABLE p (id INT PRIMARY KEY, v INT, brand_id INT, KEY (brand_id));
        INSERT INTO brand VALUES (1, 'old'), (2, 'small')""")
    db.fill("p", SIZE, "n, 0, 1")
    db.run("INSERT INTO p VALUES (0, 0, 2)")
    ferry.define(BRANDED, follow=True).run()
    return ferry


@pytest.fixture
def renamed(engine, name):
    return lambda: sum(each.get("brand") == "new" for each in engine.documents(name).values())


def slowly(ferry):
    return ferry.define(BRANDED, follow=True, max_rows_per_second=20)


def test_small_changes_pass_a_fan_out_which_a_restart_resumes(db, shop, values, renamed, engine, name):
    with Following(slowly(shop)) as follower:
        follower.catch_up()
        db.run("UPDATE brand SET name = 'new' WHERE id = 1; DELETE FROM p WHERE id = 5")
        committed = datetime.now(UTC)
        follower.until(lambda: follower.heartbeat().cursor)
        db.run(f"UPDATE p SET v = 1 WHERE id = {SIZE}; UPDATE brand SET name = 'tiny' WHERE id = 2")
        follower.until(lambda: values()[SIZE] == 1 and engine.documents(name)["0"]["brand"] == "tiny")
        assert 0 < renamed() < SIZE - 1
    position = shop.live().position
    done = int(position.follower.cursor.key[0])
    assert position.as_of < committed
    assert position.follower.queued > 0

    with Following(shop.define(BRANDED, follow=True)) as follower:
        follower.catch_up()
    assert sum(stats.read for stats, _ in follower.reports) <= SIZE - done + 10
    assert (renamed(), is_right(shop)) == (SIZE - 1, True)


@pytest.mark.parametrize("change", ["UPDATE p SET v = 1 WHERE id = 7", "DELETE FROM p WHERE id = 7"])
def test_a_slow_page_does_not_undo_a_later_change(db, shop, values, proxy, change):
    def overtake():
        db.run(change)
        follower.until(lambda: values().get(7) != 0)

    with Following(shop) as follower:
        follower.catch_up()
        proxy.rule = during(lambda request: request.is_bulk and b'"_id":"7"' in request.body, overtake)
        db.run("UPDATE brand SET name = 'new' WHERE id = 1")
        follower.catch_up()
    assert proxy.rule.has_struck()
    assert is_right(shop)


def test_a_slow_page_does_not_undo_a_cascade(db, ferry, values, proxy, engine, name):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE tag (id INT PRIMARY KEY);
        CREATE TABLE link (p_id INT, tag_id INT, PRIMARY KEY (p_id, tag_id),
            FOREIGN KEY (tag_id) REFERENCES tag (id) ON DELETE CASCADE); INSERT INTO tag VALUES (1)""")
    db.fill("p", 300, "n")
    tags = {"tags": {"table": "link", "join": {"p_id": "id"}, "value": "tag_id"}}
    ferry.define({"table": "p", "binlog": True, "children": tags}, follow=True).run()

    def overtake():
        db.run("DELETE FROM tag; INSERT INTO p VALUES (0)")
        follower.until(lambda: 0 in values())

    with Following(ferry) as follower:
        follower.catch_up()
        proxy.rule = during(lambda request: request.is_bulk, overtake)
        db.run("INSERT INTO link SELECT id, 1 FROM p")
        follower.until(proxy.rule.has_struck)
        db.run("INSERT INTO tag VALUES (2); INSERT INTO link VALUES (1, 2)")
        follower.catch_up()
    assert is_right(ferry)


def test_a_run_does_not_move_the_position_past_a_write_that_is_on_its_way(db, shop, values, proxy):
    has_run = threading.Event()

    def overtake():
        db.run("UPDATE p SET v = 2 WHERE id = 7")
        shop.run("sync")
        assert (values()[7], shop.run("sync").total.read) == (2, 1)
        has_run.set()

    with Following(shop) as follower:
        follower.catch_up()
        proxy.rule = during(lambda request: request.is_bulk, overtake)
        db.run("UPDATE p SET v = 1 WHERE id = 7")
        follower.until(has_run.is_set)
        follower.catch_up()
    assert values()[7] == 2


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (transactions, "MAX_HELD_BYTES"),
        pytest.param(reader, "MAX_STREAMED_BYTES", marks=pytest.mark.slow),
        pytest.param(reader, "MAX_INBOX_BYTES", marks=pytest.mark.slow),
        (queue, "MAX_WEIGHT"),
    ],
)
def test_what_does_not_fit_in_memory_is_read_from_the_log_again(db, shop, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    with Following(shop) as follower:
        follower.catch_up()
        db.run("UPDATE p SET v = 1; UPDATE p SET v = 2 WHERE id = 2; DELETE FROM p WHERE id = 3")
        follower.catch_up()
    assert (follower.causes, is_right(shop)) == ([], True)


def test_the_limit_on_rows_leaves_the_fast_lane_alone(db, shop, values):
    with Following(shop.define(BRANDED, follow=True, max_rows_per_second=0.001)) as follower:
        follower.catch_up()
        db.run("UPDATE p SET v = 1")
        for value in (2, 3):
            db.run(f"UPDATE p SET v = {value} WHERE id > {SIZE - 5}")
            follower.until(has(values, SIZE, value))
    assert values()[300] == 0


def test_small_changes_pass_a_batch_job_of_many_small_transactions(db, shop, values, proxy):
    def pile_up():
        for first in range(1, SIZE, 100):
            db.run(f"UPDATE p SET v = 1 WHERE id BETWEEN {first} AND {first + 99}")
        db.run("UPDATE p SET v = 2 WHERE id = 0")
        is_read.wait(30)

    def publish(self, entries, head):
        published(self, entries, head)
        read.extend(entry for entry in entries if (db.name, "p") in (entry.transaction.tables or ()))
        if len(read) == 8:
            is_read.set()

    published, read, is_read = reader.LogReader._publish, [], threading.Event()
    shop.define(BRANDED, follow=True, max_rows_per_second=0.001)
    with patch.object(reader.LogReader, "_publish", publish), Following(shop) as follower:
        follower.catch_up()
        proxy.rule = during(lambda request: request.is_bulk, pile_up)
        db.run("UPDATE p SET v = 1 WHERE id = 0")
        follower.until(has(values, 0, 2))
    assert values()[SIZE] == 0


def test_a_late_write_of_a_deleted_row_is_undone_although_a_run_has_ended_the_lanes(
    db, ferry, engine, name, monkeypatch
):
    db.run("""CREATE TABLE late (id INT PRIMARY KEY); INSERT INTO late VALUES (1), (2);
        CREATE TABLE kid (id INT PRIMARY KEY, late_id INT)""")
    kids = {"table": "kid", "join": {"late_id": "id"}, "value": "id"}
    ferry.define({"table": "late", "binlog": True, "children": {"kids": kids}}, follow=True).run()
    apply, has_read, may_write, has_written = Mender.apply, *(threading.Event() for _ in range(3))

    def delayed(mender, built, **options):
        if "9" not in built.batch.ids:
            return apply(mender, built, **options)
        has_read.set()
        assert may_write.wait(90)
        sent = apply(mender, built, **options)
        has_written.set()
        return sent

    monkeypatch.setattr(Mender, "apply", delayed)
    with Following(ferry, repairs=False) as follower:
        follower.catch_up()
        db.run("TRUNCATE kid")
        follower.until(lambda: follower.heartbeat().gap)
        db.run("INSERT INTO late VALUES (9)")
        follower.until(has_read.is_set)
        db.run("DELETE FROM late WHERE id = 9")
        ferry.run("reconcile")
        follower.catch_up()
        may_write.set()
        follower.until(has_written.is_set)

        def ids():
            engine.call("POST", f"/{name}/_refresh")
            return engine.documents(name).keys()

        follower.until(lambda: ids() == {"1", "2"}, seconds=15)
