"""A change that can't be traced to documents leads to a reconcile, unless `watch` says otherwise."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from rowferry.errors import PermanentError
from rowferry.follow import repairs
from rowferry.model.scopes import Changes, KeyList
from rowferry.sources.base import GapError
from tests.support.following import Following, is_right, synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

RATE = {"table": "p", "binlog": True, "columns": ["v", {"n": "(SELECT MAX(n) FROM rate)"}]}


@pytest.fixture
def shop(db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, v INT); INSERT INTO p VALUES (1, 0), (2, 0);
        CREATE TABLE bank (id INT PRIMARY KEY); INSERT INTO bank VALUES (1), (2);
        CREATE TABLE rate (n INT PRIMARY KEY, bank INT, FOREIGN KEY (bank) REFERENCES bank (id)
        ON DELETE CASCADE); INSERT INTO rate VALUES (1, 1), (2, 2); CREATE TABLE other (id INT)""")


@pytest.fixture
def grant(db, ferry, name):
    """Give the job a login that has only these privileges, beside those for the log."""

    def give(*privileges):
        db.run("; ".join(f"GRANT {each} TO {name}" for each in privileges))

    db.run(f"CREATE USER {name} IDENTIFIED BY 'secret'")
    give("REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
    ferry.connections.fields["source"] = db.connection | {"login": name, "password": "secret"}
    yield give
    db.run(f"DROP USER {name}")


def gap_after(db, ferry, change):
    """Say why no sync would do after the change, if none would."""
    with ferry.open() as ctx:
        before = ctx.source.read_plan(KeyList([]), lambda _: 1).position
        db.run(change)
        try:
            ctx.source.read_plan(Changes(before), lambda _: 1)
        except GapError as gap:
            return str(gap)
    return None


def read_plan_of(ferry):
    with ferry.open() as ctx:
        return ctx.source.read_plan(KeyList([]), lambda _: 1)


def test_only_a_change_that_cannot_be_traced_costs_a_reconcile(db, shop, ferry):
    ferry.define(RATE).run()
    status = ferry.status()
    assert (status.unseen, [each.partition(",")[0] for each in status.untraced]) == (
        [],
        ["a change in rate", "a deletion in bank"],
    )
    db.run("UPDATE p SET v = 1 WHERE id = 1; INSERT INTO other VALUES (1); INSERT INTO bank VALUES (3)")
    assert synced(ferry).read == 1
    db.run("DELETE FROM bank WHERE id = 2")
    outcome = ferry.run()
    assert (outcome.mode, outcome.total.written) == ("reconcile", 2)
    assert ferry.run().total.read == 0


@pytest.mark.parametrize(
    "expression",
    [
        "(SELECT MAX(n) FROM rate)",
        "`Best.One`(id)",
        "(SELECT MAX(n) FROM through)",
        pytest.param("(SELECT COUNT(*) FROM (TABLE rate) r)", marks=pytest.mark.mysql_only),
        "(SELECT MAX(n) /*!80020 + 1 */ FROM rate)",
        "(SELECT MAX(n) FROM unparsed)",
    ],
)
def test_the_table_is_found_behind_any_sql(db, shop, ferry, expression):
    db.run(r"""CREATE PROCEDURE inner_one(OUT x INT) SELECT MAX(n) INTO x FROM rate WHERE 'it''s\\' <> '';
        CREATE FUNCTION `best.one`(p INT) RETURNS INT NO SQL
        BEGIN DECLARE x INT; CALL inner_one(x); RETURN x; END;
        CREATE VIEW through AS SELECT `best.one`(1) n;
        CREATE VIEW unparsed AS SELECT n, WEIGHT_STRING('a' AS CHAR(2)) w FROM rate""")
    ferry.define(RATE | {"columns": [{"n": expression}]})
    assert gap_after(db, ferry, "INSERT INTO other VALUES (1); UPDATE p SET v = 1") is None
    assert gap_after(db, ferry, "INSERT INTO rate VALUES (9, 1)").startswith("rate has changed")


def test_false_leaves_it_to_the_daily_reconcile(db, shop, ferry):
    db.run("""CREATE VIEW best AS SELECT MAX(n) n FROM rate;
        CREATE FUNCTION f() RETURNS INT READS SQL DATA RETURN (SELECT MAX(n) FROM rate)""")
    for spared, expression in {"rate": "f()", "f": "f()", "best": "(SELECT n FROM best)"}.items():
        ferry.define(RATE | {"columns": [{"n": expression}], "watch": {spared: False}})
        read_plan = read_plan_of(ferry)
        assert (read_plan.untraced, len(read_plan.unseen)) == ([], 1)
        assert gap_after(db, ferry, "DELETE FROM bank LIMIT 1; UPDATE rate SET n = n + 10") is None
    with pytest.raises(PermanentError, match="Did you mean 'rate'"):
        read_plan_of(ferry.define(RATE | {"watch": {"rates": False}}))


def test_a_function_that_is_defined_anew(db, shop, ferry):
    create = "CREATE FUNCTION f(x INT) RETURNS INT DETERMINISTIC RETURN x + {}"
    db.run(create.format(1))
    ferry.define(RATE | {"columns": [{"n": "f(id)"}]}).run()
    assert (ferry.status().unseen, ferry.status().untraced) == ([], [])
    db.run(f"DROP FUNCTION f; {create.format(2)}")
    assert ferry.run().total.written == 2


@pytest.mark.parametrize(
    ("expression", "privilege", "hidden"),
    [
        ("f()", "EXECUTE ON FUNCTION f", "f"),
        ("(SELECT n FROM best)", "SELECT ON best", "best"),
        ("(SELECT n FROM best)", "SELECT, SHOW VIEW ON best", "rate"),
        ("(SELECT n FROM called)", "SELECT, SHOW VIEW ON called", "f"),
    ],
)
def test_what_the_login_cannot_look_into_may_read_any_table(
    db, shop, ferry, grant, expression, privilege, hidden
):
    db.run("""CREATE FUNCTION f() RETURNS INT READS SQL DATA RETURN (SELECT MAX(n) FROM rate);
        CREATE VIEW best AS SELECT MAX(n) n FROM rate; CREATE VIEW called AS SELECT f() n""")
    grant("SELECT ON p", privilege)
    job = RATE | {"columns": [{"n": expression}]}
    (line,) = read_plan_of(ferry.define(job)).untraced
    assert line.startswith("a change in any table") and f"`watch: {{{hidden}: false}}`" in line
    for change in ("INSERT INTO rate VALUES (9, 1)", "TRUNCATE rate"):
        assert "the login can't see" in gap_after(db, ferry, change)
    ferry.define(job | {"watch": {hidden: False}})
    assert gap_after(db, ferry, "INSERT INTO rate VALUES (9, 1)") is None


@pytest.mark.parametrize(
    "privileges",
    [
        ["SELECT (id, body) ON review"],
        ["SELECT (id, body) ON review", "SELECT ON users", "SELECT ON org"],
        ["SELECT (id, body, u) ON review", "SELECT ON users", "SELECT ON org"],
        ["SELECT ON review", "SELECT (org) ON users", "SELECT ON org"],
        ["SELECT ON review", "SELECT ON users"],
    ],
)
def test_a_cascade_that_the_login_cannot_see_whole(db, ferry, grant, engine, name, privileges):
    db.run("""CREATE TABLE org (id INT PRIMARY KEY); INSERT INTO org VALUES (1), (2);
        CREATE TABLE users (id INT, k INT, org INT, PRIMARY KEY (id, k),
        FOREIGN KEY (org) REFERENCES org (id) ON DELETE CASCADE); INSERT INTO users VALUES (1,1,1), (1,2,2);
        CREATE TABLE review (id INT PRIMARY KEY, body TEXT, u INT, k INT,
        FOREIGN KEY (u, k) REFERENCES users (id, k) ON DELETE CASCADE);
        INSERT INTO review VALUES (1, 'a', 1, 1), (2, 'b', 1, 2)""")
    is_mariadb = "MariaDB" in db.run("SELECT @@version")[0][0]
    grant(*privileges, *["SHOW VIEW ON review", "SHOW VIEW ON users"] * is_mariadb)
    ferry.define({"table": "review", "columns": ["body"], "binlog": True}).run()
    assert "can't see the whole foreign key" in ferry.status().untraced[0]
    db.run("DELETE FROM org WHERE id = 1")
    assert ferry.run().mode == "reconcile"
    assert list(engine.documents(name)) == ["2"]


def test_the_follower_spaces_its_reconciles_and_delivers_meanwhile(
    db, shop, ferry, engine, name, monkeypatch
):
    def shown():
        return {id: (fields["v"], fields["n"]) for id, fields in engine.documents(name).items()}

    ferry.define(RATE, follow=True).run()
    monkeypatch.setattr(repairs, "MAX_RECONCILE_SHARE", 0)
    with Following(ferry) as follower:
        db.run("BEGIN; INSERT INTO rate VALUES (3, 1); UPDATE p SET v = 1 WHERE id = 1; COMMIT")
        follower.until(lambda: shown() == {"1": (1, 3), "2": (0, 2)})
        db.run("UPDATE p SET v = 2 WHERE id = 1")
        follower.until(lambda: shown()["1"] == (2, 3))
        follower.until(lambda: follower.heartbeat().gap)
        assert (ferry.status().follower.gap.startswith("rate has changed"), follower.causes) == (True, [])
        monkeypatch.setattr(repairs, "MAX_RECONCILE_SHARE", 1)
        follower.until(lambda: shown()["2"] == (0, 3) and not ferry.status().follower.gap)
    assert len(follower.causes) == 1
    assert is_right(ferry)


def test_the_follower_delivers_during_a_reconcile_of_its_own(db, shop, ferry, engine, name, monkeypatch):
    class Slow(Following):
        def repair(self, ctx, cause):
            db.run("UPDATE p SET v = 1 WHERE id = 1")
            self.until(lambda: engine.documents(name)["1"]["v"] == 1)
            super().repair(ctx, cause)

    ferry.define(RATE, follow=True).run()
    monkeypatch.setattr(repairs, "MAX_RECONCILE_SHARE", 1)
    db.run("INSERT INTO rate VALUES (3, 1)")
    with Slow(ferry) as follower:
        follower.until(lambda: ferry.status().outcome.mode == "reconcile")
    assert is_right(ferry)


def test_reconciles_take_a_tenth_of_the_time(db, shop, ferry):
    ferry.define(RATE).run()
    took = ferry.live().position.reconcile_seconds
    ferry.run()
    live = ferry.live()
    assert live.position.reconcile_seconds == took > 0
    for minutes, is_too_soon in {9: True, 11: False}.items():
        began = datetime.now(UTC) - timedelta(minutes=minutes)
        live.position = replace(live.position, reconciled_at=began, reconcile_seconds=60)
        assert repairs.is_too_soon(live) == is_too_soon


def test_a_running_variable_is_not_traced_row_by_row(db, ferry, shop):
    ferry.write("sql/q.sql", "SELECT id, @n := @n + 1 AS n FROM p, (SELECT @n := 0) start ORDER BY id")
    ferry.define({"sql": "q.sql", "key": "id", "binlog": True})
    assert "p" in gap_after(db, ferry, "DELETE FROM p WHERE id = 1")
    assert read_plan_of(ferry).untraced


def test_a_default_that_the_sql_reads(db, ferry, engine, name, shop):
    ferry.define({"table": "p", "binlog": True, "columns": [{"usual": "v <=> DEFAULT(v)"}]}).run()
    db.run("ALTER TABLE p ALTER v SET DEFAULT 0")
    assert (ferry.run().mode, engine.documents(name)["1"]["usual"]) == ("reconcile", 1)
