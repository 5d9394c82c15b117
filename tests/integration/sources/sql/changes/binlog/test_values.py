"""The decoder against SELECT, on tables drawn from a seed."""

from random import Random
from zoneinfo import ZoneInfo

import pytest

from rowferry.sources.sql.changes.binlog.log import LogGapError
from rowferry.sources.sql.statements.fragments import sql
from tests.support.column_types import TEXTS, ColumnType, ColumnTypes, text_literal

ROWS = 25
# Lengths at which the log writes a value's size otherwise.
LONG_TYPES = [
    ColumnType("text", declared, ["''", "'a '", "REPEAT('é', 70000)"])
    for declared in (
        *(
            "CHAR(0)",
            "CHAR(63)",
            "CHAR(64)",
            "CHAR(255)",
            "CHAR(255) CHARSET latin1",
            "CHAR(100) CHARSET utf32",
        ),
        *("VARCHAR(63)", "VARCHAR(64)", "VARBINARY(255)", "VARBINARY(256)", "BINARY(255)"),
        *("TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB"),
    )
]


def selected(watcher, table, names):
    """As the reader of rows selects them."""
    session = watcher.session
    columns = session.describe(session.table(table), [(name, name) for name in names], ZoneInfo("UTC"))
    listed = ", ".join(column.select for column in columns)
    return list(session.rows(sql(f"SELECT {listed} FROM {table} ORDER BY id")))


def exactly(rows):
    """Tells 1 from 1.0, and 1.0 from 1.00."""
    return [row and tuple(map(repr, row)) for row in rows]


def check_table(db, watcher, types, random, rows=ROWS):
    names = [f"c{at}" for at in range(len(types))]
    listed = ", ".join(f"{name} {type.declared}" for name, type in zip(names, types, strict=True))
    db.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({listed}, id INT PRIMARY KEY)")
    wanted = [name for name, type in zip(names, types, strict=True) if type.family in ColumnTypes.COMPARABLE]
    wanted = random.sample([*wanted, "id"], len(wanted) + 1)
    watcher.want(t=wanted)
    watcher.session.forget_tables()
    watcher.mark()

    columns = [(random.sample([*type.values, "NULL"], len(type.values) + 1) * rows)[:rows] for type in types]
    values = ", ".join(f"({', '.join(row)}, {id})" for id, row in enumerate(zip(*columns, strict=True)))
    db.run(f"INSERT IGNORE INTO t VALUES {values}")
    first = exactly(selected(watcher, "t", wanted))
    db.run("UPDATE t SET id = id + 1000")
    second = exactly(selected(watcher, "t", wanted))
    changes = watcher.changes()
    db.run("DELETE FROM t")
    befores, afters = map(exactly, zip(*changes, *watcher.changes(), strict=True))
    assert afters == [*first, *second, *[None] * rows], listed
    assert befores == [*[None] * rows, *first, *second], listed


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 60))]
)
def test_generated_tables_read_as_select_reads_them(db, watcher, seed):
    random = Random(seed)
    types = ColumnTypes(db, random)
    db.run(f"/*!80020 SET binlog_transaction_compression = {seed % 2} */")
    for _ in range(3):
        families = [*types.ALL, *random.choices(types.ALL, k=random.randrange(30))]
        random.shuffle(families)
        check_table(db, watcher, [types.draw(family) for family in families], random)


def test_every_character_set(db, watcher):
    values = list(map(text_literal, TEXTS))
    types = [
        ColumnType("text", f"{name} CHARSET `{charset}`", values)
        for charset, *_ in db.run("SHOW CHARSET")
        for name in ("VARCHAR(9)", "CHAR(4)")
    ]
    check_table(db, watcher, types, Random(0), rows=len(values) + 1)


def test_every_size_of_fraction_decimal_bit_and_length(db, watcher):
    clocks = ["00:00:00", "00:00:00.000001", "12:34:56.789012", "00:00:01.1", "23:59:58.999999"]
    times = [f"'{day} {clock}'" for day in ("1970-01-02", "2038-01-18") for clock in clocks]
    durations = [f"'{sign}{clock}'" for sign in ("", "-", "-1") for clock in clocks]
    digits = "1234567890" * 7
    types = [
        *(ColumnType("time", f"{name}({n})", times) for name in ("DATETIME", "TIMESTAMP") for n in range(7)),
        *(ColumnType("duration", f"TIME({n})", durations) for n in range(7)),
        *(ColumnType("bit", f"BIT({n})", ["1", str(2**n - 2)]) for n in range(1, 65, 3)),
        *(
            ColumnType(
                "decimal", f"DECIMAL({n + m},{m})", [f"{sign}0{digits[:n]}.{digits[:m]}0" for sign in "+-"]
            )
            for n in range(11)
            for m in range(not n, 11)
        ),
        ColumnType("enum", f"ENUM({', '.join(repr(f'l{n}') for n in range(1200))})", ["1", "256", "1200"]),
        ColumnType("set", f"SET({', '.join(repr(f'l{n}') for n in range(40))})", ["1", str(2**39)]),
    ]
    check_table(db, watcher, types, Random(0))
    check_table(db, watcher, LONG_TYPES, Random(0), rows=4)


