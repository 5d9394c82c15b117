"""Shards in every mode, and shards that come, go, differ or fail."""

import socket

import pytest

from rowferry.cli.statements import page_statements
from rowferry.errors import PermanentError, RowferryError
from rowferry.model.scopes import AllKeys
from rowferry.sources.base import TablesChangedError
from rowferry.sources.sql.dialects.mysql.session import MySql
from tests.integration.sources.sql.shards.conftest import create, sharded
from tests.support.database import Database
from tests.support.following import is_right, synced

pytestmark = pytest.mark.quick_in_memory
opensearch = pytest.mark.engines("opensearch")
slow = pytest.mark.slow


@pytest.mark.slow_on_solr
def test_sharded_tables_are_read_as_one_and_a_new_shard_needs_no_rebuild(db, ferry, engine, name):
    db.run("""CREATE TABLE o_00 (id INT PRIMARY KEY); CREATE TABLE o_01 LIKE o_00;
        CREATE TABLE o_02 LIKE o_00;
        CREATE TABLE l_00 (id INT PRIMARY KEY, o_id INT); CREATE TABLE l_01 LIKE l_00;
        CREATE TABLE l_02 LIKE l_00; INSERT INTO o_00 VALUES (3), (6); INSERT INTO o_01 VALUES (1);
        INSERT INTO o_02 VALUES (2); INSERT INTO l_01 VALUES (8, 1)""")

    def run(numbers):
        lines = {"table": f"l_{numbers}", "join": {"o_id": "id"}, "value": "id"}
        return ferry.define({"table": f"o_{numbers}", "children": {"lines": lines}}).run()

    run("{00..01}")
    lines = {id: fields.get("lines", []) for id, fields in engine.documents(name).items()}
    assert lines == {"1": [8], "3": [], "6": []}
    db.run("DELETE FROM o_00 WHERE id = 6")
    assert run("{00..02}").mode == "reconcile"
    assert sorted(engine.documents(name)) == ["1", "2", "3"]


@opensearch
@pytest.mark.parametrize("changes", [{"updated_at": "at"}, pytest.param({"binlog": True}, marks=slow)])
def test_shards_come_and_go_by_a_reconcile(db, ferry, values, changes):
    create(db, range(3), rows=1)

    def run(table):
        outcome = ferry.define({"table": table, **changes}).run()
        return outcome.mode, sorted(values())

    assert run("o_1") == ("rebuild", ["101"])
    assert run(["o_1", "o_0"]) == ("reconcile", ["1", "101"])
    assert run(["o_0", "o_1"]) == ("sync", ["1", "101"])
    assert run("o_{1..2}") == ("reconcile", ["101", "201"])
    assert run("o_2") == ("reconcile", ["201"])
    assert run("o_2") == ("sync", ["201"])


@slow
@opensearch
def test_removing_most_shards_is_guarded_and_an_audit_or_backfill_is_not_misled(db, ferry, values):
    create(db, range(3), rows=60)
    ferry.define(sharded(updated_at="at")).run()
    ferry.define(sharded(0, updated_at="at"))
    with pytest.raises(PermanentError, match="would remove 120 documents"):
        ferry.run()
    with pytest.raises(PermanentError, match="120 extra"):
        ferry.run("audit")
    with pytest.raises(PermanentError, match="shards have changed"):
        ferry.run(keys=[1])
    assert len(values()) == 180
    assert ferry.run(allow_shrink=True).total.deleted == 120


@slow
@opensearch
def test_a_run_fails_if_its_shards_are_edited_under_it(db, ferry):
    create(db, range(3))
    run = ferry.define(sharded(1)).start()
    ferry.define(sharded(2))
    with pytest.raises(PermanentError, match="other shards"):
        run.load()


@opensearch
@pytest.mark.needs_engine
def test_syncs_and_backfills_reach_every_shard(db, other, ferry, values):
    create(db, [0, 1])
    create(other, [2, 3])
    ferry.define(sharded(3, conn_id=["source", "other"], spread=True, updated_at="at"), page_size=2).run()
    db.run("UPDATE o_1 SET v = 1")
    other.run("UPDATE o_3 SET v = 1 WHERE id = 302")
    assert ferry.run("audit").total.waiting == 4
    assert synced(ferry).written == 4

    db.run("UPDATE o_0 SET v = 2, at = '2021-01-01'; DELETE FROM o_1 WHERE id = 103")
    other.run("UPDATE o_2 SET v = 2, at = '2022-01-01'; DELETE FROM o_3 WHERE id = 303")
    assert (total := ferry.run(keys=[1, 303, 999]).total).written == total.deleted == 1
    assert (total := ferry.run(from_key=3, to_key=201).total).written == total.deleted + 1 == 2
    assert ferry.run(since="2021-06-01", until="2023-01-01").total.written == 2
    assert [id for id, v in sorted(values().items()) if v == 0] == ["2", "301"]
    with ferry.open() as ctx:
        assert "FROM `l_2`" in page_statements(ctx)["source.children.lines"]


