"""The alert rules and the metrics, as Prometheus's own tool judges them."""

import re
import subprocess
from pathlib import Path

import pytest

from dev.paths import ROOT
from dev.stack import debian
from dev.stack.ports import spare_port
from rowferry.cli.jobs import find_include, open_job
from rowferry.inspect.exporter import serve_metrics
from rowferry.model.stats import Stats
from tests.support.monitoring import scrape, series, with_heartbeat

pytestmark = pytest.mark.slow
RULES = ROOT / "docs/operate/alerts.yml"


def promtool(*arguments, given=None):
    # Debian 13 gives it a package of its own.
    command = [debian.program("promtool", ["prometheus", "promtool"]), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid():
    promtool("check", "rules", RULES)


def test_the_alerts_fire_when_they_should():
    promtool("test", "rules", Path(__file__).with_name("alert_cases.yml"))


@pytest.mark.engines("opensearch")
def test_the_series_are_valid_and_are_those_that_the_rules_and_the_manual_name(rowferry, db, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP)")
    rowferry.define({"table": "t", "updated_at": "at"}, follow="1s")
    rowferry("run", name)
    printed, port = rowferry("status", "--prometheus").stdout, spare_port()
    with open_job(find_include(None), name) as ctx, serve_metrics(str(port), lambda: {name: ctx}) as exporter:
        exporter.report(name, Stats(read=1), with_heartbeat(ctx.target.live().position))
        served = scrape(port)

    def named_in(path):
        return set(re.findall(r"rowferry_(\w+)", path.read_text())) - {"job"}

    assert named_in(RULES) <= series(printed, name).keys()
    assert named_in(RULES.with_name("health.md")) == series(served, name).keys()
    promtool("check", "metrics", given=printed)
    promtool("check", "metrics", given=served)
