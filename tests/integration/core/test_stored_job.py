"""A generation's documents are built, or at least deleted, after its job has changed."""

import base64
import json
import random
import shutil
import sys

import msgspec
import pytest

from rowferry.core.stored_job import ensure_stored
from rowferry.errors import PermanentError
from rowferry.model.schema import Field, Kind
from rowferry.state.job_record import JobRecord
from rowferry.targets.search.solr import configset
from tests.support.stored_job import delete_orphans, run_as_built

pytestmark = pytest.mark.engines("opensearch")
slow = pytest.mark.slow
P = {"table": "p", "binlog": True}
STEP = """from os import system
def shout(rows):
    return [row | {"name": row["name"].upper()} for row in rows]
"""


@pytest.fixture(autouse=True)
def tables(db):
    db.run("CREATE TABLE p (id INT PRIMARY KEY, name VARCHAR(9), shown INT)")
    db.run("INSERT INTO p VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1), (4, 'd', 0)")
    db.run("CREATE TABLE c (p_id INT, tag VARCHAR(9), KEY (p_id)); INSERT INTO c VALUES (1, 'x')")


@pytest.fixture
def steps(ferry, name):
    ferry.write(f"{name}.py", STEP)
    yield name
    sys.modules.pop(name, None)


def stored(ferry):
    with ferry.open() as ctx:
        return JobRecord.decoded(ctx.target.read_job(ctx.target.live().name))


def overwrite(ferry, text):
    with ferry.open() as ctx:
        ctx.target.store_job(ctx.target.live().name, text)


@pytest.mark.engines("opensearch", "solr")
@pytest.mark.slow_on_solr
def test_the_old_documents_are_built_after_every_part_has_changed(db, ferry, engine, name, steps):
    if engine.type == "solr":
        # Too large for one file in ZooKeeper.
        ballast = {f"own/{n}.txt": base64.b64encode(random.randbytes(500_000)) for n in range(2)}
        own = {f"own/{path}": data for path, data in configset.generated(Field(Kind.OBJECT)).items()}
        for path, data in (own | ballast).items():
            ferry.write(path, data.decode())
    else:
        ferry.write("own", json.dumps({"properties": {"name": {"type": "keyword"}}}))
    ferry.write("sql/c.sql", "SELECT * FROM c")
    ferry.write("words.txt", "tv, telly")
    children = {
        "tags": {"table": "c", "join": {"p_id": "id"}},
        "again": {"sql": "c.sql", "join": {"p_id": "id"}},
    }
    target = {"id": "p-{id}", "schema": "own", "synonyms": "words.txt", "fields": {"shown": "keyword"}}
    ferry.define(
        P | {"where": "shown", "children": children},
        target,
        transform=[{"rename": {"id": "number"}}, {"python": f"{steps}:shout"}],
    )
    ferry.run()
    before, record = engine.documents(name), stored(ferry)

    db.run("ALTER TABLE p ADD added INT FIRST; ALTER TABLE c ADD added INT FIRST")
    for path in ferry.folder.iterdir():
        if path.suffix != ".py":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(PermanentError):
        ferry.run()
    total = run_as_built(ferry, "reconcile").total
    assert (total.unchanged, total.written) == (3, 0)

    ferry.define(P | {"columns": ["id"]}, page_size=7)
    db.run("UPDATE p SET name = 'z' WHERE id = 2; DELETE FROM p WHERE id = 3")
    assert run_as_built(ferry, "sync").mode == "sync"
    after = engine.documents(name)
    assert (after.keys(), after["p-1"]) == ({"p-1", "p-2"}, before["p-1"])
    assert after["p-2"]["name"] in ("Z", ["Z"])
    assert stored(ferry) == record
    if engine.type == "solr":
        assert engine.indexes(name) == engine.generations(name)


def test_deletions_arrive_when_the_job_no_longer_works(db, ferry, engine, name):
    ferry.define(P | {"where": "shown"}, {"id": "p-{id}"}).run()
    ferry.define(P | {"columns": ["id"], "where": "id > 9"})
    db.run("ALTER TABLE p DROP name; UPDATE p SET shown = 0 WHERE id = 1")
    with pytest.raises(PermanentError, match=r": the job .* no longer works \(.*name was removed.*\)$"):
        run_as_built(ferry, "sync")
    assert delete_orphans(ferry, ["p-1", "p-2", "p-3"]) == ["p-1"]

    db.run("ALTER TABLE p DROP shown; DELETE FROM p WHERE id = 2")
    assert delete_orphans(ferry, ["p-2", "p-3"]) == ["p-2"]

    db.run("ALTER TABLE p MODIFY id DECIMAL(5, 1)")
    with pytest.raises(PermanentError, match=r"source\.key has changed"):
        delete_orphans(ferry, ["p-3"])


