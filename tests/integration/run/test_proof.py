"""`verify` proves the index against the source, and mends what it finds."""

import json

import pytest

from rowferry.core import pending
from rowferry.errors import PermanentError
from rowferry.run import load
from rowferry.sources.sql.reading.keyset import KeyOrder
from rowferry.sources.sql.reading.pages import Pager
from rowferry.targets.search.solr import documents as solr_documents
from tests.support import items
from tests.support.engines import Solr
from tests.support.items import KEYWORD, SYNCED, TOO_LONG, in_index, in_source
from tests.support.proxy import during
from tests.support.variants import slow

pytestmark = pytest.mark.slow_on_solr
opensearch = pytest.mark.engines("opensearch")


def is_bulk(request):
    return request.is_bulk


@pytest.mark.parametrize("mode", ["rebuild", "reconcile"])
def test_a_lost_document_is_found_although_a_stray_one_keeps_the_count(db, ferry, engine, name, mode):
    items.create(db, 20)
    ferry.define(SYNCED).run()
    run = ferry.start(mode).load()
    engine.delete(run.plan.generation, "5")
    engine.put(run.plan.generation, "stray", {})
    total = run.verify().publish().total
    assert (total.mended, total.deleted, in_index(engine, name)) == (1, 1, in_source(db))


@pytest.mark.parametrize("rows", [20, 21])
def test_an_index_is_listed_in_several_pages(db, ferry, engine, name, monkeypatch, rows):
    items.create(db, rows)
    if isinstance(engine, Solr):
        monkeypatch.setattr(solr_documents, "_IDS_IN_A_PAGE", 7)
        monkeypatch.setattr(solr_documents, "IDS_AT_ONCE", 3)
        ferry.define(SYNCED)
    else:
        ferry.write("own.json", json.dumps({"settings": {"max_result_window": 7}, "mappings": {}}))
        ferry.define(SYNCED, {"schema": "own.json"})
    run = ferry.start().load()
    engine.put(run.plan.generation, "stray", {})
    total = run.verify().publish().total
    assert (total.mended, total.deleted, total.held) == (0, 1, rows)


@opensearch
def test_rows_that_the_paging_skips_are_delivered_and_reported(db, ferry, engine, name, monkeypatch, caplog):
    items.create(db, 30)
    pages = Pager.in_range
    monkeypatch.setattr(Pager, "in_range", lambda *arguments: list(pages(*arguments))[::2])
    total = ferry.define(SYNCED, page_size=10).run().total
    assert (total.read, total.mended, in_index(engine, name)) == (20, 10, in_source(db))
    assert "Delivered 10 rows that the splits had not" in caplog.text

    db.run("INSERT INTO t VALUES (-1, 'unseen', '2020-01-01')")
    monkeypatch.setattr(Pager, "in_range", lambda *arguments: list(pages(*arguments))[1:])
    with pytest.raises(PermanentError, match=r"1 missing \(such as -1\)"):
        ferry.run("audit")


@opensearch
def test_a_row_that_neither_paging_nor_lookup_finds_fails_the_run(db, ferry, engine, name, monkeypatch):
    items.create(db, 3)
    run = ferry.define(SYNCED).start().load()
    db.run("INSERT INTO t (id) VALUES (4)")
    among = KeyOrder.among
    monkeypatch.setattr(KeyOrder, "among", lambda self, keys: among(self, set(keys) - {("4",)}))
    with pytest.raises(PermanentError, match="lists the key '4', but finds no row"):
        run.verify()


def test_a_table_that_is_reloaded_during_a_rebuild(db, ferry, proxy, engine, name):
    items.create(db, 100)
    run = ferry.define(SYNCED, page_size=10).start()
    proxy.rule = during(is_bulk, lambda: db.run("TRUNCATE t"))
    run.load()
    items.fill(db, 100)
    total = run.verify().publish().total
    assert (total.mended > 0, in_index(engine, name)) == (True, in_source(db))


