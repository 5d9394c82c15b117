"""A reconcile that passes over rows which read as they did must still find all that is wrong."""

import itertools
from types import SimpleNamespace

import pytest

from rowferry.core import documents as building
from rowferry.run.loading import row_hash_cache, row_hashes
from rowferry.targets.search.index import SearchIndex
from tests.support import existing, items
from tests.support.variants import slow

pytestmark = pytest.mark.slow_on_solr
SOURCE = items.SYNCED | {"children": {"tags": {"table": "tag", "join": {"t_id": "id"}, "value": "name"}}}


@pytest.fixture
def built(monkeypatch):
    """The ids of the documents that were built."""
    ids, to_batch = set(), building.to_batch

    def counted(ctx, page):
        batch = to_batch(ctx, page)
        ids.update(batch.ids)
        return batch

    monkeypatch.setattr(building, "to_batch", counted)
    return ids


@pytest.fixture
def job(ferry, db, built, monkeypatch):
    monkeypatch.setattr(row_hash_cache, "MIN_ROWS", 0)
    monkeypatch.setattr(row_hash_cache, "_ANCHOR_EVERY", 4)
    items.create(db, 200)
    db.run("CREATE TABLE tag (t_id INT PRIMARY KEY, name VARCHAR(9)); INSERT INTO tag VALUES (7, 'a')")
    ferry.define(SOURCE, items.KEYWORD, splits=2, page_size=40, max_rejects=1).run()
    built.clear()
    return ferry


@pytest.fixture
def asked(monkeypatch):
    """The ids whose fingerprints were asked for, by a get and by a search."""
    ids = {"fingerprints_of": set(), "search_fingerprints": set()}

    def count(method):
        ask = getattr(SearchIndex, method)
        monkeypatch.setattr(SearchIndex, method, lambda *given: ids[method].update(given[2]) or ask(*given))

    for method in ids:
        count(method)
    return SimpleNamespace(got=ids["fingerprints_of"], searched=ids["search_fingerprints"])


def swap(engine, name, one, other):
    stored = engine.stored(name)
    for id, source in ((one, other), (other, one)):
        fingerprint = stored[source]["rowferry_fingerprint"]
        engine.put(name, id, {"v": "swapped", "rowferry_fingerprint": fingerprint})


def test_only_what_has_changed_on_either_side_is_built(job, db, engine, name, built, asked):
    total = job.run("reconcile").total
    assert (total.read, total.unchanged, total.written, built, asked.got) == (200, 200, 0, set(), set())

    db.run("UPDATE t SET v = 'new' WHERE id = 3; UPDATE tag SET name = 'b'; DELETE FROM t WHERE id < 3")
    items.fill(db, 1, first=201)
    engine.delete(name, "50")
    engine.put(name, "60", {"v": "replaced"})
    engine.put(name, "999", {"v": "extra"})
    swap(engine, name, "70", "71")
    total = job.run("reconcile").total

    assert built == {"3", "7", "201", "50", "60", "70", "71"}
    assert (total.written, total.unchanged, total.deleted, total.mended) == (7, 192, 3, 0)
    assert items.in_index(engine, name) == items.in_source(db)
    built.clear()
    assert job.run("audit").total.unchanged == len(built) == 199


@pytest.mark.parametrize("page_size", [7, slow(40), 200])
@pytest.mark.engines("opensearch")
def test_rows_in_columns_find_their_notes_wherever_pages_end(
    ferry, db, engine, name, built, monkeypatch, page_size
):
    monkeypatch.setattr(row_hash_cache, "MIN_ROWS", 0)
    monkeypatch.setattr(row_hash_cache, "_ANCHOR_EVERY", 4)
    items.create(db, 200)
    ferry.define(items.SYNCED, splits=2, page_size=30).run()
    built.clear()

    db.run("UPDATE t SET v = 'Old' WHERE id = 3; UPDATE t SET v = NULL WHERE id = 90")
    swap(engine, name, "70", "71")
    total = ferry.define(items.SYNCED, splits=1, page_size=page_size).run("reconcile").total

    assert (built, total.written, total.unchanged) == ({"3", "90", "70", "71"}, 4, 196)
    assert ferry.run("audit").total.unchanged == 200


def test_a_json_number_that_becomes_its_text_is_written(ferry, db, monkeypatch):
    monkeypatch.setattr(row_hash_cache, "MIN_ROWS", 0)
    db.run("CREATE TABLE t (id INT PRIMARY KEY, j JSON); INSERT INTO t VALUES (1, JSON_OBJECT('p', 1.5))")
    ferry.define("t").run()
    assert ferry.run("reconcile").total.unchanged == 1
    db.run("UPDATE t SET j = JSON_OBJECT('p', '1.5')")
    assert ferry.run("reconcile").total.written == 1


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_a_default_that_is_the_text_of_a_number_is_written(ferry, db, monkeypatch):
    monkeypatch.setattr(row_hash_cache, "MIN_ROWS", 0)
    items.create(db, 1)
    db.run("CREATE TABLE price (id INT PRIMARY KEY, p DECIMAL(3,1)); INSERT INTO price VALUES (1, 1.5)")
    price = {"table": "price", "join": {"id": "id"}, "one": True, "value": "p", "default": "1.5"}
    ferry.define({"table": "t", "children": {"price": price}}).run()
    db.run("DELETE FROM price")
    assert ferry.run("reconcile", allow_shrink=True).total.written == 1


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_the_splits_mend_heavy_damage(job, db, engine, name):
    for id in range(1, 201, 10):
        engine.put(name, str(id), {"v": "replaced"})
    run = job.start("reconcile").load()
    assert [result.stats.written for result in run.results.values()] == [10, 10]
    assert run.verify().publish().total.written == 20
    assert items.in_index(engine, name) == items.in_source(db)


