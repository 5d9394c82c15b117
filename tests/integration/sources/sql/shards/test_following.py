"""Shards with the binary log."""

import threading

import pytest

from rowferry.follow.fast_lane import FastLane
from rowferry.sources.sql.changes.binlog.log import Binlog
from rowferry.sources.sql.changes.log import feed
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.util.json_text import to_json
from tests.integration.sources.sql.shards.conftest import create, sharded
from tests.support.following import Following, is_right, synced

pytestmark = pytest.mark.engines("opensearch")
slow = pytest.mark.slow


def test_the_log_is_read_once_for_all_shards_of_a_connection(db, ferry, engine, name, monkeypatch):
    create(db, range(3))
    ferry.define(sharded(binlog=True)).run()
    db.run("""UPDATE o_0 SET v = 1 WHERE id = 2; DELETE FROM o_1 WHERE id = 103;
        INSERT INTO l_2 VALUES (9, 202);
        INSERT INTO o_2 SELECT * FROM o_0 WHERE id = 1; DELETE FROM o_0 WHERE id = 1""")
    run = ferry.start()
    reads, read = [], Binlog.read
    with monkeypatch.context() as counting:
        counting.setattr(Binlog, "read", lambda *arguments: reads.append(1) or read(*arguments))
        total = run.finish().total
    assert (run.plan.mode, len(reads), total.written, total.deleted) == ("sync", 1, 3, 1)
    assert engine.documents(name)["1"] == {"v": 0, "lines": []}
    assert is_right(ferry)


@slow
@pytest.mark.parametrize("target", [{}, {"id": "{shard}-{id}"}])
def test_cascades_and_a_shared_child_reach_every_shard(db, ferry, target):
    db.run("CREATE TABLE tag (id INT PRIMARY KEY, s TEXT); INSERT INTO tag VALUES (1, 'a'), (2, 'b')")
    create(db, range(3))
    for n in range(3):
        db.run(f"""CREATE TABLE t_{n} (o_id INT, tag_id INT, PRIMARY KEY (o_id, tag_id),
            FOREIGN KEY (tag_id) REFERENCES tag (id) ON DELETE CASCADE);
            INSERT INTO t_{n} VALUES ({100 * n + 1}, 1), ({100 * n + 2}, 2)""")
    tag = {"table": "tag", "join": {"id": "tag_id"}, "one": True, "value": "s"}
    tags = {"table": "t_{0..2}", "join": {"o_id": "id"}, "value": "tag", "children": {"tag": tag}}
    ferry.define(sharded(binlog=True, children={"tags": tags}), target).run()
    for change in ("UPDATE tag SET s = 'c' WHERE id = 2", "DELETE FROM tag WHERE id = 1"):
        db.run(change)
        total = synced(ferry)
        assert (total.read, total.written) == (3, 3)


@slow
def test_a_task_describes_only_the_shards_that_its_stretch_touched(db, ferry, values, monkeypatch):
    create(db, range(5))
    ferry.define(sharded(4, binlog=True, updated_at="at")).run()
    db.run("UPDATE o_3 SET v = 1 WHERE id = 302; INSERT INTO l_2 VALUES (9, 202)")
    run, described, read = ferry.start(), set(), MySql._read_catalog
    with monkeypatch.context() as noting:
        noting.setattr(
            MySql, "_read_catalog", lambda self, name: described.add(name.name[-1]) or read(self, name)
        )
        assert run.finish().total.written == 2
    assert (described, values()["302"]) == ({"0", "2"}, 1)


@slow
def test_a_backlog_is_cut_and_resumed(db, ferry, values, monkeypatch):
    monkeypatch.setattr(feed, "ROWS_BETWEEN_CUTS", 2)
    monkeypatch.setattr(feed, "VALUES_IN_A_BATCH", 2)
    create(db, range(3), rows=8)
    ferry.define(sharded(binlog=True), splits=2, page_size=2).run()
    db.run(
        ";".join(f"UPDATE o_{n} SET v = 1 WHERE id = {100 * n + k}" for k in range(1, 9) for n in range(3))
    )
    run = ferry.start()

    def fail(stats):
        if stats.read >= 4:
            raise ConnectionError

    with pytest.raises(ConnectionError):
        run.load(0, on_progress=fail)
    # Only the commit at which it stopped is read again.
    assert run.finish().total.read in (24, 25)
    assert (len(run.splits), set(values().values())) == (2, {1})