def test_without_a_stored_job_only_the_same_rows_and_ids_are_deleted_by(db, ferry):
    ferry.define(P).run()
    overwrite(ferry, "damaged")
    db.run("DELETE FROM p WHERE id = 1")
    for source, target in [({"where": "shown"}, {}), ({}, {"id": "1{id}"}), ({"key": "shown"}, {})]:
        with pytest.raises(PermanentError):
            delete_orphans(ferry.define(P | source, target), ["1", "4"])
    ferry.define(P | {"columns": ["id", "misspelt"]})
    with pytest.raises(PermanentError, match="is not stored"):
        run_as_built(ferry, "sync")
    assert delete_orphans(ferry, ["1", "4"]) == ["1"]

    assert ferry.define(P).run().mode == "sync"
    assert stored(ferry).key == ["id"]


@slow
@pytest.mark.parametrize(
    ("kept", "forged", "refusal"),
    [
        ("{steps}:shout", "subprocess:run", "no module under include/"),
        ("{steps}:shout", "{steps}:system", "no module under include/"),
        ("{steps}:shout", "{steps}:shout.__call__", "no module under include/"),
        ("conn_id: source", "conn_id: [target]", "no longer names the connection 'target'"),
        ("table: p", "sql: ../../outside.sql\n  key: id", "lacks the file"),
    ],
)
def test_a_stored_job_reaches_only_the_jobs_own_code_and_connections(ferry, steps, kept, forged, refusal):
    ferry.define(P, transform=[{"python": f"{steps}:shout"}]).run()
    record = stored(ferry)
    text = record.yaml.replace(kept.format(steps=steps), forged.format(steps=steps))
    overwrite(ferry, msgspec.structs.replace(record, yaml=text).encoded())
    with pytest.raises(PermanentError, match=refusal):
        run_as_built(ferry.define(P), "sync")


@slow
@pytest.mark.engines("opensearch", "solr")
def test_each_generation_keeps_its_own_job_until_it_is_pruned(db, ferry, engine, name):
    first = ferry.define(P).run().generation
    ferry.define(P | {"columns": ["id"]}).run()
    ferry.define(P | {"columns": ["id", "shown"]}).run()
    ferry.run("rollback")
    db.run("INSERT INTO p VALUES (5, 'e', 1)")
    assert run_as_built(ferry, "sync").total.written == 1
    assert engine.documents(name)["5"] == engine.form("5", {"id": 5})
    with ferry.open() as ctx:
        assert ctx.target.read_job(first) is None


@slow
def test_the_stored_job_has_the_shards_that_were_last_read(db, ferry, engine, name, monkeypatch):
    db.run("CREATE TABLE q LIKE p; INSERT INTO q VALUES (1, 'q', 1); CREATE TABLE r LIKE p")
    monkeypatch.setenv("SHOP", "source")
    source, target = {"conn_id": "${SHOP}", "binlog": True}, {"id": "{shard}-{id}"}
    ferry.define(source | {"table": ["p", "q"]}, target).run()
    ferry.define(source | {"table": ["p", "q", "r"]}, target)
    record = stored(ferry)
    with ferry.open() as ctx:
        ensure_stored(ctx, ctx.target.live())
    assert stored(ferry) == record
    ferry.run()

    db.run("ALTER TABLE q ADD added INT; INSERT INTO r VALUES (1, 'r', 1)")
    ferry.define(source | {"table": ["p"], "columns": ["id"]}, target)
    total = run_as_built(ferry, "reconcile").total
    assert (total.written, total.deleted, total.unchanged) == (1, 0, 5)
    db.run("DELETE FROM r; ALTER TABLE p DROP name")
    assert delete_orphans(ferry, ["p-1", "q-1", "r-1"]) == ["r-1"]


@slow
def test_a_file_that_is_edited_meanwhile_does_not_replace_the_stored_one(ferry):
    ferry.write("sql/p.sql", "SELECT id FROM p")
    ferry.define({"sql": "p.sql", "key": "id", "binlog": True}).run()
    with ferry.open() as ctx:
        live = ctx.target.live()
        assert ctx.definition.fits(live.state.definition)
        ferry.write("sql/p.sql", "SELECT id FROM p WHERE shown")
        ensure_stored(ctx, live)
    assert stored(ferry).files.texts == {"sql/p.sql": "SELECT id FROM p"}


@slow
@pytest.mark.engines("opensearch", "solr")
def test_in_place(db, ferry, engine, name):
    engine.create(name)
    engine.put(name, "9", {})
    ferry.define(P | {"columns": ["id", "name"]}, {"in_place": True}).run()
    ferry.define(P | {"columns": ["id"]}, {"in_place": True, "id": "new-{id}"})
    db.run("INSERT INTO p VALUES (5, 'e', 1)")
    assert run_as_built(ferry, "sync").total.written == 1
    db.run("ALTER TABLE p DROP name; DELETE FROM p WHERE id = 5")
    assert delete_orphans(ferry, ["1", "5", "9"]) == ["5"]
