"""Generations: resuming, verifying, publishing, and leaving alone what is not ours."""

import json
import shutil
from importlib.resources import files

import pytest
from msgspec.structs import replace

from rowferry.errors import PermanentError, TransientError
from rowferry.run.loading import checkpoint

opensearch = pytest.mark.engines("opensearch")


@pytest.fixture(autouse=True)
def rows(db, ferry):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.fill("t", 20, "n, 0")
    ferry.define("t", page_size=2)


def fail_bulks_after(count):
    bulks = []

    def rule(request):
        if request.is_bulk:
            bulks.append(request.body)
            if len(bulks) > count:
                return 503, b"{}"
        return request.forward()

    return rule, bulks


@pytest.mark.slow_on_solr
def test_a_retry_resumes_and_verifies_over_changed_rows(db, ferry, proxy, engine, name, impatient):
    run = ferry.start()

    def lose_the_answer_for_row_11(request):
        answer = request.forward()
        return (503, b"{}") if request.is_bulk and b'"11"' in request.body else answer

    proxy.rule = lose_the_answer_for_row_11
    with pytest.raises(TransientError):
        run.load()
    assert run.stores[0].value["cursor"] == ["10"]
    assert run.stores[0].value["tally"]["written"] == 10

    db.run("DELETE FROM t WHERE id = 11; UPDATE t SET v = 1 WHERE id = 12")
    proxy.rule, bulks = fail_bulks_after(100)
    total = run.finish().total
    assert (len(bulks), total.written, total.deleted) == (5, 19, 1)
    documents = engine.documents(name)
    assert (len(documents), documents["12"]["v"]) == (19, 1)


def drop_when_flagged(documents):
    return [document for document in documents if not document["v"]]


@opensearch
def test_what_a_step_drops_on_a_retry_is_not_published(db, ferry, engine, name):
    ferry.job["transform"] = [{"python": f"{__name__}:drop_when_flagged"}]
    run = ferry.start().load()
    db.run("UPDATE t SET v = 1 WHERE id = 3")
    run.stores[0].value = None
    run.finish()
    assert "3" not in engine.documents(name)


