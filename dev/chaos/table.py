"""The job's rows in a MySQL table, beside the neighbours'. Its column `slot` is UNIQUE."""

import json
from pathlib import Path
from typing import Any

from dev.chaos.databases.base import execute
from dev.chaos.faults import TABLE
from dev.chaos.neighbours import LISTS, SharedSite
from dev.chaos.servers import Server
from dev.chaos.site import PRODUCTS, REJECT
from dev.chaos.sql_proxy import SqlProxy
from dev.seed.writer import CatalogueWriter

# Few are free, so that one which is given up is soon taken again.
SLOTS = range(1, PRODUCTS + 1)
FIRST_LOADERS_SLOT = 10_000
# Rows that wait for each other's slots are rejects until a run has read them all.
MAX_REJECTS = 100
_COLUMNS = ("id", "sku", "name", "brand", "slot", *LISTS)


class TableSite(SharedSite):
    shares, requests_per_page = TABLE, 3

    def __init__(self, label: str, source: Server, target: Server, home: Path) -> None:
        super().__init__(label, source, target, home)
        self.proxy = SqlProxy(target.connection, lambda: target.uptime() is not None)
        self.job["source"]["columns"].append("slot")
        self.job |= {"target": self._neighbours_target(), "max_rejects": MAX_REJECTS}

    def seed(self) -> None:
        super().seed()
        self.sql("ALTER TABLE product ADD slot INT UNIQUE")
        # The reject wants a neighbour's slot, so every run is tempted to move that row out of its way.
        self.sql("UPDATE product SET slot = id, updated_at = updated_at WHERE id > 0")
        self.sql("UPDATE product SET slot = %s WHERE id = %s", FIRST_LOADERS_SLOT, REJECT)

    def target_sql(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        return execute(self.target.connection, statement, *values)

    def writer(self, seed: int, *, hard: bool = True) -> CatalogueWriter:
        return SlotWriter(self.shop, seed, hard=hard)

    def rejects(self) -> set[str]:
        query = "SELECT draft FROM rowferry_state WHERE job = %s AND target LIKE %s"
        return {json.loads(id) for (id,) in self.target_sql(query, self.name, "% (reject) %")}

    def excused(self) -> set[str]:
        return self.rejects() - {REJECT}

    def harmed_neighbours(self) -> list[str]:
        gone = self.neighbours - self._stored().keys()
        return sorted(gone | {id for (id,) in self.target_sql(f"SELECT id FROM {self.name}_harmed")})

    def lose_state(self) -> bool:
        self.target_sql("DELETE FROM rowferry_state WHERE job = %s", self.name)
        return True

    def _create(self, names: dict[str, str]) -> None:
        lists = ", ".join(f"{column} JSON" for column in LISTS)
        self.target_sql(
            f"CREATE TABLE {self.name} (id VARCHAR(20) PRIMARY KEY, sku TEXT, name VARCHAR(120),"
            f" brand VARCHAR(120), slot INT UNIQUE, {lists})"
        )
        rows = [(*row, slot) for slot, row in enumerate(names.items(), FIRST_LOADERS_SLOT)]
        listed = ", ".join(["%s"] * len(rows))
        self.target_sql(f"INSERT INTO {self.name} (id, name, slot) VALUES {listed}", *rows)

    def _neighbours_target(self) -> dict[str, Any]:
        return {"type": "table", "conn_id": self.name, "name": self.name, "deletes": True}

    def _watch(self) -> None:
        """The triggers note every write that is committed, also one that a later write undoes."""
        self.target_sql(f"CREATE TABLE {self.name}_harmed (id VARCHAR(20))")
        for event in ("UPDATE", "DELETE"):
            self.target_sql(
                f"CREATE TRIGGER {self.name}_{event} AFTER {event} ON {self.name} FOR EACH ROW"
                f" IF OLD.id IN %s THEN INSERT INTO {self.name}_harmed VALUES (OLD.id); END IF",
                sorted(self.neighbours),
            )

    def _stored(self) -> dict[str, dict[str, Any]]:
        found = self.target_sql(f"SELECT {', '.join(_COLUMNS)} FROM {self.name}")
        rows = [dict(zip(_COLUMNS, row, strict=True)) for row in found]
        return {row["id"]: row | {name: json.loads(row[name] or "[]") for name in LISTS} for row in rows}

    def _expected(self) -> dict[str, dict[str, Any]]:
        slots = {str(id): slot for id, slot in self.sql("SELECT id, slot FROM product")}
        return {
            id: row | ({"slot": slots[id]} if slots[id] else {}) for id, row in super()._expected().items()
        }


class SlotWriter(CatalogueWriter):
    """It also moves products to free slots, and lets two or three trade theirs."""

    def __init__(self, connection: dict[str, Any], seed: int, *, hard: bool = True) -> None:
        super().__init__(connection, seed, hard=hard)
        self._changes += [self._move_slot, self._trade_slots] * 2

    def _move_slot(self, cursor: Any) -> int:
        cursor.execute("SELECT slot FROM product")
        free = sorted(set(SLOTS) - {slot for (slot,) in cursor})
        return self._update(cursor, "product", "id", "slot = %s", self._random.choice(free or [None]))

    def _trade_slots(self, cursor: Any) -> int:
        picked = [self._pick(cursor, "product") for _ in range(self._random.randint(2, 3))]
        cursor.execute("SELECT id, slot FROM product WHERE id IN %s FOR UPDATE", (picked,))
        held = cursor.fetchall()
        cursor.execute("UPDATE product SET slot = NULL WHERE id IN %s", (picked,))
        for at, (id, _) in enumerate(held):
            cursor.execute("UPDATE product SET slot = %s WHERE id = %s", (held[at - 1][1], id))
        return len(held)
