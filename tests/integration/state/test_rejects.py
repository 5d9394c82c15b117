"""Rejects stand until they are delivered, and hold back nothing else."""

import pytest

from rowferry.core import reject_limits
from rowferry.errors import PermanentError
from rowferry.state.store import VariableStore
from tests.support import existing
from tests.support.following import Following

pytestmark = pytest.mark.engines("opensearch")
LOGGED, NUMBERS = {"table": "t", "binlog": True}, {"fields": {"n": "long"}}
CALLS = []


@pytest.fixture(autouse=True)
def rows(db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n VARCHAR(9))")
    db.fill("t", 400, "n, n")


def test_a_reject_does_not_hold_the_position(db, ferry):
    ferry.define(LOGGED, NUMBERS).run()
    db.run("UPDATE t SET n = 'many' WHERE id = 1; ALTER TABLE t MODIFY id INT")
    for conf in ({}, {}, {"keys": [2]}):
        with pytest.raises(PermanentError, match="1 document rejected"):
            ferry.run(**conf)
    db.run("UPDATE t SET n = '7' WHERE id = 1")
    assert (ferry.run().mode, ferry.rejects()) == ("sync", {})


def test_max_rejects_counts_those_of_all_runs(db, ferry):
    ferry.define(LOGGED, NUMBERS, max_rejects=1).run()
    db.run("UPDATE t SET n = 'many' WHERE id = 1")
    assert ferry.run().total.rejected == 1
    db.run("UPDATE t SET n = 'many' WHERE id = 2")
    with pytest.raises(PermanentError, match="2 documents rejected"):
        ferry.run()


def test_a_rebuild_goes_live_with_the_rejects_that_stood_but_not_with_new_ones(db, ferry, engine, name):
    first = ferry.define(LOGGED, NUMBERS).run()
    db.run("UPDATE t SET n = 'many' WHERE id = 1")
    with pytest.raises(PermanentError, match="1 document rejected"):
        ferry.run("rebuild")
    assert engine.live(name) == first.generation
    for mode, message in [("sync", "All else was delivered"), ("rebuild", "is live with all other rows")]:
        with pytest.raises(PermanentError, match=message):
            ferry.run(mode)
    assert (engine.live(name) != first.generation, list(ferry.rejects())) == (True, ["1"])


def test_the_follower_gets_past_any_alter_with_a_standing_reject(db, ferry, engine, name):
    ferry.define(LOGGED, NUMBERS, follow=True).run()
    with Following(ferry) as follower:
        db.run("UPDATE t SET n = 'many' WHERE id = 1")
        follower.until(ferry.rejects)
        for n, change in enumerate(["MODIFY id INT", "ADD w INT"], 1000):
            before = ferry.status().reconciled_at
            db.run(f"ALTER TABLE t {change}")
            follower.until(lambda before=before: ferry.status().reconciled_at > before)
            db.run(f"UPDATE t SET n = {n} WHERE id = 2")
            follower.until(lambda n=n: engine.count(name, f"n:{n}"))
    assert (len(follower.causes), list(ferry.rejects())) == (2, ["1"])


def refuse_words(documents):
    CALLS.append(len(documents))
    return [document | {"n": int(document["n"])} for document in documents]


@pytest.mark.parametrize("mode", ["sync", "reconcile"])
def test_a_step_that_fails_for_every_row_stops_the_run_early(db, ferry, engine, name, monkeypatch, mode):
    monkeypatch.setattr(reject_limits, "REJECTS_PAST_THE_LIMIT", 10)
    monkeypatch.setattr(reject_limits, "SAMPLED_ROWS", 20)
    ferry.define(LOGGED, transform=[{"python": f"{__name__}:refuse_words"}], page_size=10).run()
    db.run("UPDATE t SET n = IF(id <= 40, 'many', 0)")
    with pytest.raises(PermanentError, match="40 documents rejected"):
        ferry.run(mode)
    assert engine.count(name, "n:0") == 360
    db.run("UPDATE t SET n = 'all'")
    CALLS.clear()
    with pytest.raises(PermanentError, match=r"No document can be built.*test_rejects\.py"):
        ferry.run(mode)
    assert len(CALLS) < 100


def test_rejects_that_the_list_cannot_hold_are_found_again(db, ferry, engine, name, monkeypatch):
    monkeypatch.setattr(VariableStore, "max_rejects", 3)
    existing.create(engine, name)
    ferry.define(LOGGED | {"columns": ["n"]}, {"in_place": True}).run()
    db.run("UPDATE t SET n = 'many' WHERE id <= 5")
    with pytest.raises(PermanentError, match="5 documents rejected"):
        ferry.run()
    db.run("SET sql_log_bin = 0; UPDATE t SET n = 0 WHERE id <= 5; SET sql_log_bin = 1")
    assert (ferry.run().mode, engine.count(name, "n:0"), ferry.run().mode) == ("reconcile", 5, "sync")


@pytest.mark.quick_in_memory
def test_a_key_that_the_id_template_cannot_write_is_a_reject(db, ferry, engine, name):
    db.run("CREATE TABLE pair (a CHAR(3), b CHAR(3), PRIMARY KEY (a, b)); INSERT INTO pair VALUES ('x', 'y')")
    ferry.define({"table": "pair", "binlog": True}, {"id": "{a}-{b}"}, max_rejects=1).run()
    db.run("INSERT INTO pair VALUES ('p-q', 'r'), ('s', 't')")
    for mode in ("sync", "reconcile", "audit"):
        ferry.run(mode)
        assert "can't be read back" in ferry.rejects()["(no id) p-q:r"]
    db.run("DELETE FROM pair WHERE b = 'r'")
    assert (ferry.run().mode, ferry.rejects(), engine.count(name)) == ("sync", {}, 2)
