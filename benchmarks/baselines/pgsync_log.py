"""PGSync following the binary log into a baseline's index."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks import data, programs
from benchmarks.baselines import pgsync
from benchmarks.baselines.settings import UNSAFE_OPENSEARCH
from benchmarks.engines import Indexes
from dev.airflow_api import wait_for
from dev.paths import ROOT

SETTINGS = {
    # Otherwise it starts a pool of threads for each change.
    "ELASTICSEARCH_STREAMING_BULK": True,
    "SQLALCHEMY_POOL_PRE_PING": False,
}
# It never asks for a refresh, so the index gets the pace at which Rowferry asks for one.
INDEX_SETTINGS = UNSAFE_OPENSEARCH | {"index.refresh_interval": "200ms"}
# Where it keeps each row's key, by which it finds the documents of a changed child.
KEYS = {"properties": {"_meta": {"type": "object", "dynamic": True}}}


@contextmanager
def following(indexes: Indexes, nodes: dict[str, Any], folder: Path) -> Iterator[programs.Running]:
    """Begins once the index is loaded."""
    pgsync.install()
    mysql = indexes.job.database
    indexes.create_baseline()
    indexes.call("PUT", f"{indexes.baseline}/_settings", json=INDEX_SETTINGS)
    indexes.call("PUT", f"{indexes.baseline}/_mapping", json=KEYS)
    with data.session(mysql) as cursor:
        cursor.execute("SHOW BINARY LOGS")
        log_file, offset = cursor.fetchall()[-1][:2]
    definition = json.dumps({"database": mysql["schema"], "index": indexes.baseline, "nodes": nodes})
    command = [str(pgsync.HOME / "bin/python"), "-m", "benchmarks.baselines.pgsync_follow"]
    command += [definition, log_file, str(offset)]
    env = pgsync.environment(mysql, SETTINGS) | {"PYTHONPATH": str(ROOT)}
    with programs.running(command, env, folder / "pgsync.log") as program:

        def is_loaded() -> bool:
            program.check()
            return "loaded" in program.log.read_text().splitlines()

        wait_for(is_loaded, "PGSync's first load")
        indexes.commit_baseline()
        yield program
