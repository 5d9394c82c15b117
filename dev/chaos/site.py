"""One job with servers of its own: all that faults strike, and that checks look at."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from dev.chaos import shop
from dev.chaos.servers import Server
from dev.seed import seed_catalogue
from dev.seed.database import connect
from tests.support.engines import open_engine
from tests.support.ferry import Ferry
from tests.support.proxy import FaultProxy

PRODUCTS = 500
# The shop's writer never picks a negative key. No engine takes this product's SKU, so there is a ledger.
REJECT = "-1"
# Products that only the drill renames, each time for one run to deliver.
PROBES = tuple(str(-number) for number in range(2, 10))


class Site:
    def __init__(self, mysql: Server, search: Server, include: Path) -> None:
        # Of the job, its alias, its database and its MySQL user.
        self.name = f"chaos_{search.kind}"
        self.ledger = f"{self.name}_rowferry_ledger"
        self.mysql, self.search, self.include = mysql, search, include
        self.shop = mysql.connection | {"schema": self.name}
        self.engine = open_engine(search.kind, search.connection)
        self.proxy = FaultProxy(search.connection)
        ends = {"type": self.engine.type, "conn_id": self.name, "name": self.name}
        self.job = shop.example_job("catalogue", include, f"{self.name}_source", **ends)
        self.job |= {"lookback": "20s", "max_rejects": 1}

    def seed(self) -> None:
        seed_catalogue(self.shop, PRODUCTS)
        self.sql(f"CREATE USER {self.name} IDENTIFIED BY %s", self.shop["password"])
        self.sql(f"GRANT SELECT ON {self.name}.* TO {self.name}")
        self.sql("ALTER TABLE product MODIFY sku TEXT NOT NULL")
        for id, sku in {REJECT: "x" * 33_000, **dict.fromkeys(PROBES, "probe")}.items():
            self.sql("INSERT INTO product (id, sku, name, list_price) VALUES (%s, %s, 'Probe', 1)", id, sku)

    def connections(self) -> dict[str, dict[str, Any]]:
        """Those of a run that the faults are aimed at."""
        return {f"{self.name}_source": self.shop | {"login": self.name}, self.name: self.proxy.connection}

    def ferry(self, *, is_exposed: bool = False) -> Any:
        """The job without Airflow. Unless it is exposed, it passes by the proxy, and keeps its sessions."""
        ferry = Ferry(self.name, self.include, None, None, {})
        direct = {f"{self.name}_source": self.shop, self.name: self.search.connection}
        ferry.job, ferry.connections.fields = self.job, self.connections() if is_exposed else direct
        return ferry

    def live(self) -> str:
        return str(self.engine.live(self.name))

    def previous(self) -> str | None:
        """The generation that a rollback would go to."""
        name: str | None = json.loads(self.engine.note(self.live(), "rowferry"))["previous"]
        return name

    def rejects(self) -> set[str]:
        """The ids that the ledger lists for the live generation."""
        entries = self.engine.stored(self.ledger).values() if self.engine.indexes(self.ledger) else ()
        live = self.live()
        return {entry["document"] for entry in entries if entry["generation"] == live}

    def is_up(self) -> bool:
        return self.mysql.uptime() is not None and self.search.uptime() is not None

    def sql(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with closing(connect(self.shop)) as database:
            database.autocommit(True)
            cursor = database.cursor()
            cursor.execute(statement, values or None)
            return list(cursor.fetchall())

    def rename(self, probe: str, *, quietly: bool = False) -> None:
        """No sync can see a quiet change."""
        clock = ", updated_at = updated_at" if quietly else ""
        self.sql(f"UPDATE product SET name = CONCAT('Probe ', UUID_SHORT()){clock} WHERE id = %s", probe)