@slow
@opensearch
def test_queries_run_on_each_connection(db, other, ferry, engine, name):
    create(db, [0], rows=1)
    create(other, [0], rows=0)
    other.run("INSERT INTO o_0 (id, v) VALUES (7, 0); INSERT INTO l_0 VALUES (70, 7)")
    ferry.write("sql/o.sql", "SELECT id, v FROM o_0")
    ferry.write("sql/l.sql", "SELECT o_id, SUM(id) AS n FROM l_0 GROUP BY o_id")
    ferry.write("sql/changed.sql", "SELECT id FROM o_0 WHERE at >= @since")
    total = {"sql": "l.sql", "join": {"o_id": "id"}, "one": True, "value": "n"}
    source = {"sql": "o.sql", "key": "id", "changed": "changed.sql", "children": {"total": total}}
    ferry.define(source | {"conn_id": ["source", "other"]}).run()
    other.run("UPDATE o_0 SET v = 1")
    assert synced(ferry).written == 1
    assert engine.documents(name) == {"1": {"id": 1, "v": 0, "total": 0}, "7": {"id": 7, "v": 1, "total": 70}}


@slow
@opensearch
def test_names_that_come_from_the_data_of_any_database(db, other, ferry, engine, name, monkeypatch):
    for database, id, language in ((db, 1, "en"), (other, 2, "de")):
        database.run(f"""CREATE TABLE o (id INT PRIMARY KEY); INSERT INTO o VALUES ({id});
            CREATE TABLE t (o_id INT, lang CHAR(2), s TEXT);
            INSERT INTO t VALUES ({id}, '{language}', 'x')""")
    texts = {"table": [f"{db.name}.t", f"{other.name}.t"], "join": {"o_id": "id"}, "by": "lang", "value": "s"}
    ferry.define({"table": [f"{db.name}.o", f"{other.name}.o"], "children": {"t": texts}})
    with monkeypatch.context() as stricter, pytest.raises(PermanentError, match="more than 1 field names"):
        stricter.setattr("rowferry.sources.sql.relations.field_names.MAX_NAMES", 1)
        ferry.run()
    ferry.run()
    assert engine.documents(name) == {"1": {"id": 1, "t": {"en": "x"}}, "2": {"id": 2, "t": {"de": "x"}}}


@opensearch
def test_splits_span_shards_and_resume_within_them(db, ferry, values):
    create(db, [0, 2, 3], rows=4)
    create(db, [1], rows=28)
    run = ferry.define(sharded(3), splits=2, page_size=3).start()
    assert [split.rows for split in run.splits] == [19, 21]

    def fail_late(stats):
        if stats.read > 12:
            raise ConnectionError

    with pytest.raises(ConnectionError):
        run.load(1, on_progress=fail_late)
    progress = []
    run.load(1, on_progress=lambda stats: progress.append(stats.read))
    assert progress[0] > 13
    total = run.finish().total
    assert (total.read, total.mended, len(values())) == (40, 0, 40)


@slow
@opensearch
def test_a_task_opens_one_connection_and_describes_only_what_it_reads(db, ferry, monkeypatch):
    create(db, range(8))
    run = ferry.define(sharded(7), splits=4).start()
    described, opened = set(), []
    read, connect = MySql._read_catalog, MySql._open
    monkeypatch.setattr(
        MySql, "_read_catalog", lambda self, name: described.add(name.name) or read(self, name)
    )
    monkeypatch.setattr(MySql, "_open", lambda self: opened.append(1) or connect(self))
    run.load(2)
    assert (described, len(opened)) == ({"o_0", "l_0", "o_4", "l_4"}, 1)
    run.load(0, 1, 3)
    described.clear()
    run.verify().publish()
    assert described == {"o_0", "l_0"}


