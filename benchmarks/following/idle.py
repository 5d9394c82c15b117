"""What a follower costs while nothing changes."""

import time

from benchmarks.cpu import cpu_seconds
from benchmarks.engines import Indexes
from benchmarks.following.jobs import LogJob
from benchmarks.following.load import Follower
from benchmarks.results import Measurement
from dev.airflow_api import wait_for

# Shorter than the time between two positions, so that none is missed.
LOOK_SECONDS = 5


def measure(job: LogJob, follower: Follower, airflow: str, seconds: float) -> Measurement:
    """For a follower that has just been started in the service `airflow`."""
    indexes, heartbeats = Indexes(job), [wait_for(job.heartbeat, "the follower's first position")]
    before = writes(indexes)
    with cpu_seconds("mysql", job.engine, airflow, others=follower.cpu_seconds) as cpu:
        began = time.monotonic()
        while (left := began + seconds - time.monotonic()) > 0:
            time.sleep(min(left, LOOK_SECONDS))
            if (heartbeat := job.heartbeat()) and heartbeat != heartbeats[-1]:
                heartbeats.append(heartbeat)
        seconds = time.monotonic() - began
    follower.check()
    details = cpu | {"writes": writes(indexes) - before, "positions": len(heartbeats) - 1}
    return Measurement(f"following.idle.{job.engine}", job.rows, [seconds], details=details)


def writes(indexes: Indexes) -> int:
    """By the engine's own count: of update requests in Solr, and of documents in OpenSearch."""
    name = indexes.job.name
    if indexes.is_solr:
        asked = {"group": "core", "prefix": "UPDATE./update.requests"}
        cores = indexes.call("GET", "admin/metrics", params=asked)["metrics"]
        return sum(count for core in cores if f".{name}_" in core for count in cores[core].values())
    stats = indexes.call("GET", f"{name}/_stats/indexing")["_all"]["primaries"]["indexing"]
    return int(stats["index_total"] + stats["delete_total"])
