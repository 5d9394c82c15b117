"""Rows, transactions and positions."""

import contextlib
import tracemalloc

import msgspec
import MySQLdb
import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog.log import Committed, LogGapError, LogPosition
from tests.integration.sources.sql.changes.binlog.watcher import insert, inserted, pairs
from tests.support.replication import wait_until

on_and_off = pytest.mark.parametrize("gtids", [False, True])
compressed_or_not = pytest.mark.parametrize("compression", ["OFF", "ON"])


def streams(db):
    return [row[0] for row in db.run("SHOW PROCESSLIST") if row[4] == "Binlog Dump"]


@on_and_off
@compressed_or_not
def test_each_kind_of_change_gives_its_old_and_new_values(db, watcher, compression):
    db.run(f"""SET autocommit = 1 /*!80020 , binlog_transaction_compression = {compression} */;
        CREATE TABLE other (id INT);
        INSERT INTO item VALUES (1, 10, 0), (2, NULL, 0); INSERT INTO other VALUES (1);
        UPDATE item SET id = 3, parent_id = 11 WHERE id = 1; DELETE FROM item WHERE id = 2""")
    assert watcher.changes() == [(None, (1, 10)), (None, (2, None)), ((1, 10), (3, 11)), ((2, None), None)]
    assert watcher.changes() == []


@on_and_off
def test_a_read_resumes_from_any_position_that_it_passed(db, server, watcher, gtids):
    insert(db, 1, 2)
    server.run("FLUSH BINARY LOGS; FLUSH BINARY LOGS")
    insert(db, 3, 4)
    positions = [item.position for item in watcher.read() if isinstance(item, Committed)]
    assert [position.gtids is not None for position in positions] == [gtids or server.is_mariadb] * 4
    for done, position in enumerate(positions, 1):
        watcher.forget()
        watcher.position = msgspec.json.decode(msgspec.json.encode(position), type=LogPosition)
        assert watcher.changes() == inserted(*range(done + 1, 5))


@on_and_off
def test_a_read_stops_at_its_end_and_the_next_goes_on_in_the_same_connection(db, server, watcher):
    ends = []
    for id in range(6):
        insert(db, id)
        if id % 2:
            server.run("FLUSH BINARY LOGS")
        ends.append(watcher.log.end())
    assert watcher.changes(ends[0]) == inserted(0)
    known = streams(db)
    assert [watcher.changes(end) for end in ends[1:]] == [inserted(id) for id in range(1, 6)]
    assert set() < set(streams(db)) <= set(known)


def test_an_abandoned_read_can_be_repeated(db, watcher):
    insert(db, 1, 2, 3)
    reading = watcher.log.read(watcher.position, watcher.log.end(), watcher.wanted)
    _, passed, _ = next(reading), next(reading), next(reading)
    watcher.position = passed.position
    assert watcher.changes() == inserted(2, 3)


def test_an_end_before_the_position_gives_nothing(db, watcher):
    earlier = watcher.position
    insert(db, 1)
    watcher.mark()
    assert watcher.changes(earlier) == []


def test_other_columns_can_be_wanted_from_one_read_to_the_next(db, watcher):
    insert(db, 1)
    assert watcher.changes() == inserted(1)
    watcher.want(item=["N", "id", "n"])
    insert(db, 2)
    assert watcher.changes() == [(None, (0, 2, 0))]


def test_a_killed_connection_is_replaced(db, watcher):
    insert(db, 1)
    watcher.read()
    wait_until(lambda: len(streams(db)) == 1)
    db.run(f"KILL {streams(db)[0]}")
    wait_until(lambda: not streams(db))
    insert(db, 2)
    assert watcher.changes() == inserted(2)
    watcher.log.close()
    wait_until(lambda: not streams(db))


