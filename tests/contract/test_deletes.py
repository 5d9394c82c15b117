"""What every table, topic and HBase table does with `deletes`."""

import pytest

from rowferry.errors import PermanentError
from rowferry.inspect.explain import explain
from tests.contract.kits import hbase, kafka, table
from tests.support.ferry import Ferry
from tests.support.following import Following
from tests.support.released import BEFORE_DELETES, Release
from tests.support.stored_job import delete_orphans, run_as_built

KITS = [
    pytest.param(table.TARGETS["mysql-table"], id="mysql"),
    pytest.param(table.TARGETS["postgres-table"], id="postgres"),
    pytest.param(kafka.TARGETS["kafka"], id="kafka", marks=pytest.mark.slow),
    pytest.param(hbase.TARGETS["hbase"], id="hbase", marks=pytest.mark.slow),
]
LOGGED = {"table": "t", "columns": ["id", "name"], "binlog": True}
GAP = "RENAME TABLE t TO away, away TO t"


class Shop:
    def __init__(self, db, name, folder, target, outlet, read):
        self.db, self._read = db, read
        self.job = lambda suffix="": Ferry(name + suffix, folder, db.connection, outlet, target)

    def held(self):
        return {int(row["id"]): row.get("name") for row in self._read()}

    def rows(self, where="TRUE"):
        return dict(self.db.run(f"SELECT id, name FROM t WHERE {where}"))

    def load_as_another(self, *ids):
        """As an earlier loader, which keeps no record."""
        self.db.run("DROP TABLE IF EXISTS theirs; CREATE TABLE theirs (id BIGINT PRIMARY KEY, name TEXT)")
        self.db.run(f"INSERT INTO theirs VALUES {', '.join(f'({id}, 0)' for id in ids)}")
        self.job("_loader").define("theirs").run()
        return dict.fromkeys(ids, "0")


@pytest.fixture(params=KITS)
def shop(request, db, name, tmp_path):
    db.run("CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, name TEXT, region CHAR(2) DEFAULT 'eu')")
    db.fill("t (id, name)", 6, "n, 'a'")
    with request.param(name, tmp_path) as opened:
        yield Shop(db, name, tmp_path, *opened)


def test_no_gap_truncate_or_rebuild_loses_a_deletion(shop, db):
    job = shop.job().define(LOGGED)
    job.run()
    for change, asked, mode in [
        ("DELETE FROM t WHERE id = 1", "auto", "sync"),
        (f"DELETE FROM t WHERE id = 2; {GAP}", "auto", "reconcile"),
        ("DELETE FROM t WHERE id = 3", "rebuild", "rebuild"),
        ("TRUNCATE t; INSERT INTO t (id, name) VALUES (4, 'a'), (5, 'b')", "auto", "reconcile"),
    ]:
        db.run(change)
        outcome = job.run(asked)
        assert (outcome.mode, outcome.total.deleted, shop.held()) == (mode, 1, shop.rows())
    assert (outcome.total.written, outcome.total.unchanged) == (1, 1)
    assert (job.status().documents, job.status().problems) == (2, [])


@pytest.mark.slow
def test_the_stored_job_delivers_after_an_edit_and_deletes_after_a_dropped_column(shop, db):
    theirs = shop.load_as_another(9)
    job = shop.job().define(LOGGED)
    job.run()
    job.define(LOGGED | {"columns": ["id"], "where": "id > 3"})
    db.run("UPDATE t SET name = 'b' WHERE id = 1")
    assert run_as_built(job, "sync").total.written == 1
    assert shop.held() == shop.rows() | theirs
    rest = shop.rows("id != 2")
    db.run("ALTER TABLE t DROP name; DELETE FROM t WHERE id = 2")
    assert delete_orphans(job, ["1", "2", "9"]) == ["2"]
    assert shop.held() == rest | theirs


def test_an_audit_finds_what_a_reconcile_mends(shop, db):
    job = shop.job().define(LOGGED)
    job.run()
    db.run("""SET sql_log_bin = 0; DELETE FROM t WHERE id = 1; UPDATE t SET name = 'b' WHERE id = 2;
        INSERT INTO t (id, name) VALUES (7, 'new'); SET sql_log_bin = 1""")
    before = shop.held()
    with pytest.raises(PermanentError, match=r"1 missing \(such as 7\); 1 stale \(such as 2\); 1 extra"):
        job.run("audit")
    with job.open() as ctx:
        assert [explain(ctx, id).finding for id in "237"] == ["different", "equal", "missing"]
    assert shop.held() == before
    assert job.run(from_key=1, to_key=1).total.deleted == 1
    assert (job.run("reconcile").total.written, shop.held()) == (2, shop.rows())
    audit = job.run("audit").total
    is_read_back = job.job["target"]["type"] != "kafka"
    assert (audit.unchanged, audit.not_compared.get("name")) == (6, None if is_read_back else 6)
    assert job.run(keys=[3, 4]).total.written == 2


def test_jobs_that_share_a_target_delete_only_their_own(shop, db):
    db.run("UPDATE t SET region = 'us' WHERE id > 3")
    eu, us = (shop.job(region).define(LOGGED | {"where": f"region = '{region}'"}) for region in ("eu", "us"))
    eu.run(), us.run()
    db.run("UPDATE t SET name = 'b' WHERE id > 3; UPDATE t SET region = 'us' WHERE id = 1")
    us.run()
    for conf in ({}, {"mode": "reconcile"}, {"take_over": True}):
        assert (eu.run(**conf).total.deleted, shop.held()) == (0, shop.rows())
    db.run("DELETE FROM t WHERE id IN (1, 2)")
    assert (eu.run().total.deleted, us.run().total.deleted, shop.held()) == (1, 1, shop.rows())


