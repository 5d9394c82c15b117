"""One id in two shards: by mistake, for a moment while a row moves, or told apart by `{shard}`."""

import re
from itertools import count

import pytest

from rowferry.errors import PermanentError
from rowferry.sources.sql.shards import lookup
from rowferry.sources.sql.shards.shard import Shard
from tests.integration.sources.sql.shards.conftest import create, sharded
from tests.support.following import is_right, synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]
slow = pytest.mark.slow
DOUBLED = re.escape("{shard}")


def test_two_shards_that_yield_one_id_fail_before_anything_is_written(db, ferry, engine, name):
    db.run("""CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a;
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)""")
    with pytest.raises(PermanentError, match=f"'a'.*'b'.*the key 1.*{DOUBLED}"):
        ferry.define({"table": ["a", "b"]}).run()
    assert engine.indexes(name) == []
    assert ferry.define({"table": ["a", "b"], "where": "id > 1"}).run().total.read == 0


def test_one_that_appears_during_a_rebuild_is_found_by_the_proof(db, ferry):
    create(db, range(3))
    run = ferry.define(sharded(), splits=3).start()
    db.run("INSERT INTO o_2 (id) VALUES (1)")
    with pytest.raises(PermanentError, match=DOUBLED):
        run.load().verify()


@pytest.mark.parametrize("changes", [pytest.param({}, marks=slow), {"binlog": True}])
def test_one_that_appears_later_is_a_reject_in_every_mode(db, ferry, values, changes):
    create(db, range(3))
    ferry.define(sharded(updated_at="at", **changes)).run()
    db.run(f"INSERT INTO o_2 VALUES (1, 5, {'DEFAULT' if changes else 'NOW()'})")
    db.run("UPDATE o_0 SET v = 7, at = NOW() WHERE id = 2")
    narrowed = [{"keys": [1]}, {"to_key": 2}, {"since": "2019-01-01"}]
    for conf in [{"mode": "sync"}, {"mode": "reconcile"}, *narrowed]:
        with pytest.raises(PermanentError, match=DOUBLED):
            ferry.run(**conf)
    assert (values()["1"], values()["2"], ferry.run("audit").total.known_rejects) == (0, 7, 1)
    with pytest.raises(PermanentError, match=DOUBLED):
        ferry.run("rebuild")
    db.run("DELETE FROM o_2 WHERE id = 1")
    assert (ferry.run().mode, values()["1"], ferry.rejects()) == ("sync", 0, {})


def test_a_table_as_the_target(db, other, ferry):
    create(db, range(2))
    other.run("CREATE TABLE copy (id INT PRIMARY KEY, v INT)")
    ferry.define({"table": "o_{0..1}", "columns": ["id", "v"], "binlog": True})
    ferry.job["target"] = {"type": "table", "conn_id": "other", "name": "copy"}
    ferry.run()
    db.run("DELETE FROM o_0 WHERE id < 3; INSERT INTO o_1 (id, v) VALUES (2, 9)")
    assert ferry.run().mode == "sync"
    assert other.run("SELECT * FROM copy WHERE id < 100") == [(2, 9), (3, 0)]
    db.run("INSERT INTO o_1 (id, v) VALUES (3, 9)")
    for mode in ("sync", "rebuild"):
        with pytest.raises(PermanentError, match=DOUBLED):
            ferry.run(mode)


def test_files_have_no_ids_and_get_every_row(db, ferry, tmp_path):
    create(db, range(2))
    db.run("INSERT INTO o_1 (id, v) VALUES (1, 9)")
    ferry.define({"table": "o_{0..1}", "columns": ["id"]}, splits=2)
    ferry.job["target"] = {"type": "files", "path": "out", "header": False}
    ferry.run()
    lines = [line for file in (tmp_path / "out").glob("*.csv") for line in file.read_text().split()]
    assert sorted(map(int, lines)) == [1, 1, 2, 3, 101, 102, 103]


@pytest.fixture
def moving(db, other, ferry):
    """The connection `other` is asked first, and `source` has the order 1."""
    create(db, [0])
    create(other, [1])
    ferry.define(sharded(1, conn_id=["source", "other"], spread=True)).run()
    copy, delete = "INSERT INTO o_1 (id, v) VALUES (1, 7)", "DELETE FROM o_0 WHERE id = 1"
    return lambda: other.run(copy), lambda: db.run(delete)


def once_before(monkeypatch, owner, method, action, when=lambda *_: True):
    original, due = getattr(owner, method), [action]

    def patched(*arguments):
        if due and when(*arguments):
            due.pop()()
        return original(*arguments)

    monkeypatch.setattr(owner, method, patched)


