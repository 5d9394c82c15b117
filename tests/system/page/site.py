"""A real Airflow with jobs in every condition that the page tells apart."""

import json
import secrets
import socket
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import requests
import yaml
from bs4 import BeautifulSoup

from dev import stack
from dev.airflow_api import QUICK_SETTINGS, Airflow, wait_for
from dev.paths import ROOT
from dev.stack import airflow_home
from tests.support.connections import started
from tests.support.database import Database
from tests.support.engines import open_engine
from tests.support.ferry import Ferry
from tests.support.proxy import FaultProxy

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"
ENGINE_PASSWORD = "engine-password"
ROWS, REJECTED = 120, 30


@dataclass
class Site:
    airflow: Airflow
    password: str
    # Between Airflow and the engine of `films`.
    proxy: FaultProxy | None = None
    # The job of that name, outside Airflow.
    followed: Ferry | None = None

    def token(self, login):
        body = {"username": login, "password": self.password}
        return self.request("POST", "/auth/token", json=body).json()["access_token"]

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.airflow.address + path, timeout=60, **options)

    def get(self, path, login="admin"):
        return self.request("GET", f"/rowferry{path}", cookies={"_token": self.token(login)})

    def page(self, path, login="admin"):
        answer = self.get(path, login)
        assert answer.status_code == 200, answer.text
        return BeautifulSoup(answer.text, "html.parser")

    def shows(self, path, selector, text):
        """The page, once the element holds the text. The engine's answers come late, and are kept a while."""

        def page_with_text():
            page = self.page(path)
            return page if any(text in words(found) for found in page.select(selector)) else None

        return wait_for(page_with_text, f"'{text}' in {selector} of {path}", 120)


def words(element):
    return " ".join(element.get_text().split())


@contextmanager
def site(folder):
    name = f"t{secrets.token_hex(5)}"
    with ExitStack() as cleanup:
        database = Database()
        cleanup.callback(database.drop)
        cleanup.callback(open_engine("opensearch").drop_all, name)
        _fill(database)
        jobs = _write_jobs(folder / "include" / "jobs", name)
        # Ports of our own: one refuses connections, and one takes them and never answers.
        refusing = cleanup.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        engine = started("opensearch")
        proxy = cleanup.enter_context(closing(FaultProxy(engine)))
        connections = {"shop": database.connection, "search": proxy.connection} | {
            conn_id: engine | {"port": port.getsockname()[1], "login": "me", "password": ENGINE_PASSWORD}
            for conn_id, port in {"refusing": refusing, "silent": silent}.items()
        }
        home = folder / "home"
        env = stack.airflow_env(home) | QUICK_SETTINGS
        env |= {f"AIRFLOW_CONN_{key.upper()}": json.dumps(fields) for key, fields in connections.items()}
        env |= {
            "PYTHONPATH": str(ROOT),
            # The API server sets itself up at the first task's first request.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
            "ROWFERRY_INCLUDE": str(folder / "include"),
            "AIRFLOW__CORE__AUTH_MANAGER": "tests.system.page.auth.PerDagAuthManager",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,guest:viewer",
        }
        password = airflow_home.password(home)
        (home / airflow_home.PASSWORDS_FILE).write_text(json.dumps({"admin": password, "guest": password}))
        airflow = Airflow(cleanup.enter_context(stack.airflow_running(env, is_warm=True)), password)
        films, refused = airflow.trigger("films"), airflow.trigger("refused")
        films.succeeds()
        refused.wait()
        # The API server must do without job files.
        (folder / "include" / "jobs" / "silent.yaml").unlink()
        followed = Ferry("followed", folder / "include", None, None, {})
        followed.connections.fields, followed.job = connections, jobs["followed"]
        yield Site(airflow, password, proxy, followed)


def _fill(database):
    database.run("CREATE TABLE film (code VARCHAR(80) PRIMARY KEY, minutes VARCHAR(80), changed TIMESTAMP)")
    database.fill(
        "film", ROWS, f"CONCAT(LPAD(n, 3, '0'), '{MARKUP}'), IF(n % 4, n, CONCAT('{MARKUP}', n)), NOW()"
    )


def _write_jobs(folder, name):
    def job(conn_id, alias, **more):
        return {
            "source": {"conn_id": "shop", "table": "film", "updated_at": "changed"},
            "target": {"type": "elasticsearch", "conn_id": conn_id, "name": f"{name}{alias}"},
            "airflow": {"tasks": {"retries": 0}},
            **more,
        }

    jobs = {
        "films": job("search", "", splits=2, max_rejects=REJECTED),
        "slow": job("search", "slow", splits=2, page_size=2, max_rows_per_second=3),
        "refused": job("refusing", "refused"),
        "silent": job("silent", "silent"),
        "followed": job("search", "followed", follow=True, follower="shop"),
        "broken": {MARKUP: 1},
    }
    jobs["followed"]["source"]["binlog"] = True
    jobs["films"]["target"]["fields"] = {"minutes": "long"}
    jobs["silent"]["source"]["table"] = MARKUP
    folder.mkdir(parents=True)
    for job_name, keys in jobs.items():
        (folder / f"{job_name}.yaml").write_text(yaml.safe_dump(keys))
    return jobs
