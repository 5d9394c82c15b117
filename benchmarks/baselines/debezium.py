"""Debezium's embedded engine, following one table into a baseline's index through BulkSink.java."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import data, programs
from benchmarks.engines import Indexes
from benchmarks.results import BenchmarkError
from dev.stack import lifecycle, maven
from dev.stack.commands import run
from dev.stack.service import prefix

NAME, VERSION = "debezium", "3.7.1.Final"
ARTIFACTS = [f"io.debezium:debezium-{part}:{VERSION}" for part in ("api", "embedded", "connector-mysql")]
SINK = Path(__file__).with_name("BulkSink.java")
# Left to itself, Java would size its heap by the machine's memory. This one holds a full queue and a batch.
JAVA_OPTIONS = ["-Xmx192m", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
SETTINGS = {
    "name": "bench",
    "topic.prefix": "bench",
    "connector.class": "io.debezium.connector.mysql.MySqlConnector",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
    "schema.history.internal.store.only.captured.tables.ddl": "true",
    "schema.history.internal.store.only.captured.databases.ddl": "true",
    "schema.history.internal.skip.unparseable.ddl": "true",
    "include.schema.changes": "false",
    "tombstones.on.delete": "false",
    "extended.headers.enabled": "false",
    "snapshot.mode": "no_data",
    "snapshot.locking.mode": "none",
    # A batch is sent when it is full or this old, so the engine refreshes at most four times a second.
    "poll.interval.ms": 250,
    "max.batch.size": 4096,
    "max.queue.size": 8192,
}
PAGE = 2000


def install() -> None:
    lifecycle.install_packages(NAME, maven.packages())
    maven.fetch(NAME, ARTIFACTS)
    run([maven.java_home(NAME) / "bin/javac", "-proc:none", "-cp", _class_path(), "-d", _classes(), SINK])


@contextmanager
def following(indexes: Indexes, table: str, folder: Path) -> Iterator[programs.Running]:
    """Load the table into a baseline's index, and start Debezium at the log's end."""
    install()
    indexes.create_baseline()
    for rows in _pages(indexes, table):
        indexes.send(indexes.body(list(rows), [msgspec.json.encode(row) for row in rows.values()]))
    indexes.commit_baseline()
    mysql = indexes.job.database
    settings = SETTINGS | {
        "database.hostname": mysql["host"],
        "database.port": mysql["port"],
        "database.user": mysql["login"],
        "database.password": mysql["password"],
        "database.server.id": 2**30 + secrets.randbelow(2**30),
        "database.include.list": mysql["schema"],
        "table.include.list": f"{mysql['schema']}.{table}",
    }
    file = prefix(NAME) / "bench.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    command = [str(maven.java_home(NAME) / "bin/java"), *JAVA_OPTIONS, "-cp", _class_path(), SINK.stem]
    command += [str(file), f"{indexes.address}/{indexes.baseline}", indexes.job.engine]
    with programs.running(command, os.environ, folder / f"{NAME}.{indexes.job.engine}.log") as program:
        yield program


def audit(indexes: Indexes, table: str) -> None:
    """Compare every document of the baseline's index with its row."""
    count = 0
    for rows in _pages(indexes, table):
        documents = indexes.documents(indexes.baseline, list(rows))
        for id, row in rows.items():
            if _as_text(documents.get(id, {})) != _as_text(row):
                raise BenchmarkError(f"Debezium left {documents.get(id)} for the row {row}.")
        count += len(rows)
    if (held := indexes.count(indexes.baseline)) != count:
        raise BenchmarkError(f"Debezium left {held:,} documents for {count:,} rows.")


def _as_text(document: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in document.items() if not name.startswith("_")}


def _pages(indexes: Indexes, table: str) -> Iterator[dict[str, dict[str, Any]]]:
    """Yield the table's rows by id, without their NULLs."""
    with data.session(indexes.job.database) as cursor:
        cursor.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        while rows := cursor.fetchmany(PAGE):
            yield {
                str(row[0]): {
                    name: value for name, value in zip(names, row, strict=True) if value is not None
                }
                for row in rows
            }


def _classes() -> Path:
    return prefix(NAME) / "classes"


def _class_path() -> str:
    return os.pathsep.join([str(_classes()), f"{maven.jars(NAME)}/*"])
