"""One job with servers of its own: all that faults strike, and that checks look at."""

import secrets
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from dev.chaos import shop
from dev.chaos.databases import DATABASES
from dev.chaos.faults import Kind, Share
from dev.chaos.gate import Gate
from dev.chaos.reader import Reader
from dev.chaos.servers import Server
from dev.seed.writer import CatalogueWriter
from tests.support.ferry import Ferry

PRODUCTS = 500
# The shop's writer never picks a negative key. No target takes this product, so a reject always stands.
REJECT = "-1"
# Products that only the drill renames, each time for one run to deliver.
PROBES = tuple(str(-number) for number in range(2, 10))


class Site(ABC):
    """Documents and rows are given by their product's key."""

    shares: dict[Kind, Share]
    # In the full drill.
    rounds: int
    # How many requests a page takes, beside those to an engine.
    requests_per_page = 1
    # Stands in front of the target.
    proxy: Any

    def __init__(self, label: str, source: Server, target: Server, home: Path) -> None:
        self.label = label
        # Of the job, its target, its database and its login.
        self.name = f"chaos_{label}"
        self.source, self.target, self.include = source, target, home / "include"
        self.database = DATABASES[source.kind](source.connection, self.name)
        self.shop = self.database.connection
        self.job = shop.example_job("catalogue", self.include, f"{self.name}_source", conn_id=self.name)
        del self.job["source"]["binlog"]
        self.job["source"] |= self.database.source_keys
        self.job |= {"lookback": "20s", "max_rejects": 1}

    @abstractmethod
    def documents(self) -> dict[str, dict[str, Any]]:
        """All that readers see, less the neighbours'."""

    @abstractmethod
    def differences(self) -> list[str]:
        """Between those and what plain SQL builds."""

    @abstractmethod
    def rejects(self) -> set[str]:
        """Those that stand."""

    @abstractmethod
    def reader(self) -> Reader: ...

    def stamped(self) -> dict[str, dict[str, Any]]:
        """Return the documents with at least `name` and `brand`. It is asked often, so it should be cheap."""
        return self.documents()

    def live(self) -> str | None:
        """None where there are no generations."""
        return None

    def left_behind(self) -> list[str]:
        return []

    def harmed_neighbours(self) -> list[str]:
        """Those that were deleted or written at any time since the start."""
        return []

    def excused(self) -> set[str]:
        """Products that may be out of date after a run that succeeded, until a reconcile of a still shop."""
        return set()

    def writer(self, seed: int, *, hard: bool = True) -> CatalogueWriter:
        return CatalogueWriter(self.shop, seed, hard=hard)

    def seed(self) -> None:
        self.database.seed(PRODUCTS)
        self.database.retype("product", "sku", "TEXT")
        for id, sku in {REJECT: "x" * 33_000, **dict.fromkeys(PROBES, "probe")}.items():
            self.sql("INSERT INTO product (id, sku, name, list_price) VALUES (%s, %s, 'Probe', 1)", id, sku)

    def connections(self) -> dict[str, dict[str, Any]]:
        """Those of a run that the faults are aimed at."""
        return {f"{self.name}_source": self.shop | {"login": self.name}, self.name: self.proxy.connection}

    def ferry(self, *, is_exposed: bool = False) -> Any:
        """The job without Airflow. Unless it is exposed, it passes by the proxy, and keeps its sessions."""
        ferry = Ferry(self.name, self.include, None, None, {})
        target = self.proxy.safe_connection if isinstance(self.proxy, Gate) else self.target.connection
        direct = {f"{self.name}_source": self.shop, self.name: target}
        ferry.job, ferry.connections.fields = self.job, self.connections() if is_exposed else direct
        return ferry

    def is_up(self) -> bool:
        return self.source.uptime() is not None and self.target.uptime() is not None

    def sql(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        return self.database.sql(statement, *values)

    def rename(self, probe: str, *, quietly: bool = False) -> None:
        """No sync can see a quiet change."""
        clock = ", updated_at = updated_at" if quietly else ""
        self.sql(f"UPDATE product SET name = %s{clock} WHERE id = %s", f"Probe {secrets.token_hex(8)}", probe)
