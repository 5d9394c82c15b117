"""Failed checks, `hold`, `promote` and `rollback`."""

import pytest

from rowferry.errors import PermanentError
from tests.support.following import Following, is_right
from tests.support.variants import slow

pytestmark = pytest.mark.quick_in_memory
opensearch = pytest.mark.engines("opensearch")
KETTLE = {"checks": [{"query": "s:kettle", "finds": ["1"]}]}


def job(column, **source):
    return {"table": "t", "columns": [column], "binlog": True, **source}


@pytest.fixture
def rows(db):
    db.run("""CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, s TEXT);
        INSERT INTO t VALUES (1, 1, 1, 'red kettle'), (2, 2, 2, 'blue pan'), (3, 3, 3, 'pot')""")


@pytest.fixture
def seen(engine, name):
    def values(column):
        return {id: document.get(column) for id, document in engine.documents(name).items()}

    return values


@pytest.mark.slow_on_solr
@pytest.mark.needs_engine
def test_a_failed_check_keeps_readers_where_they_are_until_it_is_overruled(
    db, rows, ferry, engine, name, seen
):
    live = ferry.define(job("s"), KETTLE).run().generation
    ferry.define(job("s", where="id > 1"), KETTLE)
    with pytest.raises(
        PermanentError, match=f"Readers stay on {live}. `s:kettle` .*rowferry promote"
    ) as failed:
        ferry.run()
    held = ferry.status().held
    assert (engine.live(name), ferry.status().failed_checks[0] in str(failed.value)) == (live, True)

    db.run("UPDATE t SET s = 'old kettle' WHERE id = 1")
    with pytest.raises(PermanentError, match=f"{held} failed 1 check"):
        ferry.run()
    assert (engine.generations(name), seen("s")["1"]) == (sorted([live, held]), "old kettle")

    assert ferry.run("promote").generation == held
    assert (sorted(seen("s")), ferry.status().held, ferry.status().previous) == (["2", "3"], None, live)