@pytest.mark.slow_on_postgres
def test_a_job_without_deletes_removes_nothing_and_keeps_what_it_wrote_last(shop, db):
    mirror, archive = shop.job().define(LOGGED), shop.job("_archive")
    mirror.run()
    archive.define(LOGGED | {"where": "id < 3"}, {"deletes": False}).run()
    db.run("DELETE FROM t WHERE id < 4")
    assert archive.run().total.deleted == archive.run(keys=[1]).total.deleted == 0
    mirror.run()
    assert sorted(shop.held()) == [1, 2, 4, 5, 6]
    with pytest.raises(PermanentError, match="deletes: true"):
        archive.run("reconcile")


@pytest.mark.slow_on_postgres
def test_an_earlier_loaders_rows_go_only_with_take_over(shop, db):
    theirs = shop.load_as_another(1, 99, -5)
    job = shop.job().define(LOGGED)
    assert job.run().total.leftovers == job.run("audit").total.leftovers == 1
    assert job.run(keys=[99]).total.deleted == job.run().total.deleted == 0
    assert (job.status().leftovers.sample, shop.held()) == (["99"], theirs | shop.rows())
    assert job.run(take_over=True).total.deleted == 1
    assert (job.status().leftovers, shop.held()) == (None, {-5: "0"} | shop.rows())
    shop.load_as_another(99)
    assert job.run("rebuild").total.deleted == 0


@pytest.mark.slow_on_postgres
def test_the_guard_holds_deletions_and_nothing_else(shop, db):
    db.fill("t (id, name)", 294, "n + 6, 'a'")
    job = shop.job().define(LOGGED)
    job.run()
    db.run("DELETE FROM t WHERE id > 100; UPDATE t SET name = 'b' WHERE id = 1")
    for mode in ("sync", "reconcile", "rebuild"):
        with pytest.raises(PermanentError, match="would remove 200 documents, of the 300"):
            job.run(mode)
    assert (len(shop.held()), shop.held()[1]) == (300, "b")
    job.run(allow_shrink=True)
    assert shop.held() == shop.rows()


@pytest.mark.slow_on_postgres
def test_a_child_is_followed_through_a_cascade_and_not_blanked(shop, db):
    db.run("""CREATE TABLE tag (id INT PRIMARY KEY); INSERT INTO tag VALUES (7), (8);
        CREATE TABLE c (t_id INT PRIMARY KEY, tag INT,
            FOREIGN KEY (tag) REFERENCES tag (id) ON DELETE CASCADE)""")
    db.fill("t (id, name)", 294, "n + 6, 'a'")
    db.fill("c", 300, "n, IF(n = 1, 7, 8)")
    child = {"table": "c", "join": {"t_id": "id"}, "one": True, "value": "tag"}
    job = shop.job().define(LOGGED | {"columns": ["id"], "children": {"name": child}})
    job.run()
    db.run("DELETE FROM tag WHERE id = 7")
    outcome = job.run()
    assert (outcome.mode, outcome.total.read, shop.held()[1]) == ("sync", 1, None)
    db.run("TRUNCATE c")
    with pytest.raises(PermanentError, match="would blank that in 299 documents"):
        job.run()
    assert str(shop.held()[2]) == "8"


def reject_the_bad(documents):
    assert all(document["name"] != "bad" for document in documents) or not BROKEN
    return documents


BROKEN = [True]


@pytest.mark.parametrize("deletes", [True, False])
def test_a_reject_stands_and_is_tried_again(shop, db, monkeypatch, deletes):
    job = shop.job().define(
        LOGGED, {"deletes": deletes}, transform=[{"python": f"{__name__}:reject_the_bad"}]
    )
    job.run()
    db.run("UPDATE t SET name = IF(id = 1, 'bad', 'b')")
    for _ in range(2):
        with pytest.raises(PermanentError, match="1 document rejected"):
            job.run()
    assert (list(job.rejects()), job.status().rejects, shop.held()) == (["1"], 1, shop.rows() | {1: "a"})
    monkeypatch.setitem(globals(), "BROKEN", [])
    outcome = job.run()
    assert (outcome.mode, outcome.total.read, job.rejects(), shop.held()) == ("sync", 0, {}, shop.rows())


@pytest.mark.slow_on_postgres
def test_the_follower_reconciles_after_a_gap(shop, db):
    job = shop.job().define(LOGGED, follow=True)
    first = job.run()
    with Following(job) as follower:
        db.run("UPDATE t SET name = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2")
        follower.until(lambda: shop.held() == shop.rows())
        db.run("SET binlog_format = STATEMENT; DELETE FROM t WHERE id = 3; SET binlog_format = ROW")
        follower.until(lambda: shop.held() == shop.rows() and job.status().outcome != first)
    assert (job.status().outcome.mode, job.run().mode) == ("reconcile", "sync")


def test_a_released_job_adopts_its_rows_and_reports_what_it_lost(shop, db, tmp_path):
    job, release = shop.job().define(LOGGED), Release(BEFORE_DELETES, tmp_path / "release")
    release.run(job, "ferry.run()")
    db.run(f"DELETE FROM t WHERE id = 1; {GAP}")
    release.run(job, "ferry.run()")
    assert (1 in shop.held(), job.status().problems) == (True, [])
    with pytest.raises(PermanentError, match="no record of the keys"):
        job.run("audit")
    outcome = job.run()
    assert (outcome.mode, outcome.total.samples["leftovers"]) == ("reconcile", ["1"])
    db.run("DELETE FROM t WHERE id = 2")
    assert (job.run().mode, shop.held()) == ("sync", shop.rows() | {1: "a"})
    job.run(take_over=True)
    assert shop.held() == shop.rows()
