"""The short version of `make chaos`: one fault of each kind."""

import subprocess
import sys

import pytest

from dev.chaos.faults import FULL, SHORT, Kind
from dev.chaos.following import ROUNDS
from dev.paths import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("service", ["opensearch", "solr"])
def test_every_kind_of_fault_is_survived(service, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "plugins"))
    command = [sys.executable, "-m", "dev.chaos", "--short", "--engine", service, "--home", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"Every check held through {len(SHORT) + sum(map(len, ROUNDS))} faults" in result.stdout


def test_the_full_run_has_a_thousand_faults_of_every_kind_between_two_engines():
    assert set(FULL) == set(Kind)
    assert 2 * sum(FULL.values()) >= 1000
