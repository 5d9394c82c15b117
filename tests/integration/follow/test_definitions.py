"""The live generation is followed as it was built, while the job or its tables have moved on."""

import time
from functools import partial

import pytest

from dev.chaos.shop import write_job
from dev.stack.ports import spare_port
from rowferry.errors import PermanentError
from rowferry.follow.code_edits import CodeEdits
from rowferry.follow.job_edits import WatchedJobs
from rowferry.job.include import Include
from tests.support.following import FAMILY, Following, has, is_right
from tests.support.proxy import during

pytestmark = pytest.mark.engines("opensearch")

WIDER = FAMILY | {"columns": ["id", "v", {"twice": "v * 2"}]}


@pytest.fixture
def documents(engine, name):
    return lambda: engine.documents(name)


@pytest.mark.parametrize("target", [{}, pytest.param({"in_place": True}, marks=pytest.mark.slow)])
def test_an_edit_is_followed_through_its_rebuild(db, family, ferry, values, documents, engine, name, target):
    if target:
        engine.call("PUT", f"/{name}")
    ferry.define(FAMILY, target, follow=True).run()
    with Following(ferry, repairs=False) as follower:
        follower.catch_up()
        ferry.define(WIDER, target, follow=True)
        follower.reload()
        follower.until(lambda: follower.causes and follower.heartbeat().outdated)
        rebuild = ferry.start().load()
        db.run("UPDATE p SET v = 1 WHERE id = 1; DELETE FROM p WHERE id = 2")
        follower.until(lambda: values() == {1: 1, 3: 0, 4: 0, 5: 0})
        # In place, the new definition is live from the rebuild's start, which the follower notices later.
        follower.until(lambda: bool(follower.heartbeat().outdated) != bool(target))
        db.run("UPDATE p SET v = 3 WHERE id = 3")
        follower.until(has(values, 3, 3))
        assert ("twice" in documents()["3"]) == bool(target)
        rebuild.verify().publish()
        follower.repairs = True
        follower.until(lambda: documents()["1"].get("twice") == 2 and not follower.heartbeat().outdated)
        follower.catch_up()
    assert is_right(ferry)


def test_a_forbidden_rebuild_stops_nothing(db, job, values, documents):
    job.define(FAMILY, follow=True, auto_rebuild=False).run()
    with Following(job) as follower:
        follower.catch_up()
        db.run("ALTER TABLE p ADD w INT DEFAULT 1 FIRST; UPDATE p SET v = 1 WHERE id = 1; TRUNCATE c")
        follower.until(lambda: values()[1] == 1 and documents()["1"]["kids"] == [])
        follower.catch_up()
        health = job.status().health
        assert (health.follower, "auto_rebuild is off" in health.reason) == ("waiting", True)
    assert (follower.causes, "w" in documents()["1"]) == ([], False)


def test_a_rollback_to_another_definition_is_caught_up_and_not_undone(db, job, values, documents):
    first = job.run()
    job.define(WIDER, follow=True).run()
    with Following(job) as follower:
        db.run("DELETE FROM p WHERE id = 2")
        follower.until(lambda: 2 not in values())
        job.run("rollback")
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(lambda: values() == {1: 1, 3: 0, 4: 0, 5: 0})
        follower.until(lambda: "This definition was rolled back" in (follower.heartbeat().outdated or ""))
    assert (follower.causes, job.live().name, "twice" in documents()["1"]) == ([], first.generation, False)


def test_deletions_arrive_when_the_documents_can_no_longer_be_built(db, job, values):
    job.define(FAMILY, follow=True, auto_rebuild=False).run()
    db.run("DELETE FROM p WHERE id = 2; ALTER TABLE p DROP v")
    with Following(job) as follower:
        follower.until(lambda: 2 not in values())
        db.run("DELETE FROM p WHERE id = 3; INSERT INTO p VALUES (9)")
        follower.until(lambda: 3 not in values())
        health = job.status().health
        assert ("Only deletions arrive" in health.reason, health.is_healthy) == (True, False)
    assert values() == {1: 0, 4: 0, 5: 0}


