import json
import logging

import pytest
import yaml
from typer.testing import CliRunner

from rowferry.airflow import standalone
from rowferry.cli.app import app
from tests.support.connections import LocalConnections


class Shell:
    """The command in this process, in an empty project, with the connections `source` and `target`."""

    def __init__(self, folder, name, connections):
        self.folder = folder
        self.name = name
        self.connections = connections
        self.job_file = folder / f"include/jobs/{name}.yaml"

    def __call__(self, *arguments, exits=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    def json(self, *arguments, exits=0):
        return json.loads(self(*arguments, "--json", exits=exits).stdout)

    def init(self, table, *more, exits=0):
        options = ("--source", "source", "--table", table, "--target", "target")
        return self("init", self.name, *options, *more, exits=exits)

    def documents(self):
        shown = self.json("preview", self.name, "--limit", 100)["documents"]
        return {one["id"]: one["document"] for one in shown}

    def write(self, path, text):
        path = self.folder / "include" / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def define(self, source, target=None, name=None, **more):
        name = name or self.name
        engine = self.connections.fields.get("target", {}).get("conn_type", "solr")
        job = {
            "source": {"conn_id": "source", **source},
            "target": {"type": engine, "conn_id": "target", "name": name, **(target or {})},
        }
        self.write(f"jobs/{name}.yaml", yaml.safe_dump(job | more))


@pytest.fixture
def offline(tmp_path, name, monkeypatch):
    """With no connections."""
    shell = Shell(tmp_path, name, LocalConnections())
    (tmp_path / "include").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROWFERRY_INCLUDE", raising=False)
    monkeypatch.setattr(standalone, "connections", lambda **_: shell.connections)
    # The command takes over Rowferry's log, which other tests read.
    for logger in map(
        logging.getLogger,
        ("rowferry", "rowferry.run.plan", "rowferry.run.planning", "rowferry.run.loading.progress"),
    ):
        for attribute, fresh in (
            ("handlers", []),
            ("filters", []),
            ("propagate", True),
            ("level", logger.level),
        ):
            monkeypatch.setattr(logger, attribute, fresh)
    yield shell
    logging.getLogger().setLevel(logging.getLogger().level)  # clears what the loggers have cached


@pytest.fixture
def without_the_log(rowferry, db, name):
    """The source's login may only select."""
    db.run(f"CREATE USER {name} IDENTIFIED BY 'secret'; GRANT SELECT ON {db.name}.* TO {name}")
    rowferry.connections.fields["source"] = db.connection | {"login": name, "password": "secret"}
    yield
    db.run(f"DROP USER {name}")


@pytest.fixture
def rowferry(offline, db, engine):
    offline.connections.fields |= {"source": db.connection, "target": engine.connection}
    return offline


@pytest.fixture
def searched(rowferry, name):
    """The ids that `rowferry search` finds, the best first."""
    return lambda *words: [hit["id"] for hit in rowferry.json("search", name, *words)]