@pytest.mark.engines("solr-standalone", "opensearch", "elasticsearch")
def test_in_place_only_what_a_search_finds_different_is_got(ferry, db, engine, name, asked, monkeypatch):
    monkeypatch.setattr(row_hash_cache, "MIN_ROWS", 0)
    items.create(db, 50)
    db.run("UPDATE t SET v = id")
    existing.create(engine, name)
    ferry.define({"table": "t", "columns": ["v"]}, {"in_place": True}, page_size=30).run()
    # Without their keys, these two documents only trade their fingerprints.
    db.run("UPDATE t SET v = 15 - id WHERE id IN (7, 8)")
    total = ferry.run("reconcile").total

    assert (total.written, total.unchanged, asked.got, len(asked.searched)) == (2, 48, {"7", "8"}, 50)
    assert items.in_index(engine, name) == items.in_source(db)


@pytest.mark.slow
def test_a_row_that_returns_to_what_was_noted_is_written_again(job, db, engine, name):
    db.run("UPDATE t SET v = 'new' WHERE id = 3")
    job.run("sync")
    db.run("UPDATE t SET v = 'old', at = '2020-01-01' WHERE id = 3")
    assert job.run("reconcile").total.written == 1
    assert items.in_index(engine, name) == items.in_source(db)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["the ledger is dropped", "another reconcile ends first"])
def test_notes_that_are_lost_before_the_proof_hide_nothing(job, db, engine, name, loss):
    run = job.start("reconcile").load()
    engine.drop(f"{name}_rowferry_ledger") if "dropped" in loss else job.run("reconcile")
    engine.put(name, "60", {"v": "replaced"})
    assert run.verify().publish().total.written == 1
    assert items.in_index(engine, name) == items.in_source(db)


@pytest.mark.slow
def test_a_retry_goes_on_with_its_notes(job, engine, name, built):
    def fail(stats):
        if stats.read > 40:
            raise OSError

    engine.put(name, "5", {"v": "replaced"})
    run = job.start("reconcile")
    with pytest.raises(OSError):
        run.load(0, on_progress=fail)
    assert (run.finish().total.read, built) == (200, {"5"})


@pytest.mark.slow
def test_a_reject_is_counted_in_every_run(job, db):
    db.run(f"UPDATE t SET v = {items.TOO_LONG} WHERE id = 9")
    for _ in range(2):
        total = job.run("reconcile").total
        assert (total.rejected, total.unchanged, list(job.rejects())) == (1, 199, ["9"])


OUTSIDE = {}


def look_outside(documents):
    return [each | {"v": next(OUTSIDE[each["id"]])} if each["id"] in OUTSIDE else each for each in documents]


@pytest.mark.slow
def test_another_release_builds_every_document(job, built, asked, monkeypatch):
    monkeypatch.setattr(row_hashes, "_code_digest", lambda: b"next")
    assert (job.run("reconcile").total.unchanged, len(built), asked.got) == (200, 200, set())


@pytest.mark.slow
def test_a_python_step_may_give_another_document_for_the_same_row(job, engine, name, asked, monkeypatch):
    job.define(SOURCE, transform=[{"python": f"{__name__}:look_outside"}], page_size=40).run()
    monkeypatch.setitem(OUTSIDE, 90, itertools.repeat("new"))
    monkeypatch.setitem(OUTSIDE, 91, map(str, itertools.count()))
    engine.put(name, "160", {"v": "replaced"})
    total = job.run("reconcile").total

    assert (total.written, total.unchanged, asked.got) == (3, 197, {"90", "91", "160"})
    assert len(asked.searched) < 50
    assert [items.in_index(engine, name)[id] for id in ("90", "160")] == ["new", "old"]


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_a_ledger_that_takes_no_notes_fails_no_run(job, db, engine, name, caplog):
    engine.put(name, "60", {"v": "replaced"})
    run = job.start("reconcile")
    engine.call("PUT", f"/{name}_rowferry_ledger/_settings", {"index.default_pipeline": "none_such"})
    assert run.finish().total.written == 1
    assert "no row hashes can be cached" in caplog.text


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_a_ledger_that_takes_no_notes_fails_no_rebuild(job, engine, name, caplog):
    run = job.start("rebuild")
    engine.call("PUT", f"/{name}_rowferry_ledger/_settings", {"index.default_pipeline": "none_such"})
    assert run.finish().total.written == 200
    assert "no row hashes can be cached" in caplog.text
