"""The commands that need no server."""

import pytest
import yaml

from rowferry.inspect.reject_groups import MAX_REASONS, OTHER_REASONS, grouped
from rowferry.model.stats import Rejection


def test_check_offline_finds_what_files_can_show(offline):
    offline.write("sql/two.sql", "SELECT 1; SELECT 2")
    offline.define({"table": "t"}, name="a")
    offline.define({"table": "t"}, name="after", schedule={"after": "sq1"})
    offline.define({"table": "t"}, {"name": "a"}, name="alias")
    offline.define({"table": "t"}, name="key", page_sise=1)
    offline.define({"table": "t"}, {"name": "b"}, name="my job")
    offline.define({"table": "t"}, name="python", transform=[{"python": "no_such_module:f"}])
    offline.define({"sql": "two.sql", "key": "id"}, name="sql")

    found = {finding["job"]: finding for finding in offline.json("check", "--offline", exits=1)}

    assert found["a"]["error"] is found["after"]["error"] is None
    assert "Did you mean 'sql'?" in found["after"]["advice"][0]
    assert "The job 'a' also writes 'a'" in found["alias"]["error"]
    assert "key.yaml: unknown key 'page_sise'" in found["key"]["error"]
    assert "no valid DAG id" in found["my job"]["error"]
    assert "Can't import 'no_such_module:f'" in found["python"]["error"]
    assert "more than one statement" in found["sql"]["error"]


def test_a_job_is_found_by_name_or_file_in_the_chosen_folder(offline, monkeypatch):
    assert "rowferry init" in offline("check", "--offline", exits=1).stderr
    offline.define({"table": "t"}, name="films")
    assert "Did you mean 'films'?" in offline("run", "film", exits=1).stderr
    assert offline("check", "--offline", "include/jobs/films.yaml").stdout == "films: ok\n"

    (offline.folder / "include").rename("elsewhere")
    assert offline("check", "--offline", "--include", "elsewhere").stdout == "films: ok\n"
    monkeypatch.setenv("ROWFERRY_INCLUDE", "elsewhere")
    assert offline("check", "--offline").stdout == "films: ok\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--mode", "rebuilt"], "'rebuilt' is not one of"),
        (["--mode", "rebuild", "--key", "1"], "can't be narrowed"),
        (["--since", "yesterday"], "write a time like"),
        (["--from-key", ""], "can't be empty"),
    ],
)
def test_wrong_options_exit_with_2(offline, options, expected):
    assert expected in offline("run", "films", *options, exits=2).stderr


def test_endless_different_reasons_make_a_bounded_list():
    words = (f"reason x{n % 400}x" for n in range(5000))

    groups = grouped((Rejection(str(n), reason) for n, reason in enumerate(words)), ids_per_reason=2)

    assert (len(groups), groups[0].reason) == (MAX_REASONS + 1, OTHER_REASONS)
    assert sum(group.count for group in groups) == 5000
    assert {len(group.ids) for group in groups} == {2}


@pytest.mark.parametrize(
    ("reason", "of_all"),
    [
        ("'n' can't be of type long: its value is 'x{}'", "'n' can't be of type long: its value is …"),
        ("steps.py:12: {} is over 5", "steps.py:12: … is over 5"),
        ("writing document id {} to the index", "writing document id … to the index"),
        ("long " * 40 + "x{}y is 5", "long " * 40 + "…"),
        ("its value is 'x'", "its value is 'x'"),
    ],
)
def test_a_groups_reason_is_true_of_all_and_its_ids_are_the_lowest_in_order(reason, of_all):
    rejects = [Rejection(id, reason.format(id)) for id in sorted(map(str, range(4, 101, 4)))]

    (group,) = grouped(rejects, ids_per_reason=4)

    assert (group.count, group.reason, group.ids) == (25, of_all, ["4", "8", "12", "16"])
    assert group.example == (None if reason == of_all else f"4: {reason.format(4)}")
    assert [(one.reason, one.example) for one in grouped(rejects[:1])] == [(rejects[0].reason, None)]


def test_the_commands_serve_other_ends_too(offline, name):
    offline.write("in.csv", "word,count\nsalt,1\nsea,2\n")
    job = {
        "source": {"type": "files", "path": "in.csv", "types": {"count": "long"}},
        "target": {"type": "files", "path": "out", "format": "jsonl"},
    }
    offline.write(f"jobs/{name}.yaml", yaml.safe_dump(job))

    assert "Next run: rebuild" in offline("check", name).stdout
    first = offline.json("preview", name, "-n", 1)["documents"]
    assert first == [{"id": None, "document": {"word": "salt", "count": 1}}]
    assert "Document 2" in offline("preview", name).stdout
    assert "Only a SQL source" in offline("preview", name, "--key", "salt", exits=1).stderr
    assert not (offline.folder / "include/out").exists()
    offline("run", name)
    (status,) = offline.json("status")
    assert (status["report"]["total"]["written"], status["watermark"], status["rejects"]) == (2, None, None)
    assert "2 written" in offline("status", name).stdout
    assert "Files and reports keep no rejects" in offline("rejects", name, exits=1).stderr
    assert "It needs a search target" in offline("rollback", name, exits=1).stderr


def test_check_finds_a_follower_whose_dag_id_a_job_has(offline):
    offline.define({"table": "t"}, name="items", follow="5s", follower="shop")
    offline.define({"table": "t"}, name="shop.follow")
    (found,) = offline.json("check", "--offline", "items", exits=1)
    assert "the DAG id of the job 'shop.follow'" in found["error"]
