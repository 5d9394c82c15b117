"""No mass loss by accident, however often a run is repeated."""

import pytest

from rowferry.errors import PermanentError
from tests.support import items
from tests.support.database import Database
from tests.support.items import SYNCED, in_index, in_source
from tests.support.proxy import during

pytestmark = [pytest.mark.slow_on_solr, pytest.mark.quick_in_memory]
NAMES = {"table": "c", "join": {"t_id": "id"}, "one": True, "value": "name"}


@pytest.fixture(autouse=True)
def rows(db):
    items.create(db, 300)


@pytest.fixture
def named(db, ferry):
    db.run("CREATE TABLE c (t_id INT PRIMARY KEY, name TEXT)")
    db.fill("c", 300, "n, 'named'")
    ferry.write("sql/names.sql", "SELECT t_id, MAX(name) AS name FROM c GROUP BY t_id")
    return ferry.define(SYNCED | {"children": {"name": NAMES}}, page_size=20)


def refused(run, words="allow_shrink"):
    with pytest.raises(PermanentError, match=words):
        run()


def test_rows_with_other_keys_remove_nothing(db, ferry, engine, name):
    ferry.define(SYNCED).run()
    before = in_index(engine, name)
    db.run("UPDATE t SET id = id + 1000, at = at")
    for _ in range(2):
        refused(lambda: ferry.run("reconcile"))
        assert in_index(engine, name) == before | in_source(db)
    ferry.run("reconcile", allow_shrink=True)
    assert in_index(engine, name) == in_source(db)


def test_documents_that_a_refused_run_added_do_not_raise_the_limit(db, ferry, engine, name):
    ferry.define(SYNCED).run()
    run = ferry.start("reconcile")
    db.run("UPDATE t SET id = id + 1000, at = at")
    refused(run.finish)
    ferry.run(keys=[1001])
    refused(lambda: ferry.run("reconcile"))
    refused(lambda: ferry.run(from_key=1, to_key=300))
    assert engine.count(name) == 600


def test_a_backfill_that_was_allowed_to_shrink_is_no_loss_to_later_runs(db, ferry, engine, name):
    ferry.define(SYNCED).run()
    db.run("DELETE FROM t WHERE id > 10")
    ferry.run(from_key=11, allow_shrink=True)
    assert (ferry.run().mode, ferry.run("rebuild").total.written) == ("sync", 10)


@pytest.mark.parametrize("mode", ["sync", "reconcile", "rebuild"])
@pytest.mark.needs_engine
def test_a_child_whose_table_is_empty_is_not_blanked(db, named, engine, name, mode):
    named.run()
    db.run("TRUNCATE c; UPDATE t SET at = NOW()")
    for _ in range(2):
        refused(lambda: named.run(mode), r"source\.children\.name has no rows any more.* 300 documents")
        assert engine.count(name, "name:named") == 300
    named.run(mode, allow_shrink=True)
    assert (engine.count(name), engine.count(name, "name:named")) == (300, 0)


@pytest.mark.engines("opensearch")
@pytest.mark.needs_engine
def test_a_query_whose_table_is_empty_is_not_blanked(db, named, engine, name):
    named.job["source"]["children"]["name"] = NAMES | {"table": None, "sql": "names.sql"}
    named.run()
    db.run("TRUNCATE c")
    refused(lambda: named.run("reconcile"))
    assert engine.count(name, "name:named") == 300


@pytest.mark.parametrize("mode", ["reconcile", "rebuild"])
def test_a_child_that_is_reloaded_during_a_run(db, named, proxy, engine, name, mode):
    named.run()
    db.run("UPDATE t SET v = 'new'")
    run = named.start(mode)
    proxy.rule = during(lambda request: request.is_bulk, lambda: db.run("TRUNCATE c"))
    run.load()
    db.fill("c", 300, "n, 'named'")
    run.verify().publish()
    assert engine.count(name, "name:named AND v:new") == 300


@pytest.mark.engines("opensearch")
@pytest.mark.parametrize("mode", ["reconcile", "rebuild"])
@pytest.mark.needs_engine
def test_a_child_that_few_documents_have_may_become_empty(db, named, engine, name, mode):
    db.run("DELETE FROM c WHERE t_id > 5")
    named.run()
    db.run("TRUNCATE c")
    named.run(mode)
    assert (engine.count(name), engine.count(name, "name:named")) == (300, 0)
    db.run("UPDATE t SET v = 'new'")
    assert named.run(mode).total.written == 300


@pytest.fixture
def elsewhere():
    database = Database()
    items.create(database, 300)
    yield database
    database.drop()


def test_a_moved_database_is_reconciled_under_the_guard(db, elsewhere, ferry, engine, name):
    ferry.define(SYNCED).run()
    elsewhere.run("UPDATE t SET id = id + 1000")
    ferry.connections.fields["source"] = elsewhere.connection
    refused(lambda: ferry.run(source_moved=True), '"source_moved": true, "allow_shrink": true')
    refused(lambda: ferry.run("sync", source_moved=True))
    refused(ferry.run, "leads to another database")
    assert in_index(engine, name) == in_source(db)

    elsewhere.run("UPDATE t SET id = id - 1000, v = 'theirs', at = '2020-01-01'")
    ferry.start(source_moved=True).load()
    ferry.connections.fields["source"] = db.connection
    assert (ferry.run().mode, in_index(engine, name)) == ("reconcile", in_source(db))


@pytest.mark.engines("opensearch")
def test_the_same_database_by_another_address_is_synced(db, ferry):
    ferry.define(SYNCED).run()
    ferry.connections.fields["source"] = db.connection | {"port": db.connection["port"], "host": "127.1"}
    assert ferry.run().mode == "sync"


@pytest.mark.needs_engine
def test_a_rollback_needs_no_leave_to_return_to_a_smaller_job(ferry, engine, name):
    ferry.define(SYNCED | {"where": "id <= 100"}).run()
    ferry.define(SYNCED).run()
    ferry.run("rollback")
    assert engine.count(name) == 100


@pytest.mark.engines("opensearch", "solr")
@pytest.mark.parametrize("steps", [[], [{"rename": {"name": "label"}}], [{"concat": {"into": "all"}}]])
@pytest.mark.needs_engine
def test_an_emptied_child_of_few_documents_does_not_block_other_edits(db, named, engine, name, steps):
    db.run("DELETE FROM c WHERE t_id > 5")
    named.job["transform"] = steps
    named.run()
    db.run("DELETE FROM c; UPDATE t SET v = 'new'")
    assert (named.run("sync").total.written, engine.count(name, "v:new")) == (300, 300)


@pytest.mark.engines("opensearch")
def test_a_child_that_only_a_step_shows_is_not_blanked(db, named, engine, name):
    named.job["transform"] = [{"concat": {"into": "all"}}, {"drop": "name"}]
    named.run()
    db.run("TRUNCATE c")
    refused(lambda: named.run("reconcile"), "blank that in 300 documents")


@pytest.mark.engines("opensearch")
def test_a_child_that_the_index_does_not_give_back_is_not_blanked(db, named):
    named.write("mapping.json", '{"mappings": {"_source": {"excludes": ["name"]}}}')
    named.job["target"]["schema"] = "mapping.json"
    named.run()
    db.run("TRUNCATE c")
    refused(lambda: named.run("reconcile"), "blank that in 300 documents")
