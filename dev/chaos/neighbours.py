"""A part of the catalogue in a target that also holds an earlier loader's data, and a second job's."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from dev.chaos import shop
from dev.chaos.reader import Reader, ShareReader
from dev.chaos.servers import Server
from dev.chaos.site import PRODUCTS, Site
from tests.support.catalogue_oracle import expected_documents

# Keys that the job could give, and that no product has: amid the products' keys, and beyond both ends.
LOADERS_KEYS = [-100, 0, *range(7, PRODUCTS - 50, 25), *range(8_000_000, 8_000_010)]
CARDS = [*range(12, PRODUCTS - 50, 25), *range(7_000_000, 7_000_020)]
# No key is written so, though most would be read as a product's.
MISSPELT_KEYS = [*(f"0{key}" for key in range(1, PRODUCTS, 5)), "3.0", "+4", "5x", "x", str(2**32 + 6)]
LISTS = ("tags", "images", "variants", "stars")


class SharedSite(Site):
    rounds = 1
    # What the job's ids have before the key.
    prefix = ""

    def __init__(self, label: str, source: Server, target: Server, home: Path) -> None:
        super().__init__(label, source, target, home)
        # The ids of all that the job must leave alone.
        self.neighbours: set[str] = set()
        root, children = self.job["source"], self.job["source"]["children"]
        root["columns"] = ["id", "sku", "name"]
        root["children"] = {name: children[name] for name in ("brand", "tags", "images")} | {
            "variants": _one_value(children["variants"], "sku"),
            "stars": _one_value(children["reviews"], "stars"),
        }
        del root["changed"]
        self.job["transform"] = []

    @abstractmethod
    def lose_state(self) -> bool:
        """The job's, and not its neighbour's."""

    @abstractmethod
    def _create(self, names: dict[str, str]) -> None:
        """Makes the target, and loads these ids with their names as the earlier loader did."""

    @abstractmethod
    def _neighbours_target(self) -> dict[str, Any]: ...

    @abstractmethod
    def _watch(self) -> None:
        """From now on, `harmed_neighbours` tells of every write to them."""

    @abstractmethod
    def _stored(self) -> dict[str, dict[str, Any]]:
        """Everyone's documents, by id."""

    def seed(self) -> None:
        super().seed()
        self.sql("DELETE FROM product WHERE id IN %s", LOADERS_KEYS + CARDS)
        self.sql("CREATE TABLE card (id INT PRIMARY KEY, name VARCHAR(120))")
        self.sql("INSERT INTO card VALUES " + ", ".join(f"({key}, 'Gift card')" for key in CARDS))
        kept = ["page-1", *(f"{self.prefix}{key}" for key in (*LOADERS_KEYS, *MISSPELT_KEYS))]
        # These have rows, so the job's first run makes them its own.
        taken = [self.prefix + key for key in shop.active_products(self.shop) if int(key) % 4 == 2]
        self._create(dict.fromkeys(kept, "Kept") | dict.fromkeys(taken, "Outdated"))
        self.neighbour().run()
        self.neighbours = self._stored().keys() - taken
        assert len(self.neighbours) == len(kept) + len(CARDS), "The neighbours' data did not arrive."
        self._watch()

    def neighbour(self) -> Any:
        """The second job. Its table never changes, so it has nothing to write unless its data was harmed."""
        ferry = self.ferry()
        ferry.name = f"{self.name}_cards"
        source = {"conn_id": f"{self.name}_source", "table": "card"}
        ferry.job = {
            "source": source,
            "transform": self.job["transform"],
            "target": self._neighbours_target(),
        }
        return ferry

    def documents(self) -> dict[str, dict[str, Any]]:
        return {
            id.removeprefix(self.prefix): _filled(document)
            for id, document in self._stored().items()
            if id not in self.neighbours
        }

    def differences(self) -> list[str]:
        return shop.compared(self._expected(), self.documents())

    def reader(self) -> Reader:
        return ShareReader(self.documents, self.target.uptime)

    def _expected(self) -> dict[str, dict[str, Any]]:
        return {
            id: _filled(
                {field: whole.get(field) for field in ("sku", "name", "brand", "tags", "images")}
                | {"variants": [variant["sku"] for variant in whole["variants"]]}
                | {"stars": [review["stars"] for review in whole["reviews"]]}
            )
            for id, whole in expected_documents(self.shop).items()
        }


def _one_value(child: dict[str, Any], column: str) -> dict[str, Any]:
    kept = {key: value for key, value in child.items() if key not in ("columns", "children")}
    return kept | {"value": column}


def _filled(document: dict[str, Any]) -> dict[str, Any]:
    """Less the key and what is empty, which each target keeps in its own way."""
    return {
        field: value
        for field, value in document.items()
        if field not in ("id", "n") and value not in (None, [])
    }
