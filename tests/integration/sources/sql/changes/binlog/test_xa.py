"""XA logs rows at PREPARE, when no SELECT sees them yet."""

import pytest

from rowferry.sources.sql.changes.binlog import xa
from rowferry.sources.sql.changes.binlog.log import LogGapError
from tests.integration.sources.sql.changes.binlog.test_histories import purge
from tests.integration.sources.sql.changes.binlog.watcher import insert, inserted


def prepare(db, xid, id):
    db.run(f"XA START '{xid}'; INSERT INTO item VALUES ({id}, {id}, 0); XA END '{xid}'; XA PREPARE '{xid}'")
    db.detach_xa()


@pytest.mark.parametrize("gtids", [False, True])
@pytest.mark.parametrize("is_new_process", [False, True])
def test_rows_come_with_their_commit(db, server, watcher, is_new_process):
    db.run(f"/*!80020 SET binlog_transaction_compression = {int(is_new_process)} */")
    prepare(db, "a", 1)
    server.run("FLUSH BINARY LOGS")
    prepare(db, "b", 2)
    prepare(db, "c", 3)
    insert(db, 4)
    assert watcher.changes() == inserted(4)
    if is_new_process:
        watcher.forget()
    db.run("XA COMMIT 'c'; XA ROLLBACK 'b'; XA COMMIT 'a'")
    assert watcher.changes() == inserted(3, 1)


def test_one_phase_and_an_id_that_is_used_again(db, watcher):
    db.run("XA START 'a'; INSERT INTO item VALUES (1, 1, 0); XA END 'a'; XA COMMIT 'a' ONE PHASE")
    prepare(db, "a", 2)
    db.run("XA ROLLBACK 'a'")
    prepare(db, "a", 3)
    middle = watcher.log.end()
    db.run("XA COMMIT 'a'")
    prepare(db, "a", 4)
    db.run("XA COMMIT 'a'")
    assert watcher.changes() == inserted(1, 3, 4)
    watcher.position = middle
    assert watcher.changes() == inserted(3, 4)


def test_more_prepared_transactions_than_are_held(db, watcher, monkeypatch):
    monkeypatch.setattr(xa, "HELD_TRANSACTIONS", 1)
    for id in range(3):
        prepare(db, id, id)
    db.run("XA COMMIT '2'; XA COMMIT '0'; XA COMMIT '1'")
    assert watcher.changes() == inserted(2, 0, 1)


def test_a_commit_whose_rows_were_purged(db, server, watch):
    prepare(db, "a", 1)
    purge(server)
    watcher = watch(db)
    watcher.mark()
    db.run("XA COMMIT 'a'")
    with pytest.raises(LogGapError, match="XA transaction was committed whose rows are no longer found"):
        watcher.read()