def test_a_key_that_gets_another_collation_during_a_rebuild(db, ferry, proxy, engine, name):
    db.run("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)")
    db.fill("t", 200, "CONCAT(ELT(n % 4 + 1, 'a', 'B', 'c', 'D'), n)")
    db.run("CREATE TABLE u (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY) SELECT * FROM t")
    proxy.rule = during(is_bulk, lambda: db.run("RENAME TABLE t TO old, u TO t"))
    ferry.define("t", page_size=10, splits=3).run()
    assert sorted(engine.documents(name)) == sorted(k for (k,) in db.run("SELECT k FROM t"))


@pytest.mark.parametrize("new_type", ["VARCHAR(9)", "DECIMAL(9,1)"])
def test_a_join_column_that_changes_its_type_during_a_rebuild(db, ferry, proxy, engine, name, new_type):
    items.create(db, 50)
    db.run("CREATE TABLE c (id INT PRIMARY KEY, t_id INT, KEY (t_id))")
    db.fill("c", 50, "n, n")
    proxy.rule = during(is_bulk, lambda: db.run(f"ALTER TABLE c MODIFY t_id {new_type}"))
    child = {"table": "c", "join": {"t_id": "id"}, "value": "id", "one": True}
    ferry.define(SYNCED | {"children": {"child": child}}, page_size=5).run()
    assert {id: d.get("child") for id, d in engine.documents(name).items()} == {
        str(n): n for n in range(1, 51)
    }


@opensearch
@pytest.mark.parametrize(
    ("change", "mode"),
    [
        *[("at DATE", "reconcile"), ("at BIGINT", "rebuild"), ("j TEXT", "reconcile")],
        *[slow("at DATE", "rebuild"), slow("at BIGINT", "reconcile"), slow("j TEXT", "rebuild")],
    ],
)
def test_a_field_that_changes_its_type_fails_the_run_by_name(db, ferry, proxy, engine, name, change, mode):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT, at DATETIME, j JSON)")
    db.fill("t", 50, "n, 0, '2020-01-01 10:00', '[1]'")
    ferry.define("t", page_size=5).run()
    db.run("UPDATE t SET n = 1")
    proxy.rule = during(is_bulk, lambda: db.run(f"ALTER TABLE t MODIFY {change}"))
    with pytest.raises(
        PermanentError, match=rf"changed during this run \(source.types.{change.split()[0]} went"
    ):
        ferry.run(mode)
    assert {(d["at"], str(d["j"])) for d in engine.documents(name).values()} == {
        ("2020-01-01T10:00:00Z", "[1]")
    }
    assert ferry.run().mode == "rebuild"


def test_rows_that_come_and_go_before_verify(db, ferry, engine, name):
    items.create(db, 20)
    run = ferry.define(SYNCED).start().load()
    db.run("DELETE FROM t WHERE id < 3; INSERT INTO t (id, v) VALUES (0, 'new'), (99, 'new')")
    run.verify().publish()
    assert in_index(engine, name) == in_source(db)


SEEN = []


def drop_the_odd(documents):
    SEEN.extend(document["id"] for document in documents)
    return [document for document in documents if document["id"] % 2 == 0]


@opensearch
def test_rows_that_a_step_drops_are_not_built_twice(db, ferry, engine, name):
    items.create(db, 20)
    SEEN.clear()
    total = ferry.define(SYNCED, transform=[{"python": f"{__name__}:drop_the_odd"}], splits=2).run().total
    assert (total.dropped, total.mended, engine.count(name), sorted(SEEN)) == (10, 0, 10, [*range(1, 21)])


@pytest.mark.parametrize("most_leads", [1000, 2])
def test_deletions_need_no_ledger(db, ferry, engine, name, monkeypatch, most_leads):
    monkeypatch.setattr(pending, "MAX_PENDING_IDS", most_leads)
    items.create(db, 20)
    db.run(f"UPDATE t SET v = {TOO_LONG} WHERE id = 20")
    ferry.define(SYNCED | {"where": "v <> 'hidden'"}, KEYWORD, max_rejects=1).run()
    db.run("UPDATE t SET v = 'hidden' WHERE id <= 5")
    run = ferry.start("sync").load()
    engine.drop(f"{name}_rowferry_ledger")
    assert (run.verify().publish().total.deleted, engine.count(name)) == (5, 14)


