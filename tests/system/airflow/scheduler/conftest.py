"""One real scheduler, with a job for each test."""

import json
import secrets
import socket
from dataclasses import dataclass, field

import pytest

from dev import stack
from dev.airflow_api import QUICK_SETTINGS, Airflow, scheduler
from dev.chaos.shop import example_job, write_job
from dev.stack.ports import HOST
from tests.support.database import Database
from tests.support.engines import Engine, open_engine
from tests.support.ferry import Ferry
from tests.support.proxy import FaultProxy

ITEM = "(id INT PRIMARY KEY, name VARCHAR(40), updated_at DATETIME DEFAULT '2020-01-01', KEY (updated_at))"
QUICK_RETRIES = {"retry_delay": "1s"}
# A variable that a task's process has, and the DAG processor has not.
WORKERS_ALONE = "_AIRFLOW_PARSING_CONTEXT_TASK_ID"
# Each reads the table of its name.
JOBS = {
    "killed": {"splits": 3, "page_size": 20, "max_rows_per_second": 180, "target": {"conn_id": "proxied"}},
    "stopped": {"page_size": 20, "max_rows_per_second": 50},
    "stuck": {"target": {"conn_id": "proxied"}},
    "halted": {"follow": True},
    "many": {"splits": 18},
    "leader": {"splits": 2},
    "follower": {"schedule": {"after": "leader"}},
    "capped": {"splits": 7, "airflow": {"tasks": {"max_active_tis_per_dagrun": 1}}},
    "refused": {"target": {"fields": {"name": "long"}}},
    "mended": {"target": {"fields": {"name": "long"}}},
    "narrowed": {},
    "followed": {"follow": True},
    "north": {"follow": True, "follower": "shared"},
    "south": {"follow": True, "follower": "shared"},
    "guest": {"follow": True, "splits": 2, "max_rejects": 2, "target": {"in_place": True}},
    "staged": {"target": {"replicas": "${ROWFERRY_TEST_UNSET:-0}"}},
    "torn": {"target": {"conn_id": "${" + WORKERS_ALONE + ":-elasticsearch}"}},
    "broken_on_workers": {"target": {"replicas": "${" + WORKERS_ALONE + ":-0}"}},
    "sharded": {"splits": 2, "source": {"table": "sharded_{0..3}", "conn_id": ["source"], "binlog": True}},
    "daily": {"schedule": "0 0 * * *"},
}
SHOPS = {"shop_opensearch": "elasticsearch", "shop_solr": "solr"}


@dataclass
class Site:
    airflow: Airflow
    db: Database
    engine: Engine
    proxy: FaultProxy
    statsd: socket.socket
    include: object
    jobs: dict
    env: dict
    heard: list = field(default_factory=list)

    def alias(self, job):
        return self.jobs[job]["target"]["name"]

    def table(self, job, rows, name="CONCAT('item ', n)"):
        self.db.run(f"CREATE TABLE {job} {ITEM}")
        self.db.fill(f"{job} (id, name)", rows, f"n, {name}")

    def names(self, job):
        return {int(id): fields["name"] for id, fields in self.engine.documents(self.alias(job)).items()}

    def metrics(self, job, last="target_seconds"):
        """The StatsD lines of a job's first run, less their prefix."""
        prefix = f"airflow.rowferry.{job}."
        self.statsd.settimeout(30)
        while not any(line.startswith(f"{prefix}{last}:") for line in self.heard):
            self.heard += self.statsd.recv(65536).decode().splitlines()
        return {line.removeprefix(prefix) for line in self.heard if line.startswith(prefix)}

    def build(self, job, engine=None):
        """A first generation, made without Airflow, which is quicker."""
        given = self.jobs[job]
        ferry = Ferry(job, self.include, self.db.connection, (engine or self.engine).connection, {})
        ferry.define(given["source"], given["target"] | {"conn_id": "target"})
        ferry.job["transform"] = given.get("transform", [])
        ferry.run()


def item_job(name, alias, more):
    target = {"type": "elasticsearch", "conn_id": "elasticsearch", "name": alias} | more.get("target", {})
    return more | {
        "source": {
            "conn_id": "source",
            "table": name,
            "updated_at": "updated_at",
            "binlog": "follow" in more,
            **more.get("source", {}),
        },
        "target": target,
        "airflow": {"tasks": QUICK_RETRIES | more.get("airflow", {}).get("tasks", {})},
    }


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    include, prefix = tmp_path_factory.mktemp("site"), f"t{secrets.token_hex(5)}"
    db, engine = Database(), open_engine("opensearch")
    proxy = FaultProxy(engine.connection)
    jobs = {name: item_job(name, f"{prefix}_{name}", more) for name, more in JOBS.items()}
    for name, kind in SHOPS.items():
        jobs[name] = example_job("catalogue", include, "source", type=kind, conn_id=kind, name=prefix + name)
        # The sixth field is the second.
        jobs[name] |= {"schedule": "* * * * * */10", "splits": 2, "page_size": 50, "lookback": "30s"}
    for name, job in jobs.items():
        write_job(include, name, job)
    with socket.socket(type=socket.SOCK_DGRAM) as statsd:
        statsd.bind((HOST, 0))
        env = stack.airflow_env(include / "home") | QUICK_SETTINGS
        env |= {
            "ROWFERRY_INCLUDE": str(include),
            "AIRFLOW_CONN_SOURCE": json.dumps(db.connection),
            "AIRFLOW_CONN_PROXIED": json.dumps(proxy.connection),
            "AIRFLOW__CORE__MAX_MAP_LENGTH": "9",
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": HOST,
            "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": r"^rowferry\.(leader|refused|followed)\.",
        }
        try:
            with scheduler(env) as airflow:
                yield Site(airflow, db, engine, proxy, statsd, include, jobs, env)
        finally:
            proxy.close()
            engine.drop_all(prefix)
            db.drop()
