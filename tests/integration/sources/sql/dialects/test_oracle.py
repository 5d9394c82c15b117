"""Oracle as a source, as far as that can be tested without an Oracle server.

A stand-in takes the driver's place. It parses each statement as Oracle SQL with sqlglot, and runs sqlglot's
translation on PostgreSQL. That shows nothing of Oracle's own behaviour, or of fetching from it.
"""

import json
import re
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace
from typing import NamedTuple

import oracledb
import psycopg
import pytest
import sqlglot
from psycopg.types.string import TextLoader
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from dev import stack
from dev.paths import ROOT
from dev.stack.ports import HOST, spare_port
from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.oracle import session as oracle
from rowferry.sources.sql.dialects.oracle import types as oracle_types
from rowferry.sources.sql.dialects.oracle.session import Oracle
from rowferry.sources.sql.dialects.postgres.session import Postgres
from tests.contract.kits.postgres import opened
from tests.support.connections import LocalConnections

TYPES = {
    **dict.fromkeys(("int4", "int8", "numeric"), oracledb.DB_TYPE_NUMBER),
    **dict.fromkeys(("varchar", "text"), oracledb.DB_TYPE_VARCHAR),
    "bpchar": oracledb.DB_TYPE_CHAR,
    "json": oracledb.DB_TYPE_VARCHAR,
    "timestamp": oracledb.DB_TYPE_TIMESTAMP,
    "timestamptz": oracledb.DB_TYPE_TIMESTAMP_TZ,
}
BUILT_IN = """
CREATE TABLE "DUAL" AS SELECT 1;
CREATE FUNCTION sys_extract_utc(timestamptz) RETURNS timestamp RETURN $1 AT TIME ZONE 'UTC';
CREATE FUNCTION sys_context(text, text) RETURNS text RETURN 'PRIMARY';"""
SHOP = """
CREATE TABLE "ITEM" ("REGION" varchar(2), "ID" numeric(9), "PRICE" numeric, "CHANGED" timestamptz,
    PRIMARY KEY ("REGION", "ID"));
CREATE TABLE "TAG" ("ITEM" numeric(9), "LABEL" varchar(9), "CHANGED" timestamp);
INSERT INTO "ITEM" SELECT chr(97 + n % 2), n, n / 4.0, '2020-01-01' FROM generate_series(1, 1200) n;
INSERT INTO "TAG" VALUES (1, 'b', '2020-01-01'), (1, 'a', '2020-01-01')"""
ITEMS = {
    "type": "sql",
    "table": "item",
    "columns": ["id", "price", "changed", {"mark": "'100% :x' || region"}],
    "where": "price > 0",
    "updated_at": "changed",
    "changed": "changed.sql",
    "children": {
        "tags": {"table": "tag", "join": {"item": "id"}, "value": "label", "updated_at": "changed"},
        "named": {"sql": "tags.sql", "join": {"item": "id"}, "by": "label", "value": "item"},
    },
}


class Described(NamedTuple):
    name: str
    type_code: object
    precision: int
    scale: int
    # PostgreSQL's json stands for text with an IS JSON constraint.
    is_json: bool
    is_oson: bool = False
    display_size: int = 4000


class StandIn:
    def __init__(self, session):
        self._session = session
        session.adapters.register_loader("json", TextLoader)

    def cursor(self):
        return StandInCursor(self._session, self.outputtypehandler)

    def close(self):
        self._session.close()


