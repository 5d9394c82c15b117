"""A commit reaches the log before a SELECT can see it. `end` waits until one can."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog.log import Committed
from rowferry.sources.sql.changes.binlog.protocol.client import BinlogClient
from rowferry.sources.sql.changes.binlog.visibility import end, mysql
from tests.integration.sources.sql.changes.binlog.watcher import insert, inserted, pairs
from tests.support.replication import wait_until

pytestmark = pytest.mark.parametrize("gtids", [False, True])

PLAIN = "INSERT INTO item VALUES ({id}, {id}, 0)"
XA = f"XA START '{{id}}'; {PLAIN}; XA END '{{id}}'; XA PREPARE '{{id}}'"


@contextlib.contextmanager
def stalled(server, statement):
    """The statement's commit is in the log, and waits for a semi-synchronous replica that never comes."""
    role = "master" if server.is_mariadb or server.run("SELECT @@version LIKE '5.7%'") == [(1,)] else "source"
    plugin = f"rpl_semi_sync_{role}"
    if not server.run(f"SHOW VARIABLES LIKE '{plugin}_enabled'"):
        server.run(f"SET sql_log_bin = 0; INSTALL PLUGIN {plugin} SONAME 'semisync_{role}.so'")
    server.set(**{f"{plugin}_timeout": 600_000, f"{plugin}_wait_point": "AFTER_SYNC", f"{plugin}_enabled": 1})
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(server.run, statement)
        try:
            wait_until(lambda: "semi-sync ACK" in str(server.run("SHOW PROCESSLIST")))
            yield
        finally:
            server.set(**{f"{plugin}_enabled": 0})
        writer.result()


@contextlib.contextmanager
def writing(db, writers, script):
    done, ids = threading.Event(), itertools.count()

    def write():
        with contextlib.closing(db.connect()) as session:
            while not done.is_set():
                with session.cursor() as cursor:
                    cursor.execute(script.format(id=next(ids)))

    with ThreadPoolExecutor(writers) as pool:
        running = [pool.submit(write) for _ in range(writers)]
        try:
            yield
        finally:
            done.set()
        for writer in running:
            writer.result()


@pytest.mark.parametrize("is_xa", [False, True])
def test_no_end_is_given_while_a_logged_commit_cannot_be_seen(db, server, watcher, monkeypatch, is_xa):
    if is_xa:
        db.run(XA.format(id=1))
        db.detach_xa()
    with stalled(server, "XA COMMIT '1'" if is_xa else f"INSERT INTO {db.name}.item VALUES (1, 1, 0)"):
        assert db.run("SELECT * FROM item") == []
        with monkeypatch.context() as patch, pytest.raises(TransientError, match="semi-synchronous replica"):
            patch.setattr(end, "WAIT_SECONDS", 0.1)
            patch.setattr(mysql, "OWNED_SECONDS", 0.02)
            watcher.log.end()
    assert watcher.changes() == inserted(1)


@pytest.mark.parametrize("script", [PLAIN, f"{XA}; XA COMMIT '{{id}}'"], ids=["plain", "xa"])
def test_on_a_server_that_always_has_a_commit_under_way(db, server, watcher, gtids, script):
    # Each group of commits waits between the log and the tables, while the next group gathers.
    delay = {"binlog_commit_wait_count": 99, "binlog_commit_wait_usec": 3000}
    server.set(sync_binlog=1, **delay if server.is_mariadb else {"binlog_group_commit_sync_delay": 3000})
    seen, ends = [], []
    with writing(db, 6, script):
        while len(ends) < 40:
            position = watcher.log.end()
            visible = {id for (id,) in db.run("SELECT id FROM item")}
            items = watcher.read(position)
            ids = [after[0] for _, after in pairs(items)]
            assert visible >= set(ids)
            seen += ids
            ends += [position] * bool(ids)
    seen += [after[0] for _, after in watcher.changes()]
    assert sorted(seen) == [id for (id,) in db.run("SELECT id FROM item ORDER BY id")]
    for position in ends if server.is_mariadb else ():
        assert db.run("SELECT BINLOG_GTID_POS(%s, %s)", position.file_offset) == [
            (position.gtids.replace(":1-", "-"),)
        ]
    for position in ends[::8] if gtids and not server.is_mariadb else ():
        logged = [
            row[5].split("'")[1]
            for row in db.run("SHOW BINLOG EVENTS")
            if row[2] == "Gtid" and row[1] < position.offset
        ]
        assert db.run(
            "SELECT GTID_SUBTRACT(%s, '') = GTID_SUBTRACT(%s, '')", (position.gtids, ",".join(logged))
        ) == [(1,)]


def test_a_listing_that_meets_half_an_event_is_repeated(db, watcher, monkeypatch):
    start = watcher.log.end().file_offset
    insert(db, 1)
    server = watcher.log.server
    whole, rows, offsets = server.list_events(start, 99), BinlogClient.rows, [start.offset + 1]

    def once_inside_an_event(link, statement, values):
        return rows(link, statement, (start.file, offsets.pop(), 99) if offsets else values)

    monkeypatch.setattr(BinlogClient, "rows", once_inside_an_event)
    assert server.list_events(start, 99) == whole != offsets == []


def test_an_idle_server_is_asked_one_question(db, watcher):
    insert(db, 1)
    watcher.read()

    def questions():
        return int(db.run("SHOW GLOBAL STATUS LIKE 'Questions'")[0][1])

    watcher.read()
    before = questions()
    assert all(isinstance(item, Committed) for _ in range(10) for item in watcher.read())
    assert questions() - before == 10 + 1


@pytest.mark.mysql_only
def test_an_open_transaction_does_not_hold_up_the_end(db, server, watcher, gtids, monkeypatch):
    monkeypatch.setattr(mysql, "OWNED_SECONDS", 0.02)
    with contextlib.closing(db.connect()) as other:
        # As a replica's applier does, it owns its GTID from the start.
        if gtids:
            other.query("SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1'")
        other.query("BEGIN")
        other.query(PLAIN.format(id=1))
        insert(db, 2)
        assert watcher.changes() == inserted(2)
        watcher.forget()
        assert watcher.log.end() == watcher.position
        other.commit()
    assert watcher.changes() == inserted(1)
