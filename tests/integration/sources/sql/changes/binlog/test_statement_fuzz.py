"""Random statements on a real server: what changed a watched table is a gap, and a harmless kind is none.

ROWFERRY_FUZZ_STATEMENTS sets how many are made.
"""

import contextlib
import os
from collections import Counter
from random import Random

import MySQLdb
import pytest

from rowferry.sources.sql.changes.binlog.log import LogGapError, Table
from rowferry.sources.sql.changes.binlog.types import WantedColumns
from tests.integration.sources.sql.changes.binlog.statement_maker import StatementMaker
from tests.support.replication import PrivateServer

COUNT = int(os.environ.get("ROWFERRY_FUZZ_STATEMENTS", 24))
COLUMNS = "(id INT PRIMARY KEY, v INT, s VARCHAR(40), INDEX i (v), UNIQUE u (v, id))"
DESCRIPTIONS = [
    """SELECT COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME, EXTRA FROM information_schema.COLUMNS
    WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s ORDER BY ORDINAL_POSITION""",
    """SELECT DELETE_RULE, UPDATE_RULE FROM information_schema.REFERENTIAL_CONSTRAINTS
    WHERE CONSTRAINT_SCHEMA = %s AND TABLE_NAME = %s
    AND (DELETE_RULE IN ('CASCADE', 'SET NULL') OR UPDATE_RULE IN ('CASCADE', 'SET NULL'))""",
]


def quoted(*names):
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def state(db, table):
    """A table's rows, columns and cascades; None if it is gone."""
    try:
        rows = db.run(f"SELECT * FROM {quoted(*table)} ORDER BY id")
    except MySQLdb.ProgrammingError:
        return None
    return [rows, *(db.run(query, table) for query in DESCRIPTIONS)]


def prepare(db, schema, case):
    subject = quoted(case.subject)
    rest = quoted(case.other if case.subject == case.watched else case.watched)
    db.run(f"""DROP DATABASE IF EXISTS {quoted(schema)}; CREATE DATABASE {quoted(schema)};
        USE {quoted(schema)};
        CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3);
        CREATE TABLE {subject} {COLUMNS} {case.partitions}; CREATE TABLE {rest} {COLUMNS};
        INSERT INTO {subject} VALUES (1, 1, 'één'), (2, 2, 'two'), (3, NULL, NULL);
        INSERT INTO {rest} VALUES (0, 1, 'other'); CREATE PROCEDURE run() TRUNCATE {subject}""")


def is_run(db, schema, case):
    """Whether the server took it. Some clauses do not go together."""
    with contextlib.closing(db.connect()) as session:
        session.select_db(schema if case.is_at_home else db.name)
        cursor = session.cursor()
        cursor.execute(f"SET NAMES {case.charset}, sql_mode = '{case.sql_mode}'")
        try:
            cursor.execute(case.text.encode(case.charset.removesuffix("mb4")))
            while cursor.nextset():
                pass
        except MySQLdb.Error:
            return False
    return True


def fuzz(db, watcher, seed, folds_case=False):
    schema = f"{db.name}.x"
    maker, counts, faults = StatementMaker(Random(seed), schema, folds_case), Counter(), []
    for _ in range(COUNT):
        case = maker.case()
        table = Table(schema, case.watched)
        prepare(db, schema, case)
        watcher.wanted = {table: WantedColumns(("id",))}
        watcher.mark()
        # A harmless statement must leave the rows on both sides of it readable.
        db.run(f"UPDATE {quoted(*table)} SET v = 3 ORDER BY id LIMIT 1")
        before = state(db, table)
        if not is_run(db, schema, case):
            counts["refused"] += 1
            continue
        has_changed = state(db, table) != before
        if not has_changed:
            db.run(f"UPDATE {quoted(*table)} SET v = 2 ORDER BY id LIMIT 1")
        try:
            updates, gap = len(watcher.changes()), None
        except LogGapError as error:
            updates, gap = 0, error
        if (has_changed and not gap) or (case.is_harmless and (has_changed or updates != 2)):
            faults.append((case, gap))
        counts["changed" if has_changed else "harmless" if case.is_harmless else "in doubt"] += 1
    print(dict(counts))
    assert not faults, "\n".join(map(repr, faults))
    assert min(counts["changed"], counts["harmless"]) > COUNT / 8 and counts["refused"] < COUNT / 3


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_random_statements(db, watcher, seed):
    fuzz(db, watcher, seed)


@pytest.mark.slow
def test_random_statements_on_a_server_that_folds_the_case_of_names(watch):
    with PrivateServer(lower_case_table_names=1) as server:
        db = server.database()
        fuzz(db, watch(db), 4, folds_case=True)
