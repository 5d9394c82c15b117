"""The follower: what it delivers, and how it gets along with other runs."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from rowferry.errors import PermanentError
from rowferry.follow import applier
from tests.support.following import FAMILY, KIDS, Following, has, is_right
from tests.support.proxy import during

opensearch = pytest.mark.engines("opensearch")


def test_changes_show_in_searches_and_the_position_is_kept(db, job, values, engine, name):
    job.run()
    with Following(job) as follower:
        db.run("UPDATE p SET v = 1 WHERE id = 1; DELETE FROM p WHERE id = 2; INSERT INTO c VALUES (8, 3)")
        follower.until(lambda: engine.documents(name)["3"].get("kids") == [8])
        follower.until(lambda: values() == {1: 1, 3: 0, 4: 0, 5: 0})
    status = job.status()
    assert (status.health.follower, status.problems, follower.causes) == ("stopped", [], [])
    outcome = job.run()
    assert (outcome.mode, outcome.total.read) == ("sync", 0)


@opensearch
def test_an_idle_follower_writes_nothing(db, job, proxy):
    job.run()
    db.run("CREATE TABLE other (id INT)")
    with Following(job) as follower:
        follower.catch_up()
        written = []
        proxy.rule = lambda request: (
            request.method != "GET" and written.append(request.path),
            request.forward(),
        )[1]
        db.run("INSERT INTO other VALUES (1)")
        follower.catch_up()
        # The heartbeat lies in the mapping.
        assert {path.rpartition("/")[2] for path in written} == {"_mapping"}


@pytest.mark.slow_on_solr
def test_it_waits_for_the_first_rebuild_and_moves_with_the_alias(db, job, values, proxy, monkeypatch):
    looks, choose = [], applier.choose
    monkeypatch.setattr(applier, "MAX_ATTACH_INTERVAL", 0.2)
    monkeypatch.setattr(applier, "choose", lambda *args, **more: (choose(*args, **more), looks.append(1))[0])

    def let_it_look():
        looks.clear()
        follower.until(lambda: looks)

    with Following(job) as follower:
        let_it_look()
        proxy.rule = during(lambda request: request.is_swap, let_it_look)
        first = job.run()
        assert proxy.rule.has_struck()
        rebuild = job.start("rebuild").load()
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(has(values, 1, 1))
        rebuild.verify().publish()
        db.run("UPDATE p SET v = 2 WHERE id = 2")
        follower.until(lambda: values() == {1: 1, 2: 2, 3: 0, 4: 0, 5: 0})
        assert job.run("rollback").generation == first.generation
        follower.until(has(values, 2, 2))
    assert follower.causes == []
    assert is_right(job)


@opensearch
@pytest.mark.quick_in_memory
def test_a_reconcile_beside_it_keeps_its_progress(db, job, values):
    job.run()
    with Following(job) as follower:
        reconcile = job.start("reconcile").load()
        db.run("UPDATE p SET v = 1 WHERE id = 1; DELETE FROM p WHERE id = 2")
        follower.until(lambda: 2 not in values())
    reconcile.verify().publish()
    assert job.status().reconciled_at == reconcile.plan.started_at
    assert job.run().total.read == 0


@opensearch
@pytest.mark.quick_in_memory
def test_it_asks_for_a_reconcile_and_goes_on_meanwhile(db, job, values, engine, name):
    job.run()
    with Following(job, repairs=False) as follower:
        db.run("TRUNCATE c")
        follower.until(lambda: follower.causes and follower.heartbeat().gap)
        db.run("UPDATE p SET v = 2 WHERE id = 2")
        follower.until(has(values, 2, 2))
        assert "was truncated" in job.status().follower.gap
        assert (engine.documents(name)["1"]["kids"], len({*follower.causes})) == ([7], 1)
        follower.repairs = True
        follower.until(lambda: engine.documents(name)["1"]["kids"] == [] and not follower.heartbeat().gap)
        db.run("UPDATE p SET v = 3 WHERE id = 3")
        follower.until(has(values, 3, 3))
    assert (job.status().outcome.mode, job.status().follower.gap) == ("reconcile", None)


@opensearch
def test_a_new_column_gets_its_rebuild(db, job, engine, name):
    job.run()
    with Following(job) as follower:
        db.run("ALTER TABLE p ADD w INT DEFAULT 1")
        follower.until(lambda: engine.documents(name)["1"].get("w") == 1)
        db.run("UPDATE p SET w = 2")
        follower.until(lambda: engine.documents(name)["1"]["w"] == 2)


@opensearch
def test_a_deleted_index_is_brought_back(db, job, values, engine):
    job.run()
    second = job.run("rebuild")
    with Following(job) as follower:
        engine.call("DELETE", f"/{second.generation}")
        db.run("UPDATE p SET v = 1 WHERE id = 1")

        def is_back():
            with contextlib.suppress(AssertionError):
                return values()[1] == 1

        follower.until(is_back)


@pytest.mark.slow_on_solr
@pytest.mark.quick_in_memory
def test_a_mass_delete_that_trickles_meets_the_guard(db, job, values):
    db.run("DELETE FROM p")
    db.fill("p", 400, "n, 0")
    job.run()
    for left in (320, 240):
        with Following(job) as follower:
            db.run(f"DELETE FROM p WHERE id > {left}")
            follower.until(lambda left=left: len(values()) == left)
    db.run("DELETE FROM p WHERE id > 160; UPDATE p SET v = 1 WHERE id = 1")
    with Following(job) as follower:
        follower.until(lambda: follower.heartbeat().held)
        db.run("DELETE FROM p WHERE id = 2; UPDATE p SET v = 3 WHERE id = 3")
        follower.until(has(values, 3, 3))
        health = job.status().health
        assert (health.follower, health.holds_deletions, health.is_healthy) == ("waiting", True, False)
        assert re.search("remove 8[01] documents, of the 400", health.reason)
        with pytest.raises(PermanentError, match="81 extra"):
            job.run("audit")
        with pytest.raises(PermanentError, match="160 are gone already"):
            job.run()
        assert (len(values()), values()[1]) == (240, 1)
        assert job.run(allow_shrink=True).total.deleted == 81
        follower.until(lambda: not follower.heartbeat().held)
        db.run("DELETE FROM p WHERE id = 4")
        follower.until(lambda: len(values()) == 158)
    assert is_right(job) and job.status().health.is_healthy


@opensearch
@pytest.mark.quick_in_memory
def test_held_deletions_end_when_their_rows_are_back(db, job, values):
    db.run("DELETE FROM p")
    db.fill("p", 300, "n, 0")
    job.run()
    with Following(job) as follower:
        db.run("DELETE FROM p")
        follower.until(lambda: follower.heartbeat().held)
        db.fill("p", 290, "n, 1")
        follower.until(lambda: not follower.heartbeat().held and values() == dict.fromkeys(range(1, 291), 1))


@opensearch
def test_a_heartbeat_on_its_way_does_not_undo_allow_shrink(db, job, other, values, proxy):
    db.run("DELETE FROM p")
    db.fill("p", 300, "n, 0")
    job.run()

    def shrink():
        runs.append(pool.submit(other.run, allow_shrink=True))
        follower.until(lambda: other.live().position.documents == 50)

    runs = []
    with Following(job) as follower, ThreadPoolExecutor() as pool:
        db.run("DELETE FROM p WHERE id > 50")
        follower.until(lambda: follower.heartbeat().held)
        proxy.rule = during(lambda request: request.method == "PUT" and "_mapping" in request.path, shrink)
        follower.until(lambda: runs and runs[0].result())
        db.run("DELETE FROM p WHERE id = 1")
        follower.until(lambda: len(values()) == 49, seconds=30)
    assert job.status().outcome.mode == "sync"


@opensearch
@pytest.mark.slow
def test_a_heartbeat_on_its_way_does_not_undo_a_reconcile(job, other, proxy):
    job.run()
    before, runs = other.live().position.reconciled_at, []

    def reconcile():
        runs.append(pool.submit(other.run, "reconcile"))
        follower.until(lambda: other.live().position.reconciled_at > before)

    with Following(job) as follower, ThreadPoolExecutor() as pool:
        follower.catch_up()
        proxy.rule = during(lambda request: request.method == "PUT" and "_mapping" in request.path, reconcile)
        follower.until(lambda: runs and runs[0].result())
    assert job.status().reconciled_at > before


@opensearch
def test_a_bad_row_is_a_reject_and_stops_nothing(db, family, ferry, values):
    db.run("ALTER TABLE p ADD n VARCHAR(9)")
    ferry.define(FAMILY, {"fields": {"n": "long"}}, follow=True).run()
    with Following(ferry) as follower:
        db.run("UPDATE p SET n = 'many' WHERE id = 1; UPDATE p SET v = 2 WHERE id = 2")
        follower.until(lambda: has(values, 2, 2)() and ferry.rejects())
        assert list(ferry.rejects()) == ["1"]
        db.run("UPDATE p SET n = '3' WHERE id = 1")
        follower.until(lambda: not ferry.rejects())


@opensearch
@pytest.mark.quick_in_memory
def test_a_second_row_for_one_child_is_a_reject_too(db, family, ferry, values):
    ferry.define(FAMILY | {"children": {"kid": KIDS["kids"] | {"one": True}}}, follow=True).run()
    with Following(ferry) as follower:
        db.run("INSERT INTO c VALUES (8, 1); UPDATE p SET v = 2")
        follower.until(lambda: values() == {1: 0, 2: 2, 3: 2, 4: 2, 5: 2} and ferry.rejects())
        assert "more than one row has p_id = '1'" in ferry.rejects()["1"]
        db.run("DELETE FROM c WHERE id = 7")
        follower.until(has(values, 1, 2))


@opensearch
@pytest.mark.quick_in_memory
def test_a_duration_polls_a_source_without_the_log(db, family, ferry, values):
    db.run("ALTER TABLE p ADD at TIMESTAMP DEFAULT '2020-01-01' ON UPDATE NOW()")
    ferry.define({"table": "p", "updated_at": "at"}, follow="1s").run()
    with Following(ferry) as follower:
        for value in (1, 2):
            db.run(f"UPDATE p SET v = {value} WHERE id = 1")
            follower.until(has(values, 1, value))
    assert ferry.status().watermark > ferry.status().reconciled_at


@opensearch
@pytest.mark.quick_in_memory
def test_a_job_that_cannot_sync_is_refused(family, ferry):
    with Following(ferry.define("p", follow="1s")) as follower:
        assert "Set `binlog`, `wal`, `updated_at` or `changed`" in str(follower.failure())
    with pytest.raises(PermanentError, match="needs `binlog: true`"):
        ferry.define("p", follow=True).run()