def test_an_emoji_label_that_no_row_holds_is_not_guessed(db, watcher):
    db.run("CREATE TABLE t (c ENUM('a', '🎉')); INSERT INTO t VALUES ('a'), ('🎉')")
    watcher.mark()
    watcher.want(t=["c"])
    db.run("DELETE FROM t")
    with pytest.raises(LogGapError, match=r"how a label of .*t\.c is spelt"):
        watcher.read()


def test_chars_are_padded_where_select_pads_them(db, server, watch):
    server.set(sql_mode="PAD_CHAR_TO_FULL_LENGTH")
    check_table(db, watch(db), [ColumnType("text", "CHAR(4)", ["''", "'é'"])], Random(0))


@pytest.mark.parametrize(
    "table",
    [
        "(a INT, v INT AS (a + 1) VIRTUAL, s INT AS (a + 2) STORED, id INT PRIMARY KEY)",
        "(a INT, hidden INT DEFAULT 4 INVISIBLE, v INT DEFAULT 8, id INT PRIMARY KEY)",
        "(a INT, v INT DEFAULT 8, id INT PRIMARY KEY, INDEX ((a * 2)))",
        "(a INT, j JSON, v INT DEFAULT 8, id INT PRIMARY KEY, INDEX ((CAST(j AS UNSIGNED ARRAY))))",
        "(a INT, text TEXT, v INT DEFAULT 8, id INT PRIMARY KEY, FULLTEXT (text))",
        "(a INT, v INT DEFAULT 8, id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 3",
        "(a INT, id INT PRIMARY KEY, INDEX ((a * 2))); ALTER TABLE t ADD v INT DEFAULT 8 FIRST",
        "(b INT, a INT, id INT PRIMARY KEY); ALTER TABLE t DROP b, ADD v INT DEFAULT 8 AFTER a",
        "(a INT, v INT DEFAULT 8, id INT)",
    ],
)
@pytest.mark.mysql_only
def test_columns_that_are_generated_hidden_or_moved(db, watcher, table):
    db.run(f"SET sql_generate_invisible_primary_key = ON; CREATE TABLE t {table}")
    watcher.mark()
    watcher.want(t=["id", "v"])
    db.run("INSERT INTO t (id, a) VALUES (1, 7); UPDATE t SET id = 2; DELETE FROM t")
    assert watcher.changes() == [(None, (1, 8)), ((1, 8), (2, 8)), ((2, 8), None)]


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
@pytest.mark.mysql_only
def test_partial_updates_of_json_are_stepped_over(db, watcher, image):
    documents = ", ".join(f"j{n} JSON" for n in range(9))
    db.run(f"CREATE TABLE t ({documents}, id INT PRIMARY KEY)")
    db.fill("t (id, j8)", 3, "n, JSON_OBJECT('a', 1, 'b', REPEAT('x', 200))")
    watcher.mark()
    watcher.want(t=["id"])
    db.run(f"""SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = {image};
        UPDATE t SET j8 = JSON_SET(j8, '$.a', 2), id = id + 10""")
    assert "Update_rows_partial" in [row[2] for row in db.run("SHOW BINLOG EVENTS")]
    assert watcher.changes() == [((id,), (id + 10,)) for id in (1, 2, 3)]


@pytest.mark.parametrize("declared", ["DOUBLE", "JSON", "SET('a')", "POINT"])
@pytest.mark.mysql_only
def test_a_type_that_is_no_key_is_refused(db, watcher, declared):
    db.run(f"CREATE TABLE t (c {declared})")
    watcher.mark()
    watcher.want(t=["c"])
    db.run("INSERT INTO t VALUES (NULL)")
    with pytest.raises(LogGapError, match=r"t\.c has a type that can't serve as a key"):
        watcher.read()
