"""A deleted row leaves every generation and record. Each generation is judged by its own job."""

import base64

import pytest

from rowferry.cli.explain import show_explanation
from rowferry.core.erasure import kept
from rowferry.core.erasure.erase import remove_gone
from rowferry.core.guard import GuardError
from rowferry.core.ownership import Ownership
from rowferry.errors import PermanentError
from rowferry.inspect.explain import explain
from rowferry.job.params import RunParams
from rowferry.run.failures import failed_runs, store_failure
from rowferry.run.loading import row_hash_cache
from rowferry.run.positions import describe_losses
from tests.support.ferry import Ferry
from tests.support.memory.engine import Cluster
from tests.support.memory.opening import ends_in_memory

NAMES, CITIES = {"table": "p", "columns": ["name"]}, {"table": "p", "columns": ["city"]}
NOTES = {"notes": {"table": "note", "join": {"p_id": "id"}, "nested": True}}


@pytest.fixture(autouse=True)
def tables(db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, name VARCHAR(9), city VARCHAR(9) NOT NULL DEFAULT '',
            shown INT DEFAULT 1);
        INSERT INTO p (id, name, city) VALUES (1, 'ann', '10'), (2, 'bob', '20'), (3, 'cy', '30');
        CREATE TABLE note (p_id INT, said VARCHAR(9), KEY (p_id));
        INSERT INTO note VALUES (1, 'hi'), (1, 'secret'), (2, 'bye')""")


@pytest.fixture
def cluster():
    with ends_in_memory():
        yield Cluster()


@pytest.fixture
def job(name, tmp_path, db, cluster):
    return Ferry(name, tmp_path, db.connection, cluster.connection, {"type": "elasticsearch", "name": name})


@pytest.fixture
def ids(cluster):
    return lambda generation: sorted(cluster.index(generation).searchable)


def copies(job, key):
    with job.open() as ctx:
        found = explain(ctx, key)
    return [(each.role, each.id, each.document, each.reject) for each in found.copies], found.erased_by


def find(job, generation):
    with job.open() as ctx:
        return ctx.target.find(generation)


def test_a_key_is_erased_from_each_generation_under_its_own_id(db, job, ids, name, capsys):
    previous = job.define(NAMES, {"id": "a-{id}"}).run().generation
    live = job.define(CITIES).run().generation
    held = job.define(NAMES, {"id": "b-{id}"}).run(hold=True).generation
    building = job.define(CITIES, {"id": "c-{id}"}).start("rebuild").load()
    db.run("DELETE FROM p WHERE id IN (2, 3); INSERT INTO p (id) VALUES (4)")

    roles = {"live": "2", "previous": "a-2", "held": "b-2", "unfinished": "c-2"}
    assert copies(job, "2") == (
        [(*each, True, False) for each in roles.items()],
        f"rowferry run {name} --key 2",
    )
    with job.open() as ctx:
        show_explanation(ctx, "2", as_json=False)
    shown = capsys.readouterr().out
    assert f"  {held} (held): a document with the id 'b-2'\n" in shown
    assert shown.endswith(f"To erase them: rowferry run {name} --key 2\n")
    job.run(keys=[2])

    assert copies(job, "2") == ([], None)
    for generation, prefix in {previous: "a-", live: "", held: "b-", building.plan.generation: "c-"}.items():
        assert ids(generation) == [f"{prefix}1", f"{prefix}3"]
    with job.open() as ctx:
        earlier = ctx.target.find(previous)
        assert (describe_losses(ctx, earlier), earlier.position.documents) == (None, 2)
    assert ids(building.verify().publish().generation) == ["c-1", "c-4"]


def test_a_key_is_erased_although_the_live_generations_job_no_longer_works(db, job, ids):
    live = job.define(NAMES).run().generation
    held = job.define(CITIES).run(hold=True).generation
    db.run("ALTER TABLE p DROP name; DELETE FROM p WHERE id IN (2, 3)")
    with pytest.raises(
        PermanentError, match=r"can't be kept up to date.*Every copy of 1 deleted row is erased"
    ):
        job.run(keys=[1, 2])
    assert (ids(live), ids(held)) == (["1", "3"], ["1", "3"])


@pytest.mark.engines("opensearch")
def test_a_key_is_found_and_erased_in_place_under_its_earlier_id(db, ferry, engine, name):
    engine.create(name)
    engine.put(name, "9", {})
    source = NAMES | {"binlog": True}
    ferry.define(source, {"in_place": True}).run()
    ferry.define(source, {"in_place": True, "id": "p-{id}"}, auto_rebuild=False)
    db.run("DELETE FROM p WHERE id = 2")
    with ferry.open() as ctx:
        found = explain(ctx, "2")
    assert (found.in_index, found.is_right, "rebuild is due" in found.outlook) == (True, False, True)
    with pytest.raises(PermanentError, match=r"a rebuild is due.*Every copy of 1 deleted row is erased"):
        ferry.run(keys=[2])
    assert (sorted(engine.documents(name)), copies(ferry, "2")) == (["1", "3", "9"], ([], None))


def test_a_reconcile_removes_only_what_the_older_job_has_no_row_for(db, job, ids, caplog):
    previous = job.define(NAMES | {"where": "shown"}).run().generation
    job.define(CITIES | {"where": "id < 2"}).run()
    job.run(keys=[3])
    assert f"{previous} keeps '3'" in caplog.text

    db.run("ALTER TABLE p DROP name; UPDATE p SET shown = 0 WHERE id = 2")
    job.run("reconcile")
    assert ids(previous) == ["1", "3"]

    db.run("ALTER TABLE p DROP shown")
    with pytest.raises(PermanentError, match=f"{previous} may still hold .* `where` no longer works"):
        job.run(keys=[3])
    db.run("DELETE FROM p WHERE id = 3")
    job.run(keys=[3])
    assert ids(previous) == ["1"]


def test_a_generation_with_another_key_is_searched_whole(db, job, ids):
    previous = job.define(NAMES | {"key": "city"}).run().generation
    job.define(NAMES).run()
    db.run("DELETE FROM p WHERE id = 2")
    assert copies(job, "2")[0] == [("live", "2", True, False), ("previous", None, False, False)]
    job.run(keys=[2])
    assert ids(previous) == ["10", "30"]


@pytest.mark.slow
def test_numbers_that_became_texts_are_erased_unless_all_were_replaced(db, job, ids):
    previous = job.define(NAMES).run().generation
    db.run("ALTER TABLE p MODIFY id VARCHAR(9)")
    job.run()
    db.run("DELETE FROM p WHERE id = '2'")
    job.run(keys=[2])
    assert ids(previous) == ["1", "3"]
    db.run("UPDATE p SET id = CONCAT('x', id)")
    job.run("reconcile")
    assert ids(previous) == ["1", "3"]


def test_an_emptied_old_table_takes_only_what_readers_have_lost(db, job, ids, cluster, caplog):
    previous = job.define(NAMES).run().generation
    db.run("CREATE TABLE q LIKE p; INSERT INTO q SELECT * FROM p")
    job.define(NAMES | {"table": "q"}).run()
    db.run("TRUNCATE p; DELETE FROM q WHERE id = 1")
    job.run(keys=[1])
    job.run("reconcile")
    assert ids(previous) == ["2", "3"]
    assert "finds no row for 2 of its 2 documents" in caplog.text
    with job.open() as ctx, pytest.raises(GuardError):
        remove_gone(ctx, ctx.target.find(previous))

    db.run("DROP TABLE p; DELETE FROM q WHERE id = 2")
    job.run(keys=[3])
    with pytest.raises(PermanentError, match=f"incomplete.\n{previous} may still .* delete that index"):
        job.run(keys=[2])
    del cluster.indexes[previous]
    job.run(keys=[2])


@pytest.mark.slow
def test_a_rollback_to_a_job_that_no_longer_works_brings_nobody_back(db, job, ids, name):
    job.define(NAMES).run()
    job.define(CITIES).run()
    db.run("ALTER TABLE p DROP name; DELETE FROM p WHERE id = 2")
    job.run("rollback")
    assert ids(name) == ["1", "3"]


@pytest.mark.parametrize("can_be_built", [True, False])
@pytest.mark.slow
def test_a_row_that_comes_back_meanwhile_is_not_lost(db, job, ids, monkeypatch, can_be_built):
    previous = job.define(NAMES | {"binlog": True}).run().generation
    job.define(CITIES).run()
    db.run("DELETE FROM p WHERE id = 2" + ("" if can_be_built else "; ALTER TABLE p DROP name"))

    class Overtaken(Ownership):
        def delete(self, ids):
            db.run("INSERT IGNORE INTO p (id) VALUES (2)")
            return super().delete(ids)

    monkeypatch.setattr(kept, "Ownership", Overtaken)
    with job.open() as ctx:
        assert remove_gone(ctx, ctx.target.find(previous)) == 1
    has_position = find(job, previous).position.source is not None
    assert ("2" in ids(previous), has_position) == (can_be_built, can_be_built)


@pytest.mark.slow
def test_a_generation_that_is_pruned_meanwhile_is_no_failure(db, job, cluster, monkeypatch):
    previous = job.define(NAMES).run().generation
    job.define(CITIES).run()
    db.run("DELETE FROM p WHERE id = 2")

    class Pruned(Ownership):
        def delete(self, ids):
            del cluster.indexes[previous]
            return super().delete(ids)

    monkeypatch.setattr(kept, "Ownership", Pruned)
    assert job.run(keys=[2]).total.deleted == 1
    assert previous not in cluster.indexes


@pytest.mark.slow
def test_a_reconcile_erases_the_message_of_an_audit_that_names_a_deleted_row(db, job):
    job.define(NAMES).run()
    for change, is_erased in ("UPDATE p SET name = 'new'", False), ("DELETE FROM p", True):
        db.run(f"{change} WHERE id = 2")
        with pytest.raises(PermanentError) as failed:
            job.run("audit")
        with job.open() as ctx:
            store_failure(ctx, RunParams(mode="audit"), failed.value)
        job.run("reconcile")
        with job.open() as ctx:
            assert ("was erased" in failed_runs(ctx)[0].error) == is_erased


@pytest.mark.engines("opensearch", "solr")
@pytest.mark.slow_on_solr
def test_nothing_in_the_engine_keeps_a_value(db, ferry, engine, name, monkeypatch):
    monkeypatch.setattr(row_hash_cache, "MIN_ROWS", 0)
    db.run("UPDATE p SET id = 777001 WHERE id = 2; UPDATE note SET p_id = 777001 WHERE p_id = 2")
    db.run("INSERT INTO p (id, city) VALUES (777002, 'atlantis')")
    source = {"table": "p", "columns": ["name", "city"], "children": NOTES}
    target = {"fields": {"city": "long"}}
    ferry.define(source, target, max_rejects=1).run()
    ferry.run("reconcile")
    ferry.define(source, target | {"id": "p-{id}"}, max_rejects=1).run()
    ferry.define(source, target | {"id": "p-{id}"})
    with pytest.raises(PermanentError, match="atlantis") as failed:
        ferry.run("reconcile")
    with ferry.open() as ctx:
        store_failure(ctx, RunParams(), failed.value)

    def words_kept():
        with ferry.open() as ctx:
            for index in (indexes := engine.indexes(name)):
                ctx.target.refresh(index)
            stored = [
                *(engine.stored(index) for index in indexes),
                *(each.position for each in ctx.target.all()),
            ]
        entries = engine.stored(f"{name}_rowferry_ledger").values()
        text = repr(
            [stored, [base64.b64decode(each["reason"]) for each in entries if each["kind"] == "page"]]
        )
        return {word for word in words if word in text}

    words = {"777001", "777002", "bob", "bye", "atlantis", "secret"}
    assert words_kept() == words
    assert copies(ferry, "777002")[0] == [
        ("live", "p-777002", False, True),
        ("previous", "777002", False, True),
    ]
    db.run("DELETE FROM p WHERE id > 9; DELETE FROM note WHERE said = 'secret'")
    ferry.run(keys=[1, 777001, 777002])
    assert words_kept() == set()


@pytest.mark.slow
@pytest.mark.engines("opensearch", "solr")
def test_a_blocked_generation_fails_the_run_until_it_is_deleted(db, ferry, engine, name, caplog):
    db.run("UPDATE p SET city = 'atlantis' WHERE id = 3")
    previous = ferry.define(CITIES, {"fields": {"city": "long"}}, max_rejects=1).run().generation
    ferry.define(NAMES).run()
    engine.block(previous)
    db.run("DELETE FROM p WHERE id = 2")
    with pytest.raises(PermanentError, match=f"{previous} may still hold deleted rows"):
        ferry.run(keys=[2])
    ferry.run("reconcile")
    assert f"{previous} may still hold deleted rows" in caplog.text

    engine.block(previous, is_on=False)
    engine.drop(previous)
    ferry.run(keys=[2])
    assert "atlantis" not in repr(engine.stored(f"{name}_rowferry_ledger"))


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_an_index_that_was_taken_over_is_named_and_left_alone(db, ferry, engine, name, caplog):
    engine.create(theirs := f"{name}_theirs")
    engine.put(theirs, "2", {"name": "bob"})
    engine.alias(name, theirs)
    ferry.define(NAMES).run(take_over=True)
    db.run("DELETE FROM p WHERE id = 2")
    ferry.run(keys=[2])
    assert list(engine.documents(theirs)) == ["2"]
    assert f"{theirs} was taken over" in caplog.text
    assert copies(ferry, "2")[0] == [("taken_over", None, False, False)]
    with ferry.open() as ctx, pytest.raises(PermanentError, match="did not make"):
        remove_gone(ctx, ctx.target.find(theirs))
