"""The short version of `make chaos`: one fault of each kind."""

import subprocess
import sys

import pytest

from dev.chaos.__main__ import SETUPS, chosen
from dev.chaos.faults import Kind, counts_of
from dev.chaos.following import rounds_of
from dev.paths import ROOT


def faults(setups, *, is_short):
    """The counts by kind, of each lane and of each round of its follower."""
    every = [setup.site.shares for setup in setups.values()]
    return [
        counts for shares in every for counts in (counts_of(shares, is_short), *rounds_of(shares, is_short))
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("service", "target"), [("opensearch", None), ("solr", None), ("mysql", "table")])
def test_every_kind_of_fault_is_survived(service, target, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "plugins"))
    options, setups = (
        (["--target", target], chosen([target], None))
        if target
        else (["--engine", service], chosen(None, service))
    )
    command = [sys.executable, "-m", "dev.chaos", "--short", *options, "--home", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"Every check held through {sum(map(len, faults(setups, is_short=True)))} faults" in result.stdout


def test_the_full_run_has_a_thousand_faults_of_every_kind():
    runs = [counts_of(setup.site.shares, is_short=False) for setup in SETUPS.values()]
    assert set().union(*runs) == set(Kind)
    assert sum(sum(counts.values()) for counts in runs) >= 1000


@pytest.mark.parametrize(
    ("targets", "engine", "lanes"),
    [
        (None, None, ["opensearch", "solr", "opensearch_in_place", "solr_in_place", "table"]),
        (None, "solr", ["solr", "solr_in_place"]),
        (["table"], None, ["table"]),
        (["in_place", "table"], "solr", ["solr_in_place", "table"]),
    ],
)
def test_every_target_is_drilled_unless_some_are_named(targets, engine, lanes):
    assert list(chosen(targets, engine)) == lanes
