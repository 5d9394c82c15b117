"""A change to a step's code leads to one reconcile, and no position claims code that did not build it."""

import sys

import pytest
from msgspec.structs import replace

from rowferry.errors import PermanentError
from tests.support.following import Following

pytestmark = pytest.mark.engines("opensearch")
LOGGED = {"table": "t", "binlog": True}
STEP = "import {0}_tax as tax\ndef gross(docs):\n    return [d | {{'n': d['n'] + tax.RATE}} for d in docs]\n"


@pytest.fixture
def deploy(ferry, name, monkeypatch):
    """Write a rate. Unless the process `stays`, what follows runs as in a new one."""

    def deploy(rate, *, stays=False):
        ferry.write(f"{name}_tax.py", f"RATE = {rate}\n")
        for module in () if stays else (name, f"{name}_tax"):
            sys.modules.pop(module, None)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    ferry.write(f"{name}.py", STEP.format(name))
    deploy(19)
    return deploy


@pytest.fixture
def job(db, ferry, name, deploy):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 100), (2, 200)")
    ferry.define(LOGGED, transform=[{"python": f"{name}:gross"}], splits=2).run()
    return ferry


@pytest.fixture
def values(engine, name):
    return lambda: sorted(document["n"] for document in engine.documents(name).values())


def forget_code(job):
    with job.open() as ctx:
        live = ctx.target.live()
        ctx.target.store_position(live.name, replace(live.position, code={}))


def test_new_code_reaches_every_document_once(job, deploy, values, name):
    deploy("19  # percent")
    assert job.status().new_code is None
    deploy(7)
    job.run(keys=[1])
    assert job.status().new_code == f"the Python code in {name}_tax.py has changed"
    assert (job.run().mode, values()) == ("reconcile", [107, 207])
    after = job.run()
    assert (after.mode, after.total.read, job.status().new_code) == ("sync", 0, None)


@pytest.mark.slow
def test_code_that_is_undone_leaves_no_document_behind(job, deploy, values):
    deploy(7)
    job.start().load()
    deploy(19)
    assert (job.run().mode, values()) == ("reconcile", [119, 219])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["reconcile", "rebuild"])
def test_a_run_claims_no_code_that_a_split_did_not_run(job, deploy, values, mode):
    run = job.start(mode)
    deploy(7)
    run.load()
    deploy(19)
    run.verify().publish()
    assert (job.run().mode, values()) == ("reconcile", [119, 219])


@pytest.mark.slow
def test_a_sync_with_old_code_does_not_spoil_a_reconcile_unnoticed(db, job, deploy, values):
    db.run("UPDATE t SET n = 300 WHERE id = 2")
    sync = job.start()
    deploy(7)
    reconcile = job.start().load().verify()
    deploy(19)
    sync.finish()
    deploy(7)
    reconcile.publish()
    assert (job.run().mode, values(), job.run().mode) == ("reconcile", [107, 307], "sync")


@pytest.mark.slow
def test_a_generation_of_older_code_gets_the_new_by_a_rollback(job, deploy, values):
    deploy(7)
    job.run("rebuild")
    job.run("rollback")
    assert (values(), job.run().mode) == ([107, 207], "sync")


@pytest.mark.slow
def test_a_position_without_code_costs_one_reconcile(job):
    forget_code(job)
    assert [job.run().mode, job.run().mode] == ["reconcile", "sync"]


@pytest.mark.slow
def test_a_target_that_cannot_reconcile_is_rebuilt_but_not_for_unknown_code(db, job, deploy, name):
    job.connections.fields["target"] = db.connection
    job.job["target"] = {"conn_id": "target", "type": "table", "name": "copy", "deletes": False}
    db.run("CREATE TABLE copy (id INT PRIMARY KEY, n INT)")
    job.run()
    forget_code(job)
    assert job.run().mode == "sync"
    deploy(7)
    with pytest.raises(PermanentError, match=f"{name}_tax.py has changed"):
        job.run("sync")
    assert [job.run().mode, job.run().mode] == ["rebuild", "sync"]


def test_the_follower_asks_for_one_reconcile_and_delivers_meanwhile(db, job, deploy, values, name):
    deploy(7)
    with Following(job, repairs=False) as follower:
        db.run("UPDATE t SET n = 300 WHERE id = 2")
        follower.until(lambda: values() == [119, 307] and follower.causes)
        assert f"{name}_tax.py" in follower.heartbeat().gap
        job.run()
        follower.catch_up()
    assert (values(), len({*follower.causes}), job.run().mode) == ([107, 307], 1, "sync")


@pytest.mark.slow
def test_a_follower_with_old_code_stops_writing_once_a_run_has_new_code(db, job, deploy, values, name):
    with Following(job) as follower:
        follower.catch_up()
        deploy(7, stays=True)
        with job.open() as ctx:
            # As a run in another process would.
            new = ctx.step_code(on_disk=True)

        def is_refused():
            with job.open() as ctx:
                live = ctx.target.live()
                if live.position.code != new:
                    ctx.target.store_position(live.name, replace(live.position, code=new))
            return "older Python code" in (follower.heartbeat().blocked or "")

        follower.until(is_refused)
        db.run("UPDATE t SET n = 300 WHERE id = 2")
        reports = len(follower.reports)
        follower.until(lambda: len(follower.reports) > reports)
    assert (values(), follower.causes, job.live().position.code) == ([119, 219], [], new)
