"""What a follower's host makes of edits to job files and to code."""

import sys
import time

import pytest

from dev.chaos.shop import write_job
from rowferry.errors import PermanentError
from rowferry.follow import job_edits
from rowferry.follow.code_edits import CodeEdits
from rowferry.follow.job_edits import WatchedJobs
from rowferry.job.include import Include

JOB = {
    "follow": "5s",
    "follower": "shop",
    "source": {"conn_id": "db", "table": "item"},
    "target": {"type": "solr", "conn_id": "search", "name": "items"},
}


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "edited_step.py").write_text("def step():\n    import edited_helper\n")
    (tmp_path / "edited_helper.py").write_text("RATE = 1\n")
    yield CodeEdits(time.time())
    for name in ("edited_step", "edited_helper"):
        sys.modules.pop(name, None)


@pytest.fixture
def watched(tmp_path, monkeypatch, code):
    monkeypatch.setattr(job_edits, "CHECK_INTERVAL", 0)
    for name in ("a", "b"):
        write_job(tmp_path, name, JOB)
    write_job(tmp_path, "other", JOB | {"follower": "office"})
    return WatchedJobs(Include(tmp_path), None, code, followers=["shop"])


def settled(watched):
    watched.current()
    return watched.current()


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("sql/items.sql", lambda include: include.sql("items.sql")),
        ("synonyms.txt", lambda include: include.text("synonyms.txt")),
        ("conf/lang/stop.txt", lambda include: include.path("conf")),
    ],
)
def test_an_edit_of_a_used_file_renews_that_job_alone(watched, tmp_path, file, use):
    (path := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("SELECT 1")
    before = watched.current()
    use(before["a"].copy().include)
    assert settled(watched)["a"] is before["a"]

    path.write_text("SELECT 22")
    after = settled(watched)
    assert (after["a"] is before["a"], after["b"] is before["b"]) == (False, True)


def test_a_file_is_not_read_while_it_is_being_written(watched, tmp_path):
    before, path = watched.current()["a"], tmp_path / "jobs/a.yaml"
    text = path.read_text() + "page_size: 77\n"
    path.unlink()
    assert watched.current()["a"] is before
    for length in (0, 20, len(text) - 2, len(text)):
        path.write_text(text[:length])
        assert watched.current()["a"] is before
    assert watched.on_disk("a").page_size == watched.current()["a"].job.page_size == 77


def test_an_edit_of_checks_alone_renews_no_job(watched, tmp_path):
    def edit(query, **more):
        checks = [{"query": query, "at_least": 1}]
        write_job(tmp_path, "a", JOB | {"target": JOB["target"] | {"checks": checks}} | more)
        return settled(watched)["a"]

    before = watched.current()["a"]
    (tmp_path / "synonyms.txt").write_text("a, b")
    before.include.text("synonyms.txt")
    assert edit("kettle") is edit("pan") is settled(watched)["a"] is before
    assert watched.on_disk("a").checks[0].query == "pan"

    (tmp_path / "synonyms.txt").write_text("a, b, c")
    assert (renewed := edit("lamp")) is not before
    assert edit("rug", page_size=7) is not renewed


def test_a_broken_job_stays_as_its_error_until_it_is_mended(watched, tmp_path):
    (tmp_path / "jobs/a.yaml").write_text("source: [")
    error = settled(watched)["a"]
    assert "not valid YAML" in str(error)
    assert settled(watched)["a"] is error
    write_job(tmp_path, "a", JOB)
    assert settled(watched)["a"].job.follower == "shop"


def test_a_broken_job_keeps_its_valid_keys(watched, tmp_path):
    write_job(tmp_path, "a", JOB | {"page_size": "many", "typo": 1, "max_rows_per_second": 7})
    error = settled(watched)["a"]
    assert ("typo" in str(error), error.rest.job.max_rows_per_second) == (True, 7)


def test_jobs_join_and_leave(watched, tmp_path):
    assert list(watched.current()) == ["a", "b"]
    write_job(tmp_path, "other", JOB)
    write_job(tmp_path, "misspelt", JOB | {"page_sise": 1})
    write_job(tmp_path, "a", JOB | {"follower": "office"})
    (tmp_path / "jobs/b.yaml").unlink()
    assert list(settled(watched)) == ["misspelt", "other"]


def test_only_new_code_in_a_module_that_was_imported_late_asks_for_a_restart(watched, code, tmp_path):
    watched.current()["a"].include.function("edited_step:step")()
    settled(watched)
    (tmp_path / "edited_helper.py").write_text("RATE = 1\n")
    (tmp_path / "unused.py").write_text("RATE = 2\n")
    settled(watched)
    assert code.edited is None

    (tmp_path / "edited_helper.py").write_text("RATE = 22\n")
    settled(watched)
    assert code.edited == tmp_path / "edited_helper.py"


def test_a_step_that_failed_to_import_is_tried_again_when_it_is_mended(watched, tmp_path):
    (tmp_path / "edited_step.py").write_text("import edited_helper\nstep = print\n")
    (tmp_path / "edited_helper.py").write_text("RATE = (\n")
    before = watched.current()["a"]
    with pytest.raises(PermanentError, match="SyntaxError"):
        before.include.function("edited_step:step")
    (tmp_path / "edited_helper.py").write_text("RATE = 100\n")
    assert settled(watched)["a"] is not before