@slow
@pytest.mark.parametrize("other", ["mysql", "mysql80"], indirect=True)
def test_a_follower_over_two_connections(db, other, ferry, values, monkeypatch):
    create(db, [0, 1])
    create(other, [2, 3])
    ferry.define(sharded(3, conn_id=["source", "other"], spread=True, binlog=True), follow=True).run()
    monkeypatch.setattr("rowferry.sources.sql.shards.lookup.MOVE_SECONDS", 2)
    with Following(ferry) as follower:
        other.run("INSERT INTO o_3 (id, v) VALUES (1, 7); UPDATE o_2 SET v = 1 WHERE id = 201")
        db.run("DO SLEEP(0.5); DELETE FROM o_0 WHERE id < 3")
        follower.until(lambda: [values().get(id) for id in ("1", "2", "201")] == [7, None, 1])
        assert follower.causes == []
        other.run("TRUNCATE o_2")
        follower.until(lambda: "201" not in values())
        db.run("INSERT INTO o_1 (id) VALUES (301)")
        follower.until(lambda: "{shard}" in ferry.rejects().get("301", ""))


@slow
def test_many_shards_keep_one_task_a_small_position_and_an_idle_follower_cheap(db, ferry, monkeypatch):
    create(db, range(256), rows=1)
    run = ferry.define(sharded(255, binlog=True), follow=True).start()
    assert (len(run.splits), run.finish().total.written) == (1, 256)
    assert len(to_json(run.plan)) + len(to_json(run.splits)) < 6000
    assert len(to_json(ferry.live().position)) < 2000

    statements, turns = [], []
    send, turn = MySql._send, FastLane.turn

    def counted(db, query, planning):
        # The reader's statements depend on what other tests write to the server.
        if threading.current_thread().name != "rowferry-reader":
            statements.append(query.text[:60])
        return send(db, query, planning)

    monkeypatch.setattr(MySql, "_send", counted)
    monkeypatch.setattr(FastLane, "turn", lambda self: (turn(self), turns.append(len(statements)))[0])
    with Following(ferry) as follower:
        follower.catch_up()
        first = len(turns)
        follower.until(lambda: len(turns) > first + 5)
    assert turns[first + 5] - turns[first] < 100, statements[turns[first] :]


def test_alike_shards_cost_a_sync_no_queries_of_their_own(db, ferry, values, monkeypatch):
    create = "CREATE TABLE o_{0} (id INT PRIMARY KEY, v INT, f FLOAT, KEY v_{0} (v))"
    db.run("; ".join(map(create.format, range(12))))
    ferry.define({"table": "o_{0..11}", "binlog": True}).run()
    db.run("INSERT INTO o_7 VALUES (1, 1, 0.5)")
    sent, send = [], MySql._send
    monkeypatch.setattr(
        MySql, "_send", lambda db, query, planning: (sent.append(query), send(db, query, planning))[1]
    )
    assert (ferry.run().mode, values()) == ("sync", {"1": 1})
    assert [query.text for query in sent if "`o_5`" in query.text and "UNION ALL" not in query.text] == []


@slow
def test_a_column_that_only_the_first_shard_has_is_reported_as_that(db, ferry, engine, name):
    create(db, range(3))
    ferry.define({"table": "o_{0..2}", "binlog": True}, follow=True).run()
    with Following(ferry) as follower:
        follower.catch_up()
        db.run("ALTER TABLE o_0 ADD w INT DEFAULT 5")
        follower.until(lambda: follower.heartbeat().outdated)
        assert "differ: the column" in follower.heartbeat().outdated
        db.run("ALTER TABLE o_1 ADD w INT DEFAULT 5; ALTER TABLE o_2 ADD w INT DEFAULT 5")
        follower.until(lambda: engine.count(name, "w:5"))
