"""Every command but `init`, on real servers."""

import pytest

from tests.support.proxy import FaultProxy

one_engine = pytest.mark.engines("opensearch")
SOURCE = {"table": "item", "updated_at": "updated_at"}


@pytest.fixture
def items(rowferry, db):
    db.run(
        """CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(40), size VARCHAR(40), updated_at TIMESTAMP);
        CREATE TABLE note (item_id INT, text VARCHAR(9)); INSERT INTO note VALUES (1, 'new')"""
    )
    db.fill("item", 10, "n, CONCAT('item ', n), n, '2020-01-01'")
    rowferry.define(SOURCE)


@one_engine
@pytest.mark.usefixtures("items")
def test_check_shows_mode_splits_sql_and_missing_indexes_and_changes_nothing(rowferry, db, engine, name):
    notes = {"table": "note", "join": {"item_id": "id"}, "value": "text"}
    rowferry.define(SOURCE | {"where": "name LIKE 'item%'", "children": {"notes": notes}}, splits=2)

    (finding,) = rowferry.json("check")
    said = rowferry("check", name).stdout

    assert finding["next_mode"] == "rebuild"
    assert finding["splits"] == [{"label": "(start, 5]", "rows": 5}, {"label": "(5, end)", "rows": 5}]
    assert [row[0] for row in db.run(finding["sql"]["source"].replace("?", "8"))] == [9, 10]
    assert db.run(finding["sql"]["source.children.notes"].replace("?", "1")) == [("new", 1)]
    for text in ("(5, end): about 5 rows", "LIKE 'item%'", "CREATE INDEX `note_item_id`"):
        assert text in said
    assert engine.indexes(name) == []
    for advice in finding["advice"]:
        db.run(advice.partition("Run: ")[2])
    assert rowferry.json("check")[0]["advice"] == []


@one_engine
@pytest.mark.usefixtures("items")
def test_check_goes_on_after_a_wrong_job(rowferry, name):
    rowferry.define({"table": "item", "columns": ["nam"]}, name="a_wrong")

    wrong, right = rowferry.json("check", exits=1)

    assert "Did you mean 'name'?" in wrong["error"]
    assert (right["job"], right["error"]) == (name, None)


@pytest.mark.usefixtures("items")
def test_preview_shows_what_a_run_would_store_and_writes_nothing(rowferry, engine, name):
    first = rowferry.json("preview", name)
    chosen = rowferry.json("preview", name, "--key", 7, "--key", 99)
    said = rowferry("preview", name, "--key", 7, "--key", 99).stdout

    seventh = {"id": 7, "name": "item 7", "size": "7", "updated_at": "2020-01-01T00:00:00Z"}
    assert [shown["id"] for shown in first["documents"]] == ["1", "2", "3"]
    assert chosen["documents"] == [{"id": "7", "document": engine.form("7", seventh)}]
    assert chosen["absent"] == ["99"]
    assert ('<field name="size" type="text"' if engine.type == "solr" else '"type": "text"') in said
    assert '"name": "item 7"' in said
    assert "No document 99" in said
    assert engine.indexes(name) == []


@one_engine
@pytest.mark.usefixtures("items")
def test_preview_reads_past_dropped_rows_and_names_rejects(rowferry, db, name):
    rowferry.write(f"{name}.py", "def late(documents):\n    return [d for d in documents if d['id'] > 7]")
    rowferry.define(SOURCE, {"fields": {"size": "long"}}, transform=[{"python": f"{name}:late"}])
    db.run("UPDATE item SET size = 'big' WHERE id = 9")

    preview = rowferry.json("preview", name)

    assert [shown["id"] for shown in preview["documents"]] == ["8", "10"]
    assert preview["rejects"] == [{"id": "9", "reason": "'size' can't be of type long: its value is 'big'"}]


@one_engine
@pytest.mark.usefixtures("items")
@pytest.mark.parametrize(
    ("options", "mended"),
    [
        (["--key", 2, "--key", 9], {"2", "9"}),
        (["--from-key", 3, "--to-key", 4], {"3", "4"}),
        (["--since", "2021-01-05", "--until", "2021-01-06T12:00+01:00"], {"5", "6"}),
    ],
)
def test_run_takes_the_parameters_of_a_backfill(rowferry, db, engine, name, options, mended):
    assert "10 read, 10 written, 0 rejected" in rowferry("run", name).stdout
    db.run("UPDATE item SET name = 'new', updated_at = '2020-12-31' + INTERVAL id DAY")

    rowferry("run", name, *options)

    assert {id for id, document in engine.documents(name).items() if document["name"] == "new"} == mended


@one_engine
@pytest.mark.usefixtures("items")
def test_a_failed_run_exits_with_1_and_its_cure_is_an_option(rowferry, db, engine, name):
    rowferry("run", name)
    db.run("DELETE FROM item")

    assert rowferry.json("run", name, "--mode", "audit", exits=1)["total"]["extra"] == 10
    assert rowferry("run", name, "--mode", "reconcile", "--json", exits=1).stdout == ""
    assert "again with --allow-shrink" in rowferry("run", name, "--mode", "reconcile", exits=1).stderr
    assert engine.count(name) == 10
    rowferry("run", name, "--mode", "reconcile", "--allow-shrink")
    assert engine.count(name) == 0


