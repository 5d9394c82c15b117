"""What differs between the servers whose logs are followed."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from benchmarks import data, programs
from benchmarks.following import postgres_catalogue
from benchmarks.following.jobs import LogJob
from benchmarks.following.sessions import MariaDbSession, MySqlSession, PostgresSession, Session
from benchmarks.following.writer import SESSIONS
from dev import stack
from dev.seed import seed_catalogue


class MySql:
    label = "MySQL"
    session: type[Session] = MySqlSession

    @contextmanager
    def catalogue(self, job: LogJob) -> Iterator[None]:
        """Give the job's database a catalogue that no writer has changed."""
        seed_catalogue(job.database, job.rows)
        yield

    def allow_following(self, job: LogJob) -> None:
        """The server's settings suffice."""


class MariaDb(MySql):
    label = "MariaDB"
    session = MariaDbSession


class Postgres:
    label = "PostgreSQL"
    session: type[Session] = PostgresSession

    @contextmanager
    def catalogue(self, job: LogJob) -> Iterator[None]:
        """The database is dropped afterwards, since its slots would keep the server's WAL."""
        name, template = job.database["schema"], postgres_catalogue.template(job.rows)
        drop = f"DROP DATABASE IF EXISTS {name} WITH (FORCE)"
        with data.session(job.database, use_schema=False) as server:
            server.execute(drop)
            # This way of copying writes no WAL, which every slot of the server would have to read.
            server.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
            try:
                yield
            finally:
                server.execute(drop)

    def allow_following(self, job: LogJob) -> None:
        """Run the statements that `rowferry check` prints, as the guide says."""
        said = programs.rowferry(job.definition(), job.connections(), name=job.name, command="check", exits=1)
        with data.session(job.database) as cursor:
            for statement in re.findall(r"Run: ((?:ALTER TABLE|CREATE PUBLICATION) [^;]+)", said.output):
                cursor.execute(statement)


SERVERS: dict[str, MySql | Postgres] = {"mysql": MySql(), "mariadb": MariaDb(), "postgres": Postgres()}


@contextmanager
def new_catalogue(job: LogJob) -> Iterator[None]:
    """Start the job's servers, and give it a catalogue that no writer has changed."""
    stack.start(job.server, job.engine)
    with SERVERS[job.server].catalogue(job):
        yield


@contextmanager
def sessions(job: LogJob) -> Iterator[list[Session]]:
    """Open a writer's sessions in the job's database."""
    with ExitStack() as opened:
        cursors: list[Any] = [opened.enter_context(data.session(job.database)) for _ in range(SESSIONS)]
        yield list(map(SERVERS[job.server].session, cursors))