def test_a_row_that_both_hold_for_a_moment_is_no_error(moving, ferry, values, monkeypatch):
    copy, delete = moving
    copy()
    looks = count()
    once_before(monkeypatch, lookup.ShardFinder, "_locate", delete, lambda *_: next(looks) >= 2)
    ferry.run()
    assert values()["1"] == 7


@pytest.mark.parametrize("moment", ["between two servers", "between finding and reading"])
def test_a_row_that_moves_is_never_taken_for_deleted(moving, ferry, monkeypatch, moment):
    def move():
        for step in moving:
            step()

    if moment == "between two servers":
        once_before(monkeypatch, lookup, "_select", move, lambda shard, *_: shard.name == "o_0")
    else:
        once_before(monkeypatch, Shard, "fetch", move)
    with ferry.open() as ctx:
        (page,) = ctx.source.fetch([("1",), ("999",)])
    assert (page.records, page.gone) == ([{"v": 7, "lines": []}], [("999",)])


@slow
def test_a_row_that_moves_past_a_rebuild_is_delivered(db, ferry, values):
    create(db, range(2))
    run = ferry.define(sharded(1), splits=2).start().load(0)
    db.run("INSERT INTO o_0 SELECT * FROM o_1 WHERE id = 102; DELETE FROM o_1 WHERE id = 102")
    assert run.load(1).verify().publish().total.mended == 1
    assert "102" in values()


@slow
@pytest.mark.parametrize(
    ("type", "one", "two"),
    [
        ("VARCHAR(9)", "'ab'", "'AB'"),
        ("BINARY(3)", "'a'", "'b'"),
        ("DATETIME(3)", "'2020-01-01'", "'2020-01-01 00:00:00.5'"),
        ("DECIMAL(6,2)", "1", "1.5"),
        ("ENUM('z', 'a')", "'z'", "'a'"),
        ("BIGINT UNSIGNED", "1", "18446744073709551615"),
        ("INT(5) ZEROFILL", "1", "2"),
        ("BIT(9)", "1", "300"),
        ("YEAR", "1999", "2001"),
        ("TIME", "'-01:00'", "'100:00'"),
    ],
)
def test_keys_of_any_type_are_found_in_their_shards(db, ferry, type, one, two):
    db.run(f"""CREATE TABLE a (k {type}, n INT, PRIMARY KEY (k, n)); CREATE TABLE b LIKE a;
        INSERT INTO a VALUES ({one}, 1); INSERT INTO b VALUES ({two}, 1)""")
    with ferry.define({"table": ["a", "b"]}).open() as ctx:
        keys = [key for some in ctx.source.every_key() for key in some]
        (page,) = ctx.source.fetch(keys)
        assert ctx.source.existing(keys) == set(keys)
    assert (sorted(page.keys), page.gone, len(set(keys))) == (sorted(keys), [], 2)


def test_the_shard_may_be_part_of_the_id(db, ferry, values):
    db.run("CREATE TABLE o_0 (k VARCHAR(9) PRIMARY KEY, v INT); INSERT INTO o_0 VALUES ('x_y', 0), ('z', 0)")
    for n in (1, 2):
        db.run(f"CREATE TABLE o_{n} LIKE o_0; INSERT INTO o_{n} VALUES ('x_y', {n})")
    target = {"id": "{shard}_{k}"}
    ferry.define({"table": ["o_1", "o_0"], "binlog": True}, target).run()
    db.run("DELETE FROM o_0 WHERE k = 'x_y'; UPDATE o_1 SET v = 5")
    assert ferry.run("audit").total.waiting == 2
    assert synced(ferry).read == 1
    assert values() == {"o_0_z": 0, "o_1_x_y": 5}

    total = ferry.define({"table": "o_{1..2}", "binlog": True}, target).run().total
    assert (total.unchanged, values()) == (1, {"o_1_x_y": 5, "o_2_x_y": 2})
    db.run("UPDATE o_1 SET v = 6; DELETE FROM o_2")
    assert ferry.run(keys=["o_1:x_y"]).total.written == 1
    assert ferry.run(from_key="x", to_key="y").total.deleted == 1
    assert is_right(ferry)
    with pytest.raises(PermanentError, match="Start it with a shard's name"):
        ferry.run(keys=["x_y"])


@slow
def test_a_key_column_called_shard_keeps_its_meaning_without_shards(db, ferry, values):
    db.run("CREATE TABLE t (shard INT, id INT, PRIMARY KEY (shard, id)); INSERT INTO t VALUES (4, 1)")
    target = {"id": "{shard}-{id}"}
    ferry.define("t", target).run()
    with pytest.raises(PermanentError, match="a key column is called so too"):
        ferry.define({"table": ["t"]}, target).run()
    renamed = {"table": ["t"], "columns": ["id", {"part": "shard"}], "key": ["part", "id"]}
    ferry.define(renamed, {"id": "{part}-{id}"}).run()
    assert list(values()) == ["4-1"]
