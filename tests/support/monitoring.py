"""Heartbeats, and metrics as Prometheus reads them."""

from datetime import UTC, datetime, timedelta

import requests
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from dev.stack.ports import HOST
from rowferry.state.records import Follower


def with_heartbeat(position, age=0, **facts):
    return replace(position, follower=Follower(datetime.now(UTC) - timedelta(seconds=age), 0.0, **facts))


def scrape(port):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://{HOST}:{port}/metrics", timeout=10).text


def series(text, job):
    """The job's values by name, less the prefix. `follower_state` is the state whose value is 1."""
    return {
        sample.name.removeprefix("rowferry_"): sample.labels.get("state", sample.value)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels["rowferry_job"] == job and (sample.value or "state" not in sample.labels)
    }
