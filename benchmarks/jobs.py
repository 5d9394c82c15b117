"""The example jobs, pointed at the benchmark's databases and at one engine."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import MySQLdb
import yaml

from benchmarks import data
from benchmarks.sizes import Size
from dev import stack
from dev.paths import ROOT
from rowferry.core.context import JobContext, opened
from rowferry.job.include import Include
from rowferry.job.loader import parse_job
from rowferry.job.params import RunParams
from rowferry.model.connections import Connection, Variables
from rowferry.model.modes import Mode
from rowferry.run.local.runner import run_here

INCLUDE = ROOT / "include"
ENGINES = ("opensearch", "solr")


@dataclass(frozen=True)
class BenchJob:
    example: str
    rows: int
    engine: str
    replicas: int | None = None
    replicas_while_loading: bool = False
    # The stack's service that has the source.
    server: str = "mysql"

    @property
    def is_solr(self) -> bool:
        return self.engine.startswith("solr")

    @property
    def name(self) -> str:
        return f"bench_{self.example}_{self.rows}_{self.engine}"

    @property
    def database(self) -> dict[str, Any]:
        return data.database(self.example, self.rows, self.server)

    def connections(self) -> dict[str, dict[str, Any]]:
        return {self.database["schema"]: self.database, f"bench_{self.engine}": stack.connection(self.engine)}

    def definition(self) -> dict[str, Any]:
        job: dict[str, Any] = yaml.safe_load(job_file(self.example))
        job.pop("schedule", None)
        source, target = self.connections()
        job["source"]["conn_id"] = source
        job["target"] |= {"type": "solr" if self.is_solr else "elasticsearch", "conn_id": target}
        job["target"] |= {"name": self.name, "replicas": self.replicas}
        job["target"]["replicas_while_loading"] = self.replicas_while_loading
        return job

    def documents(self) -> int:
        """How many the job must deliver, by plain SQL."""
        source = self.definition()["source"]
        with data.session(self.database) as cursor:
            cursor.execute(f"SELECT COUNT(*) FROM {source['table']} WHERE {source.get('where', 'TRUE')}")
            return int(cursor.fetchone()[0])

    def rebuild(self) -> None:
        """Not timed, and so in this process."""
        with self.open() as ctx:
            run_here(ctx, RunParams(mode=Mode.REBUILD))

    @contextmanager
    def open(self, **source: Any) -> Iterator[JobContext]:
        """The job opened in this process, with some keys of its source replaced."""
        job = self.definition()
        job["source"] |= source
        connections = _Connections(self.connections())
        with opened(self.name, parse_job(job, self.name), connections, Include(INCLUDE)) as ctx:
            yield ctx


def job_file(example: str) -> str:
    """Return the example's file as a job of one DAG, with `binlog`. Following has parts of its own.

    Its text is indexed plainly, as that of the loaders beside it is.
    """
    text = (INCLUDE / "jobs" / f"{example}.yaml").read_text()
    lines = r"^ *(follow|binlog|synonyms):.*\n|^.*{type: \w+, (language|search):.*\n"
    text = re.sub(lines, "", text, flags=re.MULTILINE)
    return text.replace("\nsource:\n", "\nsource:\n  binlog: true\n")


def scheduled_jobs(size: Size) -> set[BenchJob]:
    return {BenchJob("wide", rows, engine) for rows in (size.sample, size.wide) for engine in ENGINES}


@dataclass
class _Connections:
    fields: dict[str, dict[str, Any]]

    def get(self, conn_id: str) -> Connection:
        return Connection(conn_id, **self.fields[conn_id])

    def variables(self) -> Variables:
        raise NotImplementedError("Only commands write in place.")

    def open(self, conn_id: str, **driver_options: Any) -> Any:
        to = self.get(conn_id)
        if to.conn_type == "postgres":
            return data.connect_to_postgres(self.fields[conn_id], **driver_options)
        return MySQLdb.connect(
            host=to.host, port=to.port, user=to.login, password=to.password, db=to.schema, **driver_options
        )