@one_engine
@pytest.mark.usefixtures("items")
def test_rollback_moves_the_alias_back_without_the_source(rowferry, engine, name):
    first = rowferry.json("run", name)["generation"]
    assert "no earlier generation" in rowferry("rollback", name, exits=1).stderr
    rowferry("run", name, "--mode", "rebuild")
    assert rowferry.json("status", name)[0]["previous"] == first
    del rowferry.connections.fields["source"]

    assert f"now leads to {first}" in rowferry("rollback", name).stdout
    assert "only a reconcile delivers the rest" in rowferry("status", name).stdout
    assert engine.live(name) == first


@pytest.mark.usefixtures("items")
@pytest.mark.slow_on_solr
def test_status_and_rejects_tell_how_the_index_stands(rowferry, db, engine, name):
    rowferry.define(SOURCE, {"fields": {"size": "long", "name": "boolean"}}, max_rejects=9)
    db.run("UPDATE item SET name = IF(id = 9, 'it''s', 'true')")
    db.run("UPDATE item SET size = CONCAT('[red]big', id) WHERE id < 4")
    assert rowferry.json("status")[0]["generation"] is None
    assert "nothing is live yet" in rowferry("rejects", name).stdout
    rowferry("run", name)
    del rowferry.connections.fields["source"]

    (status,) = rowferry.json("status")
    groups = rowferry.json("rejects", name)

    assert (status["generation"], status["documents"], status["rejects"]) == (engine.live(name), 6, 4)
    assert status["watermark"][:10] <= status["report"]["finished_at"][:10]
    assert status["watermark_age_seconds"] > 0
    assert (status["report"]["mode"], status["error"]) == ("rebuild", None)
    assert rowferry("status").stdout.splitlines()[1].split()[:2] == [name, "6"]
    assert "10 read, 6 written, 4 rejected" in rowferry("status", name).stdout
    assert [(group["count"], group["ids"]) for group in groups] == [(3, ["1", "2", "3"]), (1, ["9"])]
    said = rowferry("rejects", name, "--limit", 1).stdout
    assert "3 documents: 'size' can't be of type long: its value is …" in said
    assert "For example, 1: 'size' can't be of type long: its value is '[red]big1'" in said
    assert "and 2 more" in said
    assert "no generation 'other'" in rowferry("rejects", name, "--generation", "other", exits=1).stderr


def test_the_engines_own_reasons_are_grouped_whatever_the_id_and_value(rowferry, db, engine, name):
    db.run("CREATE TABLE t (code VARCHAR(9) PRIMARY KEY, place VARCHAR(20), long_text MEDIUMTEXT)")
    db.fill(
        "t",
        5,
        "CONCAT('k', CHAR(96 + n)), IF(n < 4, CONCAT(90 + n, ',1'), NULL), IF(n > 3, REPEAT(n, 40000), '')",
    )
    fields = {"place": "point", "long_text": "keyword"}
    rowferry.define({"table": "t"}, {"fields": fields}, max_rejects=9)
    rowferry("run", name)

    groups = rowferry.json("rejects", name)

    assert [sorted(group["ids"]) for group in groups] == [["ka", "kb", "kc"], ["kd", "ke"]], groups


@one_engine
def test_text_from_the_database_cannot_steer_the_terminal(rowferry, db, name):
    db.run("CREATE TABLE t (code VARCHAR(20) PRIMARY KEY, size CHAR(1))")
    db.run("INSERT INTO t VALUES (%s, 'x'), (%s, '1')", ["\x1b[2J[bold]:bell:", "\x9b2J"])
    rowferry.define({"table": "t"}, {"fields": {"size": "long"}}, max_rejects=1)

    for command in ("preview", "run", "rejects", "status"):
        said = rowferry(command, name).output
        assert r"\u001b[2J[bold]:bell:" in said
        assert not {"\x1b", "\x9b"} & set(said)
    assert list(rowferry.documents()) == ["\x9b2J"]


@one_engine
@pytest.mark.usefixtures("items")
def test_status_shows_the_other_jobs_when_one_is_broken_or_its_engine_is_down(rowferry, engine, name):
    rowferry("run", name)
    gone = FaultProxy(engine.connection)
    gone.close()
    rowferry.connections.fields["gone"] = gone.connection
    rowferry.define(SOURCE, {"conn_id": "gone"}, name="down")
    rowferry.write("jobs/broken.yaml", "source: [")

    broken, down, well = rowferry.json("status", exits=1)

    assert "broken.yaml" in broken["error"]
    assert "Can't reach" in down["error"]
    assert (well["documents"], well["error"]) == (10, None)
    assert broken.keys() == well.keys()


@pytest.mark.engines("opensearch")
def test_status_tells_what_no_sync_sees_and_fails_past_max_age(rowferry, db, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP)")
    rowferry.define({"table": "t", "updated_at": "at"})
    assert "Nothing is live" in rowferry("status", "--max-age", "5m", exits=1).stderr
    assert "No sync sees rows deleted from t." in rowferry("check").stdout
    rowferry("run", name)
    assert "No sync sees rows deleted from t." in rowferry("status", name, "--max-age", "5m").stdout
    assert "--max-age does not allow" in rowferry("status", "--max-age", "0s", exits=1).stderr
    assert "no duration" in rowferry("status", "--max-age", "soon", exits=2).stderr
