"""The decoder leaves out exactly those updates that change no column that is read."""

from random import Random

import pytest

from rowferry.sources.sql.changes.binlog.log import LogGapError, Table
from rowferry.sources.sql.changes.binlog.types import WantedColumns
from tests.support.column_types import ColumnTypes


def want(watcher, *read, keys=("id",)):
    watcher.wanted = {Table(watcher.schema, "t"): WantedColumns(keys, frozenset(read))}
    watcher.mark()


def changed_ids(watcher):
    return [before[0] for before, _ in watcher.changes()]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))])
def test_generated_tables(db, watcher, seed):
    random = Random(seed)
    drawn = ColumnTypes(db, random)
    types = {f"c{at}": drawn.draw(family) for at, family in enumerate(random.choices(drawn.ALL, k=20))}
    listed = ", ".join(f"{name} {type.declared}" for name, type in types.items())
    db.run(f"CREATE TABLE t ({listed}, id INT PRIMARY KEY)")
    db.fill("t (id)", 6)
    read = random.sample(list(types), random.randrange(1, 18))
    exact = (f"{name} + 0" if types[name].family in ("enum", "set", "bit") else name for name in read)
    select = f"SELECT id, {', '.join(f'HEX(CAST({each} AS BINARY))' for each in exact)} FROM t"
    want(watcher, *read)
    for _ in range(25):
        sets = (
            f"{name} = {random.choice([*types[name].values, 'NULL'])}"
            for name in random.sample(list(types), 2)
        )
        before = db.run(select)
        db.run(f"UPDATE IGNORE t SET {', '.join(sets)} WHERE id % {random.randrange(1, 4)} = 0")
        assert changed_ids(watcher) == [row[0] for row in db.run(select) if row not in before], listed


@pytest.mark.parametrize(
    ("change", "is_seen"),
    [
        ("a = NULL, b = 1", True),
        ("s = 'x', u = 'yz'", True),
        ("s = 'XY'", True),
        ("hits = NULL", False),
        ("hits = 5, a = 1, s = 'xy'", False),
        ("id = 2", True),
    ],
)
def test_bytes_that_move_between_columns(db, watcher, change, is_seen):
    db.run("""CREATE TABLE t (id INT PRIMARY KEY, hits INT, a INT, b INT, s VARCHAR(9), u VARCHAR(9));
        INSERT INTO t VALUES (1, 0, 1, NULL, 'xy', 'z')""")
    want(watcher, "a", "b", "s", "u", keys=())
    db.run(f"UPDATE t SET {change}")
    assert bool(watcher.changes()) == is_seen


@pytest.mark.parametrize("image", ["FULL", "NOBLOB", "MINIMAL"])
@pytest.mark.mysql_only
def test_images_and_partial_json(db, watcher, image):
    db.run("""CREATE TABLE t (id INT PRIMARY KEY, a INT, body TEXT, other JSON, j JSON NOT NULL, hits INT,
        note TEXT, base TEXT, g TEXT AS (base))""")
    document = "JSON_OBJECT('n', 1, 'long', REPEAT('x', 200))"
    db.fill("t (id, a, body, j, other, base)", 11, f"n, 0, 'a', {document}, {document}, 'a'")
    want(watcher, "a", "body", "j", "g")
    unread = ["hits = 1", "note = 'a'", "other = JSON_SET(other, '$.n', 2)"]
    read = ["a = 1", "a = NULL", "body = 'b'", "body = NULL", "j = JSON_SET(j, '$.n', 2)", "base = 'b'"]
    # The first leaves an empty value, which is not an empty list of edits.
    read += ["j = NULL, other = JSON_SET(other, '$.n', 2)", "j = '1', other = JSON_SET(other, '$.n', 2)"]
    db.run(f"SET binlog_row_image = {image} /*!80003 , binlog_row_value_options = PARTIAL_JSON */")
    for id, change in enumerate(unread + read, 1):
        db.run(f"UPDATE t SET {change} WHERE id = {id}")
    assert changed_ids(watcher) == list(range(4, 12))


def test_a_minimal_image_needs_no_keys_for_an_unread_column(db, watcher):
    db.run(
        "CREATE TABLE t (id INT PRIMARY KEY, p_id INT, a INT, hits INT); INSERT INTO t VALUES (1, 1, 0, 0)"
    )
    want(watcher, "a", keys=("p_id",))
    db.run("SET binlog_row_image = MINIMAL; UPDATE t SET hits = 1")
    assert watcher.changes() == []
    db.run("UPDATE t SET a = 1")
    with pytest.raises(LogGapError, match="without its column p_id"):
        watcher.read()
