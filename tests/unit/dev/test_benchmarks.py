"""The benchmark's tables, saved results and search for the highest rate."""

import shutil

import pytest

from benchmarks import page
from benchmarks.__main__ import part_names
from benchmarks.following.load import Delays
from benchmarks.following.rates import bracket, is_sustained, is_writers_fault
from benchmarks.jobs import BenchJob
from benchmarks.results import Measurement, Results
from benchmarks.sizes import SIZES
from dev.paths import ROOT

SAVED = {
    measurement.name: measurement
    for measurement in (
        Measurement("rebuild.solr", 1000, [100.0, 110.0, 150.0], peak_mb=200),
        Measurement("ceiling.solr", 1000, [88.0]),
        Measurement("reconcile.solr", 1000, [11.0]),
        Measurement("sync.solr", 1, [14.0]),
    )
}


def test_a_pair_is_compared_by_its_medians():
    shown = page.tables(SAVED)
    assert shown.keys() == {"rebuilds", "reconciles", "costs"}
    assert shown["rebuilds"].endswith(
        "| 110.0 s (100.0 to 150.0), 200 MB | The ceiling | 88.0 s (1 run) | 0.80 |"
    )
    assert shown["reconciles"].endswith("| 10.00 |")


def test_cpu_time_that_no_named_process_used_is_the_rest():
    cpu = {"cpu_solr": 150.0, "cpu_mysql": 5.0, "cpu_tasks": 30.0, "cpu_machine": 196.0, "cpu_idle": 4.0}
    saved = {"rebuild.solr": Measurement("rebuild.solr", 1000, [100.0], details=cpu)}
    assert page.tables(saved)["profiles"].endswith(
        "| 1,000 wide rows in Solr, `rowferry run` | 150 | 5 | 30 | 11 | 4 | 0.23 |"
    )


def test_a_later_run_replaces_repeats_unless_it_appends(tmp_path):
    Results(tmp_path).add(Measurement("a", 1, [9.0]))
    second = Results(tmp_path)
    second.add(Measurement("a", 1, [1.0]))
    second.add(Measurement("a", 1, [2.0]))
    Results(tmp_path, append=True).add(Measurement("a", 1, [3.0]))
    assert second.all()["a"].seconds == [1.0, 2.0, 3.0]


def test_rendering_replaces_only_the_sections_that_were_measured(tmp_path):
    copy = tmp_path / "performance.md"
    shutil.copy(ROOT / "docs/operate/performance.md", copy)
    above = copy.read_text().partition("<!-- following -->")[0]
    delays = Delays(100, commits=100, seconds=1, each=[0.5] * 98 + [2.5, 9.0])
    page.render({"following.delay.solr": delays.measurement("following.delay.solr", 2000)}, copy)
    assert copy.read_text().startswith(above)
    page.render(SAVED, copy)
    first = copy.read_text()
    page.render(SAVED, copy)
    assert copy.read_text() == first
    assert page.tables(SAVED)["rebuilds"] in first and "| 100 | 0.50 s | 2.50 s | 9.00 s |" in first


def test_a_backlog_is_compared_by_its_rate_and_says_what_ran():
    made = (
        Measurement("following.backlog.rebuild.solr", 1000, [100.0]),
        Measurement("following.backlog.all.solr", 1000, [125.0], note="reconcile"),
        Measurement("following.backlog.half.solr", 500, [100.0], note="sync"),
    )
    whole, half = page.tables({one.name: one for one in made})["backlogs"].splitlines()[2:]
    assert "| reconcile |" in whole and whole.endswith("| 0.80 |")
    assert "| sync |" in half and half.endswith("| 0.50 |")


@pytest.mark.parametrize("limit", [3, 50, 70, 5000])
def test_the_search_closes_in_on_the_highest_rate(limit):
    low, high = bracket(lambda rate: rate <= limit, 50)
    assert low <= limit < high <= low * 1.1


def test_the_search_ends_when_no_rate_is_sustained():
    assert bracket(lambda rate: False, 50)[0] == 0


@pytest.mark.parametrize(
    ("commits", "since_due", "since_sent", "verdict"),
    [
        (1000, 1.0, 1.0, (True, False)),
        (1000, 3.0, 3.0, (False, False)),
        (700, 3.0, 0.5, (False, True)),
        (700, 6.0, 3.0, (False, False)),
    ],
)
def test_a_failed_step_says_whether_the_writer_was_the_limit(commits, since_due, since_sent, verdict):
    step = Delays(100, commits, seconds=10, each=[since_due], since_sent=[since_sent])
    assert (is_sustained(step), is_writers_fault(step)) == verdict


def test_a_delay_under_less_than_the_promised_load_says_so():
    delays = Delays(100, commits=600, seconds=10, each=[0.1]).measurement("following.delay.solr", 2000)
    assert "the writer made only 60 a second" in page.tables({delays.name: delays})["following"]


def followed(part, side, median, rate, **more):
    delays = Delays(100, commits=100, seconds=1, each=[median] * 98 + [median * 3] * 2)
    details = {"rate": rate, "failed_rate": rate * 1.1, **more}
    highest = Measurement(f"{part}.rate.{side}", 1, [1.0], 100, details=details)
    return {one.name: one for one in (delays.measurement(f"{part}.delay.{side}", 2000), highest)}


def test_each_server_is_compared_with_mysql():
    postgres = followed("servers", "postgres", 0.12, 900)
    assert page.tables(postgres)["servers"].endswith("|  |")
    shown = page.tables(postgres | followed("servers", "mysql", 0.1, 1000))
    assert shown.keys() == {"servers"}
    assert shown["servers"].endswith("(it fell behind at 990) | 1.20, 1.20, 0.90 |")


def test_pgsync_is_compared_by_its_rate_and_its_wrong_documents_are_told():
    saved = followed("pgsync", "ours", 0.1, 1000) | followed("pgsync", "wal", 0.2, 50, wrong=3)
    assert page.tables(saved)["pgsync"].endswith("| 20.00 | 100 MB | 3 |")


def test_parts_are_chosen_by_their_words_and_keep_their_order():
    assert part_names("solr") == ["solr"]
    assert part_names("following.rate,following.steady.solr") == [
        "following.rate.opensearch",
        "following.steady.solr",
        "following.rate.solr",
    ]


def test_the_manual_has_a_place_for_each_table():
    text = (ROOT / "docs/operate/performance.md").read_text()
    assert [name for name in page.FIGURES if f"<!-- end of {name} -->" not in text] == []


@pytest.mark.parametrize("example", ["wide", "catalogue"])
def test_the_jobs_read_the_log_and_have_no_follower(example):
    job = BenchJob(example, 200, "solr").definition()
    assert "follow" not in job and job["source"]["binlog"]


def test_results_of_other_numbers_of_rows_are_kept_apart():
    full = SIZES["full"]
    assert full.with_rows(None, full.catalogue) == full
    smaller = full.with_rows(300_000, None)
    assert (smaller.name, smaller.wide) == ("full-300000-300000", 300_000)
