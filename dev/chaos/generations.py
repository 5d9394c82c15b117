"""The catalogue in indexes of Rowferry's own, behind an alias."""

import json
from pathlib import Path
from typing import Any

from dev.chaos import shop
from dev.chaos.faults import GENERATIONS
from dev.chaos.gate import Gate
from dev.chaos.reader import Reader, listed
from dev.chaos.servers import Server
from dev.chaos.site import Site
from tests.support.engines import open_engine
from tests.support.proxy import FaultProxy


class GenerationSite(Site):
    shares, rounds = GENERATIONS, 2

    def __init__(self, label: str, source: Server, target: Server, home: Path) -> None:
        super().__init__(label, source, target, home)
        self.ledger = f"{self.name}_rowferry_ledger"
        self.engine = open_engine(target.kind, target.connection)
        # The name of a job's replication slot depends on its target's address.
        self.proxy = (Gate if source.kind == "postgres" else FaultProxy)(target.connection)
        self.job["target"] |= {"type": self.engine.type, "name": self.name}

    def documents(self) -> dict[str, dict[str, Any]]:
        return dict(self.engine.documents(self.name))

    def stamped(self) -> dict[str, dict[str, Any]]:
        return listed(self.engine, self.name, "name", "brand")

    def differences(self) -> list[str]:
        return shop.differences(self.shop, self.engine, self.name, has_json=self.database.has_json)

    def rejects(self) -> set[str]:
        entries = self.engine.stored(self.ledger).values() if self.engine.indexes(self.ledger) else ()
        live = self.live()
        return {
            each["document"] for each in entries if (each["generation"], each["kind"]) == (live, "reject")
        }

    def reader(self) -> Reader:
        return Reader(self.engine, self.name, self.target.uptime)

    def live(self) -> str:
        return str(self.engine.live(self.name))

    def previous(self) -> str | None:
        """The generation that a rollback would go to."""
        name: str | None = json.loads(self.engine.note(self.live(), "rowferry"))["previous"]
        return name

    def left_behind(self) -> list[str]:
        """All but the live generation, the one before it and the ledger."""
        found = {f"index {name}": name for name in self.engine.indexes(self.name)}
        if self.engine.type == "solr":
            configsets = self.engine.admin("LIST", api="configs")["configSets"]
            found |= {f"configset {name}": name for name in configsets if name.startswith(self.name)}
        kept = (self.live(), self.previous(), self.ledger)
        return [what for what, name in found.items() if name not in kept]
