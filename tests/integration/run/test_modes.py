"""reconcile, audit, auto, backfills and rollback."""

import time
from datetime import timedelta

import pytest

from rowferry.errors import PermanentError
from rowferry.run.generations import abandoned

opensearch = pytest.mark.engines("opensearch")
SYNCED = {"table": "t", "updated_at": "at", "columns": ["id", "v"]}


@pytest.fixture
def rows(db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v INT, at TIMESTAMP DEFAULT NOW() ON UPDATE NOW())")
    db.fill("t", 9, "n, 0, '2020-01-01' + INTERVAL n - 1 DAY")


def values(engine, name):
    return {id: document.get("v") for id, document in engine.documents(name).items()}


@pytest.mark.slow_on_solr
def test_reconcile_mends_hard_deletes_and_the_last_child(db, ferry, engine, name):
    db.run("CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE c (id INT PRIMARY KEY, p_id INT, tag TEXT)")
    db.run("INSERT INTO p VALUES (1), (2), (3); INSERT INTO c VALUES (1, 2, 'only')")
    ferry.define(
        {"table": "p", "children": {"tags": {"table": "c", "join": {"p_id": "id"}, "value": "tag"}}}
    ).run()
    db.run("DELETE FROM p WHERE id IN (1, 3); DELETE FROM c; INSERT INTO p VALUES (7), (8)")
    ferry.run("reconcile")
    assert engine.documents(name) == {id: engine.form(id, {"id": int(id), "tags": []}) for id in "278"}


@pytest.mark.slow_on_solr
def test_audit_reports_and_reconcile_mends(db, rows, ferry, proxy, engine, name):
    ferry.define(SYNCED).run()
    db.run("UPDATE t SET v = 1, at = at WHERE id = 1; UPDATE t SET v = 1 WHERE id = 9")
    db.run("DELETE FROM t WHERE id = 2")
    engine.delete(name, "3")
    engine.put(name, "4", {"v": 44})
    for stray in ("005", "junk"):
        engine.put(name, stray, {})
    before = (engine.stored(name), ferry.live(), engine.indexes(name))

    with pytest.raises(PermanentError) as failure:
        ferry.run("audit")
    assert "1 missing (such as 3); 2 stale (such as 1, 4); 3 extra" in str(failure.value)
    assert (engine.stored(name), ferry.live(), engine.indexes(name)) == before

    total = ferry.run("reconcile").total
    assert (total.written, total.unchanged, total.deleted) == (4, 4, 3)
    assert values(engine, name) == dict.fromkeys("345678", 0) | {"1": 1, "9": 1}
    assert ferry.run("audit").total.unchanged == 8


@opensearch
@pytest.mark.quick_in_memory
def test_audit_excuses_what_the_next_sync_delivers(db, rows, ferry):
    ferry.define(SYNCED | {"where": "v < 2"}).run()
    db.run("UPDATE t SET v = id WHERE id IN (1, 2); INSERT INTO t (id, v) VALUES (10, 0)")
    assert sorted(ferry.run("audit").total.samples["waiting"]) == ["1", "10", "2"]


@opensearch
@pytest.mark.quick_in_memory
def test_a_key_that_changes_only_in_case_leaves_an_orphan(db, ferry, engine, name):
    db.run("CREATE TABLE t (k CHAR(3) PRIMARY KEY); INSERT INTO t VALUES ('abc')")
    ferry.define("t").run()
    db.run("UPDATE t SET k = 'ABC'")
    ferry.run("reconcile")
    assert list(engine.documents(name)) == ["ABC"]