def test_a_connection_lost_inside_a_transaction_is_an_error_that_a_retry_mends(db, watcher):
    db.run("CREATE TABLE wide (id INT PRIMARY KEY, text MEDIUMTEXT)")
    watcher.want(wide=["id"])
    watcher.mark()
    # More than the sockets' buffers hold.
    db.fill("wide", 200, "n, REPEAT('x', 200000)")
    reading = watcher.log.read(watcher.position, watcher.log.end(), watcher.wanted)
    assert pairs([next(reading)]) == [(None, (1,))]
    for id in streams(db):
        with contextlib.suppress(MySQLdb.OperationalError):  # it has just ended
            db.run(f"KILL {id}")
    with pytest.raises(TransientError, match="lost while reading the log"):
        list(reading)
    assert watcher.changes() == [(None, (id,)) for id in range(1, 201)]


def test_two_readers_do_not_end_each_other(db, watcher, watch):
    second, known = watch(db), []
    second.mark()
    for id in range(4):
        insert(db, id)
        assert watcher.changes() == second.changes() == inserted(id)
        known.append(set(streams(db)))
    assert len(known[-1]) >= 2 and known[-1] <= known[0]


@pytest.mark.mysql_only
def test_the_time_of_a_commit_is_the_servers(db, watcher):
    now = "SELECT UNIX_TIMESTAMP(SYSDATE(6))"
    [(before,)], _, [(after,)] = db.run(now), insert(db, 1), db.run(now)
    assert before < watcher.read()[-1].committed_at < after


def test_bytes_between_counts_across_files(db, server, watcher):
    start = watcher.position
    insert(db, 1)
    server.run("FLUSH BINARY LOGS")
    insert(db, 2)
    end = watcher.log.end()
    assert (
        watcher.log.bytes_between(start, end)
        == sum(row[1] for row in db.run("SHOW BINARY LOGS")) - start.offset
    )
    assert watcher.log.bytes_between(end, end) == 0
    assert watcher.log.bytes_between(end, start) is None


def test_rollbacks_and_tables_without_transactions(db, watcher):
    db.run("CREATE TABLE note (id INT) ENGINE = MyISAM")
    watcher.mark()
    watcher.want(item=["id"], note=["id"])
    db.run("""BEGIN; INSERT INTO item VALUES (1, 1, 0); INSERT INTO note VALUES (2); ROLLBACK;
        BEGIN; INSERT INTO item VALUES (3, 3, 0); SAVEPOINT s; INSERT INTO item VALUES (4, 4, 0);
        ROLLBACK TO s; COMMIT""")
    assert watcher.changes() == [(None, (2,)), (None, (3,))]


def test_triggers_are_logged_and_cascades_and_unlogged_sessions_are_not(db, watcher):
    db.run("""CREATE TABLE parent (id INT PRIMARY KEY);
        ALTER TABLE item ADD FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE CASCADE;
        CREATE TRIGGER adds AFTER INSERT ON parent FOR EACH ROW
            INSERT INTO item VALUES (NEW.id, NEW.id, 0)""")
    watcher.mark()
    db.run(
        """INSERT INTO parent VALUES (1); DELETE FROM parent;
        SET sql_log_bin = 0; INSERT INTO parent VALUES (2)"""
    )
    assert watcher.changes() == inserted(1)


@pytest.mark.parametrize(
    "variables",
    [
        {"binlog_checksum": "NONE"},
        {"binlog_row_metadata": "FULL"},
        pytest.param({"binlog_rows_query_log_events": "ON"}, marks=pytest.mark.mysql_only),
        {"binlog_row_image": "NOBLOB"},
    ],
    ids=str,
)
def test_settings_that_change_the_events(db, server, watcher, variables):
    insert(db, 1)
    server.set(**variables)
    db.reconnect(server)
    insert(db, 2)
    middle = watcher.log.end()
    insert(db, 3)
    server.set(binlog_checksum="CRC32")
    insert(db, 4)
    assert watcher.changes() == inserted(1, 2, 3, 4)
    watcher.position = middle
    assert watcher.changes() == inserted(3, 4)


