"""Any runs of one job may overlap. None fails for it, and none writes what readers will not see."""

import pytest

from rowferry.errors import PermanentError
from tests.support import items
from tests.support.items import KEYWORD, SYNCED, TOO_LONG, in_index, in_source
from tests.support.proxy import during

pytestmark = [pytest.mark.slow_on_solr, pytest.mark.quick_in_memory]
opensearch = pytest.mark.engines("opensearch")
# No sync can see it, so only the run under test can deliver it.
QUIET_CHANGE = "UPDATE t SET v = 'new', at = at WHERE id = 1; DELETE FROM t WHERE id = 2"
OTHERS = {
    "backfill": {"keys": [1, 2]},
    "range": {"from_key": 1, "to_key": 2},
    "reconcile": {"mode": "reconcile"},
}


@pytest.fixture(autouse=True)
def live(db, ferry):
    items.create(db, 6)
    return ferry.define(SYNCED, KEYWORD, lookback=0, splits=2).run().generation


def is_bulk(request):
    return request.is_bulk


@pytest.mark.parametrize("newer", ["UPDATE t SET v = 'newer' WHERE id = 1", "DELETE FROM t WHERE id = 1"])
def test_a_slow_write_does_not_bring_back_an_old_document(db, ferry, other, proxy, engine, name, newer):
    db.run("UPDATE t SET v = 'new' WHERE id = 1")
    proxy.rule = during(is_bulk, lambda: (db.run(newer), other.run(keys=[1])))
    ferry.run("sync")
    assert (proxy.rule.has_struck(), in_index(engine, name)) == (True, in_source(db))


def test_a_slow_deletion_does_not_remove_a_row_that_came_back(db, ferry, other, proxy, engine, name):
    db.run("DELETE FROM t WHERE id = 1")
    comes_back = lambda: (db.run("INSERT INTO t (id, v) VALUES (1, 'back')"), other.run(keys=[1]))  # noqa: E731
    proxy.rule = during(lambda request: request.body.startswith(b'{"delete"'), comes_back)
    ferry.run(keys=[1])
    assert (proxy.rule.has_struck(), in_index(engine, name)["1"]) == (True, "back")


@pytest.mark.needs_engine
def test_a_write_that_no_search_shows_yet_is_compared_with(db, ferry, other, engine, name):
    there, back = (ferry.start(keys=[1]) for _ in range(2))
    db.run("UPDATE t SET v = 'new' WHERE id = 1")
    there.load()
    db.run("UPDATE t SET v = 'old' WHERE id = 1")
    assert (back.finish().total.written, in_index(engine, name)["1"]) == (1, "old")


@opensearch
@pytest.mark.needs_engine
def test_a_row_that_is_mended_while_it_is_rejected_is_no_reject(db, ferry, proxy, engine, name):
    db.run(f"UPDATE t SET v = {TOO_LONG} WHERE id = 1")
    proxy.rule = during(is_bulk, lambda: db.run("UPDATE t SET v = 'mended' WHERE id = 1"))
    assert (ferry.run("sync").total.rejected, ferry.rejects()) == (0, {})
    assert in_index(engine, name) == in_source(db)


@opensearch
def test_a_document_that_never_settles_is_named(ferry, engine, name, caplog):
    ferry.define(SYNCED | {"columns": ["id", {"luck": "RAND()"}]}).run()
    assert ferry.run(keys=[1]).total.written == 1
    assert "The document '1' is different each time" in caplog.text


@pytest.mark.parametrize("steps_done", [0, 1, 2])
def test_a_backfill_follows_the_alias(db, ferry, engine, name, steps_done):
    rebuild = ferry.start("rebuild").load().verify()
    db.run(QUIET_CHANGE)
    backfill = ferry.start(keys=[1, 2])
    steps = [backfill.load, backfill.verify]
    for step in steps[:steps_done]:
        step()
    rebuild.publish()
    for step in steps[steps_done:]:
        step()
    assert (backfill.publish().generation, in_index(engine, name)) == (rebuild.plan.generation, in_source(db))


@pytest.mark.parametrize("conf", OTHERS.values(), ids=OTHERS)
def test_a_rebuild_keeps_what_another_run_delivered(db, ferry, proxy, engine, name, conf):
    rebuild = ferry.start("rebuild").load().verify()
    db.run(QUIET_CHANGE)
    ferry.run(**conf)
    at_the_swap = []
    proxy.rule = during(lambda r: r.is_swap, lambda: at_the_swap.append(in_index(engine, name)), after=True)
    rebuild.publish()
    assert (engine.live(name), at_the_swap) == (rebuild.plan.generation, [in_source(db)])