class StandInCursor(SimpleNamespace):
    def __init__(self, session, handler):
        super().__init__(session=session, handler=handler, description=None, arraysize=1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def setinputsizes(self, *types):
        self.types = types

    def var(self, _type, arraysize, size=0, outconverter=None):
        return outconverter or (lambda value: value)

    def execute(self, text, values=()):
        if text.startswith(("ALTER SESSION", "SET TRANSACTION", "COMMIT")):
            return
        tree = normalize_identifiers(sqlglot.parse_one(text, "oracle"), "oracle")
        refuse_what_oracle_19_would(text, tree, values)
        translated = tree.sql("postgres", identify=True).replace("SYSTIMESTAMP", "now")

        def literal(found):
            value, bound_as = values[int(found[1]) - 1], self.types[int(found[1]) - 1]
            cast = "::bpchar" if bound_as is oracledb.DB_TYPE_CHAR else "::text" * (type(value) is str)
            return psycopg.sql.quote(value) + cast

        self.result = self.session.execute(re.sub(r"%\(v(\d+)\)s", literal, translated))
        self.description = [
            Described(
                name=about.name,
                type_code=TYPES[psycopg.postgres.types[about.type_code].name],
                precision=about.precision,
                scale=about.scale,
                is_json=about.type_code == psycopg.postgres.types["json"].oid,
            )
            for about in self.result.description
        ]

    def fetchmany(self, _size):
        return self.fetchall()

    def close(self):
        pass

    def fetchall(self):
        converters = [
            self.handler(self, about) or (json.loads if about.is_json else lambda value: value)
            for about in self.description
        ]
        return [
            tuple(
                None if value is None else convert(Decimal(value) if type(value) is int else value)
                for convert, value in zip(converters, row, strict=True)
            )
            for row in self.result
        ]


def refuse_what_oracle_19_would(text, tree, values):
    """Rules that sqlglot's parser does not hold to."""
    assert [int(number) for number in re.findall(r":v(\d+)", text)] == list(range(1, len(values) + 1))
    assert not re.search(r'\bLIMIT\b|\) AS "query"|`', text)
    assert not tree.find(exp.Boolean, exp.Values)
    assert all(select.args.get("from_") or select.args.get("from") for select in tree.find_all(exp.Select))
    assert all(len(listed.expressions) <= 1000 for listed in tree.find_all(exp.In))
    assert all(isinstance(row.parent, exp.In) for row in tree.find_all(exp.Tuple))


@pytest.fixture
def db(monkeypatch):
    with opened("postgres") as database:
        real = Postgres(LocalConnections(source=database.connection), "source")
        monkeypatch.setattr(Oracle, "_open", lambda _: StandIn(database.connect()))
        # SQLAlchemy hands back an Oracle table's name as it was given.
        monkeypatch.setattr(
            Oracle, "_reflect", lambda _, name: replace(real._reflect(name.upper()), name=name)
        )
        yield database


@pytest.mark.engines("opensearch")
def test_each_modes_statements_parse_as_oracle_sql_and_find_the_right_rows(ferry, db, engine):
    db.run(BUILT_IN + SHOP)
    ferry.connections.fields["source"] = {"conn_type": "oracle"}
    ferry.write("sql/tags.sql", "SELECT item, label FROM tag")
    ferry.write("sql/changed.sql", "SELECT region, id FROM item WHERE changed >= @since AND changed < @until")
    assert ferry.define(ITEMS, splits=1).run().total.written == 1200
    assert engine.documents(ferry.name)["b:1"] == {
        "id": 1,
        "price": 0.25,
        "changed": "2020-01-01T00:00:00Z",
        "mark": "100% :xb",
        "tags": ["a", "b"],
        "named": {"a": 1, "b": 1},
    }
    db.run("""INSERT INTO "TAG" VALUES (2, 'new', now());
        UPDATE "ITEM" SET "PRICE" = 0, "CHANGED" = now() WHERE "ID" = 3; DELETE FROM "ITEM" WHERE "ID" = 4""")
    total = ferry.define(ITEMS, splits=2).run().total
    assert (total.written, total.deleted) == (1, 1)
    total = ferry.run(from_key="a:2", to_key="a:8").total
    assert (total.unchanged, total.deleted) == (3, 1)
    assert ferry.run("reconcile").total.unchanged == 1198


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_padded_joins_json_text_and_more_grandchildren_than_a_query_can_bind(ferry, db, engine, monkeypatch):
    monkeypatch.setattr(oracle, "MAX_VALUES", 10)
    monkeypatch.setattr(oracle_types, "_SYNTAX", replace(oracle_types._SYNTAX, max_values=10))
    db.run(BUILT_IN)
    db.run("""CREATE TABLE "BOX" ("ID" numeric(9) PRIMARY KEY, "CODE" char(3), "SPECS" json);
        CREATE TABLE "PART" ("ID" numeric(9) PRIMARY KEY, "CODE" char(5));
        CREATE TABLE "FIT" ("PART" numeric(9) PRIMARY KEY);
        INSERT INTO "BOX" VALUES (1, 'ab', '{"p": 1.10}'), (2, ' ', NULL), (3, NULL, NULL);
        INSERT INTO "PART" SELECT n, CASE n WHEN 0 THEN ' ' ELSE 'ab' END FROM generate_series(0, 25) n;
        INSERT INTO "FIT" SELECT generate_series(0, 25)""")
    size = {"table": "fit", "join": {"part": "id"}, "one": True, "value": "part"}
    parts = {"table": "part", "join": {"code": "code"}, "value": "size", "children": {"size": size}}
    ferry.connections.fields["source"] = {"conn_type": "oracle"}
    ferry.define({"type": "sql", "table": "box", "columns": ["specs"], "children": {"sizes": parts}}).run()
    assert engine.documents(ferry.name) == {
        "1": {"specs": '{"p": 1.10}', "sizes": list(range(1, 26))},
        "2": {"sizes": [0]},
        "3": {"sizes": []},
    }
    with pytest.raises(PermanentError, match=r"bind 11 values.*Lower page_size"):
        ferry.run(keys=list(range(11)))


@pytest.mark.slow
def test_the_providers_hook_and_the_real_driver_report_a_server_that_is_down(tmp_path):
    script = """
from rowferry.airflow.connections import AirflowConnections
from rowferry.sources.sql.dialects.oracle.session import Oracle
from rowferry import errors
errors.RETRY_SECONDS = 0.1
oracle = Oracle(AirflowConnections(), "oracle")
for call in (oracle.check, lambda: oracle.table("item")):
    try:
        call()
    except errors.TransientError as error:
        print("Transient:", error)

import oracledb, types
oracledb.connect = lambda dsn, **_: types.SimpleNamespace(dsn=dsn, current_schema=None)
for conn_id in ("oracle", "owned"):
    opened = AirflowConnections().open(conn_id)
    print(conn_id, "works in", opened.current_schema, "of", opened.dsn)"""
    closed = {"host": HOST, "port": spare_port(), "schema": "XE", "login": "me", "password": "not-for-logs"}
    env = stack.airflow_env(tmp_path) | {
        "AIRFLOW_CONN_ORACLE": json.dumps({"conn_type": "oracle"} | closed),
        "AIRFLOW_CONN_OWNED": f"oracle://me@{HOST}:{closed['port']}/SHOP?service_name=XE",
        "PYTHONPATH": str(ROOT / "plugins"),
    }
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    said = done.stdout + done.stderr
    down = r"Transient: Oracle \(connection 'oracle'\) says: DPY-6005.*server is up"
    assert len(re.findall(down, said)) == 2, said
    assert re.findall(r"(\w+) works in (\w+) of .*SERVICE_NAME=XE", said) == [
        ("oracle", "None"),
        ("owned", "SHOP"),
    ]
    assert "not-for-logs" not in said
