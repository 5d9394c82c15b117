"""PGSync from PyPI, in an environment of its own, run by its commands against PostgreSQL."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import data, programs
from benchmarks.baselines.settings import Settings
from benchmarks.engines import Indexes
from dev import stack
from dev.airflow_api import wait_for
from dev.paths import DEV, PYTHON_BIN
from dev.stack.commands import run, say

VERSION = "7.3.0"
HOME = DEV / "programs" / f"pgsync-{VERSION}"
# Each setting that is not its default is in its favour.
SETTINGS: Settings = {
    "ELASTICSEARCH_HTTP_COMPRESS": False,
    "ELASTICSEARCH_TIMEOUT": 600,
    "SQLALCHEMY_POOL_PRE_PING": False,
    "GENERAL_LOGGING_LEVEL": "WARNING",
}
WHILE_FOLLOWING: Settings = {
    # Otherwise it starts a pool of threads for each change.
    "ELASTICSEARCH_STREAMING_BULK": True,
    # Otherwise the daemon holds changes back until it has 500, or none has come for 0.1 s.
    "REDIS_WRITE_CHUNK_SIZE": 10,
    "POLL_TIMEOUT": 0.01,
}
# It never asks for a refresh, so its index gets about the pace at which Rowferry asks for one.
REFRESH = {"index.refresh_interval": "200ms"}
# Where it keeps each row's key, by which it finds the documents of a changed child.
KEYS = {"properties": {"_meta": {"type": "object", "dynamic": True}}}
_LISTENING = """SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND query ~ '^(LISTEN|START_REPLICATION)'"""


def install() -> None:
    if not (HOME / "bin/pgsync").exists():
        say(f"Installing PGSync {VERSION}")
        run([PYTHON_BIN / "uv", "venv", "--clear", "--python", sys.executable, HOME])
        run([PYTHON_BIN / "uv", "pip", "install", "--python", HOME / "bin/python", f"pgsync=={VERSION}"])


@dataclass
class PgSync:
    """Writes into the baseline's index. `folder` holds its schema and its checkpoint."""

    indexes: Indexes
    folder: Path

    def load(self) -> programs.Timed:
        """Time the first load, with creating the index and making it searchable."""
        indexes = self.indexes
        seconds = indexes.create_baseline()
        indexes.call("PUT", f"{indexes.baseline}/_mapping", json=KEYS)
        loaded = self.run("pgsync")
        return loaded._replace(seconds=seconds + loaded.seconds + indexes.commit_baseline())

    @contextmanager
    def following(self, mode: str, logs: Path) -> Iterator[programs.Running]:
        """Run it after a load, as `daemon` or `wal`."""
        self.indexes.call("PUT", f"{self.indexes.baseline}/_settings", json=REFRESH)
        command = [str(HOME / "bin/pgsync"), f"--{mode}"]
        if mode == "wal":
            # This mode loads nothing, and needs a slot but no triggers.
            self.run("bootstrap", "--teardown")
            command.append("--bootstrap")
        with (
            programs.running(command, self._environment(WHILE_FOLLOWING), logs / "pgsync.log") as program,
            data.session(self.indexes.job.database) as cursor,
        ):

            def is_listening() -> bool:
                program.check()
                return bool(cursor.execute(_LISTENING).rowcount)

            wait_for(is_listening, "PGSync's start")
            yield program

    def run(self, program: str, *options: str) -> programs.Timed:
        return programs.timed([str(HOME / "bin" / program), *options], self._environment({}))

    def _environment(self, more: Settings) -> dict[str, str]:
        database, engine, redis = self.indexes.job.database, *map(stack.connection, ("opensearch", "redis"))
        env = {
            **{"SCHEMA": self.folder / "schema.json", "CHECKPOINT_PATH": self.folder},
            **{"PG_HOST": database["host"], "PG_PORT": database["port"]},
            **{"PG_USER": database["login"], "PG_PASSWORD": database["password"]},
            **{
                "OPENSEARCH": True,
                "ELASTICSEARCH_HOST": engine["host"],
                "ELASTICSEARCH_PORT": engine["port"],
            },
            **{"REDIS_HOST": redis["host"], "REDIS_PORT": redis["port"]},
        }
        return {name: str(value) for name, value in (env | SETTINGS | more).items()}


@contextmanager
def bootstrapped(indexes: Indexes, nodes: dict[str, Any]) -> Iterator[PgSync]:
    """Give the job's database PGSync's triggers and slot. They stay until it is dropped."""
    install()
    with stack.for_a_while("redis"), tempfile.TemporaryDirectory() as folder:
        schema = {"database": indexes.job.database["schema"], "index": indexes.baseline, "nodes": nodes}
        Path(folder, "schema.json").write_text(json.dumps([schema]))
        pgsync = PgSync(indexes, Path(folder))
        pgsync.run("bootstrap")
        yield pgsync
