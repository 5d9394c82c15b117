"""Guarantee 7: what one sync delivers."""

from datetime import UTC, datetime, timedelta

import pytest

from rowferry.errors import PermanentError, TransientError
from rowferry.model.scopes import Changes
from rowferry.sources.sql.statements.fragments import sql

pytestmark = pytest.mark.quick_in_memory
opensearch = pytest.mark.engines("opensearch")
AT = "at TIMESTAMP DEFAULT NOW() ON UPDATE NOW(), KEY (at)"
OLD = "'2020-01-01'"
SYNCED = {"table": "t", "updated_at": "at"}


@pytest.fixture
def rows(db):
    db.run(f"CREATE TABLE t (id INT PRIMARY KEY, v INT, {AT})")
    db.fill("t", 9, f"n, 0, {OLD}")


@pytest.mark.slow_on_solr
def test_a_write_in_the_watermarks_own_second_is_delivered(db, ferry, engine, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP); INSERT INTO t VALUES (9, NOW())")
    ferry.define(SYNCED, lookback=0).run()
    db.run("INSERT INTO t VALUES (2, %s)", [ferry.live().position.source[:19]])
    ferry.run("sync")
    assert sorted(engine.documents(name)) == ["2", "9"]


@pytest.mark.slow_on_solr
def test_a_late_commit_is_delivered(db, rows, ferry, engine, name):
    ferry.define(SYNCED).run()
    with db.connect() as slow:
        slow.query("START TRANSACTION")
        slow.query("INSERT INTO t VALUES (40, 0, NOW() - INTERVAL 1 MINUTE)")
        db.run("INSERT INTO t (id) VALUES (50)")
        assert ferry.run("sync").total.written == 1
        slow.commit()
    assert ferry.run("sync").total.written == 1
    assert {"40", "50"} <= engine.documents(name).keys()


@opensearch
def test_a_change_during_a_rebuild_is_delivered(db, rows, ferry, engine, name):
    run = ferry.define(SYNCED, lookback=0).start().load()
    db.run("UPDATE t SET v = 1 WHERE id = 1")
    run.verify().publish()
    assert (ferry.run().mode, engine.documents(name)["1"]["v"]) == ("sync", 1)


@pytest.mark.slow_on_solr
def test_a_failed_sync_does_not_move_the_watermark(db, rows, ferry, proxy, engine, name, impatient):
    ferry.define(SYNCED, lookback=0).run()
    before = ferry.live()
    db.run("UPDATE t SET v = 1")
    proxy.rule = lambda request: None if request.is_bulk else request.forward()
    with pytest.raises(TransientError):
        ferry.run("sync")
    assert ferry.live() == before
    proxy.rule = lambda request: request.forward()
    ferry.run("sync")
    assert engine.count(name, "v:1") == 9


@pytest.mark.slow_on_solr
@pytest.mark.needs_engine
def test_a_descendants_change_reaches_its_ancestors_only(db, ferry, engine, name):
    db.run(f"""
        CREATE TABLE land (code CHAR(2) COLLATE utf8mb4_general_ci PRIMARY KEY, name TEXT, {AT});
        CREATE TABLE brand (id INT PRIMARY KEY, land CHAR(2) COLLATE utf8mb4_bin, name TEXT, {AT});
        CREATE TABLE t (id INT PRIMARY KEY, brand_id INT);
        INSERT INTO land VALUES ('de', 'old', {OLD});
        INSERT INTO brand VALUES (1, 'DE', 'old', {OLD}), (2, NULL, 'other', {OLD});
        INSERT INTO t VALUES (1, 1), (2, NULL), (3, 2), (4, 1), (5, 1)""")
    land = {"table": "land", "join": {"code": "land"}, "one": True, "value": "name", "updated_at": "at"}
    brand = {
        "table": "brand",
        "join": {"id": "brand_id"},
        "one": True,
        "columns": ["name"],
        "updated_at": "at",
    }
    children = {"brand": brand | {"children": {"land": land}}}
    ferry.define({"table": "t", "columns": ["id"], "children": children}, splits=2, page_size=1).run()

    db.run("UPDATE land SET name = 'new'")
    report = ferry.run("sync")
    assert (report.splits, report.total.read, engine.count(name, "brand.land:new")) == (1, 3, 3)
    db.run("UPDATE brand SET name = 'renamed' WHERE id = 2")
    assert (ferry.run("sync").total.written, engine.count(name, "brand.name:renamed")) == (1, 1)


def drop_twos(documents):
    return [document for document in documents if document["v"] != 2]