def test_a_backfill_that_ends_just_before_the_swap(db, ferry, other, proxy, engine, name):
    rebuild = ferry.start("rebuild").load().verify()
    proxy.rule = during(
        lambda request: request.is_swap, lambda: (db.run(QUIET_CHANGE), other.run(keys=[1, 2]))
    )
    rebuild.publish()
    assert (engine.live(name), in_index(engine, name)) == (rebuild.plan.generation, in_source(db))
    assert ferry.status().problems == []


def test_a_swap_just_before_a_backfill_ends(db, ferry, other, proxy, engine, name):
    rebuild = other.start("rebuild").load().verify()
    db.run(QUIET_CHANGE)
    proxy.rule = during(lambda request: b"rowferry_position" in request.body, rebuild.publish)
    assert ferry.run(keys=[1, 2]).generation == rebuild.plan.generation
    assert in_index(engine, name) == in_source(db)


def test_a_sync_of_nothing_does_not_spoil_a_rebuild(ferry, engine, name, live):
    rebuild = ferry.start("rebuild").load()
    assert ferry.run("sync").splits == 0
    assert (rebuild.verify().publish().generation, ferry.live().state.previous) == (engine.live(name), live)


def test_a_deletion_by_a_backfill_does_not_spoil_a_reconcile(db, ferry, engine, name):
    reconcile = ferry.start("reconcile").load()
    db.run(QUIET_CHANGE)
    ferry.run(keys=[1, 2])
    reconcile.verify().publish()
    assert (in_index(engine, name), ferry.status().problems) == (in_source(db), [])


@opensearch
def test_a_sync_moves_no_position_of_a_generation_that_lacks_earlier_changes(db, ferry, engine, name):
    ferry.run("rebuild")
    db.run("UPDATE t SET v = 'new' WHERE id = 1; DO SLEEP(1.1)")
    ferry.run("sync")
    late = ferry.start("sync")
    ferry.run("rollback")
    late.finish()
    assert (ferry.run().mode, in_index(engine, name)) == ("sync", in_source(db))


@pytest.mark.parametrize("steps_done", [0, 1, 2])
def test_of_two_rebuilds_the_later_one_stays(db, ferry, engine, name, live, steps_done):
    earlier = ferry.start("rebuild")
    steps = [earlier.load, earlier.verify]
    for step in steps[:steps_done]:
        step()
    db.run(QUIET_CHANGE)
    later = ferry.run("rebuild").generation
    for step in steps[steps_done:]:
        step()
    assert (earlier.publish().generation, in_index(engine, name)) == (later, in_source(db))
    assert engine.generations(name) == sorted([live, later])


@pytest.mark.needs_engine
def test_two_rebuilds_that_swap_at_once(db, ferry, other, proxy, engine, name):
    earlier = other.start("rebuild").load().verify()
    proxy.rule = during(lambda request: request.is_swap, earlier.publish)
    later = ferry.run("rebuild").generation
    assert (ferry.live().name, engine.count(name)) == (later, 6)


@pytest.mark.needs_engine
def test_a_backfill_whose_generation_is_pruned_under_it(db, ferry, other, proxy, engine, name):
    db.run(QUIET_CHANGE)
    proxy.rule = during(is_bulk, lambda: [other.run("rebuild") for _ in range(2)])
    assert (ferry.run(keys=[1, 2]).generation, in_index(engine, name)) == (engine.live(name), in_source(db))


@pytest.mark.engines("opensearch", "elasticsearch")
@pytest.mark.needs_engine
def test_pruning_spares_a_generation_that_a_rollback_has_just_made_live(
    ferry, other, proxy, engine, name, live
):
    ferry.run("rebuild")
    rollback = other.start("rollback").verify()
    proxy.rule = during(lambda r: b"remove_index" in r.body, rollback.publish)
    ferry.run("rebuild")
    assert (proxy.rule.has_struck(), engine.live(name), engine.count(name)) == (True, live, 6)


@opensearch
def test_a_sync_does_not_claim_a_generation_of_another_definition(ferry, engine, name):
    ferry.job["transform"] = [{"rename": {"id": "number"}}]
    ferry.run()
    late = ferry.start("sync")
    ferry.run("rollback")
    with pytest.raises(PermanentError, match="has another definition"):
        late.finish()
