"""A real Airflow with the FAB auth manager, and jobs for what goes wrong in daily use."""

import json
import secrets
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from dev import stack
from dev.airflow_api import QUICK_SETTINGS, Airflow
from dev.chaos.shop import write_job
from tests.support import existing
from tests.support.connections import started
from tests.support.database import Database
from tests.support.engines import open_engine
from tests.support.ferry import Ferry
from tests.support.proxy import FaultProxy
from tests.system.page.fab import with_fab
from tests.system.page.site import Site

BIG_KEY = 1234567890123456789
ROWS = 1500
ALERTS = """
from pathlib import Path

def note(context):
    Path(__file__).with_name("alerted").write_text(str(context["exception"]))
"""


@dataclass
class Office(Site):
    database: Database | None = None
    env: dict | None = None
    # The same jobs, outside Airflow.
    ferries: dict = field(default_factory=dict)


def _jobs(prefix):
    def job(name, table, target=None, **more):
        return {
            "source": {"conn_id": "shop", "table": table, "updated_at": "changed"},
            "target": {"type": "elasticsearch", "conn_id": "search", "name": prefix + name, **(target or {})},
            "airflow": {"tasks": {"retries": 0}},
            **more,
        }

    numbers = {"fields": {"n": "long"}}
    jobs = {
        "orders": job("orders", "orders", numbers),
        "big_keys": job("big_keys", "big", {"conn_id": "proxied"}),
        "undone": job("undone", "big"),
        "leap": job("leap", "big", schedule="0 0 29 2 *"),
        "sharded": job("sharded", "part_{0..1}", numbers, max_rejects=50),
        "guest": job("guest", "part_0", {"in_place": True, "unknown_fields": "drop"}, max_rejects=50),
        "mended": job("mended", "flawed", numbers, page_sise=1),
        "taken": job("taken", "big"),
        "mistyped": job("mistyped", "big", schedule="5 4 * * *"),
    }
    jobs["sharded"]["airflow"]["dag"] = {"access_control": {"Reader": ["can_read"], "Lister": ["can_read"]}}
    jobs["mistyped"]["airflow"]["tasks"] = {"weight_rule": "absolut", "on_failure_callback": "alerts:note"}
    return jobs


def _fill(database):
    for table in ("orders", "big", "flawed", "part_0", "part_1"):
        database.run(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, n VARCHAR(80), changed TIMESTAMP)")
    database.fill("orders", ROWS + 2, "n, n, NOW()")
    database.fill("big", 3, f"{BIG_KEY - 1} + n, n, NOW()")
    database.fill("flawed", 5, "n, IF(n > 2, 'no number', n), NOW()")
    for number in (0, 1):
        database.fill(f"part_{number}", 40, f"n + {100 * number}, IF(n % 3, n, 'secret of a row'), NOW()")


@contextmanager
def office(folder):
    prefix, include, password = f"t{secrets.token_hex(5)}", folder / "include", secrets.token_urlsafe()
    with ExitStack() as cleanup:
        database, engine = Database(), open_engine("opensearch")
        cleanup.callback(database.drop)
        cleanup.callback(engine.drop_all, prefix)
        _fill(database)
        existing.create(engine, f"{prefix}guest")
        proxy = cleanup.enter_context(closing(FaultProxy(started("opensearch"))))
        connections = {"shop": database.connection, "search": engine.connection, "proxied": proxy.connection}
        ferries = {}
        for name, job in _jobs(prefix).items():
            write_job(include, name, job)
            ferries[name] = Ferry(name, include, None, None, {})
            ferries[name].connections.fields, ferries[name].job = connections, job
        (include / "alerts.py").write_text(ALERTS)
        env = stack.airflow_env(folder / "home") | QUICK_SETTINGS | {"ROWFERRY_INCLUDE": str(include)}
        env |= {f"AIRFLOW_CONN_{key.upper()}": json.dumps(fields) for key, fields in connections.items()}
        env = with_fab(env, password)
        airflow = Airflow(cleanup.enter_context(stack.airflow_running(env)), password)
        airflow.dag("orders")
        yield Office(airflow, password, proxy, database=database, env=env, ferries=ferries)