@pytest.mark.slow_on_solr
def test_a_row_that_leaves_the_filter_or_that_a_step_drops_is_deleted(db, rows, ferry, engine, name):
    ferry.define(SYNCED | {"where": "v <> 1"}, transform=[{"python": f"{__name__}:drop_twos"}]).run()
    db.run("UPDATE t SET v = id WHERE id IN (1, 2)")
    assert ferry.run("sync").total.deleted == 2
    assert sorted(engine.documents(name)) == list("3456789")
    assert ferry.run("sync").total.deleted == 0


@opensearch
def test_a_deletion_is_rechecked_before_it_is_applied(db, rows, ferry, engine, name):
    ferry.define(SYNCED | {"where": "v = 0"}).run()
    db.run("UPDATE t SET v = 1 WHERE id IN (1, 2)")
    run = ferry.start("sync").load()
    assert engine.count(name) == 9
    db.run("UPDATE t SET v = 0 WHERE id = 1")
    assert run.verify().publish().total.deleted == 1
    assert sorted(engine.documents(name)) == list("13456789")


@opensearch
@pytest.mark.parametrize(
    ("column", "clock"),
    [
        ("INT UNSIGNED", "UNIX_TIMESTAMP({})"),
        ("BIGINT", "UNIX_TIMESTAMP({}) * 1000"),
        ("DATETIME", "CONVERT_TZ({}, '+00:00', '-10:00')"),
        ("TIMESTAMP(6)", "{}"),
    ],
)
def test_each_kind_of_clock(db, ferry, column, clock):
    db.run(f"CREATE TABLE t (id INT PRIMARY KEY, at {column})")
    db.run(f"INSERT INTO t VALUES (1, {clock.format('NOW() - INTERVAL 1 HOUR')})")
    ferry.define(SYNCED | {"timezone": "Pacific/Honolulu"}).run()
    db.run(f"INSERT INTO t VALUES (2, {clock.format('NOW()')})")
    total = ferry.run("sync").total
    assert (total.read, total.written) == (1, 1)


@opensearch
@pytest.mark.needs_engine
def test_a_changed_query(db, rows, ferry, engine, name):
    db.run("CREATE TABLE log (t_id INT, note TEXT, at DATETIME)")
    ferry.write(
        "sql/log.sql", "SELECT t_id FROM log WHERE at BETWEEN @since AND @until AND note = '@since 5%'"
    )
    ferry.define({"table": "t", "changed": "log.sql"}).run()
    db.run("UPDATE t SET v = 1; DELETE FROM t WHERE id = 2")
    db.run(
        f"INSERT INTO log VALUES (1, '@since 5%', NOW()), (2, '@since 5%', NOW()), (3, '@since 5%', {OLD})"
    )
    total = ferry.run().total
    assert (total.written, total.deleted, engine.count(name, "v:1")) == (1, 1, 1)

    ferry.write("sql/log.sql", "SELECT note FROM log")
    with pytest.raises(PermanentError, match=r"log\.sql: it must return the key's columns"):
        ferry.run()


def test_the_cost_follows_the_changes_and_not_the_table(db, reader):
    db.run(f"CREATE TABLE t (id INT PRIMARY KEY, {AT})")
    db.run(f"CREATE TABLE c (id INT PRIMARY KEY, t_id INT, KEY (t_id), {AT})")
    db.fill("t", 20_000, f"n, IF(n = 5, NOW(), {OLD})")
    db.fill("c", 20_000, f"n, n, IF(n = 7, NOW(), {OLD})")
    db.run("ANALYZE TABLE t, c")
    reader.define(SYNCED | {"children": {"c": {"table": "c", "join": {"t_id": "id"}, "updated_at": "at"}}})
    scope = Changes((datetime.now(UTC) - timedelta(minutes=1)).isoformat())
    with reader.open() as ctx:
        (split,) = ctx.source.read_plan(scope, lambda _: 1).splits
        assert [page.keys for page in ctx.source.pages(scope, split, None, 100)] == [[("5",), ("7",)]]
        handled = ctx.source.root.db.rows(sql("SHOW SESSION STATUS LIKE 'Handler_read%'"))
    assert sum(int(count) for _, count in handled) < 2000


@opensearch
def test_a_run_with_nothing_to_do_has_no_splits(rows, ferry):
    ferry.define(SYNCED).run()
    before = ferry.live().position.source
    report = ferry.run()
    assert (report.mode, report.splits) == ("sync", 0)
    assert ferry.live().position.source > before
