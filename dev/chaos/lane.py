"""One engine's rounds of rebuild, sync and reconcile, and what must be true after each."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dev.airflow_api import Airflow, DagRun
from dev.chaos import shop
from dev.chaos.faults import Fault, Kind
from dev.chaos.reader import Reader
from dev.chaos.saboteur import Saboteur
from dev.chaos.servers import Server
from dev.seed import seed_catalogue
from dev.seed.database import connect
from dev.seed.writer import CatalogueWriter
from dev.stack.commands import say
from tests.support.engines import open_engine
from tests.support.ferry import Ferry
from tests.support.proxy import FaultProxy

PRODUCTS = 1000
SPLITS, PAGE, ROWS_A_SECOND = 2, 20, 160
# What a retry may redo: a second's rows since the checkpoint, two pages in flight, and one at each end.
MOST_REDONE = ROWS_A_SECOND // SPLITS + 4 * PAGE
RUN_SECONDS = 900


class RunFailedError(Exception):
    pass


@dataclass
class Outcome:
    faults: Counter[Kind] = field(default_factory=Counter)
    runs: int = 0
    retries: int = 0
    changes: int = 0
    polls: int = 0
    most_redone: int = 0
    violations: list[str] = field(default_factory=list)


class Lane:
    def __init__(self, mysql: Server, search: Server, include: Path, seed: int) -> None:
        self.name = f"chaos_{search.kind}"
        self.outcome = Outcome()
        self._mysql, self._search, self._include = mysql, search, include
        self._shop = mysql.connection | {"schema": self.name}
        self._engine = open_engine(search.kind, search.connection)
        self._proxy = FaultProxy(search.connection)
        # The same job without Airflow or the proxy.
        self._ferry = Ferry(self.name, include, self._shop, search.connection, {})
        self._writer = CatalogueWriter(self._shop, seed)
        self._waiting: list[Fault] = []

    def connections(self) -> dict[str, str]:
        return {
            f"AIRFLOW_CONN_{self.name.upper()}_SOURCE": json.dumps(self._shop | {"login": self.name}),
            f"AIRFLOW_CONN_{self.name.upper()}": json.dumps(self._proxy.connection),
        }

    def write_job(self) -> None:
        job = self._job(f"{self.name}_source", self.name) | {
            "splits": SPLITS,
            "page_size": PAGE,
            "max_rows_per_second": ROWS_A_SECOND,
            "lookback": "20s",
            # Enough to outlast a restart.
            "airflow": {"tasks": {"retries": 40, "retry_delay": "1s"}},
        }
        shop.write_job(self._include, self.name, job)

    def prepare(self) -> None:
        """Seed the shop, and give the reader a first generation."""
        seed_catalogue(self._shop, PRODUCTS)
        with closing(connect(self._shop)) as database:
            database.cursor().execute(f"CREATE USER {self.name} IDENTIFIED BY %s", [self._shop["password"]])
            database.cursor().execute(f"GRANT SELECT ON {self.name}.* TO {self.name}")
        self._ferry.job = self._job("source", "target")
        self._ferry.run()

    def play(self, airflow: Airflow, rounds: list[list[Fault]], spare_rounds: int) -> None:
        """A fault whose request never came waits for the next round, or for a spare one."""
        try:
            for faults in rounds:
                self._round(airflow, faults)
            for _ in range(spare_rounds):
                if self._waiting:
                    self._round(airflow, [])
        except (RunFailedError, TimeoutError) as error:
            self._violate(str(error))
        finally:
            self._proxy.close()
        self.outcome.changes = self._writer.committed

    def _job(self, source: str, target: str) -> dict[str, Any]:
        ends = {"type": self._engine.type, "conn_id": target, "name": self.name}
        return shop.example_job("catalogue", self._include, source, **ends)

    def _round(self, airflow: Airflow, faults: list[Fault]) -> None:
        self._waiting += faults
        before = self._products()
        with Reader(self._engine, self.name, self._search.uptime).running() as reader:
            with self._writer.running(pause=0.25):
                self._run(airflow, "rebuild")
                self._run(airflow, "sync")
            while not self._run(airflow, "reconcile"):
                pass
        with self._mysql.steady:
            self._require(
                "differences after a reconcile", shop.differences(self._shop, self._engine, self.name)
            )
        self._require("reader errors", reader.errors)
        self._require("documents that a reader missed", reader.ever_missed({*self._untouched_since(before)}))
        self._require("left behind", self._leftovers())
        self.outcome.polls += reader.polls

    def _run(self, airflow: Airflow, mode: str) -> bool:
        """Whether the run published. Only a read-only index may stop one."""
        began, before, live = time.monotonic(), self._products(), self._engine.live(self.name)
        faults = [fault for fault in self._waiting if fault.mode == mode]
        self._waiting = [fault for fault in self._waiting if fault.mode != mode]
        with ThreadPoolExecutor() as pool:
            run = airflow.trigger(self.name, mode=mode)
            saboteur = self._proxy.rule = Saboteur(run, faults, self._mysql, self._search, self._engine, pool)
            has_published = self._see_through(run, saboteur)
            for restart in saboteur.restarts:
                restart.result()
        self._put_back(saboteur.waiting)

        if has_published:
            held = {id: document["name"] for id, document in self._engine.documents(self.name).items()}
            lost = [id for id, name in self._untouched_since(before).items() if held.get(id) != name]
            self._require(f"rows lost by a {mode}", lost)
        if (self._engine.live(self.name) != live) != (has_published and mode == "rebuild"):
            self._require("the alias is wrong after", [run.id])
        if mode == "rebuild":
            self._check_redone(saboteur)
        self.outcome.runs += 1
        self.outcome.retries += sum(max(task["try_number"] - 1, 0) for task in run.tasks())
        self.outcome.faults.update(fault.kind for fault in saboteur.struck)
        struck = "; ".join(f"{fault.kind} ({fault.stage})" for fault in saboteur.struck) or "no fault"
        say(f"{self.name}: {mode} {run.state} after {time.monotonic() - began:.0f} s, with: {struck}")
        return has_published

    def _see_through(self, run: DagRun, saboteur: Saboteur) -> bool:
        """Plays the operator, who clears a task that a read-only index failed, or leaves its run behind."""
        handled: list[Fault] = []
        while run.wait(RUN_SECONDS).state == "failed":
            blocks = [one for one in saboteur.struck if one.kind is Kind.READ_ONLY and one not in handled]
            failed = [task for task in run.tasks() if task["state"] == "failed"]
            if not blocks or any(task["task_id"] != "load" for task in failed):
                raise RunFailedError(f"the run {run.id} failed.\n{run.failures()}")
            handled += blocks
            if blocks[0].size > 0.65:
                return False
            run.clear_failed()
        return True

    def _put_back(self, faults: list[Fault]) -> None:
        for fault in faults:
            # A rebuild makes every sort of request.
            fault.mode, fault.spared = "rebuild", 0
            if fault.kind is Kind.LOSE_ANSWER:
                fault.stage = "publish"
        self._waiting += faults

    def _check_redone(self, saboteur: Saboteur) -> None:
        too_many = [
            f"{count} by try {sender.attempt} of split {sender.split}"
            for sender, count in saboteur.redone.items()
            if count > (MOST_REDONE if sender.attempt > 1 else 0)
        ]
        self._require("documents sent again", too_many)
        self.outcome.most_redone = max([self.outcome.most_redone, *saboteur.redone.values()])

    def _leftovers(self) -> list[str]:
        """Whatever exists besides the live generation, the one before it and the ledger."""
        live = self._ferry.live()
        found = {f"index {name}": name for name in self._engine.indexes(self.name)}
        if self._engine.type == "solr":
            configsets = self._engine.admin("LIST", api="configs")["configSets"]
            found |= {f"configset {name}": name for name in configsets if name.startswith(self.name)}
        kept = (live.name, live.state.previous, f"{self.name}_rowferry_ledger")
        return [what for what, name in found.items() if name not in kept]

    def _products(self) -> shop.Products:
        with self._mysql.steady:
            return shop.active_products(self._shop)

    def _untouched_since(self, before: shop.Products) -> dict[str, str]:
        return shop.untouched(before, self._products())

    def _require(self, what: str, offenders: list[str] | set[str]) -> None:
        if offenders:
            self._violate(f"{what} ({len(offenders)}): {sorted(offenders)[:5]}")

    def _violate(self, message: str) -> None:
        self.outcome.violations.append(f"{self.name}: {message}")
        say(self.outcome.violations[-1])
