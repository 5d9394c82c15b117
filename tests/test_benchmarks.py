"""The benchmark's harness, at sizes where its times mean nothing."""

import os
import shutil
import subprocess
import sys

import pytest

from benchmarks import data, page
from benchmarks.baselines import offset_loop
from benchmarks.engines import Indexes
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, Measurement, Results
from benchmarks.table import table
from dev import stack
from dev.paths import ROOT

pytestmark = pytest.mark.slow

SAVED = {
    measurement.name: measurement
    for measurement in (
        Measurement("fixed.solr", 1, [10.0]),
        Measurement("rebuild.solr", 1000, [100.0, 110.0, 150.0]),
        Measurement("ceiling.solr", 1000, [88.0]),
        Measurement("offset.solr", 1000, [440.0]),
        Measurement("reconcile.solr", 1000, [35.0]),
        Measurement("sync.solr", 1, [14.0]),
    )
}


def test_ratios_are_given_with_and_without_the_fixed_cost():
    ceiling, offset, reconcile, sync = table(SAVED).splitlines()[2:6]
    assert "110.0 s (100.0 to 150.0, 3 runs)" in ceiling
    assert ceiling.endswith("| 0.80x | 0.88x | ≥ 0.85x: met |")
    assert offset.endswith("| 4.00x | 4.40x | ≥ 5x: **missed** |")
    assert reconcile.endswith("| 3.14x | 4.00x | ≥ 3x: met |")
    assert sync.endswith("| 12.7% | 4.0% | ≤ 3%: **missed** |")


def test_cpu_time_that_no_named_process_used_is_the_rest():
    cpu = {"cpu_solr": 150.0, "cpu_mysql": 5.0, "cpu_tasks": 30.0, "cpu_machine": 196.0, "cpu_idle": 4.0}
    saved = SAVED | {"rebuild.solr": Measurement("rebuild.solr", 1000, [100.0], details=cpu)}
    assert table(saved).endswith("| Our rebuild, Solr | 150 | 5 | 30 | 11 | 4 |")


def test_a_later_run_replaces_repeats_unless_it_appends(tmp_path):
    Results(tmp_path).add(Measurement("a", 1, [9.0]))
    second = Results(tmp_path)
    second.add(Measurement("a", 1, [1.0]))
    second.add(Measurement("a", 1, [2.0]))
    Results(tmp_path, append=True).add(Measurement("a", 1, [3.0]))
    assert second.all()["a"].seconds == [1.0, 2.0, 3.0]


def test_rendering_again_changes_nothing(tmp_path):
    copy = tmp_path / "performance.md"
    shutil.copy(ROOT / "docs/performance.md", copy)
    page.render(SAVED, copy)
    first = copy.read_text()
    page.render(SAVED, copy)
    assert copy.read_text() == first
    assert table(SAVED) in first and "## Method" in first
    assert (tmp_path / "performance.png").stat().st_size


def test_a_side_that_delivers_another_document_is_refused(tmp_path):
    stack.start("mysql", "opensearch")
    data.prepare("wide", 200)
    results = Results(tmp_path)
    with Indexes(BenchJob("wide", 200, "opensearch")).cleared() as indexes:
        (honest,) = offset_loop.measure([indexes], stride=1)
        results.add(honest)
        indexes.send(indexes.body(["7"], [b'{"id":7}']))
        indexes.commit_baseline()
        digest = indexes.digest(indexes.baseline, 200)
        with pytest.raises(BenchmarkError, match="different documents"):
            results.add(Measurement("other", 200, [1.0], job=honest.job, digest=digest))
        with pytest.raises(BenchmarkError, match="holds 200 documents, not 201"):
            indexes.digest(indexes.baseline, 201)


def test_every_pair_is_measured_and_delivers_the_same(tmp_path):
    parts = "opensearch,solr,catalogue,planning,startup,pgsync,offset,scale,ends"
    command = [sys.executable, "-m", "benchmarks", "--size=tiny", f"--only={parts}", f"--folder={tmp_path}"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "plugins")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(": met") + done.stdout.count("**missed**") == 15
    saved = Results(tmp_path / "tiny").all()
    assert (
        len({saved[f"{side}.opensearch"].digest for side in ("rebuild", "ceiling", "offset", "pgsync")}) == 1
    )
    assert len([name for name in saved if name.endswith(".beside")]) == 9
    assert saved["catalogue.solr"].digest == saved["per_parent.solr"].digest != ""