@pytest.mark.slow_on_solr
def test_a_tolerated_reject_keeps_its_document_and_is_tried_again(db, ferry, engine, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    ferry.define("t", {"fields": {"v": "keyword"}}, max_rejects=2).run()
    db.run("UPDATE t SET v = REPEAT('x', 33000) WHERE id < 3")
    assert ferry.run("reconcile").total.rejected == 2
    assert (values(engine, name)["1"], sorted(ferry.rejects())) == ("a", ["1", "2"])
    assert ferry.run("audit").total.known_rejects == 2

    db.run("UPDATE t SET v = 'mended' WHERE id = 1; DELETE FROM t WHERE id = 2")
    ferry.run("reconcile")
    assert (values(engine, name), ferry.rejects()) == ({"1": "mended", "3": "c"}, {})


@pytest.mark.slow_on_solr
@pytest.mark.quick_in_memory
def test_a_source_that_vanishes_empties_nothing(db, rows, ferry, engine, name):
    ferry.define("t").run()
    db.run("TRUNCATE t")
    with pytest.raises(PermanentError, match="allow_shrink"):
        ferry.run("rebuild")
    assert engine.count(name) == 9


@opensearch
@pytest.mark.quick_in_memory
def test_auto_picks_the_mode_and_says_why(db, rows, ferry, caplog):
    caplog.set_level("INFO")

    def picked():
        caplog.clear()
        ferry.run()
        return (
            caplog.records
            and next(line for line in caplog.messages if " runs as " in line).split(" runs as ")[1]
        )

    ferry.define(SYNCED)
    assert picked() == "rebuild: nothing is live yet."
    ferry.job |= {"page_size": 5, "splits": 2, "schedule": "@daily"}
    db.run("ALTER TABLE t ADD unused INT")
    assert picked().startswith("sync")
    ferry.job["reconcile_every"] = 0
    assert picked().startswith("reconcile: all rows were last compared")
    del ferry.job["source"]["updated_at"]
    assert picked() == "reconcile: the job can't sync."
    db.run("ALTER TABLE t MODIFY v VARCHAR(9)")
    assert picked() == "rebuild: the job's definition changed (source.types.v went from long to text)."

    ferry.job |= {"auto_rebuild": False, "transform": [{"drop": "v"}]}
    with pytest.raises(PermanentError, match=r"auto_rebuild is off.*or revert"):
        ferry.run()


@pytest.mark.slow_on_solr
def test_a_backfill_reconciles_exactly_its_keys(db, rows, ferry, engine, name):
    ferry.define(SYNCED, splits=2).run()
    before = ferry.live()
    db.run("UPDATE t SET v = 1, at = at; DELETE FROM t WHERE id IN (3, 5, 9)")

    ferry.run(from_key=2, to_key="4")
    assert values(engine, name) == dict.fromkeys("156789", 0) | {"2": 1, "4": 1}
    ferry.run(keys=[5, "06", 1000])
    assert values(engine, name) == dict.fromkeys("1789", 0) | dict.fromkeys("246", 1)
    ferry.run(since="2020-01-07T00:00:00Z", until="2020-01-08T01:00:00+01:00")
    assert values(engine, name) == dict.fromkeys("189", 0) | dict.fromkeys("2467", 1)
    after = ferry.live()
    assert (after.state, after.position.source) == (before.state, before.position.source)


@opensearch
@pytest.mark.quick_in_memory
def test_a_backfill_of_a_composite_key(db, ferry, engine, name):
    db.run("CREATE TABLE t (a CHAR(3), b INT, v INT, PRIMARY KEY (a, b))")
    db.run("INSERT INTO t VALUES ('A', 1, 0), ('b', 2, 0), ('B', 10, 0), ('c:d', 1, 0), ('e', 1, 0)")
    ferry.define("t").run()
    db.run("UPDATE t SET v = 1; DELETE FROM t WHERE b = 10 OR a = 'e'")
    ferry.run(from_key="b:3", to_key="c\\:d")
    assert values(engine, name) == {"A:1": 0, "b:2": 0, "c\\:d:1": 1, "e:1": 0}
    assert ferry.run(keys=[["A", 1], "b:2"]).total.written == 2


WRONG_PARAMETERS = [
    ({"mode": "rebuild", "keys": [1]}, "can't be narrowed"),
    ({"keys": [1], "from_key": 1}, "only one of"),
    ({"from_key": 5, "to_key": 2}, "is after to_key"),
    ({"from_key": "1 OR 1=1"}, "is no key of this job"),
    ({"keys": [[1, 2]]}, "is no key of this job"),
    ({"since": "2021-01-01", "until": "2020-01-01"}, "must be earlier"),
    ({"since": "2020-01-01"}, "need `updated_at`"),
    ({"mode": "sync"}, "can't run in mode sync"),
    ({"mode": "resync"}, "should be 'auto'"),
    ({"form_key": 1}, "Did you mean 'from_key'"),
    ({"mode": "rollback"}, "no earlier generation"),
]


@opensearch
@pytest.mark.quick_in_memory
def test_wrong_parameters_fail_in_plan(rows, ferry):
    ferry.define("t").run()
    for conf, message in WRONG_PARAMETERS:
        with pytest.raises(PermanentError, match=message):
            ferry.start(**conf)


@opensearch
@pytest.mark.parametrize("conf", [{"keys": [1]}, {"mode": "reconcile"}, {"mode": "audit"}])
@pytest.mark.quick_in_memory
def test_nothing_but_a_rebuild_runs_when_one_is_due(rows, ferry, conf):
    with pytest.raises(PermanentError, match="a rebuild is due: nothing is live"):
        ferry.define(SYNCED).start(**conf)


def test_rollback(db, rows, ferry, engine, name):
    good = ferry.define(SYNCED, lookback=0).run().generation
    db.run("UPDATE t SET v = 1 WHERE id = 1")
    ferry.job["transform"] = [{"drop": "v"}]
    bad = ferry.run().generation

    source = ferry.connections.fields.pop("source")
    ferry.run("rollback")
    ferry.connections.fields["source"] = source
    assert (engine.live(name), engine.generations(name)) == (good, sorted([good, bad]))
    with pytest.raises(PermanentError, match="was rolled back"):
        ferry.run()
    assert (ferry.status().rolled_back_from, ferry.status().definition_rolled_back) == (bad, True)

    del ferry.job["transform"]
    # No sync of this job would remove the rows that were deleted meanwhile.
    assert ferry.run().mode == "reconcile"
    assert ferry.status().rolled_back_from is None
    assert values(engine, name)["1"] == 1


@opensearch
def test_a_generation_is_pruned_only_when_its_run_is_over(rows, ferry, engine, name, monkeypatch):
    ferry.define(SYNCED).run()
    running, ended, unknown = (ferry.start("rebuild") for _ in range(3))
    has_ended = {running.run.id: False, ended.run.id: True}.get

    def survivors():
        ferry.start("sync", has_ended).finish()
        return [run for run in (running, ended, unknown) if run.plan.generation in engine.generations(name)]

    assert survivors() == [running, unknown]
    monkeypatch.setattr(abandoned, "UNKNOWN_RUN_TIMEOUT", timedelta(0))
    assert survivors() == [running]
    with pytest.raises(PermanentError, match="is gone"):
        ended.load()


@pytest.mark.engines("solr")
def test_a_killed_plans_configset_goes_with_the_failed_rebuild_after_it(rows, ferry, engine, name):
    ferry.define(SYNCED).run()
    killed, being_made = engine.live(name)[:-4] + "ffff", f"{name}_rowferry_299901010000000000"
    for configset in (killed, being_made):
        engine.admin("CREATE", api="configs", name=configset, baseConfigSet=engine.live(name))
    time.sleep(1)  # names tell the time to the second
    ferry.start("rebuild")

    ferry.start("sync", has_ended=lambda _: True).finish()
    left = engine.admin("LIST", api="configs")["configSets"]
    assert (killed in left, being_made in left) == (False, True)


@opensearch
@pytest.mark.quick_in_memory
def test_a_backfill_compares_a_deleted_binary_key_as_bytes(db, ferry, engine, name):
    db.run(
        "CREATE TABLE t (k BINARY(1) PRIMARY KEY); INSERT INTO t VALUES (x'41'), (x'61'), (x'F0'), (x'FF')"
    )
    ferry.define("t").run()
    db.run("DELETE FROM t WHERE k <> x'FF'")
    ferry.run(from_key="61", to_key="f0")
    assert sorted(engine.documents(name)) == ["41", "ff"]


@pytest.mark.engines("opensearch", "elasticsearch")
def test_a_generation_restored_without_its_aliases_goes_on(db, rows, ferry, engine, name):
    generation = ferry.define(SYNCED).run().generation
    engine.call("DELETE", f"/{generation}/_alias/*")
    engine.alias(name, generation)
    db.run("UPDATE t SET v = 1 WHERE id = 1")
    assert (ferry.run().mode, values(engine, name)["1"]) == ("sync", 1)
