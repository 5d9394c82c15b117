"""`rowferry follow` as its own process."""

import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
import requests

from dev.airflow_api import wait_for
from dev.chaos.shop import write_job
from dev.stack.ports import HOST
from rowferry.cli.repairs import ChildRuns
from rowferry.errors import RowferryError
from rowferry.job.include import Include
from tests.system.cli.test_process import COMMAND, connected, env, rowferry  # noqa: F401

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.slow]
STEP = (
    "def mark(documents):\n    import rates\n    return [one | {'rate': rates.RATE} for one in documents]\n"
)


class Shop:
    def __init__(self, variables, include):
        self.env, self.include, self.log = variables, include, include.parent / "follower.log"

    def write(self, name, target=None, **more):
        source = {"conn_id": "shop", "table": "item", "binlog": True}
        target = {"type": "elasticsearch", "conn_id": "search", "name": name} | (target or {})
        write_job(self.include, name, {"follow": True, "source": source, "target": target} | more)

    def build(self, name, **more):
        self.write(name, **more)
        rowferry(self.env, "run", name)

    @contextmanager
    def following(self, *arguments, stop=signal.SIGINT):
        command = [*COMMAND, "follow", *arguments]
        with (
            self.log.open("w") as log,
            subprocess.Popen(command, env=self.env, stdout=log, stderr=log) as one,
        ):
            try:
                yield
            finally:
                one.send_signal(stop)
                print(self.log.read_text())
            assert one.wait(60) == 0, self.log.read_text()


@pytest.fixture
def shop(connected, tmp_path):  # noqa: F811
    return Shop(connected, tmp_path / "include")


def test_a_followers_jobs_are_followed_through_an_edit_and_a_broken_file(shop, db, engine, name):
    first, second = f"{name}_a", f"{name}_b"
    for job in (first, second):
        shop.build(job, follower="shop")
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    with shop.following("shop", "--metrics", str(port), stop=signal.SIGTERM):
        db.run("DELETE FROM item WHERE id = 1")
        wait_for(lambda: engine.count(first) == engine.count(second) == 49, "the deletion")
        assert f'"{second}"' in requests.get(f"http://{HOST}:{port}/metrics", timeout=30).text

        (shop.include / f"jobs/{second}.yaml").write_text("source: [")
        shop.write(first, follower="shop", transform=[{"drop": ["name"]}])
        wait_for(lambda: "name" not in engine.documents(first)["2"], "the edited job's rebuild")
        db.run("DELETE FROM item WHERE id = 2")
        wait_for(lambda: engine.count(first) == 48, "a deletion in the new generation")
        shop.write(second, follower="shop")
        wait_for(lambda: engine.count(second) == 48, "the mended job")
    assert "starts again" not in shop.log.read_text()
    assert "stopped" in rowferry(shop.env, "status", second).stdout


def test_edited_synonyms_are_built_once_and_kept(shop, db, engine, name):
    def hits():
        return engine.call("POST", f"/{name}/_count", {"query": {"match": {"name": "collier"}}})["count"]

    shop.include.mkdir()
    (shop.include / "synonyms.txt").write_text("kettle, boiler\n")
    shop.build(name, target={"synonyms": "synonyms.txt", "fields": {"name": "text"}})
    with shop.following(name):
        db.run("DELETE FROM item WHERE id = 1")
        wait_for(lambda: engine.count(name) == 49, "the deletion")
        (shop.include / "synonyms.txt").write_text("collier, köhler\n")
        wait_for(lambda: hits() == 49, "the rebuild with the new synonyms")
        db.run("DELETE FROM item WHERE id = 2")
        wait_for(lambda: hits() == 48, "a deletion in the new generation")
    assert shop.log.read_text().count("rebuild done") <= 1


def test_an_edit_of_a_module_that_a_step_imports_restarts_it(shop, db, engine, name):
    shop.include.mkdir()
    (shop.include / "steps.py").write_text(STEP)
    (shop.include / "rates.py").write_text("RATE = 1\n")
    shop.build(name, transform=[{"python": "steps:mark"}])
    with shop.following(name):
        db.run("UPDATE item SET name = 'old' WHERE id = 1")
        wait_for(lambda: engine.documents(name)["1"]["name"] == "old", "the update")
        (shop.include / "rates.py").write_text("RATE = 22\n")
        wait_for(lambda: "starts again" in shop.log.read_text(), "the restart")
        db.run("UPDATE item SET name = 'new' WHERE id = 1")
        wait_for(lambda: engine.documents(name)["1"]["name"] == "new", "the next update")
        assert engine.documents(name)["1"]["rate"] == 22


def test_a_repair_fails_with_the_runs_message_unless_it_fails_for_rejects(shop, db, name, monkeypatch):
    for variable, value in shop.env.items():
        monkeypatch.setenv(variable, value)
    runs = ChildRuns(Include(shop.include))
    db.run("UPDATE item SET name = id")
    shop.build(name, target={"fields": {"name": "long"}})
    db.run("UPDATE item SET name = 'none' WHERE id = 1")
    runs.run(name)
    assert "1 document" in rowferry(shop.env, "run", name, exits=1).stderr

    db.run("DROP TABLE item")
    with pytest.raises(RowferryError, match=r"^(?!Error|Job).*item"):
        runs.run(name)