@opensearch
def test_each_further_shard_costs_only_the_statements_that_read_it(db, ferry, monkeypatch):
    create(db, range(12))
    sent, send = [], MySql._send
    monkeypatch.setattr(MySql, "_send", lambda self, *query: sent.append(1) or send(self, *query))

    def statements(last):
        sent.clear()
        assert ferry.define(sharded(last)).run(mode="rebuild").total.written == 3 * (last + 1)
        return len(sent)

    # Its keys are listed twice, and its page takes a snapshot, two queries and their size.
    assert statements(11) - statements(1) <= 10 * 7


@opensearch
def test_a_shard_that_changes_its_type_under_a_split_is_noticed(db, ferry):
    create(db, range(3))
    with ferry.define(sharded()).open() as ctx:
        (split,) = ctx.source.read_plan(AllKeys(), lambda _: 1).splits
        assert sum(page.size for page in ctx.source.pages(AllKeys(), split, None, 100)) == split.rows == 9
        ctx.source.recheck()
        db.run("ALTER TABLE l_2 MODIFY id DECIMAL(5,1)")
        with pytest.raises(TablesChangedError, match=r"source\.children\.lines"):
            ctx.source.recheck()


@opensearch
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("ALTER TABLE o_1 MODIFY v TEXT", "'v' of source is long in the first, and text in the second"),
        ("ALTER TABLE o_1 DROP v", "has no column 'v'"),
        ("ALTER TABLE l_1 MODIFY id DECIMAL(5,1)", "'id' of source.children.lines is long"),
        ("ALTER TABLE o_1 MODIFY id CHAR(5)", "key's column 'id' is long"),
        ("DROP TABLE l_1", "has no table 'l_1'"),
    ],
)
def test_shards_that_differ_are_both_named(db, ferry, change, said):
    create(db, range(2))
    db.run(change)
    with pytest.raises(PermanentError, match=rf"(?=.*'o_0' \(conn)(?=.*'o_1' \(conn).*{said}"):
        ferry.define(sharded(1)).run()


@opensearch
def test_two_entries_for_one_table_are_refused(db, ferry):
    create(db, [0])
    ferry.connections.fields["other"] = db.connection
    for source in ({"table": ["o_0", f"{db.name}.o_0"]}, {"table": "o_0", "conn_id": ["source", "other"]}):
        with pytest.raises(PermanentError, match="are the same table"):
            ferry.define(source, {"id": "{shard}-{id}"}).run()


@slow
@opensearch
def test_a_shard_that_is_missing_or_unreachable_fails_the_run_and_deletes_nothing(
    db, other, ferry, values, impatient
):
    create(db, [0])
    create(other, [1])
    ferry.define(sharded(1, conn_id=["source", "other"], spread=True)).run()
    db.run("DELETE FROM o_0 WHERE id = 1")
    run = ferry.start().load()
    with socket.socket() as closed:
        closed.bind((other.connection["host"], 0))
        ferry.connections.fields["other"] = other.connection | {"port": closed.getsockname()[1]}
        for step in (run.verify, ferry.run):
            with pytest.raises(RowferryError, match="connection 'other'"):
                step()
    ferry.connections.fields["other"] = other.connection
    other.run("DROP TABLE o_1")
    for step in (run.verify, ferry.run):
        with pytest.raises(PermanentError, match="o_1"):
            step()
    assert len(values()) == 6


@slow
@opensearch
def test_one_connection_that_leads_to_another_database_is_noticed(db, other, ferry, values):
    third = Database()
    try:
        create(db, [0])
        create(other, [1])
        create(third, [1], rows=2)
        ferry.define(sharded(1, conn_id=["source", "other"], spread=True, updated_at="at")).run()
        ferry.connections.fields["other"] = third.connection
        with pytest.raises(PermanentError, match="another database"):
            ferry.run()
        assert (ferry.run(source_moved=True).mode, len(values())) == ("reconcile", 5)
        assert is_right(ferry)
    finally:
        third.drop()


@slow
@opensearch
def test_emptied_children_of_most_shards_are_guarded(db, ferry, engine, name):
    create(db, range(3), rows=60)
    for n in range(3):
        db.run(f"INSERT INTO l_{n} SELECT id + 1000, id FROM o_{n}")
    ferry.define(sharded()).run()
    db.run("TRUNCATE l_1; TRUNCATE l_2")
    with pytest.raises(PermanentError, match="would blank that in 120 documents"):
        ferry.run()
    assert all(fields["lines"] for fields in engine.documents(name).values())
