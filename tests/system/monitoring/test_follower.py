"""What `status` and the metrics say of a real follower, while it runs and after it is killed."""

import json
import subprocess

import pytest

from dev.airflow_api import wait_for
from dev.stack.ports import spare_port
from tests.support.monitoring import scrape, series
from tests.system.cli.test_follow import shop  # noqa: F401
from tests.system.cli.test_process import COMMAND, connected, env, statsd  # noqa: F401


@pytest.mark.engines("opensearch")
@pytest.mark.slow
def test_a_killed_follower_shows_as_failed(shop, statsd, db, name):  # noqa: F811
    def status():
        done = subprocess.run([*COMMAND, "status", "--json"], env=shop.env, capture_output=True)
        return json.loads(done.stdout)[0]["health"]["follower"], done.returncode

    shop.build(name)
    assert status() == ("stopped", 0)
    port = spare_port()
    with subprocess.Popen([*COMMAND, "follow", name, "--metrics", str(port)], env=shop.env) as follower:
        try:
            wait_for(lambda: status() == ("following", 0), "the heartbeat")
            db.run("DELETE FROM item WHERE id = 1")
            wait_for(lambda: series(scrape(port), name)["follower_deleted_total"] == 1, "the counter")
            assert statsd(".deleted:1|") == f"airflow.rowferry.{name}.deleted:1|c"
            assert statsd(".lag_seconds:").endswith("|g")
            wait_for(lambda: series(scrape(port), name).get("documents") == 49, "the count")
        finally:
            follower.kill()
    wait_for(lambda: status() == ("failed", 1), "the silence")