@pytest.mark.slow_on_solr
@pytest.mark.needs_engine
def test_hold_promote_and_roll_back_under_writes(db, rows, ferry, engine, name, seen):
    first = ferry.define(job("a")).run().generation
    held = ferry.define(job("b")).run("rebuild", hold=True)
    assert (held.is_held, seen("a")) == (True, {"1": 1, "2": 2, "3": 3})

    db.run("UPDATE t SET a = 8, b = 9 WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert (ferry.run().mode, seen("a")) == ("sync", {"1": 8, "3": 3})
    assert ferry.run("promote").total.read == 1
    assert (engine.live(name), seen("b")) == (held.generation, {"1": 9, "3": 3})
    with pytest.raises(PermanentError, match="No generation is held"):
        ferry.run("promote")

    db.run("UPDATE t SET a = 7 WHERE id = 1; SET sql_log_bin = 0; DELETE FROM t WHERE id = 3")
    assert ferry.run("rollback").stale is None
    assert (engine.live(name), seen("a")) == (first, {"1": 7})
    assert ferry.define(job("a")).run().total.read == 0


@pytest.mark.slow_on_solr
def test_a_rollback_brings_nobody_back_without_the_log(db, rows, ferry, seen):
    ferry.define(job("a", binlog=False)).run()
    db.run("DELETE FROM t WHERE id = 2; UPDATE t SET a = 5 WHERE id = 3")
    ferry.define(job("b", binlog=False)).run()
    ferry.run("rollback")
    assert seen("a") == {"1": 1, "3": 5}


@opensearch
@pytest.mark.parametrize("when", ["before", slow("meanwhile")])
def test_a_rollback_whose_job_no_longer_works_still_removes_deleted_rows(db, rows, ferry, seen, when):
    ferry.define(job("a")).run()
    ferry.define(job("b")).run()
    db.run("DELETE FROM t WHERE id = 2")
    run = ferry.start("rollback") if when == "meanwhile" else None
    db.run("ALTER TABLE t DROP a")
    outcome = (run or ferry.start("rollback")).finish()
    assert seen("a") == {"1": 1, "3": 3}
    assert "was not caught up" in outcome.stale
    assert ferry.status().outcome.stale == outcome.stale


@opensearch
def test_a_rollback_that_can_not_catch_up_does_not_pass_the_guard_by(db, rows, ferry, engine, name):
    ferry.define(job("a")).run()
    live = ferry.define(job("b")).run().generation
    db.run("ALTER TABLE t DROP a; DELETE FROM t")
    with pytest.raises(PermanentError, match=r'would come back.*"allow_shrink": true'):
        ferry.run("rollback")
    assert engine.live(name) == live
    assert (ferry.run("rollback", allow_shrink=True).stale is None, engine.count(name)) == (False, 0)


@opensearch
def test_the_guard_judges_a_switch_by_what_readers_would_lose(db, ferry, engine, name):
    db.run("""CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT);
        INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
        SELECT i, i, i FROM n""")
    ferry.define(job("a")).run()
    second = ferry.define(job("b")).run().generation
    db.run("DELETE FROM t WHERE id > 300")
    with pytest.raises(PermanentError, match='"mode": "rollback", "allow_shrink": true'):
        ferry.run("rollback")
    assert (engine.live(name), engine.count(name)) == (second, 900)

    ferry.run(allow_shrink=True)
    assert (ferry.run("rollback").total.deleted, engine.count(name)) == (600, 300)


@opensearch
@pytest.mark.parametrize("when", ["load", slow("verify"), "publish"])
def test_a_sync_during_a_promotion_is_not_undone(db, rows, ferry, seen, when):
    ferry.define(job("a")).run()
    ferry.define(job("b")).run(hold=True)
    promotion = ferry.start("promote")
    for step in ("load", "verify", "publish"):
        if step == when:
            db.run("DELETE FROM t WHERE id = 2; UPDATE t SET a = 4, b = 4 WHERE id = 3")
            ferry.run()
        getattr(promotion, step)()
    assert seen("b") == {"1": 1, "3": 4}
    assert promotion.publish().mode == "promote"


@opensearch
@pytest.mark.slow
def test_only_the_last_held_generation_stays_and_only_for_its_own_job(rows, ferry, engine, name):
    live = ferry.define(job("a")).run().generation
    ferry.define(job("b")).run(hold=True)
    held = ferry.define(job("s")).run(hold=True).generation
    assert ferry.define(job("a")).run().mode == "sync"
    assert engine.generations(name) == sorted([live, held])
    with pytest.raises(PermanentError, match=f"The job has changed since {held} was built"):
        ferry.run("promote")

    rebuilt = ferry.run("rebuild").generation
    assert (engine.generations(name), ferry.status().held) == (sorted([live, rebuilt]), None)


@opensearch
@pytest.mark.slow
def test_clearing_verify_after_mending_a_check_publishes(rows, ferry, engine, name):
    run = ferry.define(job("s"), {"checks": [{"query": "s:ketle", "at_least": 1}]}).start().load()
    with pytest.raises(PermanentError, match="No generation is live yet"):
        run.verify()
    with pytest.raises(PermanentError, match="failed 1 check"):
        ferry.run()
    ferry.define(job("s"), KETTLE)
    assert run.verify().publish().generation == engine.live(name)
    assert ferry.status().held is None


@pytest.mark.slow
def test_a_take_over_can_be_held(rows, ferry, engine, name, seen):
    engine.create(f"{name}_old")
    engine.alias(name, f"{name}_old")
    held = ferry.define(job("a")).run(take_over=True, hold=True).generation
    with pytest.raises(PermanentError, match=f"rowferry promote {name}`, which makes the held {held} live"):
        ferry.run()
    ferry.run("promote")
    assert seen("a") == {"1": 1, "2": 2, "3": 3}
    assert "did not make" in ferry.run("rollback").stale
    assert engine.live(name) == f"{name}_old"


@pytest.mark.slow
def test_a_follower_goes_through_a_hold_a_promotion_and_a_rollback(db, rows, ferry, engine, name, seen):
    ferry.define(job("a"), follow=True, auto_rebuild=False).run()
    with Following(ferry) as following:
        ferry.define(job("b"), follow=True, auto_rebuild=False)
        following.reload()
        ferry.run(hold=True)
        for column, value, mode in (("a", 5, "promote"), ("b", 6, "rollback"), ("a", 7, None)):
            db.run(f"UPDATE t SET a = {value}, b = {value} WHERE id = 1")
            following.until(lambda column=column, value=value: seen(column)["1"] == value)
            if mode:
                ferry.run(mode)
                assert seen("b" if column == "a" else "a")["1"] == value
    assert is_right(ferry.define(job("a"), follow=True))


@opensearch
@pytest.mark.slow
def test_a_follower_asks_for_no_more_runs_once_a_check_has_failed(db, rows, ferry, engine, name, seen):
    ferry.define(job("s"), KETTLE, follow=True).run()
    with Following(ferry) as following:
        ferry.define(job("s", where="id > 1"), KETTLE, follow=True)
        following.reload()
        following.until(lambda: "failed 1 check" in (following.heartbeat().outdated or ""))
        db.run("UPDATE t SET s = 'old kettle' WHERE id = 1")
        following.until(lambda: seen("s")["1"] == "old kettle")
        following.catch_up()
    assert (len(following.causes), len(engine.generations(name))) == (1, 2)


@opensearch
def test_a_promotion_is_refused_for_new_rejects_and_for_too_few_documents(db, rows, ferry, engine, name):
    ferry.write("steps.py", "def step(documents):\n    return [d | {'b': 6 // d['b']} for d in documents]\n")
    live = ferry.define(job("a")).run().generation
    ferry.define(job("b"), transform=[{"python": "steps:step"}]).run(hold=True)
    db.run("INSERT INTO t VALUES (4, 0, 0, '')")
    with pytest.raises(PermanentError, match="division"):
        ferry.run("promote")

    db.run("""INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 5 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
        SELECT i, i, i, '' FROM n""")
    ferry.run()
    db.run("DELETE FROM t WHERE id > 3")
    with pytest.raises(PermanentError, match="would remove 297 documents"):
        ferry.run("promote")
    assert engine.live(name) == live
    assert (ferry.run("promote", allow_shrink=True).stale, engine.count(name)) == (None, 3)


@opensearch
def test_auto_holds_what_another_run_is_building_to_be_held(rows, ferry, engine, name):
    live = ferry.define(job("a")).run().generation
    ferry.define(job("b")).start(hold=True)
    assert (ferry.run().is_held, engine.live(name)) == (True, live)


@opensearch
def test_a_first_generation_that_is_held_is_erased_from(db, rows, ferry, engine):
    held = ferry.define(job("a")).run(hold=True).generation
    db.run("DELETE FROM t WHERE id = 2")
    with pytest.raises(PermanentError, match="1 document without a row went"):
        ferry.run(keys=[2])
    assert sorted(engine.documents(held)) == ["1", "3"]


@opensearch
def test_an_erasure_takes_the_last_row_of_a_child_from_the_earlier_generation(db, rows, ferry, engine):
    db.run("CREATE TABLE c (id INT PRIMARY KEY, t_id INT, who TEXT); INSERT INTO c VALUES (1, 1, 'Ann')")
    children = {"who": {"table": "c", "join": {"t_id": "id"}, "one": True, "value": "who"}}
    earlier = ferry.define(job("a", children=children)).run().generation
    ferry.define(job("b", children=children)).run()
    db.run("DELETE FROM c")
    ferry.run(keys=[1])
    assert engine.documents(earlier)["1"] == {"a": 1}


@opensearch
@pytest.mark.slow
def test_a_promotion_that_fails_at_the_alias_leaves_its_generation_held(
    rows, ferry, engine, name, monkeypatch
):
    def refuse(*_):
        raise PermanentError("The alias is busy.")

    live = ferry.define(job("a")).run().generation
    held = ferry.define(job("b")).run(hold=True).generation
    with ferry.open() as ctx, monkeypatch.context() as patch:
        patch.setattr(type(ctx.target.aliases), "point", refuse)
        with pytest.raises(PermanentError, match="busy"):
            ferry.run("promote")
    assert (ferry.run().generation, ferry.status().held) == (live, held)
    assert ferry.run("promote").generation == engine.live(name) == held


@opensearch
@pytest.mark.slow
def test_a_lost_alias_is_restored_during_a_hold(rows, ferry, engine, name):
    live = ferry.define(job("a")).run().generation
    ferry.define(job("b")).run(hold=True)
    engine.unalias(name)
    assert ferry.run().generation == engine.live(name) == live


@pytest.mark.engines("solr")
@pytest.mark.slow
def test_a_rollback_leaves_an_index_whose_shard_is_lost(db, rows, ferry, engine, name, seen):
    ferry.define(job("a")).run()
    broken = ferry.run("rebuild").generation
    (core,) = (core for core in engine.admin("STATUS", api="cores")["status"] if core.startswith(broken))
    engine.admin("UNLOAD", api="cores", core=core)
    db.run("DELETE FROM t WHERE id = 2")
    assert (ferry.run("rollback").stale, seen("a")) == (None, {"1": 1, "3": 3})


@opensearch
@pytest.mark.needs_engine
def test_the_commands_say_what_is_live_and_how_to_go_on(rows, rowferry, engine, name):
    rowferry.define(job("a"))
    live = rowferry.json("run", name)["generation"]
    rowferry.define(job("b"))
    said = rowferry("run", name, "--hold").output
    held = rowferry.json("status", name)[0]["held"]
    advice = (
        f"{held} is held, and is not live. Readers stay on {live}. `rowferry promote {name}` makes it live."
    )
    assert (advice in said, "now leads" in said, advice in rowferry("status", name).output) == (
        True,
        False,
        True,
    )
    assert rowferry.json("check", name)[0]["next_mode"] == "sync"
    assert f"now leads to {held}" in rowferry("promote", name).output


@opensearch
def test_only_generations_can_be_held(rows, ferry):
    with pytest.raises(PermanentError, match="can't hold a rebuild"):
        ferry.define(job("a"), {"in_place": True}).run(hold=True)


@opensearch
def test_a_hold_beside_an_empty_index_allows_no_later_loss(db, rows, ferry, engine, name):
    db.run("CREATE TABLE copy SELECT * FROM t; DELETE FROM t")
    ferry.define(job("a")).run()
    ferry.run(hold=True)
    db.run("INSERT INTO t SELECT * FROM copy")
    ferry.run()
    db.run("DELETE FROM t")
    with pytest.raises(PermanentError, match="allow_shrink"):
        ferry.run("promote")
    assert engine.count(name) == 3


@opensearch
@pytest.mark.needs_engine
def test_a_promotion_overrules_only_the_failures_that_were_shown(db, rows, ferry, engine, name):
    live = ferry.define(job("a")).run().generation
    held = ferry.define(job("s"), KETTLE).run(hold=True).generation
    db.run("UPDATE t SET s = 'red' WHERE id = 1")
    with pytest.raises(PermanentError, match=f"{held} failed 1 check.*Readers stay on {live}"):
        ferry.run("promote")
    assert (engine.live(name), len(ferry.status().failed_checks)) == (live, 1)
    assert ferry.run("promote").generation == held == engine.live(name)


@opensearch
def test_other_shards_that_are_held_do_not_reach_readers(db, rows, ferry, engine, name, seen):
    db.run("CREATE TABLE u LIKE t; INSERT INTO u (id, a) VALUES (4, 4)")
    ferry.define(job("a", table=["t", "u"])).run()
    ferry.define(job("a", table=["t"])).run(hold=True)
    db.run("UPDATE u SET a = 5")
    assert (ferry.run().mode, seen("a").get("4")) == ("sync", 5)
    with Following(ferry) as follower:
        db.run("UPDATE u SET a = 6")
        follower.until(lambda: seen("a").get("4") == 6)
    ferry.run("promote")
    assert (sorted(seen("a")), ferry.run().total.deleted) == (["1", "2", "3"], 0)


@opensearch
def test_status_names_only_what_can_be_switched_to(rows, ferry):
    for column in "abs":
        ferry.define(job(column)).run()
    ferry.run("rollback")
    assert ferry.status().previous is None

    ferry.define(job("a")).run(hold=True)
    assert "rowferry promote" in ferry.status().about_hold
    assert "the job file has changed" in ferry.define(job("b")).status().about_hold
