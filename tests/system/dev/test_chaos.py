"""The short version of `make chaos`: one fault of each kind."""

import secrets
import subprocess
import sys
from datetime import UTC, datetime
from itertools import chain
from types import SimpleNamespace

import pytest

from dev import stack
from dev.chaos.__main__ import chosen, parts_of
from dev.chaos.databases import DATABASES
from dev.chaos.databases.base import execute
from dev.chaos.faults import counts_of
from dev.chaos.following import rounds_of
from dev.chaos.in_place import InPlaceSite
from dev.chaos.stamps import Commit, Subject, missing
from dev.chaos.table import TableSite
from dev.paths import ROOT
from tests.support.connections import started


def kinds_in(setups):
    """How many faults the short drill has, which is one of each kind in each lane and round."""
    runs = [counts_of(setups[label].site.shares, True) for label in parts_of(setups, None).get("runs", ())]
    rounds = [rounds_of(one.site.shares, DATABASES[one.source].own_faults, True) for one in setups.values()]
    return sum(map(len, chain(runs, *rounds)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "service"),
    [
        ("mysql", "opensearch"),
        ("mysql", "solr"),
        ("mysql", "mysql"),
        ("mariadb", "opensearch"),
        ("postgres", "opensearch"),
    ],
)
def test_every_kind_of_fault_is_survived(source, service, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "plugins"))
    options, setups = (
        (["--target", "table"], chosen(["table"], None, [source]))
        if service == "mysql"
        else (["--engine", service], chosen(None, service, [source]))
    )
    command = [sys.executable, "-m", "dev.chaos", "--short", "--source", source, *options, "--home", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"Every check held through {kinds_in(setups)} faults" in result.stdout


@pytest.mark.parametrize(("day", "stale"), [(1, []), (2, ["1"]), (3, ["1", "2"])])
def test_a_claim_of_freshness_is_held_against_the_commits_before_it(day, stale):
    commits = [
        Commit(Subject.BRAND, 10, datetime(2030, 1, 1, 12, tzinfo=UTC)),
        Commit(Subject.SUCCESSOR, 11, datetime(2030, 1, 2, 12, tzinfo=UTC)),
    ]
    documents = {
        "1": {"name": "Kettle", "brand": "Stamp brand 9"},
        "2": {"name": "Stamp successor 8"},
        "3": {"name": "Stamp all 1", "brand": "Stamp brand 10"},
    }
    found = missing(commits, datetime(2030, 1, day, tzinfo=UTC), documents)
    assert [line.split()[0] for line in found] == stale


def shared(server):
    return SimpleNamespace(kind=server, connection=started(server), uptime=lambda: 1)


def watching(site):
    site._create({"1": "Mended", "2": "Deleted", "3": "Left alone"})
    site.neighbours = {"1", "2", "3"}
    site._watch()
    assert site.harmed_neighbours() == []


def test_harm_to_a_neighbours_row_shows_after_it_was_mended(tmp_path):
    mysql, schema = shared("mysql"), f"chaos_{secrets.token_hex(4)}"
    execute(mysql.connection, f"CREATE DATABASE {schema}")
    try:
        mysql.connection = mysql.connection | {"schema": schema}
        watching(site := TableSite("watched", mysql, mysql, tmp_path))
        for name in ("Forged", "Mended"):
            site.target_sql(f"UPDATE {site.name} SET name = %s WHERE id = '1'", name)
        site.target_sql(f"DELETE FROM {site.name} WHERE id = '2'")
        assert site.harmed_neighbours() == ["1", "2"]
    finally:
        execute(mysql.connection, f"DROP DATABASE {schema}")


@pytest.mark.parametrize("service", ["opensearch", "solr"])
def test_harm_to_a_neighbours_document_shows_after_it_was_mended(service, tmp_path):
    stack.airflow_env(tmp_path)
    site = InPlaceSite(f"watched_{secrets.token_hex(4)}", shared("mysql"), shared(service), tmp_path)
    try:
        watching(site)
        for id in ("1", "2"):
            site.engine.delete(site.name, id)
        site.engine.put(site.name, "1", {"v": "Mended"})
        assert sorted(site.harmed_neighbours()) == ["1", "2"]
    finally:
        site.engine.drop_all(site.name)
