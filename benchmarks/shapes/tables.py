"""The shapes: how each is seeded, and its job."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks import data
from benchmarks.jobs import BenchJob
from dev.stack.commands import say

SHARDS = 200
_FEW_COLUMNS = "text_01 AS name, text_02, text_03, text_04, created_ms"
_MANY_COLUMNS = ", ".join(
    [
        "text_01 AS name",
        *(f"text_{number:02}" for number in range(2, 21)),
        *(
            f"{value.format(number)} AS {kind}_{number}"
            for kind, value, count in (
                ("count", "CRC32(id * {}) % 1000", 30),
                ("price", "CAST(CRC32(id + {}) % 100000 / 100 AS DECIMAL(9, 2))", 20),
                ("share", "CRC32(id - {}) / 4e9", 9),
                ("time", "FROM_UNIXTIME(created_ms DIV 1000 + {})", 10),
                ("day", "DATE(FROM_UNIXTIME(created_ms DIV 1000)) + INTERVAL {} DAY", 10),
            )
            for number in range(1, count + 1)
        ),
    ]
)
_MEGABYTE = "RPAD('', 1000000, CONCAT_WS(' ', text_02, text_03, text_04, text_06, text_07, ''))"


@dataclass(frozen=True)
class Shape:
    label: str
    # So many times fewer rows than the size gives a shape.
    fewer: int = 1
    # Each table's query on the wide rows, which gives `id` and `name`. Without any, it is the catalogue.
    tables: dict[str, str] = field(default_factory=dict)
    # The job's `table`.
    table: str = "item"
    # Of a round trip to either server.
    seconds_away: float = 0

    @property
    def first_table(self) -> str:
        return next(iter(self.tables), self.table)


SHAPES = {
    "uuid": Shape(
        "UUID keys as text",
        tables={
            "item": f"SELECT CAST(BIN_TO_UUID(UNHEX(MD5(id))) AS CHAR(36)) AS id, {_FEW_COLUMNS} FROM {{}}"
        },
    ),
    "binary": Shape(
        "UUID keys as bytes",
        tables={"item": f"SELECT CAST(UNHEX(MD5(id)) AS BINARY(16)) AS id, {_FEW_COLUMNS} FROM {{}}"},
    ),
    "columns": Shape("100 columns", 2, {"item": f"SELECT id, {_MANY_COLUMNS} FROM {{}}"}),
    "megabyte": Shape(
        "Documents of 1 MB", 200, {"item": f"SELECT id, text_01 AS name, {_MEGABYTE} AS body FROM {{}}"}
    ),
    "shards": Shape(
        f"{SHARDS} shards",
        tables={
            f"item_{n:03}": f"SELECT id, {_FEW_COLUMNS} FROM {{}} WHERE (id - 1) % {SHARDS} = {n}"
            for n in range(SHARDS)
        },
        table=f"item_{{000..{SHARDS - 1}}}",
    ),
    "far": Shape("The catalogue, 5 ms away", 5, table="product", seconds_away=0.005),
}


@dataclass(frozen=True)
class ShapeJob(BenchJob):
    """The job of the shape that `example` names."""

    @property
    def shape(self) -> Shape:
        return SHAPES[self.example]

    def definition(self) -> dict[str, Any]:
        source, target = self.connections()
        if self.shape.tables:
            job = {"source": {"table": self.shape.table, "binlog": True}}
        else:
            job = BenchJob("catalogue", self.rows, self.engine).definition()
        engine = {"type": "solr" if self.is_solr else "elasticsearch", "conn_id": target, "name": self.name}
        return job | {"source": job["source"] | {"conn_id": source}, "target": job.get("target", {}) | engine}

    def documents(self) -> int:
        return self.rows if self.shape.tables else super().documents()

    def prepare(self) -> None:
        if not self.shape.tables:
            data.prepare("catalogue", self.rows, self.database)
            return
        data.prepare("wide", self.rows)
        schema, wide = self.database["schema"], f"{data.database('wide', self.rows)['schema']}.wide"
        with data.session(self.database, use_schema=False) as cursor:
            if missing := sorted(self.shape.tables.keys() - data.seeded_tables(cursor, schema)):
                say(f"Seeding {schema}")
                cursor.execute(f"CREATE DATABASE IF NOT EXISTS {schema}")
            for table in missing:
                query = self.shape.tables[table].format(wide)
                cursor.execute(f"CREATE TABLE {schema}.{table} (PRIMARY KEY (id)) COMMENT 'seeded' {query}")