@pytest.mark.parametrize("mode", ["sync", "reconcile"])
def test_a_bad_row_holds_back_no_other_row_and_no_deletion(db, ferry, engine, name, mode):
    items.create(db, 4)
    ferry.define(SYNCED | {"where": "v <> 'hidden'"}, KEYWORD).run()
    before = ferry.live().position
    db.run(f"UPDATE t SET v = ELT(id, {TOO_LONG}, 'hidden', 'new', v)")
    with pytest.raises(PermanentError, match="1 document rejected"):
        ferry.run(mode)
    assert in_index(engine, name) == {"1": "old", "3": "new", "4": "old"}
    after = ferry.live().position
    assert (after.source > before.source, after.outcome, ferry.status().problems) == (
        True,
        before.outcome,
        [],
    )


@pytest.mark.parametrize(
    ("mode", "most_leads"), [("rebuild", 1000), slow("sync", 1000), slow("rebuild", 2), ("sync", 2)]
)
def test_verify_passes_once_the_rejected_rows_are_mended(
    db, ferry, engine, name, monkeypatch, mode, most_leads
):
    monkeypatch.setattr(pending, "MAX_PENDING_IDS", most_leads)
    items.create(db, 9)
    ferry.define(SYNCED, KEYWORD).run()
    db.run(f"UPDATE t SET v = {TOO_LONG} WHERE id <= 4")
    run = ferry.start(mode).load()
    with pytest.raises(PermanentError, match="4 documents rejected"):
        run.verify()
    db.run("UPDATE t SET v = 'mended' WHERE id <= 4; DELETE FROM t WHERE id = 1")
    assert run.verify().publish().total.rejected == 0
    assert (in_index(engine, name), ferry.rejects()) == (in_source(db), {})


@opensearch
def test_a_load_that_gave_up_on_rejects_passes_once_they_are_mended(db, ferry, engine, name, monkeypatch):
    monkeypatch.setattr(load, "REJECTS_PAST_THE_LIMIT", 3)
    items.create(db, 20)
    db.run(f"UPDATE t SET v = {TOO_LONG}")
    run = ferry.define(SYNCED, KEYWORD, page_size=2).start()
    with pytest.raises(PermanentError, match="4 documents rejected"):
        run.load()
    db.run("UPDATE t SET v = 'mended'")
    run.finish()
    assert (in_index(engine, name), ferry.rejects()) == (in_source(db), {})


@opensearch
@pytest.mark.parametrize("key", ["INT", "CHAR(6)"])
def test_a_range_costs_what_its_keys_cost(db, ferry, engine, name, key):
    db.run(f"CREATE TABLE t (id {key} PRIMARY KEY, v INT)")
    db.fill("t", 6000, "100000 + n, 0")
    ferry.define("t").run()
    db.run("UPDATE t SET v = 1; DELETE FROM t WHERE id = '100105'")
    fetched = """SELECT COUNT_FETCH FROM performance_schema.table_io_waits_summary_by_table
        WHERE OBJECT_SCHEMA = DATABASE() AND OBJECT_NAME = 't'"""
    before = db.run(fetched)[0][0]
    total = ferry.run(from_key="100101", to_key="100110").total
    assert (total.written, total.deleted, engine.count(name, "v:1")) == (9, 1, 9)
    assert db.run(fetched)[0][0] - before < 100


def test_names_from_data_stop_a_new_job_but_not_one_that_grew(db, ferry, engine, name, caplog):
    items.create(db, 2)
    db.run("CREATE TABLE a (id INT PRIMARY KEY, t_id INT, at TIMESTAMP DEFAULT NOW(), KEY (t_id))")
    child = {"table": "a", "join": {"t_id": "id"}, "by": "id", "value": "t_id", "updated_at": "at"}
    ferry.define(SYNCED | {"children": {"attribute": child}}).run()
    db.fill("a", 510, "n, 1 + n % 2, NOW()")
    for mode in ("sync", "reconcile", "rebuild"):
        ferry.run(mode)
        assert [engine.count(name, f"attribute.{n}:[1 TO 2]") for n in (1, 510)] == [1, 1]
    assert "more than 500 field names" in caplog.text
    ferry.job["transform"] = [{"drop": "v"}]
    with pytest.raises(PermanentError, match="more than 500 field names"):
        ferry.run()