@pytest.mark.parametrize("is_unreadable", [True, False])
def test_a_broken_job_leaves_the_live_generation_followed(db, job, values, is_unreadable):
    job.run()
    with Following(job) as follower:
        follower.catch_up()
        job.define(FAMILY | {"columns": ["id", "typo"]}, follow=True)
        follower.reload()
        if is_unreadable:
            follower.jobs()[job.name] = PermanentError("Line 3 has a typo.")
        follower.until(lambda: "typo" in (follower.heartbeat().outdated or ""))
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(has(values, 1, 1))
    assert follower.causes == []


def test_a_follower_that_starts_on_a_broken_file_follows_the_live_generation(db, job, values):
    job.run()
    # The step is not the generation's, so it must not run.
    write_job(job.folder, job.name, job.job | {"typo": 1, "transform": [{"drop": ["v"]}]})
    follower = Following(job)
    watched = WatchedJobs(Include(job.folder), job.connections, CodeEdits(time.time()), names=[job.name])
    follower.jobs().update(watched.latest)
    with follower:
        follower.until(lambda: "typo" in (follower.heartbeat().outdated or ""))
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(has(values, 1, 1))
    assert follower.causes == []


def test_what_was_followed_during_a_rebuild_is_there_at_its_swap(db, job, values, proxy, engine):
    job.run()
    job.define(WIDER, follow=True)
    at_the_swap = []
    with Following(job, repairs=False) as follower:
        rebuild = job.start().load().verify()
        db.run("UPDATE p SET v = 1 WHERE id = 1; DELETE FROM p WHERE id = 2")
        follower.until(lambda: 2 not in values() and follower.heartbeat().outdated)
        documents = partial(engine.documents, rebuild.plan.generation)
        proxy.rule = during(lambda request: request.is_swap, lambda: at_the_swap.append(documents()))
        rebuild.publish()
    assert {id: each["twice"] for id, each in at_the_swap[0].items()} == {"1": 2, "3": 0, "4": 0, "5": 0}


def test_a_function_that_a_run_finds_redefined_is_followed_from_then_on(db, family, ferry, values):
    function = "CREATE FUNCTION f(n INT) RETURNS INT DETERMINISTIC RETURN n + {}"
    db.run(function.format(1))
    ferry.define({"table": "p", "binlog": True, "columns": ["id", {"v": "f(id)"}]}, follow=True).run()
    with Following(ferry) as follower:
        follower.catch_up()
        db.run("DROP FUNCTION f")
        db.run(function.format(2))
        assert ferry.run().mode == "reconcile"
        follower.until(lambda: ferry.run().mode == "sync")
    assert (values()[1], ferry.run().mode) == (3, "sync")


def test_a_wrong_watch_leaves_the_live_generation_followed(db, job, values):
    job.run()
    job.define(FAMILY | {"watch": {"nowhere": "id"}}, follow=True)
    with Following(job) as follower:
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(lambda: values()[1] == 1 and "nowhere" in (follower.heartbeat().outdated or ""))


def test_a_gap_is_closed_while_the_rebuild_keeps_failing(db, job, documents):
    job.run()
    job.define(WIDER, {"fields": {"twice": "point"}}, follow=True)
    db.run("TRUNCATE c")
    with Following(job) as follower:
        follower.until(lambda: documents()["1"]["kids"] == [] and not follower.heartbeat().gap)
        assert "The last run failed" in " ".join(job.status().health.faults)


def test_an_edit_that_names_a_server_which_is_down_blocks_the_job_until_it_is_mended(db, job, values):
    job.run()
    job.connections.fields["elsewhere"] = db.connection | {"port": spare_port()}
    with Following(job) as follower:
        follower.catch_up()
        job.define(FAMILY | {"conn_id": "elsewhere"}, follow=True)
        follower.reload()
        follower.until(lambda: "elsewhere" in (follower.heartbeat().blocked or ""))
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        job.define(FAMILY, follow=True)
        follower.reload()
        follower.until(has(values, 1, 1))


def test_a_targets_new_address_is_taken_up(db, job, values, proxy, engine):
    job.run()
    with Following(job) as follower:
        follower.catch_up()
        proxy.rule = lambda request: (503, b"{}")
        job.connections.fields["target"] = engine.connection
        follower.reload()
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(has(values, 1, 1))
