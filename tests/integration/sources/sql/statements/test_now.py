"""Documents that change with the time alone: `@now`, and `updated_at` as a list."""

from datetime import timedelta

import pytest

from rowferry.model.scopes import Changes
from rowferry.sources.sql.changes.log import tail
from tests.contract.kits.postgres import opened
from tests.support.following import Following

pytestmark = pytest.mark.engines("opensearch")

TOKYO = "UTC_TIMESTAMP(6) + INTERVAL 9 HOUR"
TABLE = """
CREATE TABLE t (id INT PRIMARY KEY, modified DATETIME, opens DATETIME(6), closes DATETIME(6),
    at TIMESTAMP NULL, KEY (modified), KEY (opens), KEY (closes));
INSERT INTO t (id, modified, opens, closes) VALUES (1, '2020-01-01', '2020-01-01', '2999-01-01'),
    (2, '2020-01-01', '2999-01-01', '2999-01-01'), (3, '2020-01-01', '2999-01-01', '2999-01-01');
"""
OPEN = {
    "table": "t",
    "columns": ["id"],
    "where": "opens <= @now AND @NOW < t.`closes`",
    "updated_at": ["modified", "opens", "closes"],
    "timezone": "Asia/Tokyo",
}


def test_a_row_counts_when_its_time_is_reached_and_not_before(db, ferry, engine, name):
    db.run(TABLE)
    ferry.define(OPEN).run()
    assert set(engine.documents(name)) == {"1"}
    assert ferry.run("sync").total.read == 0

    db.run(f"UPDATE t SET opens = {TOKYO} + INTERVAL id - 2 HOUR WHERE id > 1")
    assert ferry.run("audit").total.waiting == 1
    assert ferry.run().mode == "sync"

    assert set(engine.documents(name)) == {"1", "2"}
    assert ferry.live().position.unseen == ["rows deleted from t"]


@pytest.mark.slow
def test_times_that_pass_during_a_run(db, ferry, engine, name):
    db.run(TABLE)
    run = ferry.define(OPEN, lookback=0).start().load()
    db.run(f"UPDATE t SET opens = {TOKYO} WHERE id = 2; UPDATE t SET closes = {TOKYO} WHERE id = 1")
    run.verify().publish()
    assert set(engine.documents(name)) == {"2"}

    # An older run must not take back what a later one has delivered.
    older = ferry.start("reconcile")
    db.run(f"UPDATE t SET opens = {TOKYO} WHERE id = 3")
    ferry.run("sync")
    older.finish()
    assert set(engine.documents(name)) == {"2", "3"}


@pytest.mark.slow
@pytest.mark.parametrize("table", ["t", ["t", "u"]])
def test_a_follower_of_the_log_sees_a_childs_time_pass(db, ferry, engine, name, monkeypatch, table):
    monkeypatch.setattr(tail, "CLOCK_INTERVAL", timedelta(seconds=0.5))
    db.run(f"{TABLE} CREATE TABLE u LIKE t; CREATE TABLE sale (id INT PRIMARY KEY, starts DATETIME(6))")
    db.run(f"INSERT INTO sale VALUES (1, {TOKYO} + INTERVAL 1 DAY)")
    sale = {"table": "sale", "join": {"id": "id"}, "one": True, "value": "on", "updated_at": ["starts"]}
    sale["columns"] = [{"on": "IF(starts <= @now, 'yes', 'no')"}]
    source = {"table": table, "columns": ["id"], "binlog": True, "timezone": "Asia/Tokyo"}
    ferry.define(source | {"children": {"sale": sale}}, follow=True, lookback=0).run()
    assert engine.documents(name)["1"]["sale"] == "no"

    with Following(ferry) as following:
        db.run(
            f"SET sql_log_bin = 0; UPDATE sale SET starts = {TOKYO} + INTERVAL 2 SECOND; SET sql_log_bin = 1"
        )
        following.until(lambda: engine.documents(name)["1"]["sale"] == "yes", seconds=30)


def test_now_in_each_kind_of_sql_and_not_in_strings(db, reader):
    db.run(TABLE)
    reader.write("sql/past.sql", "SELECT id, 1 AS one FROM t -- it's @now := 1\nWHERE opens <= @now")
    columns = [
        "id",
        {"ahead": "ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), @now) / 60)", "text": "'@now 5%'"},
    ]
    children = {
        "past": {"sql": "past.sql", "join": {"id": "id"}, "value": "one"},
        "ids": {
            "table": "t",
            "join": {"modified": "modified"},
            "value": "id",
            "order_by": "opens < @now, id",
        },
    }
    reader.define({"table": "t", "columns": columns, "timezone": "Asia/Tokyo", "children": children})

    assert reader.read()["1"] == {"id": 1, "ahead": 9, "text": "@now 5%", "past": [1], "ids": [2, 3, 1]}
    with reader.open() as one, reader.open() as other:
        assert one.source.definition() == other.source.definition()


def test_a_job_that_assigns_now_keeps_its_variable(db, reader):
    db.run(TABLE)
    reader.write("sql/own.sql", "SELECT id, CAST(@now AS SIGNED) AS n FROM t, (SELECT @now /**/ := 7) v")

    assert reader.define({"sql": "own.sql", "key": "id"}).read()["1"] == {"id": 1, "n": 7}


@pytest.mark.parametrize(
    ("where", "advice", "unseen"),
    [
        ("opens <= @now AND 'NOW()' <> '' /* CURDATE() */", None, None),
        ("@now BETWEEN opens AND closes", "with 'closes', so no sync", "the time passing closes of t"),
        ("opens > @now - INTERVAL 1 DAY", None, "what the time alone changes in t"),
        ("opens <= now()", None, None),
        ("closes > CURRENT_DATE", None, "the time passing closes of t"),
        ("at <= @now", None, None),
        ("/*!50700 id > 0 AND */ closes > DATE(NOW())", None, "the time passing closes of t"),
    ],
)
def test_advice_and_what_no_sync_sees(db, reader, where, advice, unseen):
    db.run(f"{TABLE} CREATE INDEX at ON t (at)")

    read_plan = reader.define(OPEN | {"where": where, "updated_at": ["modified", "opens", "at"]}).read_plan()

    for lines, words in ((read_plan.advice, advice), (read_plan.unseen[1:], unseen)):
        assert [words in line for line in lines] == [True] if words else not lines


def test_postgres(reader):
    with opened("postgres") as db:
        db.run("""CREATE TABLE t (id int PRIMARY KEY, modified timestamp, opens timestamp);
            INSERT INTO t SELECT n, '2020-01-01', (now() AT TIME ZONE 'Asia/Tokyo') + (n - 1) * interval '1h'
            FROM generate_series(1, 2) n""")
        reader.connections.fields["source"] = db.connection
        reader.define(OPEN | {"type": "sql", "where": "opens <= @now", "updated_at": ["modified", "opens"]})

        assert reader.read() == {"1": {"id": 1}}
        assert reader.read_plan(Changes(reader.read_plan().position)).rows == 1
        with reader.open() as ctx:
            assert list(ctx.source.every_key()) == [[("1",)]]