@opensearch
def test_a_finished_split_runs_again_only_when_cleared(db, ferry, engine, name, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    run = ferry.start().load()
    db.run("UPDATE t SET v = 1")
    assert engine.count(f"{run.load().verify().plan.generation}", "v:1") == 0
    run.stores[0].series += 1
    assert run.finish().total.written == engine.count(name, "v:1") == 20
    with pytest.raises(PermanentError, match="already published"):
        run.load()


def test_readers_see_the_old_generation_until_publish(db, ferry, engine, name):
    first = ferry.run().generation
    db.run("UPDATE t SET v = 1")
    run = ferry.start("rebuild").load().verify()
    assert engine.count(name, "v:0") == 20

    second = run.publish().generation
    assert engine.count(name, "v:1") == 20
    assert engine.generations(name) == sorted([first, second])
    third = ferry.run("rebuild").generation
    assert engine.generations(name) == sorted([second, third])
    if engine.type == "solr":
        assert first not in engine.admin("LIST", api="configs")["configSets"]


@opensearch
def test_verify_fails_when_a_split_is_missing(ferry):
    ferry.job["splits"] = 2
    with pytest.raises(PermanentError, match="1 splits have not finished"):
        ferry.start().load(0).verify()


@opensearch
def test_a_failed_rebuild_changes_nothing(ferry, proxy, engine, name, impatient):
    ferry.run()
    before = ferry.live()
    proxy.rule, _ = fail_bulks_after(3)
    with pytest.raises(TransientError):
        ferry.run("rebuild")
    assert ferry.live() == before
    assert (engine.count(name), engine.generations(name)) == (20, [before.name])


@opensearch
@pytest.mark.parametrize("change", ["job", "table"])
def test_an_edit_during_a_run_fails_it(db, ferry, change):
    run = ferry.start()
    if change == "job":
        ferry.job["source"]["where"] = "id > 3"
    else:
        db.run("ALTER TABLE t MODIFY v TEXT")
    with pytest.raises(PermanentError, match="changed during this run"):
        run.load()


@pytest.mark.parametrize("kind", ["index", "alias"])
def test_someone_elses_name_is_left_alone(ferry, engine, name, kind):
    theirs = name if kind == "index" else f"{name}_theirs"
    engine.create(theirs)
    if kind == "alias":
        engine.alias(name, theirs)
    engine.put(name, "keep", {})
    with pytest.raises(PermanentError, match=r"this job did not make.*take_over.*in_place"):
        ferry.run()
    assert (list(engine.documents(name)), engine.indexes(name)) == (["keep"], [theirs])


@opensearch
def test_another_jobs_alias_and_lookalike_indexes_are_left_alone(ferry, engine, name):
    lookalike = f"{name}_rowferry_20200101000000abcd"
    engine.create(lookalike)
    for _ in range(3):
        ferry.run("rebuild")
    assert lookalike in engine.generations(name)
    ferry.name = "intruder"
    with pytest.raises(PermanentError, match=f"belongs to the job '{name}'"):
        ferry.run()


@opensearch
@pytest.mark.parametrize(
    ("before", "after", "is_refused"), [(20, 0, True), (20, 1, False), (300, 149, True), (300, 150, False)]
)
@pytest.mark.parametrize("mode", ["rebuild", "reconcile"])
@pytest.mark.quick_in_memory
def test_the_shrink_guard(db, ferry, engine, name, mode, before, after, is_refused):
    db.run("TRUNCATE t")
    db.fill("t", before, "n, 0")
    ferry.define("t").run()
    db.run(f"DELETE FROM t WHERE id > {after}")
    if is_refused:
        with pytest.raises(PermanentError, match="allow_shrink"):
            ferry.run(mode)
        assert engine.count(name) == before
    ferry.run(mode, allow_shrink=is_refused)
    assert engine.count(name) == after


@opensearch
@pytest.mark.parametrize("is_swapped", [False, True])
def test_publish_can_be_repeated_after_a_crash(ferry, proxy, engine, name, is_swapped):
    first = ferry.run().generation
    run = ferry.start("rebuild").load().verify()

    def refuse_the_swap(request):
        answer = request.forward() if is_swapped or request.path != "/_aliases" else None
        return (401, b"{}") if request.path == "/_aliases" else answer

    proxy.rule = refuse_the_swap
    with pytest.raises(PermanentError, match="401"):
        run.publish()
    proxy.rule = lambda request: request.forward()
    assert engine.live(name) == (run.plan.generation if is_swapped else first)

    run.publish()
    published = ferry.live()
    assert (published.position.outcome.total.written, published.state.previous) == (20, first)
    run.publish()
    assert ferry.live() == published


def test_the_state_and_the_position_are_stored_apart(ferry):
    before = ferry.run() and ferry.live()
    state = replace(before.state, built_by="${odd} {{ run }} é")
    position = replace(before.position, source="${odd}")
    with ferry.open() as ctx:
        ctx.target.store_state(before.name, state)
        assert ferry.live().position == before.position
        ctx.target.store_position(before.name, position)
    assert (ferry.live().state, ferry.live().position) == (state, position)


@pytest.mark.engines("opensearch", "elasticsearch")
def test_the_users_own_mapping(ferry, engine, name):
    mappings = {
        "dynamic": "strict",
        "_meta": {"mine": 1},
        "properties": {"id": {"type": "short"}, "v": {"type": "keyword"}},
    }
    ferry.write("own.json", json.dumps({"settings": {"refresh_interval": "7s"}, "mappings": mappings}))
    generation = ferry.define("t", {"schema": "own.json", "shards": 2, "replicas": 0}).run().generation

    index = engine.call("GET", f"/{name}")[generation]
    assert index["mappings"]["properties"]["id"] == {"type": "short"}
    assert index["mappings"]["_meta"]["mine"] == 1
    assert (
        index["settings"]["index"]["refresh_interval"],
        index["settings"]["index"]["number_of_shards"],
    ) == ("7s", "2")
    assert ferry.run().mode == "reconcile"
    ferry.write("own.json", json.dumps(mappings))
    assert ferry.run().mode == "rebuild"


@pytest.mark.engines("solr")
def test_the_users_own_configset(ferry, engine, name, tmp_path):
    ours = files("rowferry.targets.search.solr")
    ferry.write(
        "own/conf/schema.xml",
        (ours / "schema.xml")
        .read_text()
        .replace("<uniqueKey>", '<field name="v" type="string"/><uniqueKey>'),
    )
    shutil.copy(ours / "solrconfig.xml", tmp_path / "own/conf")
    original = (tmp_path / "own/conf/schema.xml").read_text()

    ferry.define("t", {"schema": "own", "shards": 2}).run()
    assert engine.documents(name)["1"] == {"id": "1", "v": "0"}
    assert (tmp_path / "own/conf/schema.xml").read_text() == original

    ferry.define("t", {"schema": "_default"}).run()
    assert engine.documents(name)["1"] == {"id": "1", "v": 0}
    assert ferry.run("reconcile").total.unchanged == 20
    with pytest.raises(PermanentError, match="neither a folder under include/ nor a configset"):
        ferry.define("t", {"schema": "mine"}).run()


@pytest.mark.engines("solr")
def test_an_id_column_that_is_not_the_document_id(ferry, engine, name):
    with pytest.raises(PermanentError, match=r"rename: \{id: source_id\}"):
        ferry.define("t", {"id": "row-{id}"}).run()
    ferry.job["transform"] = [{"rename": {"id": "source_id"}}]
    ferry.run()
    assert engine.documents(name)["row-7"] == {"id": "row-7", "source_id": 7, "v": 0}


def add_fields(documents):
    return [
        d | {"untyped": d["id"] if d["id"] % 2 else "a word", "sizes": [d["id"], None]} for d in documents
    ]


def test_fields_that_python_adds_are_text_unless_typed(ferry, engine, name):
    ferry.define("t", {"fields": {"sizes": ["long"]}}, transform=[{"python": f"{__name__}:add_fields"}]).run()
    assert engine.count(name, "untyped:WORD") == 10
    assert engine.count(name, "sizes:[9 TO 11]") == 3
    assert engine.documents(name)["3"]["sizes"] == [3]