@on_and_off
@pytest.mark.mysql_only
def test_turning_gtids_on_or_off_ends_what_can_be_read(db, server, watcher, gtids):
    insert(db, 1)
    server.use_gtids(not gtids)
    with pytest.raises(LogGapError, match="GTID_MODE"):
        watcher.read()
    assert (watcher.mark().gtids is None) == gtids
    insert(db, 2)
    assert watcher.changes() == inserted(2)


@pytest.mark.parametrize("gtids", [True])
@pytest.mark.mysql_only
def test_chosen_and_tagged_gtids_are_in_the_positions(db, watcher):
    has_tags = db.run("SELECT @@version")[0][0] >= "8.3"
    other = "aaaaaaaa-ffff-0000-8080-0123456789ab"
    chosen = [f"{other}:{2**62}", f"{other}:5"]
    chosen += ["AUTOMATIC:night", f"{other}:a_1:{2**62}", f"{other}:a_1:300"] * has_tags
    executed = []
    for id, gtid in enumerate([*chosen, "AUTOMATIC"]):
        db.run(f"SET gtid_next = '{gtid}'; INSERT INTO item VALUES ({id}, {id}, 0)")
        executed += db.run("SELECT @@GLOBAL.gtid_executed")[0]
    passed = [item for item in watcher.read() if isinstance(item, Committed)]
    for item, gtids in zip(passed, executed, strict=True):
        both_ways = "SELECT GTID_SUBSET(%(a)s, %(b)s), GTID_SUBSET(%(b)s, %(a)s)"
        assert db.run(both_ways, {"a": item.position.gtids, "b": gtids}) == [(1, 1)]
    times = [item.committed_at for item in passed]
    assert times == sorted(times)


def test_a_minimal_image_serves_only_if_it_has_the_wanted_columns(db, watcher):
    insert(db, 1)
    start = watcher.mark()
    db.run(
        """SET binlog_row_image = MINIMAL;
        UPDATE item SET parent_id = 2; UPDATE item SET id = 5; DELETE FROM item"""
    )
    with pytest.raises(LogGapError, match="item was logged without its column parent_id"):
        watcher.read()
    watcher.position = start
    watcher.want(item=["id"])
    assert watcher.changes() == [((1,), (1,)), ((1,), (5,)), ((5,), None)]


@compressed_or_not
@pytest.mark.mysql_only
def test_a_row_larger_than_a_packet(db, watcher, compression):
    db.run("CREATE TABLE big (data LONGBLOB, id INT PRIMARY KEY); CREATE TABLE noise (data BLOB)")
    db.fill("noise", 3000, "RANDOM_BYTES(1024)")
    watcher.mark()
    watcher.want(big=["id"])
    # The compressor does not look back as far as the noise repeats.
    db.run(f"""SET binlog_transaction_compression = {compression}, group_concat_max_len = 1 << 30;
        INSERT INTO big SELECT REPEAT(GROUP_CONCAT(data), 6), 1 FROM noise; INSERT INTO big VALUES ('', 2)""")
    assert watcher.log.bytes_between(watcher.position, watcher.log.end()) > 1 << 24
    assert watcher.changes() == [(None, (1,)), (None, (2,))]


@pytest.mark.parametrize(
    "begin, commit",
    [
        ("BEGIN", "COMMIT"),
        pytest.param(
            "SET binlog_transaction_compression = ON; BEGIN", "COMMIT", marks=pytest.mark.mysql_only
        ),
        ("XA START 'x'", "XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'"),
    ],
    ids=["plain", "compressed", "xa"],
)
def test_a_large_transaction_is_never_held_whole(db, watcher, begin, commit):
    db.run("CREATE TABLE wide (id INT PRIMARY KEY, text TEXT)")
    watcher.mark()
    watcher.want(wide=["id"])
    db.run(begin)
    db.fill("wide", 2000, "n, REPEAT('x', 4000)")
    db.run(commit)
    total = 0
    tracemalloc.start()
    try:
        for item in watcher.log.read(watcher.position, watcher.log.end(), watcher.wanted):
            total += sum(id for _, (id,) in pairs([item]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == sum(range(2001))
    assert peak < 2_000_000
